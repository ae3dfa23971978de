"""A pack's `torch` module: its ops as functions on PyTorch's tensors."""

from collections.abc import Iterator
from dataclasses import dataclass

from opforge_codegen.ir.model import BUILTIN_PACK, Kind, Op, Parameter
from opforge_codegen.outputs.faces import has_faces
from opforge_codegen.outputs.rendering import Output, render
from opforge_codegen.passes.planning.plan import PackPlan


@dataclass(frozen=True)
class _Function:
    name: str
    doc: str
    parameters: tuple[str, ...]  # annotated, in call order
    operands: tuple[str, ...]  # of the raw operator
    values: tuple[str, ...]  # arguments, then parameters, with a flag for each that may be None
    results: tuple[str, ...]
    aliases: tuple[str, ...]
    is_fused: bool


def _operands(op: Op) -> tuple[str, ...]:
    """Core axes always come last, and a tensor gives each length that only results have."""
    names = [parameter.name for parameter in op.operands + op.settings]
    if op.core:
        if op.core.takes_axis:
            names.remove("axis")
        given = {each for shape in op.core.arguments for each in shape}
        names += [f"_length_{name}" for name in op.core.names if name not in given]
    return tuple(names)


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
            _operands(op),
            tuple(_value(op, parameter) for parameter in op.operands + op.settings),
            tuple(result.name for result in op.results),
            tuple(alias.value for alias in op.aliases),
            op.kind is Kind.FUSED,
        )
        for plan in pack.ops
        if has_faces(op := plan.op)
    ]
    yield render("torch.py.j2", "torch.py", pack, functions=functions, builtin_pack=BUILTIN_PACK)
