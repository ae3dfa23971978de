"""Which ops other frameworks get."""

from opforge_codegen.ir.model import Kind, Op


def has_faces(op: Op) -> bool:
    """A ufunc has no way to take a setting."""
    is_plain = op.kind is Kind.ELEMENTWISE and bool(op.tensors) and not op.settings
    return is_plain and op.is_public and op.path == op.name
