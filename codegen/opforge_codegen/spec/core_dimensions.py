"""An entry's `signature`, such as `(n),(n)->(n)`."""

import re

from opforge_codegen.diagnostics import SpecError, one_of
from opforge_codegen.ir.model import CoreDimensions, CoreShape, Parameter, Result, Role, Text
from opforge_codegen.spec.document import Node
from opforge_codegen.spec.values import as_choice, as_list, as_name, as_text

_SIDE = re.compile(r"\s*\([^()]*\)(\s*,\s*\([^()]*\))*\s*")
_LARGEST_FIXED = 2**31
_RESERVED = ("grad", "result", "axis")


def read_signature(node: Node) -> CoreDimensions:
    text = as_text(node, "signature")
    left, arrow, right = text.value.partition("->")
    if not (arrow and _SIDE.fullmatch(left) and _SIDE.fullmatch(right)):
        raise SpecError(
            text.where,
            "a signature has a bracket for each argument and result, as in '(n),(n)->(n)' or "
            "'(m,3),()->()'",
        )
    return CoreDimensions(
        _shapes(text, 0, len(left)), _shapes(text, len(left) + 2, None), text.where
    )


def _shapes(text: Text, start: int, end: int | None) -> tuple[CoreShape, ...]:
    brackets = re.compile(r"\(([^()]*)\)").finditer(text.value[:end], start)
    return tuple(
        tuple(_dimension(Text(word, text.at(each.start(1)))) for word in each[1].split(","))
        if each[1].strip()
        else ()
        for each in brackets
    )


def _dimension(word: Text) -> str | int:
    if not re.fullmatch(r"\s*[0-9]{1,10}\s*", word.value):
        return as_name(word, "a dimension")
    if not 0 < int(word.value) < _LARGEST_FIXED:
        raise SpecError(word.where, f"a fixed size is from 1 to {_LARGEST_FIXED - 1}")
    return int(word.value)


def read_op_by_op(node: Node) -> str:
    return as_choice(node, "op_by_op", ["complex"])


def read_copied(node: Node, parameters: tuple[Parameter, ...]) -> tuple[str, ...]:
    choices = [*(parameter.name for parameter in parameters if parameter.is_tensor), "result"]
    names = [as_text(item, "a name") for item in as_list(node)]
    for name in names:
        if name.value not in choices:
            raise SpecError(name.where, f"cannot copy '{name.value}'{one_of(name.value, choices)}")
    return tuple(name.value for name in names)


def check_signature(
    core: CoreDimensions, parameters: tuple[Parameter, ...], results: tuple[Result, ...]
) -> None:
    tensors = [parameter for parameter in parameters if parameter.is_tensor]
    for what, shapes, listed in (
        ("argument", core.arguments, tensors),
        ("result", core.results, results),
    ):
        if len(shapes) != len(listed):
            raise SpecError(
                core.where, f"the signature has {len(shapes)} {what}(s), but the op {len(listed)}"
            )
    others = {p.name for p in parameters if not (p.role is Role.SETTING and p.type == "int")}
    for name in core.names:
        if name in others or name in _RESERVED:
            raise SpecError(core.where, f"the name '{name}' is taken; rename the dimension")
    given = {p.name: shape for p, shape in zip(tensors, core.arguments, strict=True) if p.required}
    stated = {p.name: p.required or p.default is not None for p in parameters}
    for name in core.names:
        is_mentioned = name in stated or any(name in shape for shape in core.arguments)
        if is_mentioned and not stated.get(name, any(name in shape for shape in given.values())):
            raise SpecError(
                core.where,
                f"the dimension '{name}' comes from something that may be None; give it to a "
                "required argument, or make it an int parameter with another default",
            )
