"""Every built-in op that the JAX face has, against the runtime, in a call from its own entry."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge_core._catalogue import BUILTIN_PACK, builtin_names, builtin_op
from opforge_core._faces.membership import obstacle
from opforge_testing import forms_of
from opforge_testing.description import described, is_inexact
from opforge_testing.inputs.cases import input_dtypes, ordinary_calls

pytestmark = pytest.mark.peers

NAMES = [name for name in builtin_names() if not name.startswith("_")]


def call_of(name):
    """In complex numbers if the op takes them, since JAX has another convention for those."""
    op = forms_of(described(f"{BUILTIN_PACK}.{name}"))[0]
    order = ["complex128", "float64", "int64"]
    dtype = min(input_dtypes(op), key=lambda dtype: [*order, dtype.name].index(dtype.name))
    calls = ordinary_calls(op, dtype)
    return max(calls, key=lambda call: all(a.size and a.ndim for a in call.arrays.values()))


def drawn_like(array, seed):
    real, imaginary = np.random.default_rng(seed).uniform(0.5, 1.5, (2, *array.shape))
    return np.asarray(real + 1j * imaginary if array.dtype.kind == "c" else real, array.dtype)


def on_the_runtime(call, names):
    """The results, a cotangent for each inexact one, and the gradients in JAX's convention."""
    tensors = call.tensors("cpu", names)
    results = call.invoke("cpu", tensors)
    values = [each.detach().numpy() for each in results]
    seeds = {i: drawn_like(v, i) for i, v in enumerate(values) if is_inexact(v.dtype)}
    roots = [i for i in seeds if results[i].requires_grad]
    if roots:
        of.autograd.backward(
            [results[i] for i in roots], [of.asarray(np.conj(seeds[i])) for i in roots]
        )
    grads = [tensors[name].grad for name in names]
    pairs = zip(grads, names, strict=True)
    return values, seeds, [0 * call.arrays[n] if g is None else g.numpy().conj() for g, n in pairs]


@pytest.mark.parametrize("name", NAMES)
def test_values_gradients_tangents_and_vmap(name, jax, ops, x64):
    op = builtin_op(name)
    namespace = op.__module__.partition(".")[2]
    module = getattr(ops, namespace) if namespace else ops
    if reason := obstacle(op, "jax"):
        with pytest.raises(AttributeError, match=reason):
            getattr(module, name)
        return
    call = call_of(name)
    if name == "polygamma":  # its order is whole, and has no gradient
        call = call.with_arrays({"n": np.ceil(abs(call.arrays["n"])).astype(np.int64)})
    names = [key for key, array in call.arrays.items() if is_inexact(array.dtype)]
    values, seeds, grads = on_the_runtime(call, names)
    directions = [drawn_like(call.arrays[key], 9) for key in names]

    def run(arrays):
        return call.apply(getattr(module, name), arrays)

    def everything(arrays, seeds, directions):
        def inexact_results(*varying):
            results = run(arrays | dict(zip(names, varying, strict=True)))
            return {i: results[i] for i in seeds}

        point = [arrays[key] for key in names]
        twice = jax.tree.map(lambda array: jax.numpy.stack([array, array]), arrays)
        return (
            run(arrays),
            jax.vmap(run)(twice),
            jax.vjp(inexact_results, *point)[1](seeds),
            jax.jvp(inexact_results, point, directions)[1],
        )

    found, mapped, found_grads, tangents = jax.jit(everything)(dict(call.arrays), seeds, directions)
    for actual, pair, expected in zip(found, mapped, values, strict=True):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        if name != "empty_like":
            assert_array_equal(actual, expected)
            assert_allclose(pair, np.stack([expected, expected]), rtol=1e-14, strict=True)
    for actual, expected in zip(found_grads, grads, strict=True):
        assert_allclose(actual, expected, rtol=1e-12, atol=1e-14, strict=True)
    # Forward mode is the transpose of reverse mode.
    forward = sum(np.sum(seeds[i] * np.asarray(tangents[i])).real for i in seeds)
    reverse = sum(np.sum(g * d).real for g, d in zip(grads, directions, strict=True))
    assert_allclose(forward, reverse, rtol=1e-9, atol=1e-12)
