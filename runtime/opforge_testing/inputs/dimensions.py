"""Lengths for the dimensions of a signature, within the entry's `requires`."""

import itertools
import math
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import opforge
from opforge_testing.description import Op
from opforge_testing.inputs.parameters import is_in_domain, within_requires
from opforge_testing.oracles import requirements
from opforge_testing.oracles.blocks import sized

Values = Mapping[str, Any]

_USUAL = (5, 3, 4, 6, 2, 7, 8, 9, 10, 12, 16, 1, 24, 32, 64)
_SHORT = (0, 1, 3)
_LONG = (1031, 1080, 1088, 2048)  # past a loop's first chunk; the later ones for their factors
_MOST_TRIES = 4000
_MOST_ELEMENTS = 6500  # of one block


@cache
def free_dimensions(op: Op) -> list[str]:
    """Those that a call states, by a shape or a parameter."""
    stated = {each for core in op.cores.values() for each in core} | {p.name for p in op.parameters}
    return [name for name in op.dimensions if name in stated]


def usual(op: Op, settings: Values) -> Values:
    """The settings with short lengths, unequal if they can be.

    If none will do, the op's refusal of these says why.
    """
    first = {**settings, **dict(zip(free_dimensions(op), itertools.cycle(_USUAL)))}
    if found := _search(op, settings, {}):
        return found
    for lengths in itertools.islice(_lengths(op, settings, {}), len(_USUAL)):
        if _is_taken(op, changed := within_requires(op, {**settings, **lengths}, op.dimensions)):
            return changed
    return first


def unusual(op: Op, settings: Values) -> Iterator[Values]:
    """Each dimension in turn at 0, 1 and 3, then all equal, as in a square matrix."""
    names = free_dimensions(op)
    fixed = [{name: length} for name in names for length in _SHORT]
    fixed += [dict.fromkeys(names, 4)] if names[1:] else []
    found = (_search(op, settings, each, may_refuse=True) for each in fixed)
    yield from {repr(sorted(each.items())): each for each in found if each}.values()


def long(op: Op, settings: Values) -> Iterator[Values]:
    """Each dimension in turn, unless it has been long beside another."""
    done: set[str] = set()
    for name in (name for name in free_dimensions(op) if name not in done):
        usual_length = max(settings[name], 1)  # a multiple of it may meet `requires` too
        lengths = (*_LONG, usual_length * math.ceil(_LONG[0] / usual_length))
        if found := next(filter(None, (_search(op, settings, {name: n}) for n in lengths)), None):
            done |= {each for each in free_dimensions(op) if found[each] >= _LONG[0]}
            yield found


def _search(op: Op, settings: Values, fixed: Values, may_refuse: bool = False) -> Values | None:
    found = None
    for lengths in itertools.islice(_lengths(op, settings, fixed), _MOST_TRIES):
        if found and max(lengths.values()) > 2 * max(_USUAL[0], *(found[n] for n in lengths)):
            break
        values = {**settings, **lengths}
        is_unequal = len(set(lengths.values())) == len(lengths)
        if (is_unequal or not found) and _is_taken(op, values, may_refuse):
            if is_unequal:
                return values
            found = values
    return found


def _lengths(op: Op, settings: Values, fixed: Values) -> Iterator[dict[str, int]]:
    """Every mix of the first candidates comes before any with a later one."""
    names = [name for name in free_dimensions(op) if name not in fixed]
    steps = (step for program in op.programs.values() for step in program.all_steps())
    marks = [*fixed.values(), *requirements.constants(op), *(op.defaults | dict(settings)).values()]
    marks += [x for step in steps if step[0] == "static" for x in step[2:]]
    near = [
        length
        for n in (abs(mark) for mark in marks if type(mark) is int)
        for length in (n, n + 1, n - 1, 2 * n, n // 2, n + 2, n - 2, 3 * n, n // 3, 4 * n, n // 4)
    ]
    related = sorted((n for n in near if n >= 0), key=lambda n: n < 2)
    candidates = list(dict.fromkeys([*_USUAL[:7], *related, *_USUAL]))
    if max(fixed.values(), default=0) >= _LONG[0]:  # the others multiply its cost
        least = [1] if 2 ** len(names) * _LONG[0] > _MOST_ELEMENTS else []
        candidates = list(dict.fromkeys([*least, 2, 3, *candidates]))
    for count in range(len(candidates) if names else 1):
        for mix in itertools.product(candidates[: count + 1], repeat=len(names)):
            if candidates[count] in mix or not names:
                yield {**fixed, **dict(zip(names, mix, strict=True))}


def _is_taken(op: Op, settings: Values, may_refuse: bool = False) -> bool:
    """A kernel's slices and folds may need more than `requires` says, so the op is asked too."""
    given = op.defaults | dict(settings)
    if any(math.prod(sized(core, given)) > _MOST_ELEMENTS for core in op.cores.values()):
        return False  # before `requires`, which is slow to run
    values = requirements.completed(op, given)
    if values is None or not all(is_in_domain(op, n, values[n]) for n in op.dimensions):
        return False
    cores = [sized(core, values) for core in (*op.cores.values(), *op.result_cores)]
    if any(math.prod(core) > _MOST_ELEMENTS or min(core, default=0) < 0 for core in cores):
        return False
    if may_refuse:
        return True
    dtype = op.declared_dtypes[-1]
    arguments = {p.name: values[p.name] for p in op.parameters if not p.is_tensor}
    for parameter, core in zip(op.tensors, cores, strict=False):
        arguments[parameter.name] = opforge.empty(core, dtype=parameter.dtype(dtype), device="meta")
    try:
        op.function()(**arguments)
    except ValueError:
        return False
    return True
