"""What each name in a pack's numpy module stands for, and what other libraries make of it."""

import importlib
import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opforge_ops
from opforge_ops import numpy as builtins

WELL_KNOWN = ["add", "divide", "power", "maximum", "less", "mul", "truediv", "mod", "ge"]
ENTRY = "{doc: An op., args: [x, y], dtypes: [int8, float64], backward: none, kernel: 2 * x - y"
SPEC = "format: 1\npack: namesakes\nops:\n" + "".join(
    f"  {name}: {ENTRY}{more}}}\n"
    for name, more in [
        *((name, "") for name in WELL_KNOWN),
        ("own", ", aliases: {names: [subtract]}, inplace: true"),
        ("inner", ", namespace: extra"),
    ]
)
SPEC += """\
  capped:
    doc: An op.
    args: [x]
    params: {cap: float = None}
    dtypes: [float64]
    backward: none
    kernel: x if cap is None else minimum(x, cap)
"""


@pytest.fixture(scope="module")
def face(build_pack):
    return build_pack(SPEC, no_c=True).numpy


def test_a_well_known_name_is_qualified(face):
    assert [getattr(face, name).__name__ for name in WELL_KNOWN] == [
        f"namesakes:{name}" for name in WELL_KNOWN
    ]
    assert face.subtract is face.own and face.own.__name__ == "own"
    assert builtins.divide.__name__ == "divide"
    assert face.add.reduce(np.int8([3, 1])).dtype == np.int8  # NumPy widens for its own `add`


def test_pickles(face):
    functions = face.divide, face.extra.inner, builtins.sum, builtins.linalg.outer
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        assert pickle.loads(pickle.dumps(functions, protocol)) == functions
    assert pickle.loads(b"cnamesakes.numpy\ndivide\n.") is face.divide


@pytest.mark.peers
@pytest.mark.parametrize("name", WELL_KNOWN)
def test_pandas_and_dask_run_the_packs_formula(face, name):
    import dask.array
    import pandas

    ufunc, series = getattr(face, name), pandas.Series([5.0, 3.0])
    for data in series, series.to_frame(), pandas.Index(series), series.astype("Float64"):
        assert np.ravel(ufunc(data, 4.0)).tolist() == [6, 2]
        assert np.ravel(ufunc(4.0, data)).tolist() == [3, 5]
    assert ufunc.reduce(series) == 7
    with pytest.raises(TypeError, match="NotImplemented"):
        ufunc.outer(dask.array.ones(2), dask.array.ones(2))


def test_namespaces_are_mirrored(face):
    assert type(face.extra.inner) is np.ufunc and face.extra.inner(3.0, 1) == 5
    assert builtins.linalg.matmul is builtins.matmul


def test_what_is_missing_says_why(face):
    for module, name, reason in [
        (face, "inner", "it is in the namespace extra"),
        (face, "own_", "call own with out="),
        (builtins, "tests", "has no attribute 'tests'$"),
    ]:
        with pytest.raises(AttributeError, match=reason):
            getattr(module, name)


def test_an_optional_input_or_a_setting_makes_a_plain_function(face):
    x = np.array([1.0, 3.0])
    assert face.capped(x).tolist() == [1, 3] and face.capped(x, cap=2).tolist() == [1, 2]
    assert_array_equal(builtins.astype(x, np.int8), np.int8([1, 3]), strict=True)
    assert_array_equal(builtins.zeros(2), np.zeros(2), strict=True)


def test_dir_lists_every_op_and_namespace(face):
    assert {"capped", "subtract", "extra", "divide"} <= set(dir(face)) and "own_" not in dir(face)
    assert "inner" in dir(face.extra) and "inner" not in dir(face)
    assert importlib.import_module("namesakes.numpy.extra") is face.extra


def test_other_kinds_are_functions_on_arrays(assorted):
    x = np.arange(6.0).reshape(2, 3)
    assert type(total := assorted.numpy.total(x)) is np.float64 and total == 15
    assert type(sums := builtins.cumulative_sum(x[::-1], axis=0)) is np.ndarray
    assert sums.tolist() == [[3, 4, 5], [3, 5, 7]]
    assert_array_equal(builtins.unique_counts([2, 1, 2]).counts, np.array([1, 2]), strict=True)
    assert [type(row) for row in builtins.unstack(x)] == [np.ndarray] * 2
    assert inspect.signature(builtins.sum) == inspect.signature(opforge_ops.sum)


def test_a_function_takes_an_array_as_out():
    x, out = np.arange(6.0).reshape(2, 3), np.zeros(4)[::2]
    assert builtins.sum(x, axis=1, out=out) is out and out.tolist() == [3, 12]
    with pytest.raises(TypeError, match=r"sum: out must be a numpy\.ndarray, not list"):
        builtins.sum(x, axis=1, out=[0, 0])
