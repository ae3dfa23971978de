"""A pack's `numpy` module: its ops as ufuncs."""

from collections.abc import Iterator

from opforge_codegen.outputs.faces import has_faces
from opforge_codegen.outputs.rendering import Output, render
from opforge_codegen.passes.planning.plan import OpPlan, PackPlan


def _is_ufunc(plan: OpPlan) -> bool:
    """A ufunc has no way to check `requires`, nor to leave out an input."""
    return has_faces(plan.op) and not plan.requires and not plan.op.flags


def emit(pack: PackPlan) -> Iterator[Output]:
    ops = (plan.op for plan in pack.ops if _is_ufunc(plan))
    names = [name for op in ops for name in (op.name, *(alias.value for alias in op.aliases))]
    yield render("numpy.py.j2", "numpy.py", pack, names=names)
