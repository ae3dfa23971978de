"""The C kernels: a file for each op, the module that lists them, and their meson.build."""

import hashlib
from collections.abc import Iterator
from functools import cache

from opforge_codegen.outputs.rendering import Output, fill, render
from opforge_codegen.passes.hoisting import hoist
from opforge_codegen.passes.planning.plan import OpPlan, PackPlan
from opforge_codegen.passes.unrolling import unrolled_combines, unrolled_runs
from opforge_codegen.targets.c import toolchain
from opforge_codegen.targets.c.functions import CSpeller, scalar
from opforge_codegen.targets.c.loops import hoisted_loop, loop, run_loop
from opforge_codegen.targets.python.formulas import Names


@cache
def _source(op: OpPlan) -> str:
    unrolled = unrolled_combines(op)
    runs = unrolled_runs(op)
    names = op.function_names | unrolled | {run.function: name for name, run in runs.items()}
    parameters = {parameter.name for parameter in op.op.scalars}
    hoisted = {kernel: parts for kernel in op.kernels if (parts := hoist(kernel, parameters))}
    halves = [half for parts in hoisted.values() for half in (parts.once, parts.each)]
    free = Names(names.values())
    names |= {half: free.fresh(half.name) for half in halves}
    speller = CSpeller(names)
    plain = [kernel for kernel in (*op.kernels, *unrolled, *halves) if kernel not in hoisted]
    loops = {kernel: loop(speller, kernel) for kernel in plain}
    loops |= {run.function: run_loop(name, run) for name, run in runs.items()}
    called = {callee for function in names for callee in function.callees}
    needed = [f for f in names if f in called or (f in loops and not loops[f].whole)]
    return fill(
        "kernels.c.j2",
        uses_arrays=any(each.whole for each in loops.values()),
        scalars=[scalar(speller, function) for function in needed],
        loops=loops.values(),
        hoisted=[hoisted_loop(names, kernel, parts) for kernel, parts in hoisted.items()],
    )


@cache
def digest_of(op: OpPlan) -> str:
    """Ties an op's Python tables to the C that they describe."""
    return hashlib.sha256(_source(op).encode()).hexdigest()[:16]


def source_path(op: OpPlan) -> str:
    return f"_c/{op.op.name}.c"


def emit(plan: PackPlan) -> Iterator[Output]:
    compiled = [op for op in plan.ops if op.kernels]
    for op in compiled:
        names = [op.function_names[kernel] for kernel in op.kernels]
        names += [*unrolled_combines(op).values(), *unrolled_runs(op)]
        yield render(
            "op.c.j2",
            source_path(op),
            plan,
            op=op.op.name,
            source=_source(op),
            digest=digest_of(op),
            loops=names,
        )
    yield render("module.c.j2", "_kernels.c", plan, ops=[op.op.name for op in compiled])
    yield render(
        "meson.build.j2",
        "meson.build",
        plan,
        sources=map(source_path, compiled),
        toolchain=toolchain,
    )
