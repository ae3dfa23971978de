"""Simpler forms of a kernel, for elements that agree on its conditions of `prim.coherent`.

The kernel itself still gives each element's value. A shortcut is the kernel with those choices
made, so which of them computes an element never changes a bit.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, partial

from opforge_codegen.ir import dtypes
from opforge_codegen.ir.scalar import Function, Value, branch, copy_of, dependencies
from opforge_codegen.passes import literals
from opforge_codegen.passes.gating import gated_values
from opforge_codegen.passes.outlining import outlined

_LEAST_CALLED_COST, _LEAST_SAVING = 64, 16  # in instructions
_TRUTHS = {holds: Value("literal", dtypes.BOOL, number=int(holds)) for holds in (False, True)}


class CoherentFunction(Function):
    """Its shortcut i is for where condition i is the first to hold, and its last for none.

    Its own steps choose among the shortcuts, and call the costly ones, which are so compiled once.
    """

    def __init__(
        self, plain: Function, conditions: Sequence[Value], outline: Callable[[Function], Function]
    ) -> None:
        self.name, self.conditions = plain.name, tuple(conditions)
        labels, shortcuts = dict(plain.labels), []
        for place in range(len(conditions) + 1):
            outcomes = {c: _TRUTHS[i == place] for i, c in enumerate(conditions[: place + 1])}
            name, results = f"shortcut{place + 1}", _simplified(plain.results, outcomes, labels)
            shortcuts.append(
                outline(Function(self._named(name), plain.parameters, results, labels))
            )
        self.shortcuts = tuple(shortcuts)
        choices = zip(*map(_results_within_caller, shortcuts), strict=True)
        results = gated_values([_first_that_holds(conditions, each) for each in choices], labels)
        super().__init__(plain.name, plain.parameters, results, labels)

    @property
    def is_large(self) -> bool:
        """Inlined, it would compute all its cheap shortcuts."""
        return super().is_large or self.cost >= _LEAST_SAVING + max(s.cost for s in self.shortcuts)

    @cached_property
    def in_full(self) -> Function:
        return Function(self._named("in_full"), self.parameters, self.results, self.labels)

    @cached_property
    def chooser(self) -> Function:
        """Gives the place of an element's shortcut."""
        return self._place_among(self.conditions, "chooser")

    @cached_property
    def first_test(self) -> Function:
        """Gives 0 where the first shortcut serves."""
        return self._place_among(self.conditions[:1], "first_test")

    def shortcut_for(self, arguments: Sequence[Value]) -> Function | None:
        """If the constants among them decide it."""
        given = dict(zip(self.parameters, arguments, strict=True))
        (place,) = _simplified(self.chooser.results, given, {})
        return self.shortcuts[int(place.number)] if place.form == "literal" else None

    def _place_among(self, conditions: Sequence[Value], name: str) -> Function:
        index = dtypes.BY_NAME["int32"]
        places = [Value("literal", index, number=i) for i in range(len(conditions) + 1)]
        place = _first_that_holds(conditions, places)
        steps = set(dependencies([place]))
        read = tuple(parameter for parameter in self.parameters if parameter in steps)
        return Function(self._named(name), read, (place,), self.labels)

    def _named(self, part: str) -> str:
        stem, _, suffix = self.name.rpartition("_")
        return f"{stem}_{part}_{suffix}"


def with_shortcuts(
    plain: Function, marked: Collection[Value], parameters: Collection[str]
) -> Function:
    """Outlined either way. A marked condition counts if it is made from the arguments, with no loop
    or call of a large op. `parameters` names the op's."""
    outline = partial(outlined, parameters=parameters)
    own = set(plain.steps) if marked else set()
    conditions = [each for each in marked if each in own and _is_plain(dependencies([each]))]
    return CoherentFunction(plain, conditions, outline) if conditions else outline(plain)


def _results_within_caller(shortcut: Function) -> Sequence[Value]:
    is_called = shortcut.has_branches or shortcut.cost >= _LEAST_CALLED_COST
    return branch(shortcut, shortcut.parameters) if is_called else shortcut.results


def _first_that_holds(conditions: Sequence[Value], choices: Sequence[Value]) -> Value:
    chosen = choices[-1]
    for condition, choice in zip(conditions[::-1], choices[-2::-1], strict=True):
        chosen = Value("select", chosen.dtype, (condition, choice, chosen))
    return chosen


def _is_plain(steps: Sequence[Value]) -> bool:
    has_arguments = any(step.form == "parameter" for step in steps)
    return has_arguments and not any(step.has_items for step in steps)


def _simplified(
    results: Sequence[Value], given: Mapping[Value, Value], labels: dict[Value, str]
) -> tuple[Value, ...]:
    copies = dict(given)
    for step in dependencies(results, known=given):
        operands = [copies[operand] for operand in step.operands]
        copies[step] = _folded(step, operands) or copy_of(step, operands, labels)
    return tuple(copies[result] for result in results)


def _folded(step: Value, operands: Sequence[Value]) -> Value | None:
    """What the step comes to, where constant operands leave nothing to compute."""
    if step.form == "select" and operands[0].form == "literal":
        return operands[1] if operands[0].number else operands[2]
    if not step.primitive:
        return None
    first = operands[0]
    if step.name in ("real", "imag") and first.primitive and first.name == "complex":
        return first.operands[step.name == "imag"]
    if step.name in ("bit_and", "bit_or") and step.dtype is dtypes.BOOL:
        for one, other in (operands, operands[::-1]):
            if one.form == "literal":
                return one if bool(one.number) == (step.name == "bit_or") else other
    if (number := literals.exact_result(step.name, operands)) is not None:
        return Value("literal", step.dtype, number=number)
    return None
