"""Each built-in op meets odd arrays and wrong arguments, in a call from its own entry.

`make test OP=name` sets OPFORGE_TEST_OP, which picks one.
"""

import contextlib
import functools
import importlib.metadata
import inspect
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge_core._catalogue import BUILTIN_PACK, builtin_names
from opforge_testing import forms_of
from opforge_testing.description import described
from opforge_testing.inputs.cases import input_dtypes, ordinary_calls

PUBLIC = [name for name in builtin_names() if not name.startswith("_")]
OPS = [name for name in PUBLIC if os.environ.get("OPFORGE_TEST_OP", name) == name]


@functools.cache
def call_of(name):
    """The first that has elements, in float64 if the op takes that."""
    op = forms_of(described(f"{BUILTIN_PACK}.{name}"))[0]
    dtypes = sorted(input_dtypes(op), key=lambda dtype: (dtype != "float64", dtype != "int64"))
    calls = [call for dtype in dtypes for call in ordinary_calls(op, dtype)]
    return max(calls, key=lambda call: all(a.size and a.ndim for a in call.arrays.values()))


def from_the_end(axis, ndim):
    """So that it stays the same axis when others are put in front."""
    if isinstance(axis, tuple):
        return tuple(from_the_end(each, ndim) for each in axis)
    return axis if axis is None or axis < 0 else axis - ndim


def arguments_of(name):
    """By position, with the defaults spelled out."""
    call, arguments = call_of(name), []
    given = call.op.regrouped(call.parameters | call.arrays)
    for parameter in call.op.declared:
        value = given.get(parameter.name, call.compute)
        if parameter.type in ("axis", "axes") or parameter.name == "axis":
            value = from_the_end(value, max(array.ndim for array in call.arrays.values()))
        if parameter.form == "variadic":
            return [*arguments, *value]
        arguments.append(list(value) if parameter.form == "list" else value)
    return arguments


def results(name, change, device="cpu"):
    def changed(value):
        if isinstance(value, list):
            return list(map(changed, value))
        return of.asarray(change(value), device=device) if isinstance(value, np.ndarray) else value

    found = call_of(name).op.function()(*map(changed, arguments_of(name)))
    return list(found) if isinstance(found, tuple | list) else [found]


def unaligned(array):
    moved = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), offset=1)
    moved[...] = array
    return moved


def swapped(array):
    return array.astype(array.dtype.newbyteorder())


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def loud_bools(array):
    """Any byte but 0 is true, as in a 1-bit image from Pillow."""
    return (array.view(np.uint8) * np.uint8(254)).view(bool) if array.dtype == bool else array


def test_the_ops_were_found():
    assert len(PUBLIC) > 150


@pytest.mark.parametrize("name", OPS)
def test_how_an_array_is_stored_changes_nothing(name, device):
    expected = results(name, np.copy, device)
    for storage in (unaligned, swapped, read_only, loud_bools):
        for got, want in zip(results(name, storage, device), expected, strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            assert_allclose(got, want, rtol=1e-13, atol=1e-15)  # BLAS may take another route


@pytest.mark.parametrize("name", OPS)
def test_64_dimensions_give_the_same_values_or_an_error(name, device):
    op, expected = call_of(name).op, results(name, np.copy, device)
    try:
        found = results(name, lambda a: a.reshape((1,) * (64 - a.ndim) + a.shape), device)
    except (ValueError, IndexError, RuntimeError):
        # The others may add axes, or call a function of NumPy's that has a lower limit.
        assert op.kind not in ("elementwise", "reduction") or op.setting("shape")
        return
    if not op.has_length:  # there may be a result for each axis, or for each row
        for got, want in zip(found, expected, strict=True):
            assert_allclose(got.numpy().ravel(), want.numpy().ravel(), rtol=1e-13, atol=1e-15)


@pytest.mark.parametrize("name", OPS)
@pytest.mark.parametrize("empty", [lambda a: a[:0], lambda a: a[..., :0], lambda a: a[None][:0]])
def test_devices_agree_on_no_elements(name, empty):
    def outcome(device):
        try:
            return [(t.shape, t.dtype, repr(t.tolist())) for t in results(name, empty, device)]
        except (ValueError, IndexError) as error:
            return type(error)

    assert outcome("cpu") == outcome("numpy")


WRONG = [
    *(None, "x", b"x", object(), ..., {}, {1}, int, slice(1), [[1], []], [None], (), (2.5,)),
    *(True, -1, 0, 1.5, 1j, np.nan, np.inf, 2**62, -(2**63), 2**70, 10**400, (2**62, 2**62)),
    *((1,) * 65, np.array(["x"]), np.array([None]), np.zeros(1, "M8[s]"), np.zeros((2, 0, 5))),
    np.ones(1, np.longdouble),
]
REFUSALS = (TypeError, ValueError, IndexError, OverflowError, MemoryError)
entry_points = functools.cache(importlib.metadata.entry_points)


@pytest.mark.parametrize("name", OPS)
def test_a_wrong_argument_is_refused_and_changes_no_other(name, monkeypatch):
    # Each wrong device would read the metadata of all the installed packages again.
    monkeypatch.setattr(importlib.metadata, "entry_points", entry_points)
    op, valid = call_of(name).op.function(), arguments_of(name)
    before = {key: array.copy() for key, array in call_of(name).arrays.items()}
    for position in range(len(valid)):
        for wrong in WRONG:
            with contextlib.suppress(*REFUSALS):  # some of the values suit some parameters
                op(*valid[:position], wrong, *valid[position + 1 :])
        with pytest.raises((TypeError, ValueError)):
            op(*valid[:position], object(), *valid[position + 1 :])
    for key, array in call_of(name).arrays.items():
        assert_array_equal(array, before[key])


@pytest.mark.parametrize("name", OPS)
def test_wrong_counts_and_keywords(name):
    op, valid = call_of(name).op.function(), arguments_of(name)
    calls = [lambda: op(*valid, unknown=1), lambda: op(*valid, out=np.eye(3))]
    if not any(p.kind == p.VAR_POSITIONAL for p in inspect.signature(op).parameters.values()):
        calls += [op, lambda: op(*valid, 1), lambda: op(*[np.eye(3)] * 100)]
    for call in calls:
        with pytest.raises(TypeError):
            call()
