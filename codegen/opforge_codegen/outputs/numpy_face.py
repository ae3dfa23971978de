"""A pack's `numpy` module: its ops as ufuncs."""

from collections.abc import Iterator

from opforge_codegen.ir.model import Op
from opforge_codegen.outputs.faces import has_loop
from opforge_codegen.outputs.rendering import Output, render
from opforge_codegen.passes.planning.plan import PackPlan


def _is_ufunc(op: Op) -> bool:
    """A ufunc has no way to leave out an input. The runtime finds the ops that aren't listed."""
    is_listed = op.is_public and op.path == op.name and bool(op.tensors)
    return is_listed and has_loop(op) and not op.flags


def emit(pack: PackPlan) -> Iterator[Output]:
    ops = (plan.op for plan in pack.ops if _is_ufunc(plan.op))
    names = [name for op in ops for name in (op.name, *(alias.value for alias in op.aliases))]
    yield render("numpy.py.j2", "numpy.py", pack, names=names)
