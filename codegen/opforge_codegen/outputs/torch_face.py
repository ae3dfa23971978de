"""A pack's `torch` module: its ops as functions on PyTorch's tensors."""

from collections.abc import Iterator
from dataclasses import dataclass

from opforge_codegen.ir.model import BUILTIN_PACK, Form, Op
from opforge_codegen.outputs.faces import has_loop
from opforge_codegen.outputs.rendering import Output, render
from opforge_codegen.passes.planning.plan import PackPlan


@dataclass(frozen=True)
class _Function:
    name: str
    is_in_main: bool
    form: str  # the method of the runtime's TorchFace that defines it
    operands: tuple[str, ...]  # of the raw operator, if it has one for each
    results: tuple[str, ...]
    key: tuple[str, int | None] | None  # the name of its key parameter, and the place


def _operands(op: Op) -> tuple[str, ...]:
    """Core axes always come last, and a tensor gives each length that only results have."""
    names = [parameter.name for parameter in op.operands + op.settings]
    if op.core:
        if op.core.takes_axis:
            names.remove("axis")
        given = {each for shape in op.core.arguments for each in shape}
        names += [f"_length_{name}" for name in op.core.names if name not in given]
    return tuple(names)


def _key(op: Op) -> tuple[str, int | None] | None:
    for place, parameter in enumerate(op.parameters):
        if parameter.is_key:
            is_by_name = any(p.form is Form.VARIADIC for p in op.parameters[:place])
            return parameter.name, None if is_by_name else place
    return None


def _function(op: Op) -> _Function:
    results = tuple(result.name for result in op.results) if op.results[1:] else ()
    return _Function(
        op.name,
        op.path == op.name,
        ("fused" if op.core else "elementwise") if has_loop(op) else "whole",
        _operands(op) if has_loop(op) else (),
        ("*",) if "length" in op.expressions else results,
        _key(op),
    )


def emit(pack: PackPlan) -> Iterator[Output]:
    functions = [_function(op) for plan in pack.ops if (op := plan.op).is_public and op.tensors]
    yield render("torch.py.j2", "torch.py", pack, functions=functions, builtin_pack=BUILTIN_PACK)
