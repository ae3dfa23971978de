"""Reductions and scans: elementwise stages, which the runtime arranges in a pairwise tree."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from opforge_codegen.diagnostics import AlreadyReportedError, SpecError
from opforge_codegen.ir import dtypes, graph
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.model import QUICK
from opforge_codegen.ir.scalar import Function, Value
from opforge_codegen.passes.library import Scope
from opforge_codegen.passes.planning.fold_gradients import AutomaticGradients, TypedFold
from opforge_codegen.passes.planning.plan import OpPlan, Signature
from opforge_codegen.passes.planning.whole_tensor import gradients_of
from opforge_codegen.spec.keys import STAGE_KEYS


def plan(scope: Scope) -> OpPlan:
    op = scope.op
    gradients = gradients_of(scope)
    typed = cache(lambda dtype: _Stages(scope, dtype, "").build())
    stages = cache(lambda dtype: _signature(scope, dtype))
    automatic, signatures = AutomaticGradients(scope, typed), []
    for dtype in op.dtypes:
        with scope.library.diagnostics.catching(op.name):
            own = gradients if dtype.is_inexact else ()
            signature = replace(stages(dtype.working), dtype=dtype, gradients=own)
            is_derived = dtype.is_inexact and op.backward.automatic
            signatures.append(automatic.added_to(signature) if is_derived else signature)
    return OpPlan(op, tuple(signatures), scope.variants, derived=tuple(automatic.states_plans()))


def stages_of(scope: Scope, dtype: DType) -> tuple[Function | None, ...]:
    """Element, combine, finish and start."""
    if dtype not in scope.stages:
        scope.stages[dtype] = _Stages(scope, dtype, "").build().functions
    return scope.stages[dtype]


def _signature(scope: Scope, dtype: DType) -> Signature:
    signature = Signature(dtype, stages_of(scope, dtype))
    if dtype.is_inexact and f"{QUICK}combine" in scope.op.expressions:
        return replace(signature, quick=_Stages(scope, dtype, QUICK).build().functions)
    return signature


class _Stages:
    def __init__(self, scope: Scope, dtype: DType, prefix: str) -> None:
        self._prefix = prefix
        self._scope = scope
        self._op = scope.op
        self._dtype = dtype
        self._kernel = kernel = scope.fold_kernel(dtype.category, prefix)
        operands = (*kernel.loads, *kernel.arguments[len(kernel.loads) :])
        self._types: dict[Node, DType] = {kernel.index: dtypes.INT64, kernel.extent: dtypes.INT64}
        for node, parameter in zip(operands, scope.op.operands, strict=True):
            self._types[node] = parameter.dtype(dtype).working
        self._state: list[DType] = []

    def build(self) -> TypedFold:
        element, fold = self._element(), self._kernel.fold
        self._state = [value.dtype for value in element.results]
        for parts in (fold.left, fold.right, self._kernel.state):
            self._types |= zip(parts, self._state, strict=True)
        only_copies = element.is_identity and len(element.parameters) <= len(self._op.operands)
        stages: list[Function | None] = [None if only_copies else element]
        for stage in (self._combine, self._finish, self._start):
            with self._scope.library.diagnostics.catching(self._op.name):
                stages.append(stage())
        if len(stages) < len(STAGE_KEYS):
            raise AlreadyReportedError
        return TypedFold(tuple(stages), self._types)

    def _function(
        self, key: str, outputs: Sequence[DType] | None, inputs: Mapping[Node, str] | None = None
    ) -> Function:
        stage, builder = self._kernel.stages[key], self._scope.builder(self._dtype)
        what = "the result" if key == "finish" else "the state that element makes"
        key = self._prefix + key
        parameters = [
            builder.parameter(node, self._types[node], name)
            for node, name in (stage.inputs if inputs is None else inputs).items()
        ]
        outputs = outputs or [builder.common_dtype([builder.lower(node)]) for node in stage.results]
        where = self._op.expressions[key].where if key in self._op.expressions else self._op.where
        if extended := [dtype for dtype in outputs if dtype.is_extended]:
            raise SpecError(where, f"a state can't hold {extended[0]} numbers; use prim.rounded()")
        results = [
            builder.lower_as(node, dtype, what, where)
            for node, dtype in zip(stage.results, outputs, strict=True)
        ]
        if key == "finish":
            lowered = {node: builder.lower(node) for node in stage.results}
            self._types |= {n: v.dtype for n, v in lowered.items() if isinstance(v, Value)}
        name = f"{self._op.name}_{key.replace('.', '_')}_{self._dtype.suffix}"
        return builder.finish(name, parameters, results, where)

    def _element(self) -> Function:
        """It takes the tensors; or those and the parameters; or all that and the position.

        The runtime tells which from their number.
        """
        kernel, (inputs, results) = self._kernel, self._kernel.stages["element"]
        used = set(graph.walk_all(results, lambda node: node not in inputs))
        if kernel.index not in used:
            inputs = {node: name for node, name in inputs.items() if node is not kernel.index}
        if used.isdisjoint(inputs.keys() - kernel.loads):
            inputs = {load: inputs[load] for load in kernel.loads}
        return self._function("element", None, inputs)

    def _combine(self) -> Function:
        return self._function("combine", self._state)

    def _finish(self) -> Function | None:
        finish = self._function("finish", [r.dtype(self._dtype).working for r in self._op.results])
        return None if finish.results == finish.parameters[:1] and not self._state[1:] else finish

    def _start(self) -> Function | None:
        return self._function("start", self._state) if "start" in self._kernel.stages else None
