"""An expression's text as a Python syntax tree, with each node's place in the spec."""

import ast
import re
import warnings
from functools import cached_property, lru_cache
from itertools import accumulate

from opforge_codegen import limits
from opforge_codegen.diagnostics import Location, SpecError
from opforge_codegen.ir.model import Text
from opforge_codegen.spec.liveness import live_in_loops

# As Python sees them. Each is one character, since the \r of \r\n stays on its line.
_LINE_END = re.compile(r"\n|\r(?!\n)")


class Program:
    """Statements, of which every path ends in a `return`. Raises SpecError.

    A value on the last line becomes a `return`, and `x += y` becomes `x = x + y`.
    """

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
        if statements and isinstance(last := statements[-1], ast.Expr):
            statements[-1] = ast.copy_location(ast.Return(last.value), last)
        self.statements = self._checked(statements, ())
        if not _always_leaves(statements):
            where = self.where(statements[-1]) if statements else text.where
            raise SpecError(
                where,
                "no value is given after this; end with the value, or 'return' in each branch",
            )

    @cached_property
    def live(self) -> dict[ast.stmt, frozenset[str]]:
        return live_in_loops(self.statements)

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

    def _checked(self, block: list[ast.stmt], loops: tuple[ast.stmt, ...]) -> list[ast.stmt]:
        """`loops` are those that the block is in."""
        for position, statement in enumerate(block):
            if position and _always_leaves([block[position - 1]]):
                raise SpecError(self.where(statement), "this line is never reached")
            block[position] = self._statement(statement, loops)
        return block

    def _statement(self, statement: ast.stmt, loops: tuple[ast.stmt, ...]) -> ast.stmt:
        match statement:
            case ast.Assign() | ast.Pass() | ast.Return(ast.expr()):
                return statement
            case ast.AugAssign(target, operator, value):
                updated = ast.copy_location(ast.BinOp(target, operator, value), statement)
                return ast.copy_location(ast.Assign([target], updated), statement)
            case ast.If(_, then, otherwise):
                self._checked(then, loops)
                self._checked(otherwise, loops)
                return statement
            case ast.For(orelse=[_, *_]) | ast.While(orelse=[_, *_]):
                problem = "a loop has no 'else' here; set a variable before 'break', and test that"
            case ast.For() | ast.While() if len(loops) >= limits.LOOP_DEPTH:
                problem = f"loops are nested over {limits.LOOP_DEPTH} deep"
            case ast.For(_, ast.Call(ast.Name("range"), bounds, keywords)) if (
                keywords or not 1 <= len(bounds) <= 3
            ):
                problem = "range takes one to three arguments, without keywords"
            case ast.For(body=body) | ast.While(body=body):
                self._checked(body, (*loops, statement))
                return statement
            case ast.Break() | ast.Continue():
                match loops:
                    case [*_, ast.For(_, values)] if not is_range(values):
                        problem = "a 'for' over a tuple has no 'break' or 'continue'; use 'if'"
                    case []:
                        problem = "this is not in a loop"
                    case _:
                        return statement
            case ast.Return():
                problem = "'return' needs a value"
            case ast.Expr():
                problem = "this value is not used; assign it to a name, or write 'return' before it"
            case _:
                problem = "the statements here are assignments, 'if', 'for', 'while' and 'return'"
        raise SpecError(self.where(statement), problem)


parse = lru_cache(512)(Program)  # a helper is resolved for each op that uses it


def _always_leaves(block: list[ast.stmt]) -> bool:
    match block:
        case [*_, ast.If(_, then, otherwise)]:
            return _always_leaves(then) and _always_leaves(otherwise)
        case [*_, ast.Return() | ast.Break() | ast.Continue()]:
            return True
    return bool(block) and never_ends(block[-1])


def never_ends(statement: ast.stmt) -> bool:
    """Whether it is a `while True` that only a `return` leaves."""
    match statement:
        case ast.While(ast.Constant(value), body):
            return bool(value) and not _breaks(body)
    return False


def _breaks(block: list[ast.stmt]) -> bool:
    return any(
        _breaks(each.body + each.orelse)
        if isinstance(each, ast.If)
        else isinstance(each, ast.Break)
        for each in block
    )


def is_range(tree: ast.expr) -> bool:
    return isinstance(tree, ast.Call) and getattr(tree.func, "id", None) == "range"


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
