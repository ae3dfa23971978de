"""A pack's `numpy` and `torch` modules: its elementwise ops, for arrays and for PyTorch."""

from collections.abc import Iterator
from dataclasses import dataclass

from opforge_codegen.ir.model import BUILTIN_PACK, Kind, Op, Parameter
from opforge_codegen.outputs.rendering import Output, render
from opforge_codegen.passes.planning.plan import PackPlan


@dataclass(frozen=True)
class _Function:
    name: str
    doc: str
    parameters: tuple[str, ...]  # annotated, in call order
    operands: tuple[str, ...]  # in the kernel's order
    values: tuple[str, ...]  # of those, where a flag stands beside each that may be None
    results: tuple[str, ...]
    aliases: tuple[str, ...]
    is_ufunc: bool  # a ufunc has no way to check `requires`, nor to leave out an input


def has_faces(op: Op) -> bool:
    """A ufunc has no way to take a setting."""
    is_plain = op.kind is Kind.ELEMENTWISE and bool(op.tensors) and not op.settings
    return is_plain and op.is_public and op.path == op.name


def _annotated(parameter: Parameter) -> str:
    # Names from one private module, since an op or an argument may be called `bool` or `float`.
    annotation = "Operand" if parameter.is_tensor else parameter.type.title()
    default = "" if parameter.required else f" = {_literal(parameter.default)}"
    annotation += " | None" if not parameter.required and parameter.default is None else ""
    return f"{parameter.name}: _face.{annotation}{default}"


def _value(op: Op, parameter: Parameter) -> str:
    if parameter.flag_of:
        return f"{parameter.flag_of} is not None"
    name = parameter.name
    return f"{parameter.stand_in} if {name} is None else {name}" if name in op.flags else name


def _literal(value: object) -> str:
    text = repr(value)
    return text.replace("inf", "_face.inf").replace("nan", "_face.nan")


def emit(pack: PackPlan) -> Iterator[Output]:
    functions = [
        _Function(
            op.name,
            op.doc.strip(),
            tuple(map(_annotated, op.public_parameters)),
            tuple(parameter.name for parameter in op.operands),
            tuple(_value(op, parameter) for parameter in op.operands),
            tuple(result.name for result in op.results),
            tuple(alias.value for alias in op.aliases),
            not plan.requires and not op.flags,
        )
        for plan in pack.ops
        if has_faces(op := plan.op)
    ]
    yield render("numpy.py.j2", "numpy.py", pack, functions=[f for f in functions if f.is_ufunc])
    yield render("torch.py.j2", "torch.py", pack, functions=functions, builtin_pack=BUILTIN_PACK)
