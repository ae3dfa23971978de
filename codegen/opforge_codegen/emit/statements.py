"""A scalar function as a list of named steps, for a back end to spell."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from opforge_codegen.language.literals import nearest
from opforge_codegen.language.scalar import Function, Value
from opforge_codegen.language.tensor_code import Names

_WIDEST_INLINE = 56


@dataclass(frozen=True)
class Statement:
    value: Value
    name: str
    code: str


@dataclass(frozen=True)
class Body:
    parameters: tuple[str, ...]
    statements: tuple[Statement, ...]
    results: tuple[str, ...]
    names: Names  # for any further variables


class Speller(ABC):
    """A step gets a variable if the spec named it, if it is used twice, or if it is long."""

    reserved: Iterable[str] = ()

    def __init__(self, function_names: Mapping[Function, str]) -> None:
        self.function_names = function_names

    @abstractmethod
    def literal(self, value: Value, beside_variable: bool) -> str: ...

    @abstractmethod
    def call(self, value: Value, operands: list[str]) -> str:
        """Any step that is neither a parameter, a literal nor an infix primitive."""

    def identifier(self, name: str) -> str:
        return name

    def term(self, product: str, function: Function) -> str:
        """A product that is added or subtracted."""
        return product

    def is_infix(self, value: Value) -> bool:
        primitive = value.primitive
        return bool(primitive and primitive.infix and value.operands[0].dtype.category == "real")

    def body(self, function: Function) -> Body:
        names = Names([*self.reserved, *self.function_names.values()])
        spelt = {p: names.fresh(self.identifier(p.name)) for p in function.parameters}
        parameters = tuple(spelt.values())
        uses = Counter([*(o for step in function.steps for o in step.operands), *function.results])
        inline_infix: set[Value] = set()

        def operand(value: Value, user: Value | None) -> str:
            in_infix = user is not None and self.is_infix(user)
            if value.form == "literal":
                beside = user is not None and any(o.form != "literal" for o in user.operands)
                code = self.literal(value, in_infix and beside)
                return f"({code})" if in_infix and code.startswith("-") else code
            is_term = in_infix and user is not None and user.name in ("add", "subtract")
            if is_term and value.primitive and value.name == "multiply":
                if (term := self.term(spelt[value], function)) != spelt[value]:
                    return term
            return f"({spelt[value]})" if in_infix and value in inline_infix else spelt[value]

        statements = []
        for step in (step for step in function.steps if step.operands):
            operands = [operand(value, step) for value in step.operands]
            if step.primitive and self.is_infix(step):
                symbol = step.primitive.infix
                code = f" {symbol} ".join(operands) if operands[1:] else f"{symbol}{operands[0]}"
            else:
                code = self.call(step, operands)
            label = function.labels.get(step)
            is_part = step.name in ("real", "imag") and operands[0].isidentifier()
            is_needed_again = uses[step] > 1 and not is_part
            is_long = len(code) > _WIDEST_INLINE and step not in function.results
            if label or is_needed_again or is_long:
                spelt[step] = names.fresh(self.identifier(label or "t"))
                statements.append(Statement(step, spelt[step], code))
            else:
                spelt[step] = code
                if self.is_infix(step):
                    inline_infix.add(step)
        results = tuple(operand(result, None) for result in function.results)
        return Body(parameters, tuple(statements), results, names)


def shortest_decimal(value: Value) -> str:
    """The fewest digits that give a finite float literal back in its own precision."""
    if value.dtype.bits == 64:
        return repr(float(value.number))
    target = nearest(value.number, value.dtype)
    candidates = (float(f"{target:.{digits}g}") for digits in range(1, 10))
    return repr(next(c for c in candidates if nearest(c, value.dtype) == target))
