"""What ops.yaml promises beyond what any spec must."""

import itertools

import ml_dtypes  # noqa: F401  (it teaches NumPy the name bfloat16)
import numpy as np

from opforge_codegen.ir import dtypes
from opforge_codegen.ir.model import Kind
from opforge_codegen.spec.loader import load_builtins


def test_every_op_has_an_independent_reference():
    ops = load_builtins().ops
    checked = {name for name, op in ops.items() if op.checks.reference}
    # An entry with a random argument becomes three ops, and the one as written keeps its reference.
    derived = {name for name in ops if f"{name.removesuffix('_drawn')}_given" in checked}
    assert ops.keys() - checked - derived == set()


def test_kernels_promote_as_numpy_does():
    for group in itertools.combinations_with_replacement(dtypes.ALL, 3):
        assert dtypes.promote(group).name == np.result_type(*(d.name for d in group)).name


def test_index_arithmetic_is_generated():
    """So it runs on any device, and in the faces."""
    ops = load_builtins().ops
    names = "arange", "linspace", "eye", "fftfreq", "rfftfreq", "roll", "repeat"
    assert [name for name in names if ops[name].kind is Kind.EXTERNAL] == []
