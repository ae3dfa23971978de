"""Packs' ops of every kind under JAX's transformations, against the runtime and differences."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of

pytestmark = [pytest.mark.peers, pytest.mark.usefixtures("x64")]

KEEP = np.array([True, False, True, True])
LABELS = np.array([2, -100, 0])

# The pack, the call, and the shapes of its differentiable arguments; `complex` makes the first so.
CASES = {
    "soft_threshold": ("shrink", lambda p, z, lam: p.soft_threshold(z, lam / 4), [(3, 2), (2,)]),
    "complex_threshold": ("shrink", lambda p, z, lam: p.soft_threshold(z, lam / 4), [(3,), ()]),
    "complex_ratio": ("shrink", lambda p, x, y: p.log1p_ratio(x, y), [(3, 1), (2,)]),
    "swiglu": ("fused", lambda p, gate, x: p.swiglu(gate, x), [(3, 4), (3, 4)]),
    "rms_norm": ("fused", lambda p, x, w: p.rms_norm(x, w, epsilon=0.1), [(2, 3, 4), (4,)]),
    "columns": ("fused", lambda p, x, w: p.rms_norm(x, w, axis=0), [(4, 3), (4,)]),
    "masked_softmax": ("fused", lambda p, x: p.masked_softmax(x, KEEP), [(3, 4)]),
    "cross_entropy": ("fused", lambda p, x: p.cross_entropy(x, LABELS), [(3, 4)]),
    "rope": ("fused", lambda p, x, angle: p.rope(x, angle), [(2, 3, 4), (3, 2)]),
    "quaternions": ("fused", lambda p, a, b: p.quaternion_product(a, b), [(2, 1, 4), (3, 4)]),
    "lookup": ("fused", lambda p, x, table: p.lookup(x, table), [(5,), (4,)]),
    "recurrence": ("fused", lambda p, a, b: p.recurrence(a, b, axis=1), [(4,), (2, 4)]),
    "complex_scan": ("fused", lambda p, a, b: p.recurrence(a, b), [(4,), (4,)]),
    "kepler": ("fused", lambda p, m, e: p.eccentric_anomaly(m, e), [(3,), ()]),
    "two_results": ("kinds", lambda p, x: sum(p.root_and_cube(x)), [(3,)]),
    "reduction": ("kinds", lambda p, x, w: p.power_sum(x, w, power=3, axis=1), [(2, 3, 2), (2,)]),
    "composite": ("kinds", lambda p, x: p.stats.spread(x, axis=0, scale=2), [(3, 2)]),
    "optional": ("kinds", lambda p, x: p.affine(x, cap=2.0), [(2, 3)]),
    "new_dimension": ("kinds", lambda p, x: p.powers(x, 3), [(2,)]),
}


def draw(name, seed=0, batch=()):
    random = np.random.default_rng(seed)
    arrays = [random.uniform(0.2, 0.8, batch + shape) for shape in CASES[name][2]]
    if name.startswith("complex"):
        arrays[0] = arrays[0] + 1j * random.uniform(0.2, 0.8, arrays[0].shape)
    return list(map(np.asarray, arrays))


@pytest.fixture(params=CASES)
def case(request):
    """Its name, its function in JAX, and the same on the runtime."""
    fixture, function, _ = CASES[request.param]
    pack = request.getfixturevalue(fixture)
    return request.param, partial(function, pack.jax), partial(function, pack)


def on_the_runtime(function, arrays, seed):
    tensors = [of.asarray(array).requires_grad_() for array in arrays]
    result = function(*tensors)
    grads = of.autograd.grad(result, tensors, of.asarray(np.conj(seed)))
    return result.detach().numpy(), [grad.numpy().conj() for grad in grads]


def seed_for(name, function):
    result = function(*map(of.asarray, draw(name))).numpy()
    return np.asarray(np.cos(result) + 1)


def assert_trees_close(jax, actual, expected, rtol=1e-11):
    for one, other in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert_allclose(one, other, rtol=rtol, atol=rtol / 100, strict=True)


def test_values_and_gradients_are_the_runtimes(jax, case):
    name, function, reference = case
    seed = seed_for(name, reference)

    def both_ways(*arrays):
        result, pull_back = jax.vjp(function, *arrays)
        return result, list(pull_back(seed))

    expected = on_the_runtime(reference, draw(name), seed)
    for run in (both_ways, jax.jit(both_ways)):
        found = run(*draw(name))
        assert_array_equal(found[0], expected[0], strict=True)
        assert_trees_close(jax, found, expected)


def test_each_mix_of_modes_to_the_third_order_matches_differences(jax, jnp, case):
    name, function, reference = case
    seed, point, direction = seed_for(name, reference), draw(name), draw(name, 1)

    def loss(arrays):
        return jnp.sum(jnp.sin(seed * function(*arrays)).real)

    def forward(f):
        return lambda arrays: jax.jvp(f, (arrays,), (direction,))[1]

    def reverse(f):
        def slope(arrays):
            pairs = zip(jax.grad(f)(arrays), direction, strict=True)
            return sum(jnp.sum(grad * step).real for grad, step in pairs)

        return slope

    def difference(f, h=1e-6):
        def at(t):
            return f([x + t * step for x, step in zip(point, direction, strict=True)])

        return (at(h) - at(-h)) / (2 * h)

    lower = jax.jit(loss)
    orders = [
        [forward(loss), reverse(loss)],
        [outer(inner(loss)) for outer in (forward, reverse) for inner in (forward, reverse)],
        [reverse(forward(reverse(loss))), forward(reverse(forward(loss)))],
    ]
    for functions in orders:
        found = jax.jit(lambda arrays, functions=functions: [f(arrays) for f in functions])
        assert_allclose(found(point), difference(lower), rtol=1e-6, atol=1e-7)
        lower = lambda arrays, found=found: found(arrays)[0]  # noqa: E731


def test_vmap_over_any_argument_inside_or_outside_grad(jax, jnp, case):
    name, function, reference = case
    seed, shared, samples = seed_for(name, reference), draw(name), draw(name, 2, (2,))
    count = len(shared)

    def loss(*arrays):
        return jnp.sum(seed * function(*arrays)).real

    for place in range(count):
        arrays = [np.moveaxis(samples[i], 0, -1) if i == place else shared[i] for i in range(count)]
        mapped = partial(jax.vmap, in_axes=[-1 if i == place else None for i in range(count)])

        def run(*arrays, mapped=mapped):
            outside = mapped(jax.grad(loss, range(count)))(*arrays)
            inside = jax.grad(lambda *a: mapped(loss)(*a).sum(), range(count))(*arrays)
            return mapped(function)(*arrays), outside, inside

        each = [[*shared[:place], np.asarray(x), *shared[place + 1 :]] for x in samples[place]]
        values, grads = zip(*(on_the_runtime(reference, one, seed) for one in each), strict=True)
        apart = list(map(np.stack, zip(*grads, strict=True)))
        summed = [np.moveaxis(g, 0, -1) if i == place else g.sum(0) for i, g in enumerate(apart)]
        assert_trees_close(jax, jax.jit(run)(*arrays), (np.stack(values), apart, summed))


def test_scan_and_checkpoint(jax, jnp, case):
    name, function, reference = case
    seed, samples = seed_for(name, reference), draw(name, 3, (2,))

    def loss(samples):
        @jax.checkpoint
        def step(total, arrays):
            return total + jnp.sum(seed * function(*arrays)).real, None

        return jax.lax.scan(step, 0.0, samples)[0]

    each = ([np.asarray(x) for x in one] for one in zip(*samples, strict=True))
    grads = zip(*(on_the_runtime(reference, one, seed)[1] for one in each), strict=True)
    assert_trees_close(jax, jax.jit(jax.grad(loss))(samples), list(map(np.stack, grads)))


def test_hessians_and_jacobians_match_the_formula(jax, jnp, fused, kinds):
    def formula(x, w):
        y = x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6) * w
        return jnp.sqrt(jnp.sum(w * (y * jax.nn.sigmoid(y) * x) ** 2, axis=(0, 1)))

    def ours(x, w):
        return kinds.jax.power_sum(fused.jax.swiglu(fused.jax.rms_norm(x, w), x), w)

    x, w = draw("rms_norm")
    forward, reverse = partial(jax.jacfwd, argnums=(0, 1)), partial(jax.jacrev, argnums=(0, 1))
    expected = jax.jit(jax.hessian(formula, (0, 1)))(x[0], w)
    for outer in (forward, reverse):
        for inner in (forward, reverse):
            assert_trees_close(jax, jax.jit(outer(inner(ours)))(x[0], w), expected, 1e-9)
    assert_trees_close(jax, jax.hessian(ours, (0, 1))(x[0], w), expected, 1e-9)


def test_the_complex_convention_is_jaxs(jax, jnp, ops):
    z = np.array(0.3 + 0.7j)
    for ours, theirs in [(ops.sin, jnp.sin), (ops.exp, jnp.exp)]:
        found, expected = (jax.grad(f, holomorphic=True)(z) for f in (ours, theirs))
        assert_allclose(found, expected)
    assert_allclose(jax.grad(ops.abs)(z), jax.grad(jnp.abs)(z))


def test_a_linearized_op_can_be_mapped_and_then_transposed(jax, jnp, fused):
    x, w = draw("rms_norm")
    linear = jax.linearize(partial(fused.jax.rms_norm, x), w)[1]
    seeds = np.stack([x, 2 * x])
    (found,) = jax.linear_transpose(jax.vmap(linear), np.stack([w, w]))(seeds)
    expected = [on_the_runtime(fused.rms_norm, [x, w], seed)[1][1] for seed in seeds]
    assert_allclose(found, expected)


def test_an_unused_results_gradient_is_absent_and_a_computed_zero_is_not(jax, kinds):
    def cube(x):
        return kinds.jax.root_and_cube(x).cube

    for f in (cube, jax.jit(cube), jax.checkpoint(cube)):
        assert [jax.grad(f)(0.0), jax.grad(jax.grad(f))(0.0)] == [0, 0]
        assert jax.grad(jax.grad(jax.grad(f)))(0.0) == 6
    assert jax.jvp(cube, [0.0], [1.0])[1] == 0
    assert np.isnan(jax.grad(lambda x: cube(x) + 0 * kinds.jax.root_and_cube(x).root)(0.0))


SKIPS_ZEROS = """
format: 1
pack: skips_zeros
x-root: &root
  {doc: Test., args: [x], dtypes: [float64], backward: {x: 0 if grad == 0 else grad / 2 / sqrt(x)}}
ops:
  element: {<<: *root, kernel: sqrt(x)}
  block: {<<: *root, signature: (n)->(), kernel: sum(sqrt(x))}
  fold: {<<: *root, kind: reduction, start: 0, element: sqrt(x), combine: left + right}
  pair:
    <<: *root
    results: [root, same]
    kernel: sqrt(x), x
    backward: {x: grad.same + (0 if grad.root == 0 else grad.root / 2 / sqrt(x))}
"""


def test_forward_mode_through_a_formula_that_tests_its_gradient_for_zero(jax, build_pack):
    pack, x = build_pack(SKIPS_ZEROS, no_c=True).jax, np.array([1.0, 4.0])
    for function in (pack.element, pack.block, pack.fold, lambda x: pack.pair(x).root):
        slope = jax.jacfwd(lambda x, function=function: function(x).sum())
        assert_allclose(slope(x), [1 / 2, 1 / 4])
        for outer in (jax.jacfwd, jax.jacrev):
            assert_allclose(outer(slope)(x), np.diag([-1 / 4, -1 / 32]))


def test_stop_gradient_in_a_kernel_and_backward_none(jax, fused):
    x = np.array([0.26, 100.0])
    assert_array_equal(jax.grad(lambda x: fused.jax.fake_quantize(x, 0.5).sum())(x), [1, 0])
    step = jax.grad(lambda x: fused.jax.adamw_step(x, x, x, x, 1).parameter.sum())
    assert_array_equal(step(x), [0, 0])


@pytest.mark.parametrize("name", ["swiglu", "rms_norm", "cross_entropy", "rope", "recurrence"])
def test_forward_and_backward_are_one_call_each_with_no_copy(jax, fused, name):
    function = partial(CASES[name][1], fused.jax)

    def both_ways(seed, *arrays):
        result, pull_back = jax.vjp(function, *arrays)
        return result, pull_back(seed)

    seed = seed_for(name, partial(CASES[name][1], fused))
    text = jax.jit(both_ways).lower(seed, *draw(name)).compile().as_text()
    assert text.count(" custom-call(") == 2
    assert " fusion(" not in text and " copy(" not in text


def test_a_linear_op_and_any_backward_can_be_transposed(jax, jnp, ops, fused):
    x, w = draw("rms_norm")
    for linear in (lambda t: ops.multiply(t, w), lambda t: fused.jax.rope(t, w[:2])):
        expected = jax.vjp(linear, x)[1](x + 1)
        assert_trees_close(jax, jax.linear_transpose(linear, x)(x + 1), expected)
    for function in (fused.jax.rms_norm, fused.jax.swiglu):
        pull_back = jax.vjp(function, x, w)[1]
        expected = jax.jvp(function, (x, w), (x + 1, w))[1]
        assert_trees_close(jax, jax.linear_transpose(pull_back, x)((x + 1, w)), [expected])
        with pytest.raises(NotImplementedError, match="isn't known to be linear"):
            jax.linear_transpose(lambda x, function=function: function(x, w), x)(x)
