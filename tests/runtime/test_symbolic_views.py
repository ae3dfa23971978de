"""The faces' shape inference, on a view whose lengths are symbolic."""

import numpy as np

from opforge_core._catalogue import find_op
from opforge_core._faces.steps.inference import infer, stand_in
from opforge_core._faces.steps.lengths import Lengths

PACK = """
format: 1
pack: chained
x-view: &view {doc: A view., kind: view, args: [x], dtypes: [float64], backward: none}
ops:
  turned: {<<: *view, kernel: "prim.permute(x, (1, 0))"}
  turned_back: {<<: *view, kernel: "prim.permute(prim.permute(x, (1, 0)), (1, 0))"}
"""


class Symbol(int):
    pass


class SymbolicLengths(Lengths):
    def symbol_type(self, value):
        return int if isinstance(value, Symbol) else None


def test_every_primitive_of_a_view_counts(build_pack):
    build_pack(PACK, no_c=True)
    x = stand_in((Symbol(2), Symbol(3)), np.dtype(float))
    for name, shape in {"turned": (3, 2), "turned_back": (2, 3)}.items():
        (result,) = infer(find_op(f"chained.{name}"), (x,), SymbolicLengths())
        assert result.shape == shape
