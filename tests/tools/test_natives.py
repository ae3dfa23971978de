"""What `opforge bench` puts in place of each built-in op computes the same."""

from importlib import import_module

import numpy as np
import pytest

import opforge
from opforge_core._catalogue import BUILTIN_PACK, builtin_names
from opforge_testing import forms_of, frameworks
from opforge_testing.bench.arithmetic import Arithmetic
from opforge_testing.description import described
from opforge_testing.inputs.cases import input_dtypes, ordinary_calls

pytestmark = pytest.mark.peers

# Their results are not unique, or not defined at all.
UNPINNED = {"empty", "empty_like", "eig", "eigvals", "eigh", "qr", "svd"}


def faults(name, peer):
    """None if the peer has no such function."""
    natives = import_module(f"opforge_testing.bench.natives.of_{peer}").NATIVES
    framework, op = frameworks.load(peer), described(f"{BUILTIN_PACK}.{name}")
    if not (native := natives.find(op)):
        return None
    form = forms_of(op)[0]
    preferred = (np.dtype(each) for each in ("float64", "int64", "bool", "complex128"))
    dtype = next(d for d in preferred if d in input_dtypes(form) and ordinary_calls(form, d))
    found = []
    for call in ordinary_calls(form, dtype)[:2]:
        with framework.holding([np.dtype(float)]):
            arrays = {key: framework.from_numpy(array) for key, array in call.arrays.items()}
            try:
                values = form.regrouped(call.parameters | arrays)
                results = Arithmetic(natives, call.compute).apply(op, native, values)
                for want, got in zip(call.run("cpu"), op.listed(results), strict=True):
                    assert want.shape == got.shape
                    if name not in UNPINNED:
                        np.testing.assert_allclose(framework.to_numpy(got), want, 1e-9, 1e-12)
            except Exception as error:
                found.append(f"{call.describe(is_brief=True)}: {frameworks.one_line(error)}")
    return found


@pytest.mark.parametrize("peer", ["torch", "jax"])
def test_each_native_function_agrees_with_its_op(peer):
    found = {name: faults(name, peer) for name in builtin_names() if not name.startswith("_")}
    assert [fault for each in found.values() for fault in each or ()] == []
    lacking = {name for name, each in found.items() if each is None}
    lacking -= {*opforge.special.__all__, "random_bits", "dropout"}  # no peer has our generator
    assert [name for name in lacking if not name.startswith("unique")] == []
