"""Each built-in op meets odd arrays and wrong arguments."""

import contextlib
import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge_core import _C

OPS = {
    name: op
    for module in (of, of.linalg, of.fft)
    for name in dir(module)
    if isinstance(op := getattr(module, name), _C.Op) and not name.startswith("_")
}
MATRIX = np.array([[0.9, 0.2, 0.1], [0.2, 0.8, 0.3], [0.1, 0.3, 0.7]])
WHOLE = np.array([[2, 0, 1], [1, 1, 0], [0, 2, 2]])
# For the required parameters. The others get the matrix.
BY_NAME = {
    **dict.fromkeys(["n", "n_rows", "num", "start", "stop", "shift", "fill_value"], 2),
    **{"shape": (3, 3), "dtype": of.float32, "axis": -1, "source": -1, "destination": -2},
    **{"axes": (1, 0), "repetitions": (2,), "subscripts": "...ij->...ji", "arrays": [MATRIX]},
    **{"condition": WHOLE > 0, "indices": WHOLE, "repeats": 2},
}
BY_OP = {
    "squeeze": {"x": MATRIX[:, :1]},
    "take": {"x": MATRIX[0], "indices": WHOLE[0]},
    "searchsorted": {"x1": MATRIX[2]},
    **{name: {"x": MATRIX[0]} for name in ("cumulative_sum", "cumulative_prod")},
    **{name: {"arrays": MATRIX[0]} for name in ("meshgrid", "broadcast_arrays")},
    "outer": {"x1": MATRIX[0], "x2": MATRIX[1]},
}


def arguments_of(name):
    """A valid call by position, with the defaults spelled out."""
    matrix = MATRIX if of.float64 in of.supported_dtypes(OPS[name]) else WHOLE
    matrix = matrix if matrix.dtype in of.supported_dtypes(OPS[name]) else WHOLE > 0
    given = BY_NAME | BY_OP.get(name, {})
    return [
        given.get(p.name, matrix) if p.default is p.empty else p.default
        for p in inspect.signature(OPS[name]).parameters.values()
        if p.kind != p.KEYWORD_ONLY
    ]


def results(name, change, device="cpu"):
    def changed(value):
        if isinstance(value, list):
            return list(map(changed, value))
        return of.asarray(change(value), device=device) if isinstance(value, np.ndarray) else value

    found = OPS[name](*map(changed, arguments_of(name)))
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
    assert len(OPS) > 150


@pytest.mark.parametrize("name", OPS)
def test_how_an_array_is_stored_changes_nothing(name, device):
    expected = results(name, np.copy, device)
    for storage in (unaligned, swapped, read_only, loud_bools):
        for got, want in zip(results(name, storage, device), expected, strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            assert_allclose(got, want, rtol=1e-13, atol=1e-15)  # BLAS may take another route


@pytest.mark.parametrize("name", OPS)
def test_64_dimensions_give_the_same_values_or_an_error(name, device):
    expected = results(name, np.copy, device)
    try:
        found = results(name, lambda a: a.reshape((1,) * (64 - a.ndim) + a.shape), device)
    except (ValueError, IndexError, RuntimeError):
        # The others may add axes, or call a function of NumPy's that has a lower limit.
        assert OPS[name]._definition.facts.kind not in ("elementwise", "reduction")
        return
    if name not in ("nonzero", "unstack"):  # these have a result for each axis, or for each row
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


@pytest.mark.parametrize("name", OPS)
def test_a_wrong_argument_is_refused_and_changes_no_other(name):
    op, valid = OPS[name], arguments_of(name)
    before = MATRIX.copy(), WHOLE.copy()
    for position in range(len(valid)):
        for wrong in WRONG:
            with contextlib.suppress(*REFUSALS):  # some of the values suit some parameters
                op(*valid[:position], wrong, *valid[position + 1 :])
        with pytest.raises((TypeError, ValueError)):
            op(*valid[:position], object(), *valid[position + 1 :])
    assert_array_equal((MATRIX, WHOLE), before)


@pytest.mark.parametrize("name", OPS)
def test_wrong_counts_and_keywords(name):
    op, valid = OPS[name], arguments_of(name)
    calls = [lambda: op(*valid, unknown=1), lambda: op(*valid, out=MATRIX)]
    if not any(p.kind == p.VAR_POSITIONAL for p in inspect.signature(op).parameters.values()):
        calls += [op, lambda: op(*valid, 1), lambda: op(*[MATRIX] * 100)]
    for call in calls:
        with pytest.raises(TypeError):
            call()
