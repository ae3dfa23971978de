"""Giving a loop's variables their dtypes, and its body the form of a scalar function."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from opforge_codegen.diagnostics import SpecError
from opforge_codegen.ir import dtypes, graph
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.scalar import STEP_COUNT, Iteration, Value, cut, dependencies

if TYPE_CHECKING:
    from opforge_codegen.passes.lowering import Builder, Operand


class LoweredLoop:
    """`results` are the loop's items, and `inner` is the builder that has lowered its body."""

    def __init__(self, outer: "Builder", loop: graph.Loop, operands: Sequence["Operand"]) -> None:
        self._outer = outer
        self._loop = loop
        self._starts = operands[: len(loop.roots)]
        self._outside = operands[len(loop.roots) :]
        self._count = Value("parameter", dtypes.INT64, name=STEP_COUNT)
        self._parameters = self._typed_variables()
        self.results = self._items()

    def _lower_body(self, variables: Sequence["Operand"]) -> list["Operand"]:
        loop = self._loop
        bound = zip(loop.variables, (*variables, *self._outside), strict=True)
        self.inner = self._outer.within(loop, {loop.count: self._count, **dict(bound)})
        self._next = list(map(self.inner.lower, loop.roots))
        return self._next

    def _variable(self, position: int, dtype: DType) -> Value:
        return Value("parameter", dtype, name=self._loop.variables[position].name)

    def _takes_bodys_type(self, position: int) -> bool:
        return position >= len(self._loop.body) or not isinstance(self._starts[position], Value)

    def _typed_variables(self) -> list[Value]:
        """A Python number is tried as it is. If the body can't take that, an int is an int64."""
        starts = self._starts
        first = [
            self._variable(i, start.dtype) if isinstance(start, Value) else start
            for i, start in enumerate(starts)
        ]
        first[0] = self._variable(0, dtypes.BOOL)
        try:
            return self._settled(first)
        except SpecError as error:
            if int not in map(type, starts):
                raise
            whole = [
                self._variable(i, dtypes.INT64) if type(start) is int else first[i]
                for i, start in enumerate(starts)
            ]
            try:
                return self._settled(whole)
            except SpecError:
                raise error from None

    def _settled(self, variables: list["Operand"]) -> list[Value]:
        while True:
            pairs = list(zip(variables, self._lower_body(variables), strict=True))
            typed = [self._widened(i, *pair) for i, pair in enumerate(pairs)]
            if all(new is old for new, old in zip(typed, variables, strict=True)):
                break
            variables = list(typed)
        for condition in (self._starts[0], self._next[0]):
            check_condition(self._loop, self._outer.common_dtype([condition]))
        for position, variable in enumerate(typed[: len(self._loop.body)]):
            self._check_type(position, variable.dtype)
        return typed

    def _widened(self, position: int, variable: "Operand", following: "Operand") -> Value:
        if not isinstance(variable, Value):
            return self._variable(position, self._outer.common_dtype([variable, following]))
        if position and self._takes_bodys_type(position):
            dtype = self._outer.common_dtype([variable, following])
            if dtype.rank > variable.dtype.rank or dtype.is_extended > variable.dtype.is_extended:
                return self._variable(position, dtype)
        return variable

    def _check_type(self, position: int, dtype: DType) -> None:
        following, variable = self._next[position], self._loop.variables[position]
        found = self._outer.common_dtype([following])
        after = found
        if self._takes_bodys_type(position) or not isinstance(following, Value):
            after = self._outer.common_dtype([self._variable(position, dtype), following])
        if _kind(after) != _kind(dtype):
            raise changed_type(variable, _kind(dtype), _kind(found))

    def _converted(self, operands: Sequence["Operand"]) -> list[Value]:
        triples = zip(operands, self._parameters, self._loop.variables, strict=False)
        return [self._outer.convert(each, like.dtype, at.where) for each, like, at in triples]

    def _items(self) -> tuple[Value, ...]:
        outer, loop, parameters = self._outer, self._loop, self._parameters
        following, carried = self._converted(self._next), len(loop.body)
        outside = self._same_at_each_step(following)
        inputs = (self._count, *parameters[:carried], *outside)
        step = cut(outer.name_for("step"), inputs, following[:carried], outer.labels)
        undo = None
        if loop.undo:
            inputs = (self._count, *parameters, *outside)
            undo = cut(outer.name_for("undo"), inputs, following[carried:], outer.labels)
        operands = (*self._converted(self._starts), *outside)
        value = Value("loop", dtypes.BOOL, operands, iteration=Iteration(step, undo, loop.limit))
        items = [Value("item", p.dtype, (value,), number=i) for i, p in enumerate(parameters)]
        if not loop.gives_up:
            return tuple(items)
        return tuple(
            Value("select", item.dtype, (items[0], self._undefined(item.dtype), item))
            for item in items
        )

    def _same_at_each_step(self, results: Sequence[Value]) -> list[Value]:
        """What the body reads of that. An inner loop stays, since a choice may skip it."""
        given = [operand for operand in self._outside if isinstance(operand, Value)]
        steps, earlier = dependencies(results), set(dependencies(given))
        varying = {self._count, *self._parameters}
        for step in steps:
            if (step.iteration and step not in earlier) or not varying.isdisjoint(step.operands):
                varying.add(step)
        read = [*results, *(each for step in steps if step in varying for each in step.operands)]
        return [v for v in dict.fromkeys(read) if v not in varying and v.form != "literal"]

    def _undefined(self, dtype: DType) -> Value:
        """What an element gets if its `while` never ends: NaN, or else every bit set."""
        number: complex
        if dtype.is_inexact:
            number = math.nan if dtype.category == "real" else complex(math.nan, math.nan)
        elif dtype is dtypes.BOOL:
            number = True
        else:
            number = -1 if dtype.signed else 2**dtype.bits - 1
        return self._outer.convert(number, dtype, self._loop.where)


def check_condition(loop: graph.Loop, dtype: DType) -> None:
    if dtype is not dtypes.BOOL:
        where = loop.variables[0].where
        raise SpecError(where, "the condition must be bool; compare it, as in 'x != 0'")


def changed_type(variable: graph.Local, before: str, after: str) -> SpecError:
    return SpecError(
        variable.where,
        f"'{variable.name}' is {before} before the loop, but {after} after a step; a loop "
        "variable keeps its type, so convert it before the loop or use another name",
    )


def _kind(dtype: DType) -> str:
    """A variable may lose or gain precision in a step, as under NumPy's `+=`, but not this."""
    return dtype.name.split()[0] if dtype.is_extended else dtype.category
