"""The `requires` of the ops that a kernel inlines, which become conditions on its own parameters.

One that is called in a branch on parameters counts only where that is taken.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from opforge_codegen.diagnostics import AlreadyReportedError, SpecError
from opforge_codegen.ir import dtypes, graph, loops
from opforge_codegen.ir.graph import Call, Constant, Node, Select
from opforge_codegen.ir.kernel import FoldKernel
from opforge_codegen.ir.model import Kind
from opforge_codegen.ir.operators import BY_SYMBOL, operator_of
from opforge_codegen.ir.regions import Region, union
from opforge_codegen.passes.conditions import Conditions
from opforge_codegen.passes.library import Scope
from opforge_codegen.passes.requirements import Requirement, stated_requirements


def inherited_requirements(scope: Scope, roots: Sequence[Node]) -> list[Requirement]:
    return list(dict.fromkeys(_Inheritance(scope).of(roots)))


def kernel_roots(scope: Scope) -> list[Node]:
    """Of an elementwise op or a fold. Their mistakes are reported where they are planned."""
    roots: list[Node] = []
    for category in dict.fromkeys(dtype.category for dtype in scope.op.dtypes):
        with suppress(SpecError, AlreadyReportedError):
            (scope.kernel if scope.op.kind is Kind.ELEMENTWISE else scope.fold_kernel)(category)
    for kernel in scope.variants.values():
        roots += kernel.results
        if isinstance(kernel, FoldKernel):
            roots += kernel.fold.combine + kernel.fold.start
    return roots


def _all_of(scope: Scope) -> list[Requirement]:
    known, op = scope.library.requirements, scope.op
    if op not in known:
        known[op] = []  # a cycle is reported where it is lowered
        with scope.library.diagnostics.catching(op.name):
            inherited = inherited_requirements(scope, kernel_roots(scope))
            known[op] = stated_requirements(scope) + inherited
    return known[op]


class _Inheritance:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._resolver = scope.resolver
        self._conditions = Conditions(scope.resolver)
        self._everywhere = Region()
        settings = {value.name: value for value in scope.python_values}
        self._python: dict[Node, Node | None] = {
            scope.variable(p.name): settings[p.name] for p in scope.op.scalars
        }

    def of(self, roots: Sequence[Node], outer: Region | None = None) -> Iterator[Requirement]:
        nodes = graph.walk_all(roots)
        if not any(map(self._requirements, loops.with_bodies(nodes))):
            return
        uses = {root: [outer or self._everywhere] for root in roots}
        for node in reversed(nodes):
            region = union(uses[node])
            needs = [region] * len(node.operands)
            if isinstance(node, Select) and (test := self._in_python(node.operands[0])):
                needs[1:] = (region.branch(test, holds) for holds in (True, False))
            for operand, needed in zip(node.operands, needs, strict=True):
                uses.setdefault(operand, []).append(needed)
            if isinstance(node, graph.Loop):
                yield from self.of(loops.opened(self._scope.graph, node).roots, region)
            for requirement in self._requirements(node):
                assert isinstance(node, Call)
                yield from self._inherited(node, requirement, region)

    def _requirements(self, node: Node) -> list[Requirement]:
        if not isinstance(node, Call) or not node.op.kind.has_kernels:
            return []
        may_have_some = node.op.requires or node.op.scalars
        return _all_of(self._scope.library.scope(node.op)) if may_have_some else []

    def _inherited(self, call: Call, stated: Requirement, region: Region) -> Iterator[Requirement]:
        op, done = call.op, dict[Node, Node]()
        for node in graph.walk(stated.test):
            if not isinstance(node, graph.Setting):
                done[node] = self._rebuilt(node, [done[each] for each in node.operands])
            elif given := self._in_python(call.operands[op.positions[node.name]]):
                done[node] = given
            else:
                raise SpecError(
                    call.where,
                    f"{op.name} requires {stated.text}, which is checked before the loop; so its "
                    f"'{node.name}' must be a number, or arithmetic on this op's parameters",
                )
        test = done[stated.test]
        if isinstance(test, Constant) and test.value:
            return
        if region is not self._everywhere:
            condition, holds = self._conditions.test(region)
            always = self._scope.graph.constant(call.where, True)
            branches = (test, always) if holds else (always, test)
            test = self._resolver.select(call.where, condition, *branches)
        if isinstance(test, Constant) and not test.value:
            raise SpecError(call.where, f"{op.name} requires {stated.text}")
        if not isinstance(test, Constant):
            yield Requirement(test, f"{stated.text} in its call of {op.name}")

    def _rebuilt(self, node: Node, operands: Sequence[Node]) -> Node:
        if isinstance(node, Select):
            return self._resolver.select(node.where, *operands)
        if isinstance(node, graph.Operation) and node.operator in BY_SYMBOL.values():
            return self._resolver.operate(node.operator, node.where, *operands)
        return loops.adopted(self._scope.graph, node, tuple(operands))

    def _in_python(self, root: Node) -> Node | None:
        """None unless it is made of parameters, by Python's operators."""
        known, is_static = self._python, self._scope.graph.is_static
        for node in graph.walk(root, lambda node: node not in known and not is_static(node)):
            if node not in known:
                known[node] = node if is_static(node) else self._translated(node)
        return known[root]

    def _translated(self, node: Node) -> Node | None:
        operands = [found for each in node.operands if (found := self._python[each])]
        if len(operands) < len(node.operands):
            return None
        if isinstance(node, graph.Convert) and not self._may_truncate(node):
            return operands[0]
        if isinstance(node, Select):
            return self._resolver.select(node.where, *operands)
        if isinstance(node, Call) and (operator := operator_of(node.op)) and operator.syntax:
            return self._resolver.operate(operator, node.where, *operands)
        return None

    def _may_truncate(self, conversion: graph.Convert) -> bool:
        dtype = dtypes.BY_NAME.get(conversion.name)
        if not dtype or dtype.is_inexact:
            return False
        floats = {p.name for p in self._scope.op.parameters if p.type == "float"}
        return any(
            getattr(node, "name", None) in floats or isinstance(getattr(node, "value", 0), float)
            for node in graph.walk(conversion)
        )
