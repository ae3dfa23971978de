"""The package itself: its public functions, the members that they give Tensor, and type stubs."""

from collections.abc import Iterator
from dataclasses import dataclass

from opforge_codegen.ir.model import BUILTIN_PACK, MAIN_NAMESPACE, Form, Op, Parameter
from opforge_codegen.ir.operators import operator_of
from opforge_codegen.outputs import descriptions
from opforge_codegen.outputs.rendering import Output, render
from opforge_codegen.passes.planning.plan import PackPlan
from opforge_codegen.targets.c import toolchain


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


def _annotation(parameter: Parameter) -> str:
    # Names from one private module, since an op or an argument may be called `bool` or `int`.
    if parameter.is_tensor:
        return "_t.Operands" if parameter.form is Form.LIST else "_t.Operand"
    if not parameter.choices:
        return f"_t.{parameter.type.title()}"
    is_literal = all(isinstance(choice, str | int | None) for choice in parameter.choices)
    return (
        f"_typing.Literal[{', '.join(map(repr, parameter.choices))}]" if is_literal else "_t.Value"
    )


def _annotated(parameter: Parameter) -> str:
    annotation = _annotation(parameter)
    if parameter.required:
        return f"{parameter.name}: {annotation}"
    return f"{parameter.name}: {annotation}{' | None' * (parameter.default is None)} = ..."


def _returns(op: Op) -> str:
    if "length" in op.expressions:
        return "_t.Tensors"
    return f"_{op.name}_result" if len(op.results) > 1 else "_t.Tensor"


def _function_stub(op: Op, name: str, first: list[str], rest: tuple[Parameter, ...]) -> _Stub:
    out = "_t.Tensors" if len(op.results) > 1 else "_t.Tensor"
    keywords = [f"out: {out} | None = ..."] * op.has_out
    words = [*first, descriptions.with_stars(rest, list(map(_annotated, rest)), keywords)]
    return _Stub(name, ", ".join(filter(None, words)), _returns(op), descriptions.docstring(op))


def _member_stub(op: Op, name: str, form: str) -> _Stub:
    if form == "property":
        return _Stub(name, "self", _returns(op), op.doc, is_property=True)
    if not name.startswith("__"):
        taken = any(parameter.name == "self" for parameter in op.parameters[1:])
        return _function_stub(op, name, ["_self" if taken else "self"], op.parameters[1:])
    other = [f"{_annotated(parameter)}, /" for parameter in op.parameters[1:]]
    return _Stub(name, ", ".join(["self", *other]), _returns(op))


def _module(
    plan: PackPlan, namespace: str, ops: list[Op], submodules: list[str]
) -> Iterator[Output]:
    """An op is declared in the module of its path, and its other namespaces import it."""
    is_main = namespace == MAIN_NAMESPACE
    held = [op for op in ops if namespace in op.namespaces]
    prefix = "" if is_main else f"{namespace}."
    own = dict.fromkeys(op for op in held if op.path == prefix + op.name)
    stem = "__init__" if is_main else namespace
    shared = {
        "namespace": None if is_main else namespace,
        "public": [op.name for op in held if op.is_public],
        "imported": [f"{plan.pack.name}.{op.path}".rsplit(".", 1) for op in held if op not in own],
        "submodules": submodules,
    }
    yield render(
        "init.py.j2",
        f"{stem}.py",
        plan,
        abi=toolchain.ABI,
        is_builtin=plan.pack.name == BUILTIN_PACK,
        ops=[(op.name, descriptions.docstring(op), members_of(op)) for op in own],
        **shared,
    )
    with_members = [op for op in ops if is_main and members_of(op)]
    public = [op for op in own if op.is_public]
    typed = dict.fromkeys([*public, *with_members])
    yield render(
        "init.pyi.j2",
        f"{stem}.pyi",
        plan,
        has_choices=any("_typing." in _annotation(p) for op in typed for p in op.parameters),
        tuples={_returns(op): [r.name for r in op.results] for op in typed if op.results[1:]},
        functions=[_function_stub(op, op.name, [], op.parameters) for op in public],
        members=[_member_stub(op, *item) for op in with_members for item in members_of(op).items()],
        **shared,
    )


def emit(plan: PackPlan) -> Iterator[Output]:
    ops = [op_plan.op for op_plan in plan.ops]
    members: dict[str, list[Op]] = {}
    for op in ops:
        for name in op.namespaces:
            members.setdefault(name, []).append(op)
    submodules = sorted(members.keys() - {MAIN_NAMESPACE})
    yield from _module(plan, MAIN_NAMESPACE, ops, submodules)
    for name in submodules:
        yield from _module(plan, name, members[name], [])
    yield render("empty.py.j2", "py.typed", plan)
