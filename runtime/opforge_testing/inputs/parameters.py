"""Values of parameters on both sides of an entry's `requires`."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from opforge_testing.description import Op, Parameter
from opforge_testing.oracles import requirements

Values = Mapping[str, Any]

_MOST_TRIES = 20_000


def candidates(op: Op, parameter: Parameter, others: Values) -> list[Any]:
    """Between, beyond and on the numbers that it may be compared with, in that order."""
    if parameter.type not in ("float", "int", "number"):
        return [False, True] if parameter.type == "bool" else list(parameter.choices)
    named = (others[n] for n in requirements.mentioned(op) if n in others and n != parameter.name)
    marks = sorted({*requirements.constants(op), *(x for x in named if type(x) in (int, float))})
    between = [a + (b - a) * 0.625 for a, b in itertools.pairwise(marks)]
    beyond = [x for mark in marks for x in (mark + 1, mark - 1, 2 * mark)]
    kind = float if parameter.type == "float" else int
    return list(dict.fromkeys(map(kind, [*between, 3, 2, *beyond, *marks, -1, 0])))


def is_in_domain(op: Op, name: str, value: Any) -> bool:
    return name not in op.domain or op.domain[name][0] <= value <= op.domain[name][1]


def within_requires(op: Op, settings: Values, given: Collection[str] = ()) -> Values:
    """With as few changes as will do, and none to those given. Failing that, as they are."""
    if not op.requires or requirements.are_met(op, values := op.defaults | dict(settings)):
        return settings
    for change in itertools.islice(_changes(op, values, given), _MOST_TRIES):
        if requirements.are_met(op, values | change):
            return {**settings, **change}
    return settings


def _changes(op: Op, values: Values, given: Collection[str]) -> Iterator[dict[str, Any]]:
    choices = {
        p.name: [x for x in candidates(op, p, values) if is_in_domain(op, p.name, x)]
        for p in op.parameters
        if p.name in requirements.mentioned(op) and p.name not in given
    }
    for count in range(1, len(choices) + 1):
        for names in itertools.combinations(choices, count):
            for chosen in itertools.product(*(choices[name] for name in names)):
                yield dict(zip(names, chosen, strict=True))


def near_the_bounds(op: Op, values: Values) -> Iterator[dict[str, Any]]:
    """One change at a time, which may or may not meet the conditions."""
    for parameter in (p for p in op.parameters if p.name in requirements.mentioned(op)):
        found = candidates(op, parameter, values)
        if parameter.type == "float":
            ends = -math.inf, math.inf
            found += [math.nextafter(x, end) for x in requirements.constants(op) for end in ends]
            found.append(math.nan)
        yield from ({parameter.name: value} for value in found)
