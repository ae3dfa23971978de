"""From a spec to a plan for each op, with every mistake found on the way."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from opforge_codegen import limits
from opforge_codegen.diagnostics import Diagnostics
from opforge_codegen.ir.model import BUILTIN_PACK, Kind, Pack
from opforge_codegen.ir.scalar import Function
from opforge_codegen.passes.inherited_requirements import inherited_requirements, kernel_roots
from opforge_codegen.passes.library import Library, Scope
from opforge_codegen.passes.namespace import Namespace
from opforge_codegen.passes.planning import elementwise, folds, fused, whole_tensor
from opforge_codegen.passes.planning.plan import OpPlan, PackPlan
from opforge_codegen.passes.requirements import checked, stated_requirements
from opforge_codegen.spec.loader import load_packs, open_pack_spec

_PLANNERS: dict[Kind, Callable[[Scope], OpPlan]] = {
    Kind.ELEMENTWISE: elementwise.plan,
    Kind.REDUCTION: folds.plan,
    Kind.SCAN: folds.plan,
    Kind.VIEW: whole_tensor.plan_view,
    Kind.COMPOSITE: whole_tensor.plan_composite,
    Kind.EXTERNAL: whole_tensor.plan_external,
}


def analyse(spec: Path, only: str | None = None) -> PackPlan:
    """Raises CommandError with all the spec's mistakes, if it has any.

    Of the built-in ops, which are many, `only` names the one to plan.
    """
    opened = open_pack_spec(spec)
    pack, builtins = load_packs(opened)
    return plan_pack(
        pack, builtins, opened.diagnostics, only if pack.name == BUILTIN_PACK else None
    )


def plan_pack(
    pack: Pack, builtins: Pack, diagnostics: Diagnostics, only: str | None = None
) -> PackPlan:
    library = Library(Namespace(pack, builtins, diagnostics), diagnostics)
    plans = []
    with limits.room_to_recurse():
        for op in (op for op in pack.ops.values() if only in (None, op.name)):
            with diagnostics.catching(op.name):
                plan = plan_op(library.scope(op))
                plans += [plan, *plan.derived]
    diagnostics.raise_if_any()
    linked = dict(each for plan in plans for each in large_kernels(plan))
    ops = tuple(replace(plan, linked=linked) for plan in plans)
    return PackPlan(pack, ops, library, diagnostics.warnings)


def large_kernels(plan: OpPlan) -> Iterator[tuple[Function, str]]:
    for signature in plan.signatures if plan.op.kind is Kind.ELEMENTWISE else ():
        if (kernel := signature.kernels[0]) and kernel.is_large:
            yield kernel, kernel.name


def plan_op(scope: Scope) -> OpPlan:
    kind = scope.op.kind
    if kind is Kind.FUSED:
        return fused.plan(scope)
    conditions, plan = stated_requirements(scope), _PLANNERS[kind](scope)
    if kind.has_kernels:
        gradients = (g for signature in plan.signatures for g in signature.gradients if g.kernel)
        written = (g for g in gradients if g.targets[0] in scope.op.backward.formulas)
        roots = [*kernel_roots(scope), *(root for g in written for root in g.untyped.results)]
        conditions += inherited_requirements(scope, roots)
    return replace(plan, requires=checked(scope, "requires", conditions)) if conditions else plan
