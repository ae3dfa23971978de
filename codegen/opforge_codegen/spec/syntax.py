"""An expression's text as a Python syntax tree, with each node's place in the spec."""

import ast
import re
import warnings
from itertools import accumulate

from opforge_codegen import limits
from opforge_codegen.diagnostics import Location, SpecError
from opforge_codegen.ir.model import Text

# As Python sees them. Each is one character, since the \r of \r\n stays on its line.
_LINE_END = re.compile(r"\n|\r(?!\n)")


class Program:
    """Assignments to locals, then the expression that gives the value. Raises SpecError."""

    def __init__(self, text: Text) -> None:
        self.text = text
        source = text.value.lstrip()
        self._lines = _LINE_END.split(source)
        indent = len(text.value) - len(source)
        self._line_starts = [*accumulate((len(line) + 1 for line in self._lines), initial=indent)]
        self._last_offset = len(text.value.rstrip()) - 1
        self._is_ascii = source.isascii()
        self._places: dict[ast.AST, Location] = {}
        statements = self._parse(source)
        if not statements or not isinstance(last := statements[-1], ast.Expr):
            where = self.where(statements[-1]) if statements else text.where
            raise SpecError(
                where, "the last line must be the value itself, with no 'return' or '='"
            )
        self.assignments = tuple(map(self._assignment, statements[:-1]))
        self.value = last.value

    def where(self, tree: ast.expr | ast.stmt) -> Location:
        if (place := self._places.get(tree)) is None:
            line, column = tree.lineno, tree.col_offset
            width = (tree.end_col_offset or 0) - column if tree.end_lineno == line else 1
            if not self._is_ascii:  # the tree counts UTF-8 bytes
                column = len(self._lines[line - 1].encode()[:column].decode(errors="ignore"))
            place = self._places[tree] = self.text.at(self._offset(line, column), width)
        return place

    def _offset(self, line: int, column: int) -> int:
        return min(self._line_starts[line - 1] + column, self._last_offset)

    def _parse(self, source: str) -> list[ast.stmt]:
        text = self.text
        if len(text.value) > limits.EXPRESSION_CHARACTERS:
            raise SpecError(
                text.where,
                f"an expression has at most {limits.EXPRESSION_CHARACTERS:,} characters; "
                "use helpers",
            )
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(source).body
        except SyntaxError as error:
            line = min(error.lineno or 1, len(self._lines))
            where = text.at(self._offset(line, max(0, (error.offset or 1) - 1)))
            raise SpecError(where, f"invalid expression: {error.msg}{_hint(text)}") from None
        except (RecursionError, MemoryError, ValueError):
            raise SpecError(text.where, "the expression is nested too deeply; use locals") from None

    def _assignment(self, statement: ast.stmt) -> tuple[ast.expr, ast.expr]:
        if not isinstance(statement, ast.Assign) or len(statement.targets) != 1:
            raise SpecError(
                self.where(statement), "only 'name = value' lines can come before the last one"
            )
        return statement.targets[0], statement.value


def _is_cut_at_comma(text: Text) -> bool:
    line, column = text.at(len(text.value) - 1).resolve()
    return text.where.file.lines[line][column + 1 :].lstrip().startswith(",")


def _hint(text: Text) -> str:
    if " = " in text.value and "\n" not in text.value.strip():
        return "; for several lines, start the value with '|'"
    if text.value.count("(") > text.value.count(")") and _is_cut_at_comma(text):
        return "; within YAML's { } or [ ], put quotes around text that has a comma"
    if "?" in text.value:
        return "; a choice is written 'a if condition else b'"
    if "&&" in text.value or "||" in text.value:
        return "; write 'and' and 'or'"
    return ""
