"""The C kernels: a file for each op, the functions that they share, their module and its build."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from opforge_codegen.outputs.rendering import Output, render
from opforge_codegen.passes.planning.plan import OpPlan, PackPlan
from opforge_codegen.targets.c import toolchain
from opforge_codegen.targets.c.units import Definition, Unit, unit_of


def digest_of(op: OpPlan) -> str:
    """Ties an op's Python tables to the C that they describe, what it includes too."""
    return unit_of(op).digest


def source_path(op: OpPlan) -> str:
    return f"_c/{op.op.name}.c"


def _shared_functions(units: Collection[Unit]) -> dict[str, Definition]:
    """Those that several ops need. Each gets a header, so that an edit reaches only its callers.

    A name can mean different functions to two ops, as when a pack hides a built-in op. Those stay
    in the ops' own files, and so do their callers.
    """
    users = Counter(name for unit in units for name in unit.functions)
    meanings: dict[str, set[Definition]] = defaultdict(set)
    for unit in units:
        for name, function in unit.functions.items():
            meanings[name.lower()].add(function)  # a file system may ignore case
    shared: dict[str, Definition] = {}
    for unit in units:
        for name, function in unit.functions.items():
            is_common = users[name] > 1 and len(meanings[name.lower()]) == 1
            if is_common and all(callee in shared for callee in function.callees):
                shared[name] = function
    return shared


def _op_file(plan: PackPlan, op: OpPlan, shared: Collection[str]) -> Output:
    unit = unit_of(op)
    own = [function for name, function in unit.functions.items() if name not in shared]
    called = {callee for function in own for callee in function.callees}
    called.update(name for name in (*unit.loops, *unit.called) if name in unit.functions)
    headers = sorted(name for name in called if name in shared)
    return render(
        "op.c.j2", source_path(op), plan, op=op.op.name, unit=unit, headers=headers, functions=own
    )


def emit(plan: PackPlan) -> Iterator[Output]:
    compiled = [op for op in plan.ops if op.has_loops]
    shared = _shared_functions([unit_of(op) for op in compiled])
    for name, function in shared.items():
        yield render("shared.h.j2", f"_c/shared/{name}.h", plan, function=function)
    for op in compiled:
        yield _op_file(plan, op, shared)
    yield render("module.c.j2", "_kernels.c", plan, ops=[op.op.name for op in compiled])
    yield render(
        "meson.build.j2",
        "meson.build",
        plan,
        sources=map(source_path, compiled),
        toolchain=toolchain,
    )
