"""The generated promotion tables, against NumPy's own rules."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import opforge as of
from opforge_codegen.ir import dtypes
from opforge_codegen.outputs import runtime_constants
from opforge_core import _dtypes

NUMPYS = [np.dtype(dtype.name) for dtype in dtypes.ALL if not dtype.package]


def test_the_constants_are_current():
    core = Path(__file__).parents[2] / "runtime/opforge_core"
    for output in runtime_constants.emit():
        assert (core / output.path).read_text(encoding="utf-8") == output.content


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_dtypes_promote_as_in_numpy(count):
    for given in itertools.combinations_with_replacement(NUMPYS, count):
        expected = np.result_type(*given)
        assert of.result_type(*given) == expected
        assert dtypes.promote(dtypes.BY_NAME[each.name] for each in given).name == expected.name


def test_python_scalars_promote_as_in_numpy():
    for dtype, *scalars in itertools.product(NUMPYS, *[[True, 1, 1.0, 1j]] * 2):
        assert of.result_type(dtype, *scalars) == np.result_type(dtype, *scalars)
        assert of.result_type(*scalars) == np.result_type(*scalars)


def test_casts_are_judged_as_in_numpy():
    for source, target in itertools.product(NUMPYS, repeat=2):
        assert of.can_cast(source, target) == np.can_cast(source, target)
        assert _dtypes.casts_same_kind(source, target) == np.can_cast(source, target, "same_kind")


@pytest.mark.parametrize("dtype", [dtype for dtype in NUMPYS if dtype.kind in "fc"], ids=str)
def test_limits_are_numpys(dtype):
    for name in ("bits", "eps", "max", "min", "smallest_normal", "dtype"):
        assert getattr(of.finfo(dtype), name) == getattr(np.finfo(dtype), name)
