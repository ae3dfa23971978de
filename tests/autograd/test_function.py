import weakref

import numpy as np
import pytest

import opforge as of
from opforge import autograd
from opforge.autograd import Function, grad, gradcheck, gradgradcheck


def define(forward, backward=None):
    members = {"forward": forward, "backward": backward}
    return type("Mine", (Function,), {k: staticmethod(v) for k, v in members.items() if v}).apply


class Exp(Function):
    @staticmethod
    def forward(ctx, x):
        result = of.exp(x)
        ctx.save_for_backward(result)
        return result

    @staticmethod
    def backward(ctx, upstream):
        return upstream * of.conj(ctx.saved_tensors[0])


class Several(Function):
    @staticmethod
    def forward(a, b, scale=2):
        return a * b * scale, "label", a + b, a > 0

    @staticmethod
    def setup_context(ctx, inputs, output):
        a, b, ctx.scale = inputs
        ctx.save_for_backward(a, None, b)

    @staticmethod
    def backward(ctx, of_product, of_label, of_sum, of_mask):
        a, nothing, b = ctx.saved_tensors
        assert nothing is None and of_label is None
        return of_product * b * ctx.scale + of_sum, of_product * a * ctx.scale + of_sum, None


class ExpInPlace(Exp):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(of.exp(x, out=x))
        ctx.save_for_backward(x)
        return x


def exp_of_a_view(x):
    base = x * 1
    view = base[1:]
    assert ExpInPlace.apply(view) is view
    return base


@pytest.mark.parametrize(
    "function",
    [
        Exp.apply,
        lambda x: Several.apply(x, x),
        lambda x: Several.apply(x, b=x[0] * 2, scale=3),
        lambda x: ExpInPlace.apply(x * 1),
        exp_of_a_view,
        lambda x: autograd.checkpoint(lambda x: Exp.apply(Several.apply(x, x)[0]), x),
    ],
)
def test_both_orders(leaf, device, function):
    assert gradcheck(function, leaf([0.5, -1], device=device))
    assert gradgradcheck(function, leaf([0.5, -1], device=device))


def test_saved_values_meet_hooks_and_the_version_check(leaf):
    packed = []
    with autograd.saved_tensors_hooks(lambda t: packed.append(t) or t, lambda t: t):
        y = Exp.apply(leaf(0))
    assert [t.item() for t in packed] == [1]
    y += 1
    with pytest.raises(RuntimeError, match=r"Exp.*modified"):
        y.backward()


def test_needs_input_grad(leaf):
    function = define(lambda ctx, *args: ctx.needs_input_grad)
    assert function(leaf(1), 2, of.ones(1)) == (True, False, False)
    with of.no_grad():
        assert function(leaf(1)) == (False,)


@pytest.mark.parametrize("materialize", [True, False])
def test_outputs_without_a_gradient(leaf, materialize):
    seen = []

    def forward(ctx, x):
        constant = x * 3
        ctx.mark_non_differentiable(constant)
        ctx.set_materialize_grads(materialize)
        return x * 1, x * 2, constant

    used, _, constant = define(forward, lambda ctx, g, *rest: seen.extend(rest) or g)(leaf(1))
    used.backward()
    assert not constant.requires_grad
    assert [g if g is None else g.item() for g in seen] == [0 if materialize else None] * 2


def test_no_cycle_keeps_the_context_or_the_memory(leaf, no_collector):
    alive = []

    def forward(ctx, x):
        array = np.ones(1)
        result = of.asarray(array)
        ctx.save_for_backward(x, result)
        alive.extend([weakref.ref(ctx), weakref.ref(array)])
        return result

    y = define(forward, lambda ctx, g: g * ctx.saved_tensors[1])(leaf([1]))
    y.sum().backward(retain_graph=True)
    assert np.shares_memory(y.detach().numpy(), alive[1]())  # unshared, so it was not copied
    del y
    assert [reference() for reference in alive] == [None, None]


@pytest.mark.parametrize("alias", [lambda x: x, lambda x: x[:], lambda x: x.data])
def test_an_output_that_aliases_an_input_is_copied(leaf, alias):
    x = leaf([1, 2])
    h = x * 1
    y = define(lambda ctx, x: alias(x), lambda ctx, g: -g)(h)
    y *= 3
    assert h.tolist() == [1, 2]
    assert grad((y + h).sum(), x)[0].tolist() == [-2, -2]


def test_outputs_share_nothing_with_each_other_or_a_buffer(leaf):
    buffer = of.zeros(1)
    function = define(lambda ctx, x: (of.add(x, 0, out=buffer), *[x * 1] * 2), lambda ctx, *g: g[0])
    first, second, third = function(leaf([1]))
    function(leaf([5]))
    second += 1
    assert [first.tolist(), third.tolist(), buffer.requires_grad] == [[1], [1], False]


def test_backward_may_write_to_its_gradient(leaf):
    x = leaf([1])
    other = x * 1
    double = define(lambda ctx, x: x * 2, lambda ctx, g: of.multiply(g, 2, out=g))
    assert grad(double(x) + other, x, of.ones(1))[0].tolist() == [3]


def test_a_dirty_input_counts_as_written_even_through_numpy(leaf):
    def forward(ctx, x):
        x.numpy()[...] = 5
        ctx.mark_dirty(x)
        return x

    k = of.ones(1)
    y = leaf([1]) * k
    define(forward)(k)
    with pytest.raises(RuntimeError, match="modified"):
        y.sum().backward()


@pytest.mark.parametrize(
    ("forward", "error", "message"),
    [
        (lambda ctx, x: of.exp(x, out=x), RuntimeError, "mark_dirty"),
        (lambda ctx, x: ctx.mark_dirty(x) or x * 1, RuntimeError, "be returned"),
        (lambda ctx, x: ctx.mark_dirty(x) or x, RuntimeError, "leaf"),
        (lambda ctx, x: ctx.save_for_backward(1), TypeError, "takes tensors"),
        (lambda ctx, x: ctx.saved_tensors, RuntimeError, "only in"),
        (lambda ctx, x: [x * 1], TypeError, "flat tuple"),
    ],
)
def test_faulty_forwards(leaf, forward, error, message):
    with pytest.raises(error, match=message):
        define(forward)(leaf([1]))


def test_a_nested_input_that_requires_grad_is_refused(leaf):
    with pytest.raises(TypeError, match="no gradient"):
        define(lambda ctx, xs: xs[0] * 1)([leaf(1)])


@pytest.mark.parametrize(
    ("backward", "error", "message"),
    [
        (None, NotImplementedError, "no backward"),
        (lambda ctx, g: g, RuntimeError, "1 gradients for 2"),
        (lambda ctx, g: (g, None, g), RuntimeError, "3 gradients for 2"),
        (lambda ctx, g: (g, g), RuntimeError, "not a tensor"),
        (lambda ctx, g: (g.numpy(), None), TypeError, "ndarray"),
        (lambda ctx, g: (g[:1], None), RuntimeError, r"shape \(1,\)"),
        (lambda ctx, g: (g.sum(), None), RuntimeError, r"shape \(\)"),
    ],
)
def test_faulty_backwards(leaf, backward, error, message):
    y = define(lambda ctx, x, n: x * n, backward)(leaf([1, 2]), 3)
    with pytest.raises(error, match=f"Mine.*{message}"):
        y.sum().backward()


def test_once_differentiable(leaf):
    class Once(Exp):
        backward = staticmethod(autograd.once_differentiable(Exp.backward))

    assert gradcheck(Once.apply, leaf(1))
    with pytest.raises(RuntimeError, match="Once can't be differentiated"):
        autograd.hessian(Once.apply, leaf(1))


def test_a_backward_outside_autograd_gives_no_silent_zero(leaf):
    double = define(lambda ctx, x: x * 2, lambda ctx, g: of.asarray(g.detach().numpy() * 2))
    with pytest.raises(RuntimeError, match="can't be differentiated"):
        autograd.jvp(lambda x: double(x) + x, leaf([1]))


@pytest.mark.parametrize("is_constant", [False, True])
def test_a_saved_intermediate_has_no_derivative_unless_declared_constant(leaf, is_constant):
    def forward(ctx, x):
        slope = of.sign(x)
        ctx.save_for_backward(slope)
        ctx.mark_non_differentiable(*[slope] * is_constant)
        return x * slope

    function = define(forward, lambda ctx, g: g * ctx.saved_tensors[0])
    assert autograd.jvp(function, leaf(-2))[1].item() == -1
    if is_constant:
        assert autograd.hessian(function, leaf(-2)).item() == 0
    else:
        with pytest.raises(RuntimeError, match="neither an input nor an output"):
            autograd.hessian(function, leaf(-2))
