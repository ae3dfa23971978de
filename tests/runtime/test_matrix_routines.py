"""Products, factorisations and transforms against NumPy's, across each change of method."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge_core import _C
from opforge_core._catalogue import builtin_op
from opforge_core._externals import transforms

SIDES = [*itertools.product([1, 3, 8, 9], repeat=3), (4, 4, 5)]
SIDES += [sides for n in (2, 4) for sides in ((n, n, n), (n, n, 1), (1, n, 1))]
TOLERANCES = {"float16": 2e-3, "float32": 2e-6, "complex64": 2e-6, "float64": 1e-13}


def normal(*shape, dtype="float64"):
    rng = np.random.default_rng(shape)
    values = rng.normal(size=shape)
    return np.asarray(values + 1j * rng.normal(size=shape) if "c" in dtype else values, dtype)


def wide(x):
    return x.astype(np.result_type(x.dtype, np.float64))


def assert_near(found, expected, dtype, factor=1):
    assert found.shape == expected.shape
    bound = factor * TOLERANCES[dtype] * np.abs(expected).max(initial=0)
    assert_allclose(np.asarray(found), expected, 0, bound)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_small_products(dtype):
    batches = [((), ()), ((20,), (20,)), ((3, 1), (2,)), ((), (4,)), ((5,), (1,)), ((0,), ())]
    for (m, k, n), (left, right) in itertools.product(SIDES, batches):
        a, b = normal(*left, m, k, dtype=dtype), normal(*right, n, k, dtype=dtype).mT[..., ::-1]
        for x1, x2 in ((a, b), (a, normal(k, dtype=dtype)), (normal(k, dtype=dtype), b)):
            found = of.asarray(x1) @ of.asarray(x2)
            assert found.dtype == dtype
            assert_near(found, wide(x1) @ wide(x2), dtype, 4)


@pytest.mark.parametrize("columns", [2, 15, 16])
def test_an_outer_product_is_a_sum_of_one_term(columns):
    a, b = np.array([[0.0], [np.inf], [2]]), -np.arange(columns, dtype=float)[None]
    found = np.asarray(of.asarray(a) @ of.asarray(b))
    with np.errstate(invalid="ignore"):
        assert_array_equal(found, a * b)
    assert not np.signbit(found[0]).any()


@pytest.mark.parametrize(
    ("left", "right"),
    [((9,), (9,)), ((20, 9), (9,)), ((9,), (9, 20)), ((9,), (4, 9, 1)), ((20, 1), (1, 20))]
    + [((20, 9), (3, 4, 9, n)) for n in (2, 20)]
    + [((3, 2, 9), right) for right in ((9, 20), (1, 9, 20), (1, 1, 9, 20), (9,))],
)
def test_gradients_of_vectors_and_of_shared_matrices(left, right):
    arrays = [normal(*shape, dtype="complex128") for shape in (left, right)]
    x1, x2 = (of.asarray(x).requires_grad_() for x in arrays)
    grad = normal(*(arrays[0] @ arrays[1]).shape, dtype="complex128")
    found = of.autograd.grad(x1 @ x2, (x1, x2), of.asarray(grad))
    for place, gradient in enumerate(found):  # a product is linear in each factor
        moved = list(arrays)
        moved[place] = step = normal(2, *gradient.shape, dtype="complex128")[1]
        assert_allclose(np.vdot(gradient, step), np.vdot(grad, moved[0] @ moved[1]), 1e-11)


LENGTHS = {"a": 1, "b": 6, "i": 27, "j": 31, "k": 5, "l": 3}


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64"])
@pytest.mark.parametrize(
    "subscripts",
    "bij->i bij-> bij->jbi bij->bij biij->ji abij->ja bij,bjk->bik bij,bjk->kib bij,bij->b "
    "bij,bij-> bi,j->jib bij,kl->lb biij,aj->ab ijk,jkl->li bij,->ij bij,jk,kl->bil "
    "bij,bij,bij->ij ik,jk,bk,lk->ijbl il,jl,ij-> bij,bij->j bij,bj->ij ij,bij->jb".split(),
)
@pytest.mark.parametrize("scale", [1, 8], ids=["large", "small"])
def test_einsum(subscripts, dtype, scale):
    terms = subscripts.split("->")[0].split(",")
    arrays = [normal(*(-(-LENGTHS[c] // scale) for c in term), dtype=dtype) for term in terms]
    found = of.einsum(subscripts, *map(of.asarray, arrays))
    assert found.dtype == dtype
    assert not any(np.shares_memory(np.asarray(found), x) for x in arrays)
    assert_near(found, np.einsum(subscripts, *map(wide, arrays)), dtype, 20)


def test_a_large_einsum_broadcasts_and_sums_pairwise():
    a, b = normal(1, 30, 1), normal(7, 20, 40)
    expected = np.einsum("bij,bjk->bik", a, b)
    assert_near(of.einsum("bij,bjk->bik", of.asarray(a), of.asarray(b)), expected, "float64")
    tenths = of.full((200_000, 2), 0.1, dtype="float32")
    assert_allclose(of.einsum("ij->j", tenths), [20_000] * 2, 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, 8, 9])
def test_small_factorisations(n, dtype):
    rng = np.random.default_rng(n)
    shuffles = np.array([rng.permutation(np.eye(n)) for _ in range(30)])  # which need pivoting
    x = (shuffles * rng.choice([-4, 4], (30, n, 1)) + normal(30, n, n) / 4).astype(dtype).mT
    assert (_C.small_factors("inv", x) is None) == (n > 8)
    tensor = of.asarray(x).requires_grad_()
    inverse, determinant = np.linalg.inv(wide(x)), np.linalg.det(wide(x))
    with of.no_grad():
        assert_near(of.linalg.inv(tensor), inverse, dtype)
        assert_near(of.linalg.det(tensor), determinant, dtype)
        assert_array_equal(of.linalg.slogdet(tensor).sign, np.sign(determinant))
        assert_near(of.linalg.slogdet(tensor).logabsdet, np.log(abs(determinant)), dtype)
        for shape in [(n,), (30, n, 1), (n, n), (2, 1, n, 8), (n, 9)]:
            right = normal(*shape, dtype=dtype)
            assert_near(of.linalg.solve(tensor, of.asarray(right)), inverse @ right, dtype)
    (cofactors,) = of.autograd.grad(of.linalg.det(tensor).sum(), tensor)
    assert_near(cofactors, determinant[:, None, None] * inverse.mT, dtype)
    uneven = x @ x.mT + normal(n, n, dtype=dtype) / 4
    lower = np.linalg.cholesky((wide(uneven) + uneven.mT) / 2)
    assert_near(of.linalg.cholesky(of.asarray(uneven)), lower, dtype)
    assert_near(of.linalg.cholesky(of.asarray(uneven), upper=True), lower.mT, dtype)


@pytest.mark.parametrize(
    "odd",
    [np.arange(1.0, 10).reshape(3, 3), np.zeros((3, 3)), np.ones((3, 3)), np.full((3, 3), np.nan)]
    + [np.diag(each) for each in ([1e200, 1e200, 1e-300], [1e-200, 1e-200, 1e18], [1, np.inf, 1])],
)
def test_lapack_decides_what_is_nearly_singular_or_extreme(odd):
    x = np.stack([np.eye(3), odd])
    for task in ("inv", "slogdet", "cofactors", "lower_cholesky"):
        assert _C.small_factors(task, x) is None
    with np.errstate(all="ignore"):
        assert_allclose(
            of.linalg.det(of.asarray(x)), np.linalg.det(x), 1e-12, 1e-14 * (odd[0, 1] == 2)
        )


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize("n", [3, 32, 33, 131])
def test_the_inverse_of_a_triangle(n, dtype):
    x = normal(2, n, n, dtype=dtype) + n * np.eye(n, dtype=dtype)
    expected = np.linalg.inv(np.triu(wide(x)))
    x[1, -1, -1] = 0
    found = np.asarray(builtin_op("_upper_inverse")(of.asarray(x)))
    assert_near(found[0], expected[0], dtype)
    assert np.isnan(found[1, :, -1]).all()


def test_small_matrices_keep_their_errors():
    x = of.asarray([[[1.0, 0], [0, 1]], [[1, 2], [2, 4]]])
    for call in (of.linalg.inv, of.linalg.cholesky, lambda x: of.linalg.solve(x, x)):
        with pytest.raises(np.linalg.LinAlgError):
            call(x)


@pytest.mark.parametrize("n", [-6, -1, 0, 1, 2, 5, 7, 12])
def test_matrix_power_and_its_gradient(n):
    x, grad = np.eye(3) + normal(2, 3, 3) / 8, normal(4, 3, 3)[:2]
    tensor = of.asarray(x).requires_grad_()
    power = of.linalg.matrix_power(tensor, n)
    assert_near(power.detach(), np.linalg.matrix_power(x, n), "float64")
    block = np.block([[x.mT, grad], [0 * x, x.mT]])
    (found,) = of.autograd.grad(power, tensor, of.asarray(grad))
    assert_near(found, np.linalg.matrix_power(block, n)[:, :3, 3:], "float64")
    assert of.autograd.gradgradcheck(lambda x: of.linalg.matrix_power(x, n), (tensor[0],))


@pytest.mark.parametrize("has_ufuncs", [True, False])
@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
def test_transforms_with_and_without_numpys_ufuncs(name, has_ufuncs, monkeypatch):
    monkeypatch.setattr(transforms, "_passes", transforms._passes.__wrapped__)
    if not has_ufuncs:
        monkeypatch.setattr(transforms, "_ufunc", lambda *_: None)
    dtypes = ["float32", "float64"] + ["complex64"] * (name != "rfftn")
    for dtype, norm, (s, axes) in itertools.product(
        dtypes,
        ["backward", "ortho", "forward"],
        [(None, (0, 1, 2)), ((7, 20), (2, 0)), ((1009,), (1,)), ((4, 5), (0, 1))],
    ):
        x = normal(6, 9, 16, dtype=dtype).T
        found = getattr(of.fft, name)(of.asarray(x), s, axes, norm)
        assert_near(found, getattr(np.fft, name)(wide(x), s, axes, norm), dtype)


@pytest.mark.parametrize("transform", [of.fft.rfftn, of.fft.irfftn])
def test_a_real_transform_needs_an_axis(transform):
    with pytest.raises(ValueError, match="at least 1 axis"):
        transform(of.ones(2), axes=())
