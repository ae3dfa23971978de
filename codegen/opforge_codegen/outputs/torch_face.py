"""A pack's `torch` module: its ops as functions on PyTorch's tensors."""

from collections.abc import Iterator

from opforge_codegen.ir.model import BUILTIN_PACK, Form, Op
from opforge_codegen.outputs.faces import has_loop
from opforge_codegen.outputs.rendering import Output, render
from opforge_codegen.passes.planning.plan import PackPlan
from opforge_codegen.targets.python.data import Construct, one_line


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
    """The name of its random key, and the place if that can be given by position."""
    for place, parameter in enumerate(op.parameters):
        if parameter.is_key:
            is_by_name = any(p.form is Form.VARIADIC for p in op.parameters[:place])
            return parameter.name, None if is_by_name else place
    return None


def _definition(op: Op) -> str:
    """A call of the runtime's TorchFace. An op with a loop lists its raw operator's operands."""
    form, arguments = "whole", [op.name]
    if has_loop(op):
        form = "fused" if op.core else "elementwise"
        arguments.append(" ".join(_operands(op)))
    keywords: dict[str, object] = {}
    if op.has_length:
        keywords["results"] = "*"
    elif len(op.results) > 1:
        keywords["results"] = " ".join(result.name for result in op.results)
    if key := _key(op):
        keywords["key"] = key
    call = one_line(Construct(f"_face.{form}", tuple(arguments), keywords))
    return f"{op.name} = {call}" if op.path == op.name else call


def emit(pack: PackPlan) -> Iterator[Output]:
    definitions = [_definition(op) for plan in pack.ops if (op := plan.op).is_public and op.tensors]
    yield render(
        "torch.py.j2", "torch.py", pack, definitions=definitions, builtin_pack=BUILTIN_PACK
    )
