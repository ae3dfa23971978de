"""Reading one value of a spec as what its key expects."""

import ast
import keyword
import math
import re
import warnings
from collections.abc import Iterable

from opforge_codegen import limits
from opforge_codegen.diagnostics import SpecError, one_of, suggest
from opforge_codegen.ir import dtypes
from opforge_codegen.ir.model import Text
from opforge_codegen.spec.document import Items, Node, Table

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")
_WORDS: dict[str, object] = {
    "true": True,
    "false": False,
    "none": None,
    "null": None,
    "inf": math.inf,
    "nan": math.nan,
    "pi": math.pi,
    "e": math.e,
    **{name: name for name in dtypes.BY_NAME},
}
_DTYPE_SYNONYMS = {
    **{dtype.suffix: dtype.name for dtype in dtypes.ALL},
    **{f"fp{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{"half": "float16", "bfloat": "bfloat16", "single": "float32", "double": "float64"},
}


def _describe(node: Node) -> str:
    if isinstance(node, Text):
        return repr(node.value[:40]) if node.value else "nothing"
    return "a list" if isinstance(node, Items) else "a mapping"


def as_text(node: Node, what: str) -> Text:
    if not isinstance(node, Text) or not node.value.strip():
        hint = "" if isinstance(node, Text) else "; put it in quotes if it is meant as text"
        raise SpecError(node.where, f"{what} must be text, not {_describe(node)}{hint}")
    return node


def as_table(node: Node, what: str) -> Table:
    if not isinstance(node, Table):
        raise SpecError(node.where, f"{what} must be a mapping, not {_describe(node)}")
    return node


def as_list(node: Node | None) -> tuple[Node, ...]:
    """A single value stands for a list of one."""
    if node is None or (isinstance(node, Text) and not node.value):
        return ()
    return node.items if isinstance(node, Items) else (node,)


def as_pairs(node: Node | None, what: str) -> list[tuple[Text, Node | None]]:
    """Names with optional values, from `[a, b: x]` or `{a: , b: x}`."""
    pairs: list[tuple[Text, Node | None]] = []
    for item in as_list(node):
        if isinstance(item, Table):
            pairs += [(key, None if _is_null(value) else value) for key, value in item.pairs()]
        else:
            pairs.append((as_text(item, f"each of {what}"), None))
    return pairs


def _is_null(node: Node) -> bool:
    return not as_list(node) or (isinstance(node, Text) and node.value.lower() in ("null", "~"))


def is_bool(node: Node) -> bool:
    return isinstance(node, Text) and node.value.strip().lower() in _TRUTH


def as_bool(node: Node | None, what: str) -> bool:
    if node is None:
        return False
    if not isinstance(node, Text) or node.value.strip().lower() not in _TRUTH:
        raise SpecError(node.where, f"{what} must be true or false, not {_describe(node)}")
    return _TRUTH[node.value.strip().lower()]


def as_choice(node: Node, what: str, choices: Iterable[str]) -> str:
    word, choices = as_text(node, what).value.strip(), list(choices)
    if word.lower() not in choices:
        raise SpecError(node.where, f"unknown {what} '{word}'{one_of(word, choices)}")
    return word.lower()


def as_dtype_name(node: Node, what: str, choices: Iterable[str]) -> str:
    """A suggestion has the width that was asked for: float16 is no answer to float8."""
    word, choices = as_text(node, what).value.strip(), list(choices)
    if word.lower() in choices:
        return word.lower()
    bare = word.lower().rpartition(".")[2]  # as in torch.half
    meant = _DTYPE_SYNONYMS.get(bare, bare)
    width = re.findall(r"\d+", meant)
    fitting = [choice for choice in choices if re.findall(r"\d+", choice) == width]
    hint = suggest(meant, fitting, f"use one of {', '.join(choices)}")
    raise SpecError(node.where, f"unknown {what} '{word}'{hint}")


def as_name(node: Node, what: str, *, private: bool = False) -> str:
    """An identifier that is safe in Python, in C and as a file name."""
    name = as_text(node, what).value.strip()
    if keyword.iskeyword(name):
        raise SpecError(
            node.where, f"'{name}' is a Python keyword and can't be {what}; use '{name}_'"
        )
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name.removeprefix("_") if private else name):
        hint = "start with a letter, and use ASCII letters, digits and '_'"
        if "," in name or ":" in name:
            hint = "a list goes in brackets, with a space after each colon: [x, y: real]"
        raise SpecError(node.where, f"{name[:40]!r} can't be {what}; {hint}")
    if len(name) > limits.NAME_LENGTH:
        raise SpecError(node.where, f"{what} has at most {limits.NAME_LENGTH} characters")
    return name


def as_dotted_name(node: Node, what: str) -> str:
    name = as_text(node, what).value.strip()
    if not re.fullmatch(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)+", name, re.ASCII):
        raise SpecError(
            node.where, f"{what} must be a dotted name such as mpmath.log1p, not {_describe(node)}"
        )
    return name


def as_number(node: Node, what: str) -> float:
    value = as_literal(node, what)
    if isinstance(value, bool) or not isinstance(value, int | float) or value != value:
        raise SpecError(node.where, f"{what} must be a number, not {_describe(node)}")
    try:
        return float(value)
    except OverflowError:
        raise SpecError(node.where, f"{what} is too large") from None


def as_literal(node: Node, what: str) -> object:
    """A Python value: a number, None, a dtype's name, a slice, or a tuple of such."""
    if isinstance(node, Items):
        return tuple(as_literal(item, what) for item in node.items)
    source = as_text(node, what).value.strip()
    if _PLAIN_NUMBER.fullmatch(source):  # most are, and parsing them would take far longer
        return float(source) if "." in source else int(source)
    source = re.sub(r"(?i)^([+-]?)\.(inf|nan)$", r"\1\2", source)
    try:
        if len(source) > limits.EXPRESSION_CHARACTERS:
            raise ValueError(source)
        with warnings.catch_warnings(action="ignore"):
            return _evaluate(ast.parse(source, mode="eval").body)
    except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError):
        raise SpecError(
            node.where,
            f"{what} must be a value such as 2, 1e-6, 1+2j, 'complex(0, -0.0)', inf, None or a "
            f"list, not {_describe(node)}",
        ) from None


def as_plain_value(node: Node, what: str) -> object:
    """As a literal, but a bare word other than None, True, False and inf stands for its text."""
    word = node.value.strip() if isinstance(node, Text) else ""
    if word.isidentifier() and word not in (
        "None",
        "null",
        "True",
        "true",
        "False",
        "false",
        "inf",
    ):
        return word
    return as_literal(node, what)


def _evaluate(tree: ast.expr) -> object:
    if isinstance(value := _value_of(tree), int):
        float(value)  # refuses an integer beyond every float, which Python might not even print
    return value


def _value_of(tree: ast.expr) -> object:
    match tree:
        case ast.Constant(value) if not isinstance(value, bytes):
            return value
        case ast.Name(word) if word.lower() in _WORDS:
            return _WORDS[word.lower()]
        case ast.Tuple(items) | ast.List(items):
            return tuple(map(_evaluate, items))
        case ast.Call(ast.Name("slice"), arguments, []):
            return slice(*map(_evaluate, arguments))
        case ast.Call(ast.Name("complex"), [real, imaginary], []):
            return complex(_number(real).real, _number(imaginary).real)
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            return -_number(operand) if isinstance(sign, ast.USub) else _number(operand)
        case ast.BinOp(left, ast.Add(), right):
            return _number(left) + _number(right)
        case ast.BinOp(left, ast.Sub(), right):
            return _number(left) - _number(right)
        case ast.BinOp(left, ast.Mult(), right):
            return _number(left) * _number(right)
        case ast.BinOp(left, ast.Div(), right):
            return _number(left) / _number(right)
    raise ValueError(tree)


def _number(tree: ast.expr) -> complex:
    value = _evaluate(tree)
    if not isinstance(value, int | float | complex):
        raise TypeError(value)
    return value
