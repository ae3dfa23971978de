"""Which ops other frameworks get."""

from opforge_codegen.ir.model import Kind, Op


def has_faces(op: Op) -> bool:
    """An elementwise op's loop has no way to take a setting."""
    is_plain = op.kind is Kind.ELEMENTWISE and bool(op.tensors) and not op.settings
    return (is_plain or op.kind is Kind.FUSED) and op.is_public and op.path == op.name
