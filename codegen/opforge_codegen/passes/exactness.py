"""Which `float` parameters of an op with loops must reach it in float64.

Only those that it computes with, apart from any tensor. The others are rounded by the call, to the
same effect, so that such an op also runs on a device without float64.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from opforge_codegen.diagnostics import AlreadyReportedError, SpecError
from opforge_codegen.ir import graph, loops
from opforge_codegen.ir.graph import Call, Node
from opforge_codegen.ir.model import QUICK, Kind, Op, Role
from opforge_codegen.passes.invariance import Invariants

if TYPE_CHECKING:
    from opforge_codegen.passes.library import Scope


class Uses(NamedTuple):
    is_computed_with: bool
    passed_to: frozenset[tuple[Op, str]]


def exact_parameters(scope: "Scope") -> frozenset[str]:
    def is_exact(name: str) -> bool:
        seen, pending = set(), [(scope.op, name)]
        while pending:
            if (key := pending.pop()) not in seen:  # backward formulas may call each other
                seen.add(key)
                uses = scope.library.scope(key[0]).parameter_uses[key[1]]
                if uses.is_computed_with:
                    return True
                pending += uses.passed_to
        return False

    return frozenset(p.name for p in scope.op.scalars if p.type == "float" and is_exact(p.name))


def find_uses(scope: "Scope") -> dict[str, Uses]:
    """Of each `float` parameter, in the op's own expressions."""
    nodes = _with_open_bodies(scope, _expressions(scope))
    invariants = Invariants(scope.invariants).add(nodes)
    computed: set[Node] = set()
    passed: set[tuple[Node, Op, str]] = set()
    for node in nodes:
        if isinstance(node, Call):
            for parameter, operand in zip(node.op.parameters, node.operands, strict=True):
                if parameter.role is Role.SCALAR and parameter.type == "float":
                    passed |= {(each, node.op, parameter.name) for each in invariants.of(operand)}
            if node.op.operator == "-" and len(node.operands) == 1:
                continue  # the same before rounding as after
        if isinstance(node, Call | graph.Primitive | graph.Loop):
            computed |= invariants.of(node)
    floats = (scope.variable(p.name) for p in scope.op.scalars if p.type == "float")
    return {
        v.name: Uses(v in computed, frozenset((op, name) for each, op, name in passed if each is v))
        for v in floats
    }


def _with_open_bodies(scope: "Scope", roots: Iterable[Node]) -> list[Node]:
    nodes = graph.walk_all(roots)
    for loop in [node for node in nodes if isinstance(node, graph.Loop)]:
        nodes += _with_open_bodies(scope, loops.opened(scope.graph, loop).roots)
    return nodes


def _expressions(scope: "Scope") -> Iterator[Node]:
    """Those that see the parameters. Their mistakes are reported where they are planned."""
    op = scope.op
    backward = scope.backward_variables(with_settings=op.kind is not Kind.ELEMENTWISE)
    for text in op.backward.formulas.values():
        with suppress(SpecError, AlreadyReportedError):
            yield scope.resolve(text, "backward", backward)
    if op.kind is Kind.ELEMENTWISE:
        for variant in op.expressions["kernel"].texts if "kernel" in op.expressions else ():
            with suppress(SpecError, AlreadyReportedError):
                yield from scope.kernel(variant).results
        for variant in op.expressions["solves"].texts if "solves" in op.expressions else ():
            with suppress(SpecError, AlreadyReportedError):
                yield from scope.residual(variant).results
    elif op.kind.has_kernels:
        prefixes = ["", QUICK] if f"{QUICK}combine" in op.expressions else [""]
        for dtype, prefix in product(op.dtypes, prefixes):
            if dtype.is_inexact or not prefix:
                with suppress(SpecError, AlreadyReportedError):
                    kernel = scope.fold_kernel(dtype.category, prefix)
                    yield from (*kernel.fold.operands, *kernel.results)
