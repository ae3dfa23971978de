"""Reading an expression as a generated test file writes it.

    program(("x",), {"y": ("exp", ("multiply", 2, "x"))}, ("y",))

A string is an input or an earlier step, and a tuple is a step: an op or another action, then its
operands. Any other value is a literal. A `for` or `while` has its body and its limit before those.
"""

import operator
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

from opforge_core import _shapes
from opforge_core._catalogue import BUILTIN_PACK
from opforge_testing.description import Loop, Program

_WITH_DETAIL = ("item", "primitive", "limit", "query", "unpacked", "convert")
_IMPLIED = ("real", "complex", "integer")  # conversions that change no value
_UNARY: dict[str, Callable[[Any], Any]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
    "not": operator.not_,
}
_PYTHON: dict[str, Callable[..., Any]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "@": operator.matmul},
    **{"/": operator.truediv, "//": operator.floordiv, "%": operator.mod, "**": operator.pow},
    **{"&": operator.and_, "|": operator.or_, "^": operator.xor},
    **{"<<": operator.lshift, ">>": operator.rshift},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{"==": operator.eq, "!=": operator.ne, "is": operator.is_, "is not": operator.is_not},
    "in": lambda item, items: item in items,
    "not in": lambda item, items: item not in items,
    "and": lambda a, b: a and b,
    "or": lambda a, b: a or b,
    "[]": operator.getitem,
    ":": slice,
    ",": lambda *items: items,
}


def program(
    inputs: tuple[str, ...], written: Mapping[str, tuple[Any, ...]], outputs: tuple[Any, ...]
) -> Program:
    steps: dict[str, tuple[Any, ...]] = {}
    aliases: dict[str, Any] = {}  # such a conversion is no step, so its name stands for its operand
    unused = (n for n in map("t_{}".format, count(2)) if n not in written and n not in inputs)

    def operand(value: Any, name: str | None = None) -> Any:
        if not isinstance(value, tuple):
            return aliases.get(value, value) if isinstance(value, str) else value
        action, *rest = value
        if action == "convert" and rest[0] in _IMPLIED:
            return operand(rest[1])
        if action == "literal":
            step: tuple[Any, ...] = ("static", lambda: rest[0])
        elif action == "python":
            is_unary = len(rest) == 2 and rest[0] in _UNARY
            step = ("static", (_UNARY if is_unary else _PYTHON)[rest[0]], *map(operand, rest[1:]))
        elif action == "shapes":
            step = ("static", getattr(_shapes, rest[0]), *map(operand, rest[1:]))
        elif action in ("for", "while"):
            step = ("loop", Loop(rest[0], rest[1], action == "while"), *map(operand, rest[2:]))
        elif action == "subscript":
            step = (action, None, *map(operand, rest))
        elif action == "if" or action in _WITH_DETAIL:
            step = (action, *map(operand, rest))
        else:
            op = action if "." in action else f"{BUILTIN_PACK}.{action}"
            step = ("call", op, *map(operand, rest))
        name = name or next(unused)
        steps[name] = step
        return name

    for name, step in written.items():
        aliases[name] = operand(step, name)
    return Program(inputs, steps, tuple(map(operand, outputs)))
