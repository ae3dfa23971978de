"""jvp, vjp, jacobian, hessian, gradcheck and gradgradcheck."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opforge as of
from opforge.autograd import Function, GradcheckError, gradcheck, gradgradcheck
from opforge.autograd.functional import hessian, jacobian, jvp, vjp

Z, V = np.array([1 + 2j, 0.5 - 1j]), np.array([0.3 - 1j, 2 + 0.5j])


@pytest.mark.parametrize(
    ("function", "point", "direction", "expected"),
    [
        (of.log, Z, V, V / Z),
        (of.conj, Z, V, V.conj()),
        (of.abs, Z, V, (Z.conj() * V).real / abs(Z)),
        (lambda t: of.exp(1j * t), Z.real, V.real, 1j * np.exp(1j * Z.real) * V.real),
    ],
)
def test_jvp_is_the_directional_derivative(function, point, direction, expected):
    value, tangent = jvp(function, of.asarray(point), of.asarray(direction))
    assert not value.requires_grad
    assert_allclose(tangent, expected)


def test_vjp_is_backward():
    assert_allclose(vjp(of.log, of.asarray(Z), of.asarray(V))[1], V / Z.conj())


def test_complex_jacobians():
    assert_allclose(jacobian(of.log, of.asarray(Z)), np.diag(1 / Z.conj()))
    assert_allclose(jacobian(of.abs, of.asarray(Z)), np.diag(Z / abs(Z)))
    assert_allclose(jacobian(lambda t: t * (2 + 3j), of.ones(2)), np.eye(2) * (2 + 3j))
    with pytest.raises(TypeError, match="complex input"):
        hessian(lambda z: of.abs(z).sum(), of.asarray(Z))


def test_blocks_for_tuples(leaf, device):
    x = leaf([1, 2], device=device)
    with of.no_grad():
        blocks = jacobian(lambda a, b: (a * b * b, a.sum()), (x, x))
    assert [[block.tolist() for block in row] for row in blocks] == [
        [[[1, 0], [0, 4]], [[2, 0], [0, 8]]],
        [[1, 1], [0, 0]],
    ]
    blocks = hessian(lambda a, b: a * b * b, (x[0], x[1]))
    assert [[block.item() for block in row] for row in blocks] == [[0, 4], [4, 2]]
    assert x.grad is None


def test_a_function_that_writes_its_input():
    x = of.asarray([2.0])
    assert jacobian(lambda x: of.multiply(x, x, out=x), x).tolist() == [[4]]
    assert x.tolist() == [2]


@pytest.mark.parametrize(
    "derivative",
    [
        lambda x, v: jvp(of.log, x, v, create_graph=True),
        lambda x, v: vjp(of.log, x, v, create_graph=True),
        lambda x, v: jacobian(lambda x: of.exp(x * v * 1j), x, create_graph=True),
        lambda x, v: hessian(lambda x: of.log(x @ v), x, create_graph=True),
    ],
)
def test_create_graph(leaf, derivative):
    assert gradcheck(derivative, (leaf([1, 2]), leaf([0.5, 3])))


@pytest.mark.parametrize(
    "derivative",
    [
        lambda f, xs, **options: vjp(f, xs, **options)[1][1],
        lambda f, xs, **options: jvp(f, xs, (of.zeros(()), of.ones(())), **options)[1],
        lambda f, xs, **options: jacobian(f, xs, **options)[1],
        lambda f, xs, **options: hessian(f, xs, **options)[1][1],
    ],
)
@pytest.mark.parametrize("function", [lambda a, b: a * a, lambda a, b: of.ones(())])
def test_independence_is_zero_or_with_strict_an_error(leaf, derivative, function):
    assert derivative(function, (leaf(1), leaf(2))).item() == 0
    with pytest.raises(RuntimeError, match="strict"):
        derivative(function, (leaf(1), leaf(2)), strict=True)


@pytest.mark.parametrize("product", [jvp, vjp])
@pytest.mark.parametrize("v", [None, of.ones(3), of.asarray(V)])
def test_a_vector_that_does_not_fit(product, v):
    with pytest.raises(RuntimeError, match=r"^v "):
        product(of.exp, of.ones(2), v)


def square_with(formula):
    class Square(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, g):
            return formula(g, *ctx.saved_tensors)

    return Square.apply


@pytest.mark.parametrize("fast_mode", [False, True])
@pytest.mark.parametrize(
    "formula",
    [
        lambda g, x: 2 * g * x,
        lambda g, x: 2 * of.conj(g * x),
        lambda g, x: 2 * g * of.abs(g) * of.conj(x),
        lambda g, x: g * np.nan,
        lambda g, x: None,
    ],
)
def test_gradcheck_finds_faults(leaf, formula, fast_mode):
    assert gradcheck(square_with(lambda g, x: 2 * g * of.conj(x)), leaf(Z), fast_mode=fast_mode)
    assert not gradcheck(square_with(formula), leaf(Z), fast_mode=fast_mode, raise_exception=False)
    with pytest.raises(GradcheckError, match="output 0 with respect to input 0"):
        gradcheck(square_with(formula), leaf(Z), fast_mode=fast_mode)


@pytest.mark.parametrize(
    "formula", [lambda g, x: 2 * g * of.conj(x.detach()), lambda g, x: (2 * g * of.conj(x)).data]
)
def test_gradgradcheck_finds_lost_history(leaf, formula):
    assert gradcheck(square_with(formula), leaf(Z))
    assert not gradgradcheck(square_with(formula), leaf(Z), raise_exception=False)


def test_gradcheck_leaves_its_inputs_as_they_were(leaf):
    w = leaf([0.1, 0.7])
    assert gradcheck(lambda *_: w * w, (w, "anything", leaf([]), of.broadcast_to(leaf(1), (2,))))
    assert (w.tolist(), w.grad, w._version) == ([0.1, 0.7], None, 0)


def test_gradcheck_of_unsuitable_inputs(leaf):
    with pytest.raises(ValueError, match="requires grad"):
        gradcheck(of.exp, of.ones(1))
    with pytest.warns(UserWarning, match="float32"):
        gradcheck(of.exp, leaf([1], of.float32), raise_exception=False)
    assert not gradcheck(lambda x: x.detach() * 2, leaf(1), raise_exception=False)
