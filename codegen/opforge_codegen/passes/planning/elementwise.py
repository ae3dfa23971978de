"""Elementwise ops: a loop for the kernel, and fused loops for the gradients."""

from collections import Counter
from dataclasses import replace
from functools import cache, partial

from opforge_codegen.diagnostics import SpecError
from opforge_codegen.identifiers import Names
from opforge_codegen.ir import graph
from opforge_codegen.ir.dtypes import BY_NAME, CATEGORIES, DType
from opforge_codegen.ir.formula import Formula
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.kernel import Kernel
from opforge_codegen.ir.scalar import Function, dependencies, is_costly
from opforge_codegen.passes.differentiation import differentiate, differentiate_by_result
from opforge_codegen.passes.formulas import make_formula
from opforge_codegen.passes.implicit import check_residual
from opforge_codegen.passes.library import Scope
from opforge_codegen.passes.planning.gradients import find_sources, resolve_formulas
from opforge_codegen.passes.planning.plan import Gradient, OpPlan, Signature


def plan(scope: Scope) -> OpPlan:
    planner, op = _Planner(scope), scope.op
    catching = scope.library.diagnostics.catching
    variants = op.expressions["kernel"].texts if "kernel" in op.expressions else {}
    for variant in variants:
        with catching(op.name):
            scope.kernel(variant)  # also those that no declared dtype reaches
            if variant in BY_NAME and variant not in CATEGORIES and op.backward.automatic:
                problem = f"'auto' can't follow the {variant} variant; write it out"
                raise SpecError(op.backward.where, problem)
    signatures = []
    for dtype in op.dtypes:
        with catching(op.name):
            signature = planner.signature(dtype.working)
            if dtype is not dtype.working:
                signature = replace(signature, dtype=dtype)
                if dtype.name in variants:
                    kernel = scope.library.kernel(op, dtype, dtype.name, op.where)
                    signature = replace(signature, kernels=(kernel,))
            signatures.append(signature)
    own = (name for name in variants if "_" in name or name in BY_NAME)
    reached = dict.fromkeys([*(dtype.category for dtype in op.dtypes), *own])
    kernels = {name: scope.variants[name] for name in reached if name in scope.variants}
    return OpPlan(op, tuple(signatures), kernels)


class _Planner:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._written = resolve_formulas(scope, scope.backward_variables(with_settings=False))
        self._derived: dict[str, dict[str, Node]] = {}
        self._formulas: dict[Node, Formula] = {}
        self._formula_names = Names()  # `x` may be auto, and have `x_real` beside it
        self._sources = cache(partial(find_sources, scope))  # the same for every dtype
        self.signature = cache(self._signature)

    def _signature(self, dtype: DType) -> Signature:
        scope, op = self._scope, self._scope.op
        gradients = []
        formulas = self._written if dtype.is_inexact else {}
        for name, formula in formulas.items():
            with scope.library.diagnostics.catching(op.name):
                gradients.append(self._gradient(dtype, name, formula))
        kernel = scope.library.kernel(op, dtype, dtype.category, op.where)
        if "solves" in op.expressions:
            check_residual(scope, dtype)
        if dtype.is_inexact and op.backward.automatic:
            if dtype.category not in self._derived:
                self._derived[dtype.category] = differentiate(scope, dtype)
            derived = self._derived[dtype.category]
            gradients += [self._gradient(dtype, *item) for item in derived.items()]
            formulas = formulas | derived
        fused = [gradient.targets[0] for gradient in gradients if gradient.kernel]
        joint = self._joint(
            dtype, {p.name: formulas[p.name] for p in op.tensors if p.name in fused}
        )
        only_copies = kernel.is_identity and len(op.results) == 1
        return Signature(dtype, (None if only_copies else kernel,), tuple(gradients), joint)

    def _gradient(self, dtype: DType, name: str, formula: Node) -> Gradient:
        sources = self._sources(formula)
        kernel = self._lower(dtype, {name: formula})
        untyped = self._untyped(formula)
        if kernel.is_identity:
            return Gradient((name,), tuple(sources), untyped, None, None)
        if formula not in self._formulas:
            suffix = f"_{dtype.category}" if name in self._scope.op.backward.automatic else ""
            function_name = self._formula_names.fresh(f"grad_{name}{suffix}")
            self._formulas[formula] = make_formula(
                self._scope,
                function_name,
                untyped.arguments,
                self._on_tensors(dtype, name, formula),
            )
        return Gradient((name,), tuple(sources), untyped, kernel, self._formulas[formula])

    def _untyped(self, *formulas: Node) -> Kernel:
        arguments = tuple(self._sources(*formulas).values())
        return Kernel(arguments, (), formulas, self._scope.graph.labels)

    def _on_tensors(self, dtype: DType, name: str, formula: Node) -> Node:
        """Past a choice, two results' gradients would mix, and one couldn't be absent alone."""
        scope = self._scope
        if name in scope.op.backward.automatic and len(scope.op.results) > 1:
            if any(isinstance(node, graph.Select | graph.Loop) for node in graph.walk(formula)):
                return differentiate_by_result(scope, dtype)[name]
        return formula

    def _joint(self, dtype: DType, formulas: dict[str, Node]) -> Gradient | None:
        if len(formulas) < 2:
            return None
        kernel = self._lower(dtype, formulas)
        uses = Counter(step for result in kernel.results for step in dependencies([result]))
        if not any(count > 1 and is_costly(step) for step, count in uses.items()):
            return None
        sources = self._sources(*formulas.values())
        return Gradient(
            tuple(formulas), tuple(sources), self._untyped(*formulas.values()), kernel, None
        )

    def _lower(self, dtype: DType, formulas: dict[str, Node]) -> Function:
        scope, op = self._scope, self._scope.op
        types = {v: p.dtype(dtype) for v, p in zip(scope.operands, op.operands, strict=True)}
        for variables in (scope.grads, scope.results):
            types |= {v: r.dtype(dtype) for v, r in zip(variables, op.results, strict=True)}
        builder = scope.builder(dtype)
        sources = self._sources(*formulas.values()).values()
        parameters = [builder.parameter(source, types[source].working) for source in sources]
        results = []
        for name, formula in formulas.items():
            target = types[scope.variable(name)]
            if target.category == "real":
                formula = scope.graph.add(graph.Convert(formula.where, (formula,), "real"))
            results.append(
                builder.lower_as(formula, target, f"the gradient of {name}", op.backward.where)
            )
        stem = f"grad_{next(iter(formulas))}" if len(formulas) == 1 else "grads"
        return builder.finish(f"{op.name}_{stem}_{dtype.suffix}", parameters, results, op.where)
