"""The package itself: its public functions, the members that they give Tensor, and type stubs."""

from collections.abc import Iterator
from dataclasses import dataclass

from opforge_codegen import targets
from opforge_codegen.analysis.plan import PackPlan
from opforge_codegen.emit import descriptions
from opforge_codegen.emit.rendering import Output, render
from opforge_codegen.language.namespace import operator_of
from opforge_codegen.model import BUILTIN_PACK, Op, Parameter


@dataclass(frozen=True)
class _Stub:
    name: str
    parameters: str
    returns: str
    doc: str = ""
    is_property: bool = False


def members_of(op: Op) -> dict[str, str]:
    """The attributes that the op gives Tensor, each with its form."""
    operator = operator_of(op)
    members = operator.special_methods() if operator else {}
    members = {name: form for name, form in members.items() if form != "in_place" or op.has_out}
    named = ((op.method, "method"), (op.attribute, "property"))
    return members | {name: form for name, form in named if name}


def _annotated(parameter: Parameter) -> str:
    # Names from one private module, since an op or an argument may be called `bool` or `int`.
    annotation = "_t.Operand" if parameter.is_tensor else f"_t.{parameter.type.title()}"
    if parameter.required:
        return f"{parameter.name}: {annotation}"
    return f"{parameter.name}: {annotation}{' | None' * (parameter.default is None)} = ..."


def _returns(op: Op) -> str:
    return f"_{op.name}_result" if len(op.results) > 1 else "_t.Tensor"


def _function_stub(op: Op, name: str, first: list[str], rest: tuple[Parameter, ...]) -> _Stub:
    out = "_t.Tensors" if len(op.results) > 1 else "_t.Tensor"
    words = [*first, *map(_annotated, rest), *["*", f"out: {out} | None = ..."] * op.has_out]
    return _Stub(name, ", ".join(words), _returns(op), descriptions.docstring(op))


def _member_stub(op: Op, name: str, form: str) -> _Stub:
    if form == "property":
        return _Stub(name, "self", _returns(op), op.doc, is_property=True)
    if not name.startswith("__"):
        return _function_stub(op, name, ["self"], op.parameters[1:])
    other = [f"{_annotated(parameter)}, /" for parameter in op.parameters[1:]]
    return _Stub(name, ", ".join(["self", *other]), _returns(op))


def emit(plan: PackPlan) -> Iterator[Output]:
    ops = [op_plan.op for op_plan in plan.ops]
    public = [op for op in ops if op.is_public]
    is_builtin = plan.pack.name == BUILTIN_PACK
    yield render(
        "init.py.j2",
        "__init__.py",
        plan,
        abi=targets.ABI,
        is_builtin=is_builtin,
        ops=[(op.name, descriptions.docstring(op), members_of(op)) for op in ops],
        public=[op.name for op in public],
    )
    yield render(
        "init.pyi.j2",
        "__init__.pyi",
        plan,
        tuples={_returns(op): [r.name for r in op.results] for op in ops if op.results[1:]},
        functions=[_function_stub(op, op.name, [], op.parameters) for op in public],
        members=[_member_stub(op, *item) for op in ops for item in members_of(op).items()],
    )
    yield render("empty.py.j2", "py.typed", plan)
