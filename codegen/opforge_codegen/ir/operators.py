"""Python's operators: how each is spelt, and which special methods it gives Tensor."""

import ast
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from opforge_codegen.ir.model import Op

# The ways in which an op can be called as a member of Tensor.
FORMS = ("method", "left", "right", "in_place")


@dataclass(frozen=True, eq=False)
class Operator:
    symbol: str
    arity: int
    syntax: type[ast.AST] | None
    fold: Callable[..., Any]  # on constants
    special: str | None = None  # the stem of the special method
    arithmetic: bool = False  # has reflected and in-place forms

    def special_methods(self) -> dict[str, str]:
        """Each special method, with the form of call that the runtime gives it."""
        if self.special is None:
            return {}
        if self.arity == 1 or self.syntax is ast.Subscript:
            return {f"__{self.special}__": "method"}
        forms = {"": "left", "r": "right", "i": "in_place"} if self.arithmetic else {"": "left"}
        return {f"__{prefix}{self.special}__": form for prefix, form in forms.items()}


_OPERATORS = (
    Operator("+", 2, ast.Add, operator.add, "add", True),
    Operator("-", 2, ast.Sub, operator.sub, "sub", True),
    Operator("*", 2, ast.Mult, operator.mul, "mul", True),
    Operator("/", 2, ast.Div, operator.truediv, "truediv", True),
    Operator("//", 2, ast.FloorDiv, operator.floordiv, "floordiv", True),
    Operator("%", 2, ast.Mod, operator.mod, "mod", True),
    Operator("**", 2, ast.Pow, operator.pow, "pow", True),
    Operator("@", 2, ast.MatMult, operator.matmul, "matmul", True),
    Operator("&", 2, ast.BitAnd, operator.and_, "and", True),
    Operator("|", 2, ast.BitOr, operator.or_, "or", True),
    Operator("^", 2, ast.BitXor, operator.xor, "xor", True),
    Operator("<<", 2, ast.LShift, operator.lshift, "lshift", True),
    Operator(">>", 2, ast.RShift, operator.rshift, "rshift", True),
    Operator("<", 2, ast.Lt, operator.lt, "lt"),
    Operator("<=", 2, ast.LtE, operator.le, "le"),
    Operator(">", 2, ast.Gt, operator.gt, "gt"),
    Operator(">=", 2, ast.GtE, operator.ge, "ge"),
    Operator("==", 2, ast.Eq, operator.eq, "eq"),
    Operator("!=", 2, ast.NotEq, operator.ne, "ne"),
    Operator("and", 2, ast.And, lambda a, b: bool(a and b)),
    Operator("or", 2, ast.Or, lambda a, b: bool(a or b)),
    Operator("[]", 2, ast.Subscript, operator.getitem, "getitem"),
    Operator("-", 1, ast.USub, operator.neg, "neg"),
    Operator("+", 1, ast.UAdd, operator.pos, "pos"),
    Operator("~", 1, ast.Invert, operator.invert, "invert"),
    Operator("not", 1, ast.Not, operator.not_),
    Operator("abs", 1, None, abs, "abs"),
)

# No op can stand for these, so they take Python values only.
STATIC_TESTS: dict[type[ast.cmpop], Operator] = {
    ast.Is: Operator("is", 2, ast.Is, operator.is_),
    ast.IsNot: Operator("is not", 2, ast.IsNot, operator.is_not),
    ast.In: Operator("in", 2, ast.In, lambda item, items: item in items),
    ast.NotIn: Operator("not in", 2, ast.NotIn, lambda item, items: item not in items),
}

BY_SYNTAX = {entry.syntax: entry for entry in _OPERATORS}
BY_SYMBOL = {(entry.symbol, entry.arity): entry for entry in _OPERATORS}
SYMBOLS = tuple(dict.fromkeys(entry.symbol for entry in _OPERATORS))


def operator_of(op: Op) -> Operator | None:
    return BY_SYMBOL.get((op.operator or "", len(op.parameters)))
