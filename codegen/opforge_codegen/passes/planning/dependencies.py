"""Which of a pack's ops may run when some of them are called or differentiated."""

from collections.abc import Collection, Iterator

from opforge_codegen.passes.planning import large_kernels
from opforge_codegen.passes.planning.plan import OpPlan, PackPlan


def needed_ops(pack: PackPlan, names: Collection[str]) -> set[str]:
    """The named ops, and all that those call within the pack."""
    plans = {plan.op.name: plan for plan in pack.ops}
    owners = {kernel: plan.op.name for plan in pack.ops for kernel, _ in large_kernels(plan)}

    def called_by(plan: OpPlan) -> Iterator[str]:
        for formula in plan.formulas():
            yield from (op.name for op in formula.callees if op.pack == plan.op.pack)
        # A small kernel is inlined, but a large one's loop stays in its own op's file.
        yield from (owners[function] for function in plan.function_names if function in owners)
        yield from (name for name, part in plans.items() if part.op.part_of == plan.op.name)

    needed, waiting = set(), list(names)
    while waiting:
        if (name := waiting.pop()) not in needed:
            needed.add(name)
            waiting += called_by(plans[name])
    return needed
