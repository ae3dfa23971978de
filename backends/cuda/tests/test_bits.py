"""Elementwise results have the bits of `cpu`'s, but for a NaN's. OPFORGE_TEST_ALL=1 takes all."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opforge as of
from opforge_core._catalogue import BUILTIN_PACK, builtin_names, find_op
from opforge_testing.calls import identical
from opforge_testing.description import described
from opforge_testing.inputs import inventory
from opforge_testing.inputs.forms import forms_of

# `cpu` has other forms of these for AVX-512, so its own instruction sets differ.
ARRAY_FORMS = ("log", "log2", "log10", "log1p")
ELEMENTWISE = [
    name
    for name in builtin_names()
    if find_op(name)._definition.facts.kind == "elementwise" and name[0] != "_"
]
SPECIAL = [name for name in ELEMENTWISE if not hasattr(of, name)]  # and slow to compile


def pairs():
    """An op in one dtype, and each time in the next; or in one that defers elements."""
    for number, name in enumerate(ELEMENTWISE):
        dtypes = find_op(name)._definition.signatures.names
        dtypes = [d for d in dtypes if name not in ARRAY_FORMS or d.startswith("complex")]
        if os.environ.get("OPFORGE_TEST_ALL"):
            yield from ((name, dtype) for dtype in dtypes)
        elif name in ("pow", "erf", "logaddexp"):
            yield name, "complex64"
        elif name not in SPECIAL or name in SPECIAL[::7]:
            yield name, dtypes[-1 - number % min(len(dtypes), 7)]


def assert_identical(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert_array_equal(identical(actual, expected), True)


@pytest.mark.parametrize(("name", "dtype"), list(pairs()))
def test_op(name, dtype):
    dtype, op = of.empty((), dtype).dtype, forms_of(described(f"{BUILTIN_PACK}.{name}"))[0]
    calls = [*inventory.value_calls(op, dtype), *inventory.special_calls(op, dtype)]
    assert calls
    for call in calls:
        for actual, expected in zip(call.run("cuda"), call.run("cpu"), strict=True):
            assert_identical(actual, expected)


def assert_casts_alike(values, dtype):
    actual = of.asarray(values, device="cuda").astype(dtype).to_device("cpu")
    assert_identical(actual.numpy(), of.astype(values, dtype).numpy())


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_half_precision_rounds_once(half):
    every = np.arange(2**16, dtype=np.uint16).view(of.empty((), half).dtype)
    assert_casts_alike(every, "float32")
    exact = np.unique(of.astype(every, "float64").numpy()[:0x7F81:7])
    with np.errstate(all="ignore"):
        steps = 2.0 ** (np.frexp(exact)[1] - (12 if half == "float16" else 9))
        ties = np.concatenate([exact + steps, [2.0**-25, 3 * 2.0**-25, 65520, 2.0**-134, 1e300]])
        for dtype in (np.float32, np.float64):
            near = [np.nextafter(ties.astype(dtype), dtype(end)) for end in (0, np.inf)]
            assert_casts_alike(np.concatenate([ties, -ties, *near], dtype=dtype), half)
    whole = [(257 << shift) + nudge for shift in range(55) for nudge in (-1, 0, 1)]
    assert_casts_alike(np.array([*whole, -(2**63), *(-n for n in whole), 2049, 65519]), half)
    assert_casts_alike(np.array([*whole, 2**64 - 1, (257 << 55) + 1], np.uint64), half)
