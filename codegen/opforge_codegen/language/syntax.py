"""An expression's text as a Python syntax tree, with each node's place in the spec."""

import ast
import warnings
from dataclasses import dataclass
from functools import lru_cache

from opforge_codegen import limits
from opforge_codegen.diagnostics import Location, SpecError
from opforge_codegen.model import Text


@dataclass(frozen=True)
class Program:
    """Assignments to locals, then the expression that gives the value."""

    text: Text
    assignments: tuple[tuple[ast.expr, ast.expr], ...]
    value: ast.expr

    def where(self, tree: ast.AST) -> Location:
        return _locate(self.text, tree)


def _offset(text: Text, line: int, column: int) -> int:
    lines = text.value.lstrip().split("\n")
    indent = len(text.value) - len(text.value.lstrip())
    offset = indent + sum(len(earlier) + 1 for earlier in lines[: line - 1]) + column
    return min(offset, len(text.value.rstrip()) - 1)


def _locate(text: Text, tree: ast.AST) -> Location:
    line, column = getattr(tree, "lineno", 1), getattr(tree, "col_offset", 0)
    one_line = getattr(tree, "end_lineno", None) == line
    width = getattr(tree, "end_col_offset", 0) - column if one_line else 1
    if not text.value.isascii():  # the tree counts UTF-8 bytes
        source_line = text.value.lstrip().split("\n")[line - 1]
        column = len(source_line.encode()[:column].decode(errors="ignore"))
    return text.at(_offset(text, line, column), width)


def parse(text: Text) -> Program:
    if len(text.value) > limits.EXPRESSION_CHARACTERS:
        raise SpecError(
            text.where,
            f"an expression has at most {limits.EXPRESSION_CHARACTERS:,} characters; use helpers",
        )
    try:
        statements = _statements(text.value.lstrip())
    except SyntaxError as error:
        where = text.at(_offset(text, error.lineno or 1, max(0, (error.offset or 1) - 1)))
        raise SpecError(where, f"invalid expression: {error.msg}{_hint(text)}") from None
    except (RecursionError, MemoryError, ValueError):
        raise SpecError(text.where, "the expression is nested too deeply; use locals") from None
    if not statements or not isinstance(last := statements[-1], ast.Expr):
        where = _locate(text, statements[-1]) if statements else text.where
        raise SpecError(where, "the last line must be the value itself, with no 'return' or '='")
    assignments = []
    for statement in statements[:-1]:
        if not isinstance(statement, ast.Assign) or len(statement.targets) != 1:
            raise SpecError(
                _locate(text, statement), "only 'name = value' lines can come before the last one"
            )
        assignments.append((statement.targets[0], statement.value))
    return Program(text, tuple(assignments), last.value)


@lru_cache(maxsize=4096)
def _statements(source: str) -> tuple[ast.stmt, ...]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return tuple(ast.parse(source).body)


def _hint(text: Text) -> str:
    if " = " in text.value and "\n" not in text.value.strip():
        return "; for several lines, start the value with '|'"
    if "?" in text.value:
        return "; a choice is written 'a if condition else b'"
    if "&&" in text.value or "||" in text.value:
        return "; write 'and' and 'or'"
    return ""
