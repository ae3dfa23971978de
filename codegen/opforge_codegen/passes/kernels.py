"""From an entry's expressions to its kernel, for one variant such as `real`."""

from typing import TYPE_CHECKING

from opforge_codegen.diagnostics import AlreadyReportedError, SpecError
from opforge_codegen.ir import graph
from opforge_codegen.ir.graph import Node, Variable
from opforge_codegen.ir.kernel import FoldKernel, Kernel
from opforge_codegen.ir.model import MAX_RESULTS, Kind, Op, Text
from opforge_codegen.passes.casts import with_elementwise_calls
from opforge_codegen.passes.integer_products import IntegerProducts

if TYPE_CHECKING:
    from opforge_codegen.passes.library import Scope

FOLD_AXIS = "n"


def expression_for(op: Op, key: str, variant: str) -> Text:
    if key not in op.expressions:
        raise AlreadyReportedError
    variants = op.expressions[key]
    if text := variants.text_for(variant):
        return text
    raise SpecError(variants.where, f"{key} has no '{variant}' variant, which its dtypes need")


def elementwise_kernel(scope: "Scope", variant: str) -> Kernel:
    text = expression_for(scope.op, "kernel", variant)
    root = scope.resolve(text, "kernel", scope.arguments(with_settings=False))
    root = with_elementwise_calls(scope, root)
    root = IntegerProducts(scope.graph, scope.op, variant).as_floats(root)
    return Kernel(tuple(scope.operands), (), scope.result_parts(root, "kernel"), scope.graph.labels)


def fold_kernel(scope: "Scope", variant: str, prefix: str) -> FoldKernel:
    """`prefix` is QUICK for the quick stages."""
    return _FoldReader(scope, variant, prefix).kernel()


class _FoldReader:
    def __init__(self, scope: "Scope", variant: str, prefix: str) -> None:
        self._scope = scope
        self._op = scope.op
        self._variant = variant
        self._prefix = prefix
        self._products = IntegerProducts(scope.graph, scope.op, variant)
        self._is_sound = True

    def kernel(self) -> FoldKernel:
        scope, op, add = self._scope, self._op, self._scope.graph.add
        index = add(graph.Index(op.where, (), FOLD_AXIS))
        loads = {
            p.name: add(graph.Load(op.where, (scope.variable(p.name), index))) for p in op.tensors
        }
        scalars: dict[str, Node] = {p.name: scope.variable(p.name) for p in op.scalars}
        seen = {**loads, **scalars}
        taken = [*op.positions, *scope.library.namespace.packs[op.pack].helpers]
        if "position" not in taken:
            seen["position"] = index
        optional = [p.name for p in op.tensors if not p.required]
        if optional and f"{self._prefix}element" not in op.expressions:
            problem = f"'{optional[0]}' may be None, so the op needs an 'element' that tests it"
            raise SpecError(op.where, problem)
        element = self._stage("element", seen, scope.bundle(list(loads.values())))
        width = len(element)

        left, right = self._side("left", width), self._side("right", width)
        self._products.carry_over(element * 2, left + right)
        sides = {"left": scope.bundle(left), "right": scope.bundle(right)}
        combine = self._later_stage("combine", sides, width)
        has_start = f"{self._prefix}start" in op.expressions
        start = self._later_stage("start", {}, width) if has_start else ()
        kind = graph.Reduce if op.kind is Kind.REDUCTION else graph.Scan
        fold = add(kind(op.where, element, FOLD_AXIS, tuple(left), tuple(right), combine, start))

        state = [add(graph.Item(op.where, (fold,), i)) for i in range(width)]
        self._products.carry_over(element, state)
        seen = {"state": scope.bundle(state)}
        if fold.is_reduction:
            seen["count"] = scope.extent
        results = self._later_stage("finish", seen | scalars, len(op.results), seen["state"])
        if not self._is_sound:
            raise AlreadyReportedError
        return FoldKernel(
            tuple(scope.operands),
            (FOLD_AXIS,),
            results,
            scope.graph.labels,
            fold,
            tuple(loads.values()),
            index,
            scope.extent,
            tuple(state),
        )

    def _side(self, name: str, width: int) -> list[Variable]:
        is_numbered = width > 1 or name in self._op.positions  # a parameter may be called `left`
        return [self._scope.variable(f"{name}:{i}" if is_numbered else name) for i in range(width)]

    def _later_stage(
        self, key: str, variables: dict[str, Node], count: int, default: Node | None = None
    ) -> tuple[Node, ...]:
        """A mistake in one doesn't hide those in the next."""
        with self._scope.library.diagnostics.catching(self._op.name):
            return self._stage(key, variables, default, count)
        self._is_sound = False
        return ()

    def _stage(
        self, key: str, variables: dict[str, Node], default: Node | None, count: int | None = None
    ) -> tuple[Node, ...]:
        op, key, root = self._op, self._prefix + key, default
        if root is None or key in op.expressions:
            root = self._scope.resolve(expression_for(op, key, self._variant), key, variables)
        nodes = graph.parts(self._products.as_floats(with_elementwise_calls(self._scope, root)))
        needed = count or min(max(len(nodes), 1), MAX_RESULTS)
        if len(nodes) != needed:
            where = op.expressions[key].where if key in op.expressions else op.where
            raise SpecError(where, f"{key} gives {len(nodes)} value(s), not {needed}")
        return nodes
