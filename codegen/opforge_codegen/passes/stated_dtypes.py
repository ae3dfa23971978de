"""Calls that make a tensor of a stated dtype from Python numbers, as `full((), n, "int64")` does.

Their numbers meet no tensor, so they take that dtype's precision and not the formula's.
"""

from typing import NamedTuple

from opforge_codegen.ir import dtypes
from opforge_codegen.ir.graph import Call, Graph, Limit, Node, Select, is_none
from opforge_codegen.ir.model import Kind


class StatedDType(NamedTuple):
    dtype: Node  # which may yet be None in a call
    takes_ints: bool  # whether every op on the way computes in int64
    conditions: frozenset[Node]  # of the choices among the numbers, which may be any tensors


def stated_dtype(graph: Graph, call: Call) -> StatedDType | None:
    given = dict(zip(call.op.parameters, call.operands, strict=True))
    stated = [node for p, node in given.items() if p.type == "dtype" and not is_none(node)]
    pending = [node for p, node in given.items() if p.is_tensor and p.required]
    if len(stated) != 1 or not pending:
        return None
    ops, conditions, seen = [call.op], set(), set()
    while pending:
        node = pending.pop()
        if node in seen or graph.is_static(node) or isinstance(node, Limit):
            continue
        seen.add(node)
        if isinstance(node, Select) and not graph.is_static_choice(node):
            conditions.add(node.operands[0])
            pending += node.operands[1:]
        elif isinstance(node, Call) and node.op.kind in (Kind.ELEMENTWISE, Kind.COMPOSITE):
            if any(p.type == "dtype" for p in node.op.settings) or not node.op.tensors:
                return None
            ops.append(node.op)
            pending += node.operands
        else:
            return None
    takes_ints = all(dtypes.INT64 in op.dtypes for op in ops)
    return StatedDType(stated[0], takes_ints, frozenset(conditions))
