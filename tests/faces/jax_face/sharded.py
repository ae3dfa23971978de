"""Run by test_jax_processes.py, with four CPU devices."""

import logging
import re
from functools import partial
from logging.handlers import BufferingHandler

import fused.jax as fused
import jax
import jax.numpy as jnp
import jax_kinds.jax as kinds
import numpy as np
import shrink.jax as shrink
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose, assert_array_equal

import opforge_ops.jax as ops

random = np.random.default_rng(0)
X, SEED = random.uniform(0.1, 0.9, (2, 8, 6, 4)).astype(np.float32)
LABELS = random.integers(0, 4, (8, 6))

# Each takes X, sharded along its batch, and an array of this shape that the shards share.
CASES = {
    "soft_threshold": (lambda x, w: shrink.soft_threshold(x, w / 9), (4,)),
    "log1p_ratio": (shrink.log1p_ratio, ()),
    "rms_norm": (fused.rms_norm, (4,)),
    "rope": (fused.rope, (2,)),
    "quaternion_product": (fused.quaternion_product, (4,)),
    "lookup": (fused.lookup, (5,)),
    "recurrence": (partial(fused.recurrence, axis=2), (4,)),
    "sum": (lambda x, w: ops.multiply(ops.sum(x, axis=2, keepdims=True), w), (4,)),
    "vmap": (lambda x, w: jax.vmap(jax.vmap(lambda row: ops.softmax(row * w)))(x), (4,)),
}


def mesh_of(shape, kind):
    return jax.make_mesh(shape, ("a", "b")[: len(shape)], (kind,) * len(shape))


def put(array, mesh, spec):
    return jax.device_put(array, NamedSharding(mesh, spec))


def both_ways(function, x, w, seed):
    result, pull_back = jax.vjp(function, x, w)
    return result, *pull_back(seed)


def assert_close(found, expected):
    for one, other in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert_allclose(one, other, rtol=2e-5, atol=2e-5, strict=True)


def assert_stays_sharded(function, *arrays):
    compiled = jax.jit(function).lower(*arrays).compile()
    text = compiled.as_text()
    assert not re.search("all-gather|all-to-all|collective-permute| copy| transpose", text)
    found = compiled(*arrays)
    assert found[0].sharding.shard_shape(found[0].shape)[:2] in [(2, 6), (4, 3)]
    return found


def check_case(function, shape):
    w = random.uniform(0.5, 1, shape).astype(np.float32)
    run = partial(both_ways, function)
    expected = jax.jit(run)(X, w, SEED)
    row, square = mesh_of((4,), AxisType.Auto), mesh_of((2, 2), AxisType.Auto)
    explicit = mesh_of((2, 2), AxisType.Explicit)
    for mesh, spec in [(square, P("a", "b")), (explicit, P("a", "b"))]:
        with jax.set_mesh(mesh):
            arrays = put(X, mesh, spec), put(w, mesh, P()), put(SEED, mesh, spec)
            assert_close(assert_stays_sharded(run, *arrays), expected)
    local = jax.shard_map(function, mesh=row, in_specs=(P("a"), P()), out_specs=P("a"))
    arrays = put(X, row, P("a")), w, put(SEED, row, P("a"))
    assert_close(assert_stays_sharded(partial(both_ways, local), *arrays), expected)


def check_other_ways():
    w = X[0, 0]
    run = partial(both_ways, fused.rms_norm)
    expected = run(X, w, SEED)

    def curvature(x, w):
        slope = jax.grad(lambda w: jnp.sum(fused.swiglu(fused.rms_norm(x, w), w)))
        return jax.jvp(slope, [w], [w])[1]

    for kind in (AxisType.Auto, AxisType.Explicit):
        mesh = mesh_of((2, 2), kind)
        # Eagerly, and with a core axis sharded, which has to be gathered.
        for spec in (P(("a", "b")), P("a", None, "b")):
            x = put(X, mesh, spec)
            seed = jax.device_put(SEED, fused.rms_norm(x, w).sharding)
            assert_close(run(x, put(w, mesh, P()), seed), expected)
        assert_close(jax.jit(curvature)(x, put(w, mesh, P())), curvature(X, w))
    mesh = mesh_of((2, 2), AxisType.Auto)
    x, seed = put(X, mesh, P("a", "b")), put(SEED, mesh, P("a", "b"))
    rope = partial(both_ways, fused.rope)  # an angle for each position, shared by the sequences
    assert_close(jax.jit(rope)(x, X[0, :, :2], seed), rope(X, X[0, :, :2], SEED))
    for options in ({"axis_names": {"a"}}, {"check_vma": False}):
        local = jax.shard_map(
            fused.rms_norm, mesh=mesh, in_specs=(P("a"), P()), out_specs=P("a"), **options
        )
        assert_close(jax.jit(partial(both_ways, local))(x, w, seed), expected)
    # Shards of unequal length, whose padding must stay out of the weight's gradient.
    uneven = partial(jax.lax.with_sharding_constraint, shardings=NamedSharding(mesh, P(("a", "b"))))
    padded = jax.jit(lambda x, seed: run(uneven(x[:6]), w, uneven(seed[:6])))
    assert_close(padded(x, seed), run(X[:6], w, SEED[:6]))
    update = partial(fused.adamw_step, lr=0.5)
    assert_close(assert_stays_sharded(update, x, seed, x, x, 3), update(X, SEED, X, X, 3))
    p, m, v = (put(X.copy(), mesh, P("a", "b")) for _ in range(3))
    found = jax.jit(update, donate_argnums=(0, 2, 3))(p, seed, m, v, 3)
    assert_close(found, update(X, SEED, X, X, 3))


def check_failures():
    """A device that raised would leave the others waiting for its share of a sum."""
    mesh, labels = mesh_of((4,), AxisType.Auto), LABELS.copy()
    labels[5, 1] = 4
    x, labels = put(X, mesh, P("a")), put(labels, mesh, P("a"))
    assert_array_equal(np.isnan(jax.jit(fused.cross_entropy)(x, labels)), labels == 4)
    assert np.isnan(jax.jit(lambda x: fused.cross_entropy(x, labels).sum())(x))
    try:
        fused.cross_entropy(x, labels)
    except IndexError:
        pass
    else:
        raise AssertionError("no IndexError")

    @partial(jax.shard_map, mesh=mesh, in_specs=P("a"), out_specs=P())
    def first_device_fails(x):
        step = jax.lax.axis_index("a")
        return jax.lax.psum(fused.adamw_step(x, x, x, x, step).parameter, "a")

    assert np.isnan(jax.jit(first_device_fails)(x)).all()


def check_failures_that_have_no_nan():
    mesh, indices, log = mesh_of((4,), AxisType.Auto), LABELS.copy(), BufferingHandler(100)
    logging.getLogger("opforge").addHandler(log)
    indices[5, 1] = 4
    lowest, is_bad = np.iinfo(np.int32).min, indices == 4

    def gathered(function, *arrays):
        """So the other devices wait for the one that fails."""
        jitted = jax.jit(function, out_shardings=NamedSharding(mesh, P()))
        return jax.device_get(jitted(*(put(each, mesh, P("a")) for each in arrays)))

    value, best = gathered(kinds.pick, X, indices)
    assert_array_equal(np.isnan(value), is_bad)
    assert_array_equal(best, np.where(is_bad, lowest, X.argmax(-1)))
    assert "IndexError: pick: an index is out of range" in log.buffer.pop().getMessage()
    rows = np.int32([[1, 2], [2**30, 2**30], [3, 4], [5, 6]])
    assert_array_equal(gathered(partial(ops.sum, axis=1), rows), [3, lowest, 7, 11])
    assert "OverflowError: sum: the integer 2147483648" in log.buffer.pop().getMessage()


for name, case in CASES.items():
    print(name, flush=True)
    check_case(*case)
check_other_ways()
check_failures()
check_failures_that_have_no_nan()
