"""Reductions and scans: elementwise stages, which the runtime arranges in a pairwise tree."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from opforge_codegen.diagnostics import SpecError
from opforge_codegen.ir import dtypes, graph
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.graph import Node, Variable
from opforge_codegen.ir.model import MAX_RESULTS, QUICK, Kind
from opforge_codegen.ir.scalar import Function
from opforge_codegen.passes.library import Scope, expression_for
from opforge_codegen.passes.planning.plan import OpPlan, Signature
from opforge_codegen.passes.planning.whole_tensor import gradients_of


def plan(scope: Scope) -> OpPlan:
    op = scope.op
    gradients = gradients_of(scope)
    stages = cache(lambda dtype: _signature(scope, dtype))
    signatures = []
    for dtype in op.dtypes:
        with scope.library.diagnostics.catching(op.name):
            own = gradients if dtype.is_inexact else ()
            signatures.append(replace(stages(dtype.working), dtype=dtype, gradients=own))
    return OpPlan(op, tuple(signatures))


def _signature(scope: Scope, dtype: DType) -> Signature:
    signature = Signature(dtype, _Stages(scope, dtype, "").build())
    if dtype.is_inexact and f"{QUICK}combine" in scope.op.expressions:
        return replace(signature, quick=_Stages(scope, dtype, QUICK).build())
    return signature


class _Stages:
    def __init__(self, scope: Scope, dtype: DType, prefix: str) -> None:
        self._prefix = prefix
        self._scope = scope
        self._op = scope.op
        self._dtype = dtype
        self._state: list[DType] = []

    def build(self) -> tuple[Function | None, ...]:
        element = self._element()
        self._state = [value.dtype for value in element.results]
        only_copies = element.is_identity and len(element.parameters) <= len(self._op.operands)
        stages: list[Function | None] = [None if only_copies else element]
        for stage in (self._combine, self._finish, self._start):
            with self._scope.library.diagnostics.catching(self._op.name):
                stages.append(stage())
        return tuple(stages)

    def _resolve(self, key: str, variables: dict[str, Node], default: Node | None = None) -> Node:
        key = self._prefix + key
        if default and key not in self._op.expressions:
            return default
        return self._scope.resolve(
            expression_for(self._op, key, self._dtype.category), key, variables
        )

    def _state_variables(self, name: str) -> list[Variable]:
        return self._scope.state_variables(name, len(self._state))

    def _function(
        self,
        key: str,
        inputs: dict[Variable, DType],
        root: Node,
        outputs: Sequence[DType] | None,
    ) -> Function:
        what = "the result" if key == "finish" else "the state that element makes"
        key = self._prefix + key
        builder, nodes = self._scope.builder(self._dtype), graph.parts(root)
        parameters = [builder.parameter(variable, dtype) for variable, dtype in inputs.items()]
        outputs = outputs or [builder.common_dtype([builder.lower(node)]) for node in nodes]
        where = self._op.expressions[key].where if key in self._op.expressions else self._op.where
        if len(nodes) != len(outputs) or not 0 < len(nodes) <= MAX_RESULTS:
            needed = min(max(len(outputs), 1), MAX_RESULTS)
            raise SpecError(where, f"{key} gives {len(nodes)} value(s), not {needed}")
        if extended := [dtype for dtype in outputs if dtype.is_extended]:
            raise SpecError(where, f"a state can't hold {extended[0]} numbers; use prim.rounded()")
        results = [
            builder.lower_as(n, dtype, what, where) for n, dtype in zip(nodes, outputs, strict=True)
        ]
        name = f"{self._op.name}_{key.replace('.', '_')}_{self._dtype.suffix}"
        return builder.finish(name, parameters, results, root.where)

    def _operand_types(self, scalars: bool) -> dict[Variable, DType]:
        chosen = self._op.scalars if scalars else self._op.tensors
        return {self._scope.variable(p.name): p.dtype(self._dtype).working for p in chosen}

    def _element(self) -> Function:
        inputs = self._operand_types(scalars=False)
        default = self._scope.bundle(list(inputs))
        position = self._scope.element_position()
        root = self._resolve(
            "element", self._scope.arguments(with_settings=False) | position, default
        )
        used, scalars = set(graph.walk(root)), self._operand_types(scalars=True)
        # The runtime tells from the number of inputs what they are.
        counted = {variable: dtypes.INT64 for variable in position.values() if variable in used}
        if counted or not used.isdisjoint(scalars):
            inputs |= scalars | counted
        return self._function("element", inputs, root, None)

    def _combine(self) -> Function:
        sides = {name: self._state_variables(name) for name in ("left", "right")}
        root = self._resolve("combine", {n: self._scope.bundle(side) for n, side in sides.items()})
        inputs = dict(zip([*sides["left"], *sides["right"]], self._state * 2, strict=True))
        return self._function("combine", inputs, root, self._state)

    def _finish(self) -> Function | None:
        state = self._state_variables("state")
        others = self._operand_types(scalars=True)
        if self._op.kind is Kind.REDUCTION:
            others = {self._scope.variable("count"): dtypes.INT64} | others
        variables = self._scope.finish_variables(len(state))
        root = self._resolve("finish", variables, variables["state"])
        results = [result.dtype(self._dtype).working for result in self._op.results]
        inputs = dict(zip(state, self._state, strict=True)) | others
        finish = self._function("finish", inputs, root, results)
        return None if finish.results == finish.parameters[:1] and len(state) == 1 else finish

    def _start(self) -> Function | None:
        if f"{self._prefix}start" not in self._op.expressions:
            return None
        return self._function("start", {}, self._resolve("start", {}), self._state)
