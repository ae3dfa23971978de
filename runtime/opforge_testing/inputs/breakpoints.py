"""The inputs at which an op's expressions change course, found by bisection on their graphs.

A switch is the order of two operands that are compared or chosen between, or the sign of a sum:
where that changes lie kinks, poles and cancellation. One coordinate of the input is
swept at a time, with the others held at a few ordinary values.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from opforge_testing import operations
from opforge_testing.calls import Call, parts
from opforge_testing.description import Array, DType, Op, category, described, is_inexact
from opforge_testing.dtypes import finfo, kind_of
from opforge_testing.inputs.samples import Sampler
from opforge_testing.inputs.traces import STEPS_ALWAYS_TRACED, UNKNOWN, Trace, traces

Switch = tuple[bool, Array]  # whether a choice hangs on it, and its states

_SECTIONS = 64
_MOST = 32  # for each pass
_EACH = 4  # for each switch: those nearest to 1 in size
_BASES = 2
_SUMS = ("add", "subtract", "fma")
_BESIDE = (1 - 2.0**-10, 1 + 2.0**-10, 0.875, 1.125)


def find(call: Call) -> dict[str, Array]:
    """Points on and beside each breakpoint, as a column for each tensor."""
    sampler, op = Sampler(call.op.name, "breakpoints"), call.op
    found = [{name: array.ravel()[:0] for name, array in call.arrays.items()}]
    if is_inexact(call.compute) != any(is_inexact(a.dtype) for a in call.arrays.values()):
        return found[0]
    if op.is_sampled:
        return found[0]
    count = _BASES if len(call.arrays) > 1 or call.compute.kind == "c" else 1
    bases = {
        name: sampler.ordinary(array.dtype, (count,), op.domain.get(name))
        for name, array in call.arrays.items()
    }
    for name, column in bases.items():
        if is_inexact(column.dtype):  # with round numbers, a tie is exact
            column[-1:] = sampler.confined(np.round(column[-1:] * 8) / 8, op.domain.get(name))
    for name, array in call.arrays.items():
        for half in range(len(parts(array)) if array.dtype.kind != "b" else 0):
            found.append(_Sweep(call, bases, name, half).points())
    return {name: np.concatenate([each[name] for each in found]) for name in call.arrays}


class _Sweep:
    """Values are kept as their places in the order of all values of the dtype."""

    def __init__(self, call: Call, bases: dict[str, Array], name: str, half: int) -> None:
        self._call, self._bases, self._name, self._half = call, bases, name, half
        self._dtype: DType = bases[name].real.dtype
        self._span = call.op.domain.get(name, (-np.inf, np.inf))

    def points(self) -> dict[str, Array]:
        rungs, seen = self._ladder(), set[tuple[int, int]]()
        for _ in range(2):  # a narrow window shows only once a point inside it is known
            if not (new := self._crossings(rungs) - seen):
                break
            seen |= new
            rungs = np.union1d(rungs, [place + side for _, place in new for side in (0, 1)])
        bases, places = np.array(sorted(seen), np.int64).reshape(-1, 2).T
        low, high = self._values(places), self._values(places + 1)
        with np.errstate(over="ignore"):
            beside = [low * factor for factor in _BESIDE] if is_inexact(self._dtype) else []
        values = np.concatenate([low, high, *beside])
        is_inside = self._is_inside(values)
        return self._columns(np.resize(bases, values.shape)[is_inside], values[is_inside])

    def _ladder(self) -> Array:
        if is_inexact(self._dtype):
            info = finfo(self._dtype)
            powers = np.linspace(info.minexp, info.maxexp - 1, 24)
        else:
            powers = np.linspace(0, min(np.iinfo(self._dtype).bits, 63) - 1.01, 12)
        sizes = np.exp2(np.concatenate([powers, np.arange(-12, 12, 0.37)]))
        low, high = np.clip(self._span, -1000, 1000)
        values = np.concatenate([sizes, -sizes, [0], np.linspace(low, high, 17)])
        if not is_inexact(self._dtype):
            values = np.clip(values, np.iinfo(self._dtype).min, np.iinfo(self._dtype).max)
        with np.errstate(over="ignore"):
            values = values.astype(self._dtype)
        return np.unique(self._places(values[self._is_inside(values)]))

    def _is_inside(self, values: Array) -> Array:
        wide = values.astype(np.float64)
        return np.asarray(np.isfinite(wide) & (self._span[0] <= wide) & (wide <= self._span[1]))

    def _places(self, values: Array) -> Array:
        if not is_inexact(self._dtype):
            return values.astype(np.int64)
        sizes = abs(values).view(f"i{self._dtype.itemsize}").astype(np.int64)
        return np.where(values < 0, -sizes, sizes)

    def _values(self, places: Array) -> Array:
        if not is_inexact(self._dtype):
            return places.astype(self._dtype)
        sizes = abs(places).astype(f"i{self._dtype.itemsize}").view(self._dtype)
        return np.where(places < 0, -sizes, sizes)

    def _columns(self, bases: Array, values: Array) -> dict[str, Array]:
        columns = {name: column[bases] for name, column in self._bases.items()}
        parts(columns[self._name])[self._half][...] = values
        return columns

    def _switches(self, bases: Array, places: Array, count: int | None = None) -> list[Switch]:
        """The first so many, each laid out as `places` is. What follows them isn't run."""
        columns = self._columns(np.repeat(bases, places.shape[1]), self._values(places.ravel()))
        call = self._call.with_arrays(columns)
        found = (pair for trace in traces(call, True).values() for pair in _switches(call, trace))
        rows = ((is_choice, row) for is_choice, row in found if row.shape == (places.size,))
        return [(is_choice, row.reshape(places.shape)) for is_choice, row in islice(rows, count)]

    def _crossings(self, rungs: Array) -> set[tuple[int, int]]:
        """Each as a base, and the last place before a switch changes."""
        bases = np.arange(len(self._bases[self._name]))
        found = self._switches(bases, np.tile(rungs, (len(bases), 1)))
        shape = len(found), len(bases), len(rungs)
        states = np.array([row for _, row in found], bool).reshape(shape)
        changes = states[..., 1:] != states[..., :-1]
        with np.errstate(divide="ignore"):
            oddness = abs(np.log2(abs(self._values(rungs[:-1]).astype(np.float64))))
        chosen = []
        changing = np.flatnonzero(changes.any(axis=(1, 2))).tolist()
        for switch in sorted(changing, key=lambda switch: not found[switch][0]):  # conditions first
            # The same rung at another base is most often the same point.
            base_at = {rung: base for base, rung in np.argwhere(changes[switch]).tolist()}
            away = (r for r in base_at if rungs[r] and rungs[r + 1])  # 0 is always tried
            nearest = sorted(away, key=lambda rung: oddness[rung])[:_EACH]
            chosen += [(switch, base_at[rung], rung) for rung in nearest]
        if not chosen:
            return set()
        switches, bases, at_rung = np.array(chosen[:_MOST]).T
        low, high, each = rungs[at_rung], rungs[at_rung + 1], np.arange(len(bases))
        while (high - low > 1).any():
            step = (high - low + _SECTIONS - 1) // _SECTIONS
            offsets = np.minimum(step[:, None] * np.arange(_SECTIONS + 1), (high - low)[:, None])
            places = low[:, None] + offsets
            found = self._switches(bases, places, int(switches.max()) + 1)
            own = np.array([found[switch][1][row] for row, switch in enumerate(switches)], bool)
            first = np.maximum(np.argmax(own != own[:, :1], axis=1), 1)
            low, high = places[each, first - 1], places[each, first]
        pairs = zip(bases.tolist(), low.tolist(), strict=True)
        return {(base, place) for place, base in {p: b for b, p in pairs}.items()}


def _switches(call: Call, trace: Trace) -> Iterator[Switch]:
    for name, (action, detail, *names) in trace.program.steps.items():
        if action == "loop":
            for step in trace.steps_of(name)[:STEPS_ALWAYS_TRACED]:
                yield from _switches(call, step)
        if action not in ("call", "primitive"):
            continue
        op = described(detail) if action == "call" else None
        if op and not op.is_builtin:
            yield from _of_callee(call, op, [trace[each] for each in names])
            continue
        for pair in operations.compared(action, detail, names):
            first, second = (trace[each] for each in pair)
            if _is_real(first) and _is_real(second):
                yield True, np.asarray(np.greater(first, second))
        primitive = operations.primitive_of(op, "real") if op else detail
        if primitive in _SUMS and call.compute.kind != "c" and _is_real(trace[name]):
            yield False, np.asarray(trace[name] > 0)


def _of_callee(call: Call, op: Op, operands: list[Any]) -> Iterator[Switch]:
    if op.kind == "elementwise" and not any(operand is UNKNOWN for operand in operands):
        given = dict(zip((p.name for p in op.parameters), operands, strict=True))
        inputs = [given[p.name] for p in op.operands]
        program = op.program("kernel", category(np.result_type(*inputs, False)))
        if program:
            yield from _switches(call, Trace(program, inputs, call.working, True))


def _is_real(value: Any) -> bool:
    return (
        kind_of(value.dtype) in "fiu"
        if isinstance(value, np.ndarray)
        else type(value) in (int, float)
    )
