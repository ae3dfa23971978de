"""Calls that a kernel can make though they aren't plain elementwise ones: a conversion, such as
`astype(x, "int64")`, and a composite of elementwise ops, such as `clip`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from opforge_codegen import limits
from opforge_codegen.diagnostics import SpecError, one_of
from opforge_codegen.ir import dtypes, graph, loops
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.graph import Call, Constant, Node
from opforge_codegen.ir.model import Kind

if TYPE_CHECKING:
    from opforge_codegen.passes.library import Scope


def cast_of(scope: "Scope", call: Call) -> tuple[Node, DType] | None:
    """The operand and the dtype, if the op only copies its argument into a dtype that is named."""
    op = call.op
    given = dict(zip(op.parameters, call.operands, strict=True))
    named = [node for parameter, node in given.items() if parameter.type == "dtype"]
    if op.kind is not Kind.ELEMENTWISE or len(op.operands) != 1 or not op.tensors or not named:
        return None
    callee = scope.library.scope(op)
    if callee.kernel("real").results != tuple(callee.operands):
        return None
    choices = [dtype.name for dtype in dtypes.ALL if dtype is dtype.working]
    name = named[0].value if isinstance(named[0], Constant) else None
    if not isinstance(name, str) or name not in choices:
        if any(name == half.name for half in dtypes.HALVES):
            problem = f"a kernel holds {name} as float32, and rounds only its results"
            raise SpecError(call.where, f"{problem}; write 'result: {name}'")
        hint = one_of(name if isinstance(name, str) else "", choices)
        raise SpecError(call.where, f"in a kernel, {op.name} takes a dtype's name in quotes{hint}")
    return given[op.tensors[0]], dtypes.BY_NAME[name]


def with_elementwise_calls(
    scope: "Scope", root: Node, given: Iterable[Node] = (), depth: int = 0
) -> Node:
    """Any other call is left for lowering to refuse. The `given` nodes have been through this."""
    done = {node: node for each in given for node in graph.parts(each)}
    nodes = graph.walk_until(root, done)
    if not depth and not any(
        isinstance(node, Call) and _is_unusual(node) for node in loops.with_bodies(nodes)
    ):
        return root
    for node in nodes:
        operands = [done[operand] for operand in node.operands]
        if isinstance(node, graph.Query) and node.name == "absent" and depth:
            done[node] = scope.graph.constant(node.where, False)
        elif isinstance(node, graph.Select) and isinstance(condition := operands[0], Constant):
            done[node] = operands[1 if condition.value else 2]
        elif isinstance(node, graph.Item) and isinstance(operands[0], graph.Group):
            done[node] = operands[0].operands[node.index]
        elif isinstance(node, graph.Loop) and not node.undo:
            body = (with_elementwise_calls(scope, each, (), depth) for each in node.body)
            done[node] = scope.graph.add(replace(node, operands=tuple(operands), body=tuple(body)))
        else:
            done[node] = rebuilt = scope.graph.rebuild(node, operands)
            if isinstance(rebuilt, Call) and _is_unusual(rebuilt):
                done[node] = _replacement(scope, rebuilt, depth) or rebuilt
    return done[root]


def _is_unusual(call: Call) -> bool:
    return call.op.kind is Kind.COMPOSITE or bool(call.op.settings)


def _replacement(scope: "Scope", call: Call, depth: int) -> Node | None:
    op = call.op
    if cast := cast_of(scope, call):
        return scope.graph.add(graph.Convert(call.where, (cast[0],), cast[1].name))
    is_plain = op.kind is Kind.COMPOSITE and not op.settings and not op.promotion
    if not is_plain or op.has_length or any(p.is_list for p in op.tensors):
        return None
    if depth >= limits.CALL_DEPTH or not (text := op.expressions["kernel"].text_for("default")):
        return None
    given = dict(zip(op.positions, call.operands, strict=True))
    body = with_elementwise_calls(
        scope, scope.resolve(text, "auto", given, op), call.operands, depth + 1
    )
    own = graph.walk(body, lambda node: node not in call.operands)
    for node in (node for node in own if node not in call.operands):
        is_whole = isinstance(node, Call) and node.op.kind is not Kind.ELEMENTWISE
        if is_whole or isinstance(node, graph.Query | graph.Static):
            return None
    return body
