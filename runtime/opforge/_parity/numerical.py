"""The points where derivatives are tried, and the numerical derivatives there."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import islice

import mpmath
import numpy as np

from opforge._parity import balls
from opforge._parity.balls import Ball, UninformativeError
from opforge._parity.calls import Call
from opforge._parity.cases import ordinary_calls, pointwise_calls, with_positive_inputs
from opforge._parity.description import Array, DType, Op, is_inexact
from opforge._parity.differences import Differences, Estimate, Numbers
from opforge._parity.samples import Sampler
from opforge._parity.scalar_model import ScalarModel
from opforge._parity.tensor_model import TensorModel, is_precise

_BITS = 256
_PRECISE_STEP = 2.0**-48
_FLOAT64_STEP = 2.0**-13
_POINTS = 20
_LARGEST_CALL = 64
_ELEMENTS_TRIED = 12
_BESIDE = (0.97, 1.03, 1.25)  # times a landmark
_LARGE = 64

Key = tuple[int, str | int]  # the order; an argument's name, or the number of an upstream gradient


@dataclass(frozen=True)
class Trial:
    call: Call
    upstream: list[Array]
    direction: dict[str, Array]
    pinned: Array  # the points that lie exactly on a landmark
    values: dict[Key, Array]  # NaN where there is no derivative, or none was taken
    doubts: dict[Key, Array]

    @property
    def has_gap(self) -> bool:
        """Whether one of the derivatives was found nowhere."""
        return any(array.size and np.isnan(array).all() for array in self.values.values())

    def record(self, key: Key, position: int, estimate: Estimate | None) -> None:
        if estimate:
            self.values[key].flat[position], self.doubts[key].flat[position] = estimate


def differentiable_calls(op: Op, dtype: DType) -> list[Call]:
    if not op.differentiable or not is_inexact(dtype):
        return []
    return [
        call
        for call in ordinary_calls(op, dtype)
        if is_inexact(call.compute) and any(map(is_inexact, call.result_dtypes))
    ]


@lru_cache(maxsize=2)
def trials(op: Op, dtype: DType) -> list[Trial]:
    sampler = Sampler(op.name, dtype.name, "derivatives")
    calls = differentiable_calls(op, dtype)
    chosen = [call for call in calls if call.size <= _LARGEST_CALL] or calls[:1]
    pointwise = [call for call in pointwise_calls(op, dtype) if is_inexact(call.compute)]
    if pointwise:
        chosen = [c for c in chosen if len({array.shape for array in c.arrays.values()}) > 1]
    elif op.kind in ("reduction", "scan", "external"):
        chosen += _with_a_zero(chosen[0])
    # A step must still show in the fourth power of the largest landmark.
    largest = max([1, *map(abs, op.landmarks)])
    with mpmath.workprec(_BITS + 4 * int(np.log2(largest))):
        found = [_at_each_point(*_points(call, sampler), sampler) for call in pointwise]
        whole = [_as_a_whole(call, sampler) for call in chosen]
        retries = [c for t in whole if t.has_gap for c in with_positive_inputs(t.call)]
        return [*found, *whole, *(_as_a_whole(call, sampler) for call in retries)]


def _with_a_zero(call: Call) -> Iterator[Call]:
    name = call.op.differentiable[0]
    low, high = call.op.domain.get(name, (-1, 1))
    if low < 0 < high and call.arrays[name].size and not call.is_prepared:
        array = call.arrays[name].copy()
        array.flat[0] = 0
        yield call.with_arrays({name: array})


def _points(call: Call, sampler: Sampler) -> tuple[Call, Array]:
    """The call on many points, and which of them lie exactly on a landmark."""
    # Just beside a tiny landmark, a correct formula for the derivative is all cancellation.
    own = [mark for mark in call.op.landmarks if abs(mark) >= 1 / 8]
    pinned = _marked(call, [0, 1, -1, *own], sampler)
    beside = [factor * mark for mark in own for factor in _BESIDE]
    groups = [pinned, _marked(call, beside, sampler, exactly=False)]
    groups.append(_where_defined(call, [(-1, 1), (-3, 3), (-6, 6), (-12, 12)], sampler))
    if call.compute in (np.float64, np.complex128):
        groups.append(_where_defined(call, [(-6, 5)], sampler))
    columns = {name: np.concatenate([g.arrays[name] for g in groups]) for name in call.arrays}
    call = call.with_arrays(columns)
    return call, np.arange(call.size) < pinned.size


def _marked(call: Call, marks: list[float], sampler: Sampler, exactly: bool = True) -> Call:
    """Each argument in turn at each mark, and then all of them at once."""
    names = call.op.differentiable
    groups = dict.fromkeys([*((name,) for name in names), names])
    rows = [(group, mark) for group in groups for mark in marks]
    columns = {}
    for name, array in call.arrays.items():
        domain = call.op.domain.get(name)
        columns[name] = sampler.ordinary(array.dtype, (len(rows),), domain)
        for row, (group, mark) in enumerate(rows):
            if name not in group or abs(mark) > float(np.finfo(array.dtype).max):
                continue
            rounded = array.dtype.type(mark).item().real
            is_inside = domain is None or domain[0] < rounded < domain[1]
            if is_inside and (rounded == mark or not exactly):
                columns[name][row] = rounded
    return call.with_arrays(columns)


def _where_defined(call: Call, spans: list[tuple[int, int]], sampler: Sampler) -> Call:
    """Points where the op is finite, from each span of sizes in turn until there are enough."""
    model, count = ScalarModel(call.compute, bounds_error=False), 4 * _POINTS
    kept = {name: array.ravel()[:0] for name, array in call.arrays.items()}
    for span in spans:
        drawn = {
            name: sampler.scattered(array.dtype, (count,), *span, call.op.domain.get(name))
            if is_inexact(array.dtype)
            else sampler.ordinary(array.dtype, (count,), call.op.domain.get(name))
            for name, array in call.arrays.items()
        }
        points = _rows(call.with_arrays(drawn))
        defined = (row for row in range(count) if _is_defined(call, model, points[row]))
        rows = list(islice(defined, _POINTS - call.with_arrays(kept).size))
        kept = {name: np.concatenate([kept[name], drawn[name][rows]]) for name in kept}
    return call.with_arrays(kept)


def _rows(call: Call) -> list[Numbers]:
    values = {**call.model_values(), **call.arrays}
    columns = [np.broadcast_to(values[p.name], call.size).tolist() for p in call.op.operands]
    return [list(map(balls.to_number, row)) for row in zip(*columns, strict=True)]


def _evaluate(call: Call, model: ScalarModel, numbers: Numbers) -> Numbers:
    operands = [
        Ball(balls.to_dtype(number, p.dtype(call.compute)) if p.is_tensor else number)
        for p, number in zip(call.op.operands, numbers, strict=True)
    ]
    return [ball.value for ball in model.apply(call.op, call.compute, operands)]


def _is_defined(call: Call, model: ScalarModel, point: Numbers) -> bool:
    try:
        return all(map(mpmath.isfinite, _evaluate(call, model, point)))
    except UninformativeError:
        return False


def _blank(call: Call, shapes: list[tuple[int, ...]], pinned: Array, sampler: Sampler) -> Trial:
    arrays = {name: call.arrays[name] for name in call.op.differentiable}
    upstream = [
        sampler.ordinary(dtype, shape) if is_inexact(dtype) else np.zeros(shape, dtype)
        for dtype, shape in zip(call.result_dtypes, shapes, strict=True)
    ]
    forms: dict[Key, Array] = {(n, name): a for name, a in arrays.items() for n in (1, 2)}
    forms |= {(2, i): array for i, array in enumerate(upstream) if is_inexact(array.dtype)}
    return Trial(
        call,
        upstream,
        {name: sampler.ordinary(array.dtype, array.shape) for name, array in arrays.items()},
        pinned,
        {key: np.full(array.shape, np.nan, complex) for key, array in forms.items()},
        {key: np.zeros(array.shape) for key, array in forms.items()},
    )


def _at_each_point(call: Call, pinned: Array, sampler: Sampler) -> Trial:
    op, names = call.op, [parameter.name for parameter in call.op.operands]
    trial = _blank(call, [pinned.shape] * len(op.results), pinned, sampler)
    model = ScalarModel(call.compute, bounds_error=False)
    function = partial(_evaluate, call, replace(model, is_picky=False))
    for row, point in enumerate(_rows(call)):
        if not _is_defined(call, replace(model, refuses_kinks=bool(pinned[row])), point):
            continue
        upstream = [balls.to_number(array[row]) for array in trial.upstream]
        along = [trial.direction[n][row].item() if n in trial.direction else 0 for n in names]
        differences = Differences(function, point, upstream, along, _PRECISE_STEP)
        found: dict[Key, Estimate | None] = {
            (2, n): differences.tangent(n) for n in range(len(upstream)) if (2, n) in trial.values
        }
        found |= {(1, name): differences.first(names.index(name)) for name in op.differentiable}
        if pinned[row] and not all(found.values()):
            continue  # a partial derivative along a crease is no gradient
        found |= {(2, name): differences.second(names.index(name)) for name in op.differentiable}
        # A derivative may be what is left of terms as large as result / argument ** order.
        smallest = min((abs(x) for x in point if x and balls.rank(x) >= 2), default=1)
        smallest = max(min(smallest, 1), smallest / _LARGE)
        rounding = 8 * np.finfo(model.working).eps.item() * sum(map(abs, function(point)))
        for key, estimate in found.items():
            trial.record(key, row, estimate)
            trial.doubts[key][row] += float(rounding / smallest ** key[0])
    return trial


def _as_a_whole(call: Call, sampler: Sampler) -> Trial:
    op = call.op
    shapes = [result.shape for result in call.run("numpy")]
    trial = _blank(call, shapes, np.array(False), sampler)
    differences = Differences(
        _flat_function(call),
        _flattened([call.arrays[name] for name in op.differentiable]),
        _flattened(trial.upstream),
        _flattened(list(trial.direction.values())),
        _PRECISE_STEP if is_precise(op) else _FLOAT64_STEP,
    )
    start = 0
    for name, array in trial.direction.items():
        for position in sampler.random.permutation(array.size)[:_ELEMENTS_TRIED].tolist():
            trial.record((1, name), position, differences.first(start + position))
            trial.record((2, name), position, differences.second(start + position))
        start += array.size
    start = 0
    for number, array in enumerate(trial.upstream):
        for position in range(array.size) if (2, number) in trial.values else ():
            trial.record((2, number), position, differences.tangent(start + position))
        start += array.size
    return trial


def _flattened(arrays: list[Array]) -> Numbers:
    return [balls.to_number(value) for array in arrays for value in array.flat]


def _flat_function(call: Call) -> Callable[[Numbers], Numbers]:
    model = TensorModel(ScalarModel(call.compute, bounds_error=False))
    fixed = call.model_values()
    parameters = [p for p in call.op.tensors if p.name in call.op.differentiable]

    def function(numbers: Numbers) -> Numbers:
        values, remaining = dict(fixed), iter(numbers)
        for parameter in parameters:
            array, dtype = call.arrays[parameter.name], parameter.dtype(call.compute)
            items = [Ball(balls.to_dtype(next(remaining), dtype)) for _ in range(array.size)]
            values[parameter.name] = balls.objects(items, array.shape)
        found = [b for result in model.apply(call.op, call.compute, values) for b in result.flat]
        # An element with no value spoils only the derivatives that it takes part in.
        return [ball.value if ball else mpmath.nan for ball in found]

    return function
