"""How an op runs in other frameworks. opforge_core._faces works out the rest from its tables."""

from opforge_codegen.ir.model import MAIN_NAMESPACE, Kind, Op
from opforge_codegen.passes.planning.plan import PackPlan


def has_loop(op: Op) -> bool:
    """Whether one loop runs it, with only tensors and numbers for inputs."""
    if op.kind is Kind.FUSED:
        axis = "axis" if op.core and op.core.takes_axis else None
        return all(p.name == axis or p.type in ("float", "int", "bool") for p in op.settings)
    return op.kind is Kind.ELEMENTWISE and not op.settings


def module_name(pack: PackPlan, face: str) -> str:
    """The face's name, with underscores after it if an op or a namespace has that."""
    ops = [plan.op for plan in pack.ops]
    taken = {namespace for op in ops for namespace in op.namespaces}
    taken |= {name for op in ops if MAIN_NAMESPACE in op.namespaces for name in op.names}
    while face in taken:
        face += "_"
    return face
