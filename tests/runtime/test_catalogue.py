"""What the generated tests can't see of the built-in ops: mixed calls, errors, degenerate input."""

import inspect
from itertools import product

import numpy as np
import pytest

import opforge as of
from opforge import fft, linalg
from opforge.autograd import gradcheck, gradgradcheck, hessian, jvp


def leaf(values):
    return of.asarray(values, requires_grad=True)


def random_leaf(shape, dtype):
    random = np.random.default_rng(1)
    return leaf(random.normal(size=shape) + (dtype is complex and 1j * random.normal(size=shape)))


def test_lists_promote_and_have_no_limit_on_their_length():
    parts = [leaf(np.float32([i])) for i in range(500)]
    joined = of.concat([*parts, of.asarray([1j])])
    assert joined.dtype == of.complex128
    (joined.real * of.arange(501)).sum().backward()
    assert [part.grad.item() for part in parts] == list(range(500))
    assert parts[0].grad.dtype == of.float32


def test_views_of_several_keep_dtypes_and_memory():
    x, y = of.arange(3), of.ones((2, 1), of.float16)
    wide = of.broadcast_arrays(x, y)
    assert [(t.shape, t.dtype) for t in wide] == [((2, 3), of.int64), ((2, 3), of.float16)]
    of.unstack(x)[1][...] = 7
    assert wide[0].tolist() == [[0, 7, 2]] * 2
    assert of.meshgrid() == of.broadcast_arrays() == of.unstack(of.ones(0)) == ()


def test_like_reads_no_values():
    x = leaf([1j, 2])
    made = of.zeros_like(x.to_device("meta"), of.float32, "numpy")
    assert (made.tolist(), made.dtype, made.device) == ([0, 0], of.float32, "numpy")
    assert not of.ones_like(x).requires_grad
    assert of.full_like(of.arange(2), 2.5).tolist() == [2, 2]


def test_python_numbers_stay_weak_in_optional_arguments():
    assert of.clip(of.ones(2, of.float32), 0, 0.5).dtype == of.float32
    assert of.diff(of.arange(3, dtype=of.int8), prepend=-1).dtype == of.int8


def test_signatures_show_lists_and_options():
    assert str(inspect.signature(of.einsum)) == "(subscripts, *operands, out=None)"
    assert str(inspect.signature(of.clip)) == "(x, min=None, max=None, *, out=None)"


X = of.ones((2, 3))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: of.concat([]), ValueError, "concat: .*at least one"),
        (lambda: of.concat(3), TypeError, "concat: .*list or tuple"),
        (lambda: of.concat([X, X.T]), ValueError, r"concat: shapes \(2, 3\) and \(3, 2\)"),
        (lambda: of.stack([X, X.to_device("numpy")]), ValueError, "stack: .*devices"),
        (lambda: of.stack([X], 3), IndexError, "axis 3"),
        (lambda: of.stack([X], axes=0), TypeError, r"stack\(\) .*'axes'"),
        (lambda: of.full_like(X, 1j), TypeError, "full_like: .*imaginary"),
        (lambda: of.take(X, [0]), ValueError, "take: needs an axis"),
        (lambda: of.take(X, [0.0], 0), TypeError, "take: .*'indices'.*integer"),
        (lambda: of.take(X, [2], 0), IndexError, "take: index 2"),
        (lambda: of.squeeze(X, 0), ValueError, "squeeze: .*length 1"),
        (lambda: of.repeat(X, [1, 2], 1), ValueError, "repeat: got 2 repeats for 3"),
        (lambda: of.tile(X, -1), ValueError, "tile: .*negative"),
        (lambda: of.argmax(of.ones(0)), ValueError, "argmax: .*length 0"),
        (lambda: of.einsum("ij,ij", X, X.T), ValueError, "einsum: .*length 3"),
        (lambda: of.einsum("ij->k", X), ValueError, "einsum: each letter"),
        (lambda: of.einsum("ii", X), ValueError, "einsum: .*don't fit"),
        (lambda: of.vecdot(X, X[:, :1]), ValueError, "vecdot: .*same length"),
        (lambda: X[of.zeros(1, int, "meta")], ValueError, "indexed with one on 'meta'"),
        (lambda: of.isin(np.uint64([2**63]), [2**63 - 1]), TypeError, "isin: .*uint64"),
        (lambda: of.searchsorted([1], np.uint64([1])), TypeError, "searchsorted: .*uint64"),
        (lambda: of.ones(3).T, ValueError, "2 axes"),
        (lambda: linalg.inv(X), ValueError, "inv: needs square"),
        (lambda: linalg.inv(X[:, :2]), np.linalg.LinAlgError, "inv: Singular"),
        (lambda: linalg.eigvalsh([[np.nan, 0], [0, 1]]), np.linalg.LinAlgError, "eigvalsh: .*NaN"),
        (lambda: linalg.matrix_power([[2]], -1), TypeError, "matrix_power: .*floating"),
        (lambda: linalg.matrix_norm(X, ord=3), ValueError, "matrix_norm: 'ord' must be one of"),
        (lambda: fft.fft(X, n=0), ValueError, "fft: .*at least 1 point"),
        (lambda: fft.rfft(X * 1j), TypeError, "rfft: dtype complex128"),
    ],
)
def test_bad_calls_name_the_op_and_the_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nextafter_is_exact(dtype, device):
    info = np.finfo(dtype)
    powers = np.ldexp(dtype(1), np.arange(info.minexp - info.nmant, info.maxexp))
    sizes = np.concatenate([powers, powers[:-1] * dtype(1.5), dtype([0, info.max, np.inf, np.nan])])
    x, toward = np.meshgrid([*sizes, *-sizes], dtype([np.inf, -np.inf, 0, -0.0, 1, np.nan]))
    with np.errstate(all="ignore"):
        expected = np.nextafter(x, toward)
    found = of.nextafter(of.asarray(x, device=device), toward).numpy()
    np.testing.assert_array_equal(found, expected, strict=True)
    assert (np.signbit(found) == np.signbit(expected))[expected == 0].all()


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("shape", [(4, 2), (2, 4)])
def test_the_further_columns_of_full_factors_have_gradients(shape, dtype):
    """They aren't unique, but the projection onto them is."""

    def projections(x):
        (u, _, vh), q = linalg.svd(x), linalg.qr(x, "complete").Q
        return tuple(rest @ rest.mT.conj() for rest in (u[:, 2:], vh[2:].mT, q[:, 2:]))

    x = random_leaf(shape, dtype)
    assert gradcheck(projections, [x]) and gradgradcheck(projections, [x])


def test_equal_singular_values_leave_their_own_gradient_finite():
    for function in (lambda x: linalg.svd(x).S, linalg.svdvals, linalg.eigvalsh):
        x = leaf(np.eye(3))
        function(x).sum().backward()
        np.testing.assert_allclose(x.grad, np.eye(3), atol=1e-15)


def test_det_has_its_hessian_at_singular_matrices():
    expected = np.fliplr(np.diag([1.0, -1, -1, 1])).reshape(2, 2, 2, 2)
    for values in ([[1.0, 2], [2, 4]], np.zeros((2, 2))):
        np.testing.assert_allclose(hessian(linalg.det, leaf(values)), expected, atol=1e-15)


def test_pinv_has_its_gradient_at_a_constant_lower_rank():
    def function(left, right):
        return linalg.pinv(left @ right, 1e-8)

    assert gradcheck(function, [random_leaf((4, 2), complex), random_leaf((2, 3), complex)])


def test_forward_mode_passes_through_a_decomposition():
    x, step = random_leaf((3, 3), complex).data, of.eye(3) * of.arange(3) + 1j
    tangent = jvp(lambda a: linalg.svd(a).U, x, step)[1]
    difference = (linalg.svd(x + 1e-6 * step).U - linalg.svd(x - 1e-6 * step).U) / 2e-6
    np.testing.assert_allclose(tangent, difference, atol=1e-7)


def test_long_single_precision_sums_keep_their_digits():
    x = of.full((2**20, 2), 0.1, of.float32)
    for found in (of.einsum("ij->j", x), of.vecdot(x, of.ones_like(x), 0), x.mean(0) * 2**20):
        np.testing.assert_allclose(found, 104857.6, rtol=3e-7)
    np.testing.assert_allclose(linalg.vector_norm(x, 0), 102.4, rtol=1e-6)


@pytest.mark.parametrize("shape", [(4,), (0, 4)])
def test_a_result_whose_size_would_wrap_is_refused(shape):
    with pytest.raises(ValueError, match=r"repeat: a result of shape .* is too large"):
        of.repeat(of.ones(shape), 2**62, axis=-1)


@pytest.mark.parametrize("triangle", [of.tril, of.triu])
def test_a_triangle_needs_a_matrix(triangle):
    with pytest.raises(ValueError, match="at least 2 axes"):
        triangle(of.ones(3))


def test_an_identity_that_is_too_large_asks_for_its_own_memory_first():
    with pytest.raises(MemoryError, match=str(10**18)):
        of.eye(10**9)


@pytest.mark.parametrize("dtype", [of.bool, of.int8, of.bfloat16, of.complex64])
def test_eye_has_each_diagonal_of_each_shape(dtype):
    for rows, columns, k in product(range(4), range(4), range(-4, 5)):
        assert of.eye(rows, columns, k, dtype).tolist() == np.eye(rows, columns, k).tolist()
