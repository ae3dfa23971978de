"""Which variables a loop statement must keep: those that a later step, or line, may read."""

import ast
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class _Jumps(NamedTuple):
    """What is live where `break` and `continue` lead."""

    after: frozenset[str]
    again: frozenset[str]


def live_in_loops(statements: Sequence[ast.stmt]) -> dict[ast.stmt, frozenset[str]]:
    """For each loop, the names that are live between two of its steps."""
    found: dict[ast.stmt, frozenset[str]] = {}

    def before(block: Sequence[ast.stmt], live: frozenset[str], jumps: _Jumps) -> frozenset[str]:
        for statement in reversed(block):
            match statement:
                case ast.Assign(targets, value):
                    live = live - names_in(targets) | names_in([value])
                case ast.Return():
                    live = names_in([statement])
                case ast.Break():
                    live = jumps.after
                case ast.Continue():
                    live = jumps.again
                case ast.If(test, then, otherwise):
                    either = before(then, live, jumps) | before(otherwise, live, jumps)
                    live = either | names_in([test])
                case ast.While(test, body):
                    live = between_steps(statement, body, live | names_in([test]), frozenset())
                case ast.For(target, values, body):
                    live = between_steps(statement, body, live, names_in([target]))
                    live |= names_in([values])
        return live

    def between_steps(
        loop: ast.stmt, body: Sequence[ast.stmt], after: frozenset[str], targets: frozenset[str]
    ) -> frozenset[str]:
        live = after
        for _ in range(2):  # the second pass tells the loops within what the first has found
            live |= before(body, live, _Jumps(after, live)) - targets
        found[loop] = live
        return live

    before(statements, frozenset(), _Jumps(frozenset(), frozenset()))
    return found


def names_in(trees: Iterable[ast.AST]) -> frozenset[str]:
    return frozenset(n.id for tree in trees for n in ast.walk(tree) if isinstance(n, ast.Name))


def assigned_in(loop: ast.stmt) -> dict[str, ast.Name]:
    """Each name that it sets, with the first place where it does."""
    names = [n for n in ast.walk(loop) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    found: dict[str, ast.Name] = {}
    for name in sorted(names, key=lambda name: (name.lineno, name.col_offset)):
        found.setdefault(name.id, name)
    return found
