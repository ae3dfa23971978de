"""Making a costly branch a function of its own, so that it runs only where it is taken.

gating.py then finds the condition of each `branch`, as it does of each loop.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import count

from opforge_codegen.ir import dtypes
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.regions import Branch, Region, union
from opforge_codegen.ir.scalar import (
    Function,
    Value,
    branch,
    constant_steps,
    converted,
    copy_of,
    cost_of,
    cut,
    dependencies,
    producer,
)
from opforge_codegen.passes.gating import gated_values, value_needs

# In instructions: what packing a branch's elements costs, and more for each value that it moves.
_LEAST_COST, _COST_OF_A_VALUE = 40, 4
_LEAST_ALTERNATIVE = 24
_MOST_VALUES = 32


def outlined(function: Function, parameters: Collection[str]) -> Function:
    """Work on the `parameters` alone stays where it is, for hoisting.py to find."""
    stem, _, suffix = function.name.rpartition("_")
    numbers = count(1)
    given = {value for value in function.parameters if value.name in parameters}
    return _Outliner(function, lambda: f"{stem}_branch{next(numbers)}_{suffix}", given).function()


def mask_type(function: Function) -> DType:
    """What carries a bool from one loop to another. Beside floats, an array of bytes would make
    the compiler write out the whole loop's body several times."""
    floats = {step.dtype.real for step in function.steps if step.dtype.is_inexact}
    widest = (each for each in (dtypes.FLOAT64, dtypes.FLOAT32) if each in floats)
    return next(widest, dtypes.BY_NAME["int32"])


def _is_usual(region: Region, costs: Counter[Region]) -> bool:
    """Whether nearly every element can be expected to take it, so that packing would only slow it:
    if it is nearly the whole kernel, or an `else` after cheap special cases."""
    if costs[region.path[0]] - costs[region] < _LEAST_ALTERNATIVE:
        return True
    choices = [each for each in region.path if isinstance(each, Branch)]
    others = sum(costs[each.opposite] for each in choices)
    return bool(choices) and not any(each.holds for each in choices) and others < _LEAST_ALTERNATIVE


class _Outliner:
    def __init__(self, function: Function, new_name: Callable[[], str], given: set[Value]) -> None:
        self._original = function
        self._new_name = new_name
        self._given = given
        self._results = function.results
        self._everywhere = Region()
        self._labels = dict(function.labels)
        self._owners: dict[Value, Region] = {}  # of the steps that may yet be moved

    def function(self) -> Function:
        original = self._original
        if original.cost >= _LEAST_COST + _LEAST_ALTERNATIVE:
            self._owners = self._costly_branches()
        if self._owners and self._would_hide_a_condition():
            self._results = gated_values(self._results, self._labels)
            self._owners = self._costly_branches()
        for region in dict.fromkeys(self._owners.values()):
            while group := self._next_group(region):
                self._move(group)
        results = self._results
        if any(step.has_items for step in dependencies(results)):
            results = gated_values(results, self._labels)
        elif results is original.results:
            return original
        return Function(original.name, original.parameters, results, self._labels)

    def _regions(self) -> Iterator[tuple[Value, Region]]:
        """Where each step is needed, but for those that no element decides."""
        steps, everywhere = dependencies(self._results), self._everywhere
        fixed, regions = constant_steps(steps, self._given), dict[Value, Region]()
        uses = {producer(result): [everywhere] for result in self._results}
        for step in reversed(steps):
            if step.operands and step.form != "item" and step not in fixed:
                region = regions[step] = union(uses[step])
                is_plain = step.form == "fallback"  # whose usual value is nearly always needed
                needs = [region] * len(step.operands) if is_plain else value_needs(step, region)
                for operand, needed in zip(step.operands, needs, strict=True):
                    uses.setdefault(producer(operand), []).append(needed)
        return ((step, regions[producer(step)]) for step in steps if producer(step) in regions)

    def _costly_branches(self) -> dict[Value, Region]:
        """The outermost that each step is in. One that holds little but others is none itself, so
        the arms of an `elif` chain are packed once each."""
        regions = dict(self._regions())
        own, whole = Counter[Region](), Counter[Region]()
        for step, region in regions.items():
            own[region] += 0 if step.form == "branch" else cost_of(step)
            whole.update(dict.fromkeys(region.path, cost_of(step)))
        nested, chosen = list(whole), set()
        for region in sorted(nested, key=lambda each: -len(each.path)):
            if own[region] >= _LEAST_COST and not _is_usual(region, whole):
                chosen.add(region)
            elif region.parent:
                own[region.parent] += own[region]
        if nested and 3 * sum(own[region] for region in chosen) < 2 * own[nested[0].path[0]]:
            return {}  # cutting the kernel up would cost more than skipping so little of it saves
        outermost = {r: next(filter(chosen.__contains__, r.path), None) for r in nested}
        return {step: owner for step, region in regions.items() if (owner := outermost[region])}

    def _would_hide_a_condition(self) -> bool:
        """Whether a loop is needed in only a part of a branch. The choice may then move to another
        function than the loop, where gating wouldn't find it."""
        chosen = set(self._owners.values())
        regions = (region for step, region in self._regions() if step.has_long_loops)
        return any(not chosen.isdisjoint(piece.path[:-1]) for r in regions for piece in r.pieces)

    def _next_group(self, region: Region) -> list[Value]:
        """Those of its steps that don't wait for a value made from what others of them give."""
        group: dict[Value, None] = {}
        waiting: set[Value] = set()
        for step in dependencies(self._results):
            is_member = self._owners.get(step) is region
            if not waiting.isdisjoint(step.operands):
                waiting.add(step)
            elif is_member:
                group[step] = None
            elif not group.keys().isdisjoint(step.operands):
                waiting.add(step)
        for step in group:
            del self._owners[step]
        return list(group)

    def _move(self, group: list[Value]) -> None:
        steps, members = dependencies(self._results), set(group)
        others = [step for step in steps if step not in members]
        outside = set(others) - constant_steps(steps)
        inputs = list(dict.fromkeys(o for step in group for o in step.operands if o in outside))
        read = {*self._results, *(operand for step in others for operand in step.operands)}
        outputs = [step for step in group if step in read]
        moved = [*inputs, *outputs]
        if len(moved) > _MOST_VALUES or any(value.dtype is dtypes.WIDE for value in moved):
            return
        cost = sum(cost_of(step) for step in group if step.form != "branch")
        if cost < _LEAST_COST + _COST_OF_A_VALUE * (len(moved) - 2):
            return
        mask = mask_type(self._original)
        carriers = [mask if value.dtype is dtypes.BOOL else value.dtype for value in moved]
        inner = cut(self._new_name(), inputs, outputs, self._labels, carriers)
        function = _Outliner(inner, self._new_name, set()).function()
        items = branch(function, list(map(converted, inputs, carriers)))
        copies = {old: converted(item, old.dtype) for old, item in zip(outputs, items, strict=True)}
        self._labels |= {
            new: self._labels[old] for old, new in copies.items() if old in self._labels
        }
        for step in others:
            operands = [copies.get(operand, operand) for operand in step.operands]
            copies[step] = copy_of(step, operands, self._labels)
            if step in self._owners:
                self._owners[copies[step]] = self._owners.pop(step)
        self._results = tuple(copies[result] for result in self._results)
