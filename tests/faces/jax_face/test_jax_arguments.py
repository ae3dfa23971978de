"""What the JAX face makes of dtypes, numbers, parameters and mistakes. x64 is off unless asked."""

import importlib
import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of

pytestmark = pytest.mark.peers

X = np.linspace(-1, 2, 12, dtype=np.float32).reshape(3, 4)
W = np.linspace(1, 2, 4, dtype=np.float32)
IN_A_PROGRAM = (RuntimeError, ValueError)  # JAX raises the second once it has cached the call


def test_a_64_bit_result_is_rounded_once_or_checked(jax, jnp, ops):
    big = jnp.array([2**24 + 1, 2**31 - 1], jnp.int32)
    assert_array_equal(ops.sin(big), np.float32(np.sin([2**24 + 1, 2**31 - 1])), strict=True)
    assert_array_equal(ops.argmax(X, axis=1), np.int32([3, 3, 3]), strict=True)
    assert_array_equal(ops.add(big[:1], jnp.uint32(1)), np.int32([2**24 + 2]), strict=True)
    assert_array_equal(ops.less(big, jnp.uint32(2**31)), [True, True])
    for function in (ops.sum, lambda x: ops.add(x, jnp.uint32(1))):
        with pytest.raises(OverflowError, match=r"out of bounds for int32.*jax_enable_x64"):
            function(big)
        with pytest.raises(IN_A_PROGRAM, match="out of bounds for int32"):
            jax.jit(function)(big).block_until_ready()
    with pytest.raises(OverflowError, match="1099511627776"):
        ops.negative(np.array([2**40]))
    with pytest.warns(UserWarning, match="gives float32 for float64"):
        assert ops.astype(X, "float64").dtype == np.float32
    with jax.enable_x64(True):
        assert_array_equal(ops.sum(big), np.int64(2**24 + 2**31), strict=True)


@pytest.mark.parametrize("has_x64", [False, True])
def test_a_weak_type_counts_as_a_python_number(jax, jnp, ops, has_x64):
    with jax.enable_x64(has_x64):
        half, small = jnp.asarray(X, jnp.bfloat16), jnp.int8([1, 100])
        expected = of.multiply(np.asarray(half), 0.1).numpy()
        for found in (
            ops.multiply(half, 0.1),
            jax.jit(ops.multiply)(half, 0.1),
            ops.multiply(half, jnp.full(4, 0.1)),
        ):
            assert_array_equal(found, expected, strict=True)
        assert jax.jit(ops.clip)(half, 0, 0.5).dtype == jnp.bfloat16
        assert jax.jit(ops.clip)(np.array(True), 2, 3) == 2
        assert ops.multiply(half, np.float32(0.1)).dtype == np.float32
        assert jax.jit(ops.add)(X, 1j).dtype == np.complex64
        assert_array_equal(jax.jit(ops.maximum)(small, 7), np.int8([7, 100]), strict=True)
        assert_array_equal(jax.jit(ops.less)(small, 300), [True, True])
        assert_array_equal(ops.maximum(small, jnp.full(2, 7)), np.int8([7, 100]), strict=True)
        for large in (300, jnp.full(2, 300)):
            assert_array_equal(ops.less(small, large), [True, True])
            with pytest.raises(OverflowError, match="300"):
                ops.maximum(small, large)
        with pytest.raises(IN_A_PROGRAM, match="maximum: the integer 300"):
            jax.jit(ops.maximum)(small, 300).block_until_ready()
        default = np.dtype(float if has_x64 else np.float32).type
        for function in (ops.nextafter, jax.jit(ops.nextafter)):
            assert_array_equal(function(1, 2.0), np.nextafter(default(1), 2), strict=True)
        assert_allclose(jax.grad(lambda s: ops.multiply(X, s).sum())(2.0), X.sum(), rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_narrow_floats_have_the_runtimes_bits(jax, jnp, fused, dtype):
    x, w = (np.asarray(jnp.asarray(each, dtype)) for each in (np.tile(X, (40, 1)), W))
    for name, arrays in [("swiglu", [x, x[::-1]]), ("rms_norm", [x, w])]:
        tensors = [of.asarray(array).requires_grad_() for array in arrays]
        result = getattr(fused, name)(*tensors)
        expected = [result.detach(), *of.autograd.grad(result, tensors, of.asarray(x))]
        found, pull_back = jax.vjp(getattr(fused.jax, name), *arrays)
        for actual, wanted in zip([found, *pull_back(x)], expected, strict=True):
            assert_array_equal(actual, wanted.numpy(), strict=True)


def test_subnormal_numbers_are_kept_and_xlas_own_mode_is_too(jax, ops, fused):
    tiny = np.full(1 << 18, 1e-40, np.float32)  # enough for several threads
    ours, theirs = jax.jit(lambda x: (y := ops.multiply(x, 2), y * 3))(tiny)
    assert_array_equal(ours, tiny * 2)
    assert_array_equal(theirs, jax.jit(lambda x: x * 3)(tiny * 2))
    assert_array_equal(jax.jit(ops.sum)(tiny[:3]), tiny[:3].sum())
    assert_array_equal(ops.add(tiny[:2], 1e-40), tiny[:2] * 2)
    assert_array_equal(jax.jit(fused.jax.lookup)(0.0, tiny[:2]), tiny[0])


def test_a_python_parameter_keeps_its_64_bits_and_a_traced_one_compiles_once(jax, fused):
    state = (X, X[::-1], X / 2, X * X)
    for found, expected in zip(
        fused.jax.adamw_step(*state, 3), fused.adamw_step(*state, 3), strict=True
    ):
        assert_array_equal(found, expected.numpy())
    traces = []

    @jax.jit
    def update(step, lr):
        traces.append(step)
        return fused.jax.adamw_step(*state, step, lr=lr).parameter

    for step, lr in [(1, 0.5), (2, 0.25), (700, 0.125)]:
        assert_array_equal(update(step, lr), fused.adamw_step(*state, step, lr)[0].numpy())
    assert len(traces) == 1
    with pytest.raises(IN_A_PROGRAM, match=r"requires step >= 1.*step = 0"):
        update(0, 0.5).block_until_ready()


def parameter_cases(pack, kinds):
    return [
        lambda x, p: kinds.leaky(x, p),
        lambda x, p: pack.rms_norm(x, W, p),
        lambda x, p: kinds.power_sum(x * x + 1, W, power=p, axis=1),
        lambda x, p: kinds.stats.spread(x, scale=p),
    ]


@pytest.mark.parametrize("number", range(4))
def test_a_parameter_may_be_traced_and_mapped_but_has_no_derivative(jax, fused, kinds, number):
    function = parameter_cases(fused.jax, kinds.jax)[number]
    values = np.float32([0.25, 0.5])

    def loss(x, p):
        return (function(x, p) ** 2).sum()

    found = jax.jit(jax.vmap(jax.value_and_grad(loss), (None, 0)))(X, values)
    summed = jax.grad(lambda x: jax.vmap(loss, (None, 0))(x, values).sum())(X)
    x = of.asarray(X).requires_grad_()
    for sample, value in enumerate(values.tolist()):
        total = (parameter_cases(fused, kinds)[number](x, value) ** 2).sum()
        assert_allclose(found[0][sample], total.item(), rtol=1e-6)
        assert_allclose(found[1][sample], of.autograd.grad(total, x)[0].numpy(), 1e-5, 1e-6)
    assert_allclose(summed, found[1].sum(0), 1e-5, 1e-6)
    with pytest.raises(TypeError, match="a parameter has no derivative"):
        jax.grad(loss, 1)(X, 0.5)


def test_requires_is_checked_in_a_program_that_uses_only_the_gradient(jax, kinds):
    slope_of = jax.jit(jax.grad(kinds.jax.leaky))
    assert slope_of(-1.0, 0.5) == 0.5
    with pytest.raises(IN_A_PROGRAM, match="requires 0 <= slope < 1, but slope = 2"):
        slope_of(-1.0, 2.0).block_until_ready()


def test_what_backward_saves_keeps_its_64_bits(jax, jnp, fused):
    x, w = np.int32([[2**30, 1, 2, 3]]), W  # together, they compute in float64
    weight = of.asarray(w).requires_grad_()
    (expected,) = of.autograd.grad(fused.rms_norm(x, weight).sum(), weight)
    assert_array_equal(jax.grad(lambda w: fused.jax.rms_norm(x, w).sum())(w), expected.numpy())
    assert "u8[1,8]" in str(jax.make_jaxpr(fused.jax.rms_norm)(x, w))


def test_what_decides_a_shape_must_be_static(jax, ops, fused, kinds):
    for function, name in [(kinds.jax.powers, "k"), (ops.sum, "axis"), (ops.reshape, "shape")]:
        with pytest.raises(TypeError, match=f"'{name}' is traced.*static_argnames"):
            jax.jit(function)(X, 1)
    assert jax.jit(kinds.jax.powers, static_argnames="k")(X, 2).shape == (3, 4, 2)


def test_a_traced_parameter_is_converted_or_refused_as_a_number_is(jax, fused, kinds):
    for function in parameter_cases(fused.jax, kinds.jax):
        for value in (0, False):
            assert_array_equal(jax.jit(function)(X, value), function(X, 0.0))
        with pytest.raises(TypeError, match="must be a real number, not a traced complex"):
            jax.jit(function)(X, 1j)
        for run in (function, jax.jit(function)):
            with pytest.raises(TypeError, match="must be a real number, not"):
                run(X, jax.numpy.ones(2))
    with pytest.raises(TypeError, match="'step' must be an int, not a traced float"):
        jax.jit(fused.jax.adamw_step)(X, X, X, X, 1.5)


def test_what_stands_for_an_array_is_taken(jax, jnp, ops, kinds):
    class Variable:
        def __init__(self, value):
            self.value = value

        def __jax_array__(self):
            return self.value

    slope = jax.grad(lambda x, p: kinds.jax.leaky(Variable(x), Variable(p)))
    assert jax.jit(slope)(-1.0, 0.5) == 0.5
    assert_array_equal(ops.stack([Variable(jnp.asarray(W)), W]), [W, W])
    allowed = [jax.export.DisabledSafetyCheck.custom_call("opforge")]
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 4"), X.dtype)
    share = jax.jit(lambda x: ops.divide(x, x.shape[0]))
    found = jax.export.export(share, disabled_checks=allowed)(rows).call(X)
    assert_array_equal(found, X / 3, strict=True)


def test_an_op_that_needs_64_bits_says_how_to_allow_them(ops, kinds):
    for x in (np.ones(2), 1.0):
        with pytest.raises(TypeError, match=r"it supports float64; allow 64 bits.*jax_enable_x64"):
            kinds.jax.halve(x)
    with pytest.raises(TypeError, match=r"uint64$"):
        ops.bitwise_invert(X)


def test_the_debugging_modes_name_the_op(jax, jnp, ops):
    for mode, x, name in [(jax.debug_nans, -1.0, "nan"), (jax.debug_infs, 0.0, "inf")]:
        for function in (ops.log, jax.jit(ops.log), jax.grad(ops.log)):
            with mode(True), pytest.raises(FloatingPointError, match=rf"\({name}\).* in log\b"):
                function(jnp.float32(x))


@pytest.mark.parametrize("is_traced", [False, True])
def test_an_elementwise_op_overwrites_what_is_donated_and_copies_nothing(
    jax, jnp, fused, is_traced
):
    def update(m, v, p, g, step):
        p, m, v = fused.jax.adamw_step(p, g, m, v, step if is_traced else 2)
        return m, v, p

    state = (X / 2, X * X, X, X[::-1], 2)
    for donated in [(), (0, 1, 2)]:
        compiled = jax.jit(update, donate_argnums=donated).lower(*state).compile()
        assert " copy(" not in compiled.as_text()
        assert_array_equal(compiled(*map(jnp.array, state)), update(*state))


@pytest.mark.parametrize("no_c", [False, True])
def test_a_donated_operand_that_is_read_again_keeps_its_value(jax, jnp, build_pack, no_c):
    entry = "args: [x, y], results: [a, b], dtypes: floats, kernel: 'x * y, x', backward: auto"
    spec = f"format: 1\npack: donated_{no_c:d}\nops:\n  f: {{doc: Test., {entry}}}"
    f = build_pack(spec, no_c=no_c).jax.f
    for function in (
        f,
        lambda x, y: f(x, x),
        lambda x, y: f(x, x[0]),
        lambda x, y: (f(x, y).a + x, y),
        jax.grad(lambda x, y: (f(x, y).a ** 2).sum(), (0, 1)),
    ):
        found = jax.jit(function, donate_argnums=0)(jnp.array(X), X[::-1])
        assert_array_equal(found, jax.jit(function)(X, X[::-1]))


def test_requires_and_shapes_are_checked_while_tracing(jax, ops, fused, kinds):
    for call, message in [
        (lambda: fused.jax.rope(X, W), "rope: requires n == 2 . h, but n = 4, h = 4"),
        (lambda: kinds.jax.leaky(X, 2), "leaky: requires 0 <= slope < 1, but slope = 2"),
        (lambda: fused.jax.rms_norm(X, W[:3]), "rms_norm: core dimension n"),
        (lambda: ops.add(X, W[:3]), "add: .*broadcast"),
        (lambda: ops.matmul(X, X), "matmul"),
    ]:
        with pytest.raises(ValueError, match=message):
            jax.eval_shape(call)


def test_an_index_out_of_range_raises_or_gives_nan_in_its_row(jax, jnp, ops, fused):
    labels, loss = jnp.int32([1, 4, -100]), fused.jax.cross_entropy
    with pytest.raises(IndexError, match=r"^cross_entropy: an index is out of range for n = 4$"):
        loss(X, labels)

    def total(x, labels):
        return loss(x, labels).sum()

    for function in (loss, jax.vmap(loss), jax.grad(total), jax.vmap(jax.grad(total))):
        found, expected = jax.jit(function)(X, labels), function(X, labels.at[1].set(0))
        assert np.isnan(found[1]).all()
        assert_array_equal(found[::2], expected[::2])
    tangent = jax.jit(lambda x: jax.jvp(lambda x: loss(x, labels), [x], [x])[1])(X)
    assert_array_equal(np.isnan(tangent), [False, True, False])
    with pytest.raises(IndexError):
        ops.take(W, labels)
    assert_array_equal(jax.jit(jax.vmap(ops.take, (None, 0)))(W, labels), [W[1], np.nan, np.nan])
    with pytest.raises(IN_A_PROGRAM, match="IndexError"):  # an integer has no NaN
        jax.jit(ops.take)(labels, labels).block_until_ready()


def test_a_singular_matrix_raises_or_gives_nan(jax, ops):
    with pytest.raises(np.linalg.LinAlgError):
        ops.linalg.inv(np.zeros((2, 2)))
    assert np.isnan(jax.jit(ops.linalg.inv)(np.zeros((2, 2)))).all()


def test_empty_arrays(jax, ops, fused):
    def loss(x, w):
        return ops.sum(fused.jax.swiglu(fused.jax.rms_norm(x, w), w))

    value, grads = jax.jit(jax.value_and_grad(loss, (0, 1)))(X[:0], W)
    assert (value, grads[0].shape) == (0, (0, 4))
    assert_array_equal(grads[1], 0 * W)
    assert jax.vmap(ops.sort)(X[:0]).shape == (0, 4)
    assert ops.unstack(X[:0]) == jax.jit(ops.unstack)(X[:0]) == ()


def test_it_runs_with_jit_disabled_and_in_a_mapped_cond(jax, fused):
    expected = fused.rms_norm(X, W).numpy()
    with jax.disable_jit():
        assert_array_equal(fused.jax.rms_norm(X, W), expected)

    def choose(x):
        return jax.lax.cond(x[0] > -0.5, lambda: fused.jax.rms_norm(x, W), lambda: x)

    assert_array_equal(jax.vmap(choose)(X), [X[0], *expected[1:]])


def test_wrong_arguments(jax, jnp, ops):
    for call, message in [
        (lambda: ops.sin([1.0]), "argument 'x' must be a jax.Array or a number, not list"),
        (lambda: ops.sin(jnp.zeros(2, jnp.float8_e5m2)), "float8_e5m2 is not supported"),
        (lambda: ops.sin(jax.random.key(0)), "is not supported"),
        (lambda: ops.bitwise_invert(X), "float32 is not supported"),
        (lambda: ops.sin(X, out=X), "drop out="),
        (lambda: ops.sin(X, X), "sin"),
        (lambda: ops.zeros_like(X, device="meta"), "jax.device_put"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()


def test_another_platform_is_refused(jax, ops):
    with pytest.raises(
        NotImplementedError, match="sin: runs on JAX's CPU devices only, not on cuda"
    ):
        jax.jit(ops.sin).trace(X).lower(lowering_platforms=("cuda",))


def test_an_export_with_a_symbolic_batch(jax, ops, fused):
    allowed = [jax.export.DisabledSafetyCheck.custom_call("opforge")]
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 4"), X.dtype)
    slope = jax.jit(jax.grad(lambda x: fused.jax.swiglu(fused.jax.rms_norm(x, W), W).sum()))
    exported = jax.export.export(slope, disabled_checks=allowed)(rows)
    for x in (X, X[:1]):
        assert_array_equal(exported.call(x), slope(x))
    with pytest.raises(NotImplementedError, match="softmax: only elementwise ops and"):
        jax.export.export(jax.jit(ops.softmax), disabled_checks=allowed)(rows)


def test_names_signatures_and_absences(ops, fused, kinds):
    function = fused.jax.rms_norm
    assert str(inspect.signature(function)) == "(x, weight, epsilon=1e-06, axis=-1)"
    assert function.__doc__ == fused.rms_norm.__doc__
    assert importlib.import_module("opforge_ops.jax.linalg").svd is ops.linalg.svd
    assert pickle.loads(pickle.dumps(ops.linalg.svd)) is ops.linalg.svd
    assert kinds.jax.rectify is kinds.jax.leaky
    for module, name, reason in [
        (ops, "nonzero", "depends on values"),
        (ops, "zeros", "takes no tensor"),
        (ops, "svd", "namespace linalg"),
        (kinds.jax, "leaky_", "can't be written into; call leaky"),
    ]:
        with pytest.raises(AttributeError, match=reason):
            getattr(module, name)


@pytest.mark.parametrize(("name", "extra"), [("jax", ""), ("twice", ", namespace: jax")])
def test_a_pack_that_uses_the_name_jax_keeps_it(jax, build_pack, name, extra):
    entry = f"{{doc: Test., args: [x], dtypes: floats, kernel: 2 * x, backward: auto{extra}}}"
    pack = build_pack(f"format: 1\npack: named_{name}\nops:\n  {name}: {entry}", no_c=True)
    face = pack.jax_.jax
    ours, theirs = (pack.jax.twice, face.twice) if extra else (pack.jax, face)
    assert isinstance(ours(X), of.Tensor)
    assert_array_equal(jax.jit(jax.grad(lambda x: theirs(x).sum()))(W), [2, 2, 2, 2])
