"""The package itself: its public functions, the members that they give Tensor, and type stubs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import or_

from opforge_codegen.ir.model import BUILTIN_PACK, MAIN_NAMESPACE, Form, Op, Parameter
from opforge_codegen.ir.operators import operator_of
from opforge_codegen.outputs import descriptions
from opforge_codegen.outputs.rendering import Output, render
from opforge_codegen.passes.planning.plan import PackPlan
from opforge_codegen.targets.c import toolchain

_IN_PLACE = "in_place_method"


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
    members |= {name: _IN_PLACE if writes else "method" for name, writes in op.methods.items()}
    return members | ({op.attribute: "property"} if op.attribute else {})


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


def _annotated(parameter: Parameter, may_be_omitted: bool = False) -> str:
    text = f"{parameter.name}: {_annotation(parameter)}"
    if not parameter.required and parameter.default is None:
        text += " | None"
    return f"{text} = ..." if may_be_omitted or not parameter.required else text


def _returns(op: Op) -> str:
    if op.has_length:
        return "_t.Tensors"
    return f"_{op.name}_result" if len(op.results) > 1 else "_t.Tensor"


def _function_stub(op: Op, name: str, receiver: str = "", in_place: bool = False) -> _Stub:
    """`receiver` stands for the first argument, in a method."""
    target = f"{op.parameters[0].name}: _t.Tensor, /" if in_place else ""
    first = receiver or target
    rest = op.public_parameters[1:] if first else op.public_parameters
    # An alias may stand for a required parameter, and Python lets none follow an optional one.
    aliased = accumulate((bool(p.aliases) for p in rest), or_)
    words = [
        _annotated(p, may_be_omitted=follows and p.form is not Form.VARIADIC)
        for p, follows in zip(rest, aliased, strict=True)
    ]
    keywords = [
        _annotated(replace(p, name=alias), may_be_omitted=True) for p in rest for alias in p.aliases
    ]
    if op.has_out and not in_place:
        keywords.append(f"out: {'_t.Tensors' if op.results[1:] else '_t.Tensor'} | None = ...")
    parameters = ", ".join(filter(None, [first, descriptions.with_stars(rest, words, keywords)]))
    doc = descriptions.in_place_docstring(op) if in_place else descriptions.docstring(op)
    return _Stub(name, parameters, _returns(op), doc)


def _function_stubs(op: Op) -> Iterator[_Stub]:
    for name in (op.name, *(alias.value for alias in op.aliases)):
        yield _function_stub(op, name)
        if op.in_place:
            yield _function_stub(op, f"{name}_", in_place=True)


def _other_definitions(op: Op) -> list[tuple[str, str]]:
    """Each of the op's other names, with its value."""
    found = [(alias.value, op.name) for alias in op.aliases]
    if op.in_place:
        found += [(f"{op.name}_", f"_pack.in_place({op.name})")]
        found += [(f"{alias.value}_", f"{op.name}_") for alias in op.aliases]
    return found


def _member_stub(op: Op, name: str, form: str) -> _Stub:
    if form == "property":
        return _Stub(name, "self", _returns(op), op.doc, is_property=True)
    if not name.startswith("__"):
        taken = any("self" in (p.name, *p.aliases) for p in op.parameters[1:])
        return _function_stub(op, name, "_self" if taken else "self", form == _IN_PLACE)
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
        "public": [name for op in held if op.is_public for name in op.names],
        "imported": [
            (f"{plan.pack.name}.{op.path}".rpartition(".")[0], ", ".join(op.names))
            for op in held
            if op not in own
        ],
        "submodules": submodules,
    }
    yield render(
        "init.py.j2",
        f"{stem}.py",
        plan,
        abi=toolchain.ABI,
        is_builtin=plan.pack.name == BUILTIN_PACK,
        ops=[
            (op.name, descriptions.docstring(op), members_of(op), _other_definitions(op))
            for op in own
        ],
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
        functions=[stub for op in public for stub in _function_stubs(op)],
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
