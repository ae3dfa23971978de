"""A scalar function as a list of named steps, for a back end to spell."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from opforge_codegen.identifiers import Names
from opforge_codegen.ir.dtypes import FLOAT32
from opforge_codegen.ir.scalar import Function, Value
from opforge_codegen.passes.literals import nearest

_WIDEST_INLINE = 56


@dataclass(slots=True)
class Statement:
    value: Value
    name: str
    code: str


class Body(NamedTuple):
    parameters: tuple[str, ...]
    statements: tuple[Statement, ...]
    results: tuple[str, ...]
    names: Names  # copy it for any further variables


class Printer(ABC):
    """A step gets a variable if the spec named it, if it is used twice, or if it is long."""

    reserved: frozenset[str] = frozenset()
    extends_operators = True  # whether they give extended numbers too

    def __init__(self, function_names: Mapping[Function, str]) -> None:
        self.function_names = function_names

    @abstractmethod
    def literal(self, value: Value, beside_variable: bool) -> str: ...

    @abstractmethod
    def call(self, value: Value, operands: list[str]) -> str:
        """Any step that is neither a parameter, a literal nor an infix primitive."""

    @abstractmethod
    def loop(self, value: Value, name: str, operands: list[str], names: Names) -> str:
        """What gives `name` the loop's items."""

    @abstractmethod
    def branch(self, value: Value, name: str, operands: list[str]) -> str:
        """What gives `name` the branch's items."""

    @abstractmethod
    def item(self, value: Value, loop: str) -> str: ...

    def identifier(self, name: str) -> str:
        return name

    def term(self, product: str, function: Function) -> str:
        """A product that is added or subtracted."""
        return product

    def body(self, function: Function, names: Names) -> Body:
        spelt = {p: names.fresh(self.identifier(p.name)) for p in function.parameters}
        parameters = tuple(spelt.values())
        inline_infix: set[Value] = set()

        def infix_operand(value: Value, user: Value) -> str:
            if value.form == "literal":
                code = self.literal(value, user.operands[0].form != user.operands[-1].form)
                return f"({code})" if code.startswith("-") else code
            if value.name == "multiply" and value.primitive and user.name in ("add", "subtract"):
                if (term := self.term(spelt[value], function)) != spelt[value]:
                    return term
            return f"({spelt[value]})" if value in inline_infix else spelt[value]

        statements, shared = [], function.shared_steps
        for step in function.steps:
            if not step.operands:
                if step.form == "literal":
                    spelt[step] = self.literal(step, False)
                continue
            if step.has_items:
                name = spelt[step] = names.fresh(step.form)
                operands = [spelt[operand] for operand in step.operands]
                if step.iteration:
                    code = self.loop(step, name, operands, names)
                else:
                    code = self.branch(step, name, operands)
                statements.append(Statement(step, name, code))
                continue
            if step.form == "item":
                spelt[step] = self.item(step, spelt[step.operands[0]])
                continue
            has_operators = self.extends_operators or not step.dtype.is_extended
            symbol = has_operators and step.primitive and step.primitive.infix
            if is_infix := symbol and step.operands[0].dtype.category == "real":
                code = infix_operand(step.operands[0], step)
                if len(step.operands) == 1:
                    code = f"{symbol}{code}"
                else:
                    code = f"{code} {symbol} {infix_operand(step.operands[1], step)}"
            else:
                code = self.call(step, list(map(spelt.__getitem__, step.operands)))
            label = function.labels.get(step)
            is_needed_again = step in shared and not (
                step.name in ("real", "imag") and spelt[step.operands[0]].isidentifier()
            )
            is_long = len(code) > _WIDEST_INLINE and step not in function.results
            if label or is_needed_again or is_long:
                name = spelt[step] = names.fresh(self.identifier(label) if label else "t")
                statements.append(Statement(step, name, code))
            else:
                spelt[step] = code
                if is_infix:
                    inline_infix.add(step)
        results = tuple([spelt[result] for result in function.results])
        return Body(parameters, tuple(statements), results, names)


def shortest_decimal(value: Value) -> str:
    """The fewest digits that give a finite float literal back in its own precision."""
    exact = repr(float(value.number))
    return exact if value.dtype.bits == 64 else _shortest_float32(exact)


@lru_cache(maxsize=4096)
def _shortest_float32(exact: str) -> str:
    target = nearest(float(exact), FLOAT32)
    candidates = (float(f"{target:.{digits}g}") for digits in range(1, 10))
    return repr(next(c for c in candidates if nearest(c, FLOAT32) == target))
