"""A pack's `jax` module: its ops as functions on JAX's arrays, which the runtime makes."""

from collections.abc import Iterator

from opforge_codegen.ir.model import MAIN_NAMESPACE
from opforge_codegen.outputs.rendering import Output, render
from opforge_codegen.passes.planning.plan import PackPlan


def module_name(pack: PackPlan, name: str = "jax") -> str:
    """The name, with underscores after it if an op or a namespace has it."""
    ops = [plan.op for plan in pack.ops]
    main = [op for op in ops if MAIN_NAMESPACE in op.namespaces]
    taken = {namespace for op in ops for namespace in op.namespaces}
    taken |= {name for op in main for name in (op.name, *(each.value for each in op.other_names))}
    while name in taken:
        name += "_"
    return name


def emit(pack: PackPlan) -> Iterator[Output]:
    yield render("jax.py.j2", f"{module_name(pack)}.py", pack)
