"""Dropping the variables of a loop that no result depends on, such as another gradient's."""

from collections.abc import Sequence
from dataclasses import replace

from opforge_codegen.ir.scalar import Function, Iteration, Value, copy_of, dependencies


def pruned(results: Sequence[Value], labels: dict[Value, str]) -> tuple[Value, ...]:
    steps, needed = dependencies(results), set(results)
    read: dict[Value, set[int]] = {}
    kept: dict[Value, list[int]] = {}
    for step in filter(needed.__contains__, reversed(steps)):
        if step.iteration:
            kept[step] = _needed_variables(step.iteration, read[step])
            needed.update(step.operands[i] for i in kept[step])
            continue
        if step.form == "item":
            read.setdefault(step.operands[0], set()).add(int(step.number))
        needed.update(step.operands)

    copies: dict[Value, Value] = {}
    for step in filter(needed.__contains__, steps):
        if step.iteration:
            operands = tuple(copies[step.operands[i]] for i in kept[step])
            iteration = _with_only(step.iteration, kept[step])
            copies[step] = replace(step, operands=operands, iteration=iteration)
        else:
            copies[step] = copy_of(step, [copies[each] for each in step.operands], labels)
            if step.form == "item" and step.operands[0].iteration:
                copies[step].number = kept[step.operands[0]].index(int(step.number))
    return tuple(copies[result] for result in results)


def _needed_variables(iteration: Iteration, read: set[int]) -> list[int]:
    sources: list[list[int]] = []
    for body in iteration.bodies:
        places = dict(zip(body.parameters[1:], iteration.places(body), strict=True))
        sources += [[places[v] for v in dependencies([r]) if v in places] for r in body.results]
    found, waiting = set(), [0, *read]
    while waiting:
        if (place := waiting.pop()) not in found:
            found.add(place)
            waiting += sources[place] if place < len(sources) else []
    return sorted(found)


def _with_only(iteration: Iteration, kept: list[int]) -> Iteration:
    def reduced(body: Function, first: int) -> Function | None:
        count, *others = body.parameters
        pairs = zip(others, iteration.places(body), strict=True)
        parameters = (count, *(parameter for parameter, place in pairs if place in kept))
        results = [result for place, result in enumerate(body.results, first) if place in kept]
        labels = dict(body.labels)
        return Function(body.name, parameters, pruned(results, labels), labels) if results else None

    step = reduced(iteration.step, 0)
    assert step, "the first variable is always kept"
    undo = iteration.undo and reduced(iteration.undo, len(iteration.step.results))
    return Iteration(step, undo, iteration.limit)
