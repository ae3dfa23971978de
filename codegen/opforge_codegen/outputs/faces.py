"""How an op runs in other frameworks. opforge_core._faces works out the rest from its tables."""

from opforge_codegen.ir.model import Kind, Op


def has_loop(op: Op) -> bool:
    """Whether one loop runs it, with only tensors and numbers for inputs."""
    if op.kind is Kind.FUSED:
        axis = "axis" if op.core and op.core.takes_axis else None
        return all(p.name == axis or p.type in ("float", "int", "bool") for p in op.settings)
    return op.kind is Kind.ELEMENTWISE and not op.settings
