"""The points where derivatives are tried, and the numerical derivatives there."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import mpmath
import numpy as np

from opforge._parity import balls
from opforge._parity.balls import Ball, UninformativeError
from opforge._parity.calls import Call
from opforge._parity.cases import ordinary_calls, pointwise_calls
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

Key = tuple[int, str | int]  # the order; an argument's name, or the number of an upstream gradient


@dataclass(frozen=True)
class Trial:
    call: Call
    upstream: list[Array]
    direction: dict[str, Array]
    pinned: Array  # the points that lie exactly on a landmark
    values: dict[Key, Array]  # NaN where there is no derivative, or none was taken
    doubts: dict[Key, Array]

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
    with mpmath.workprec(_BITS):
        return [
            *(_at_each_point(*_points(call, sampler), sampler) for call in pointwise),
            *(_as_a_whole(call, sampler) for call in chosen),
        ]


def _with_a_zero(call: Call) -> Iterator[Call]:
    name = call.op.differentiable[0]
    low, high = call.op.domain.get(name, (-1, 1))
    if low < 0 < high and call.arrays[name].size:
        array = call.arrays[name].copy()
        array.flat[0] = 0
        yield call.with_arrays({name: array})


def _points(call: Call, sampler: Sampler) -> tuple[Call, Array]:
    """Ordinary points; then each argument at each landmark, and all of them equal."""
    op, names = call.op, call.op.differentiable
    # Just beside a tiny landmark, a correct formula for the derivative is all cancellation.
    marks = list(dict.fromkeys([0, 1, -1, *(m for m in op.landmarks if 1 / 8 <= abs(m) <= 64)]))
    pinned_count = len(marks) * (len(names) + (len(names) > 1))
    columns = {}
    for name, array in call.arrays.items():
        domain, dtype = op.domain.get(name), array.dtype
        column = sampler.ordinary(dtype, (pinned_count + _POINTS,), domain)
        if name in names:
            for row in range(pinned_count):
                argument, mark = divmod(row, len(marks))
                is_inside = domain is None or domain[0] < marks[mark] < domain[1]
                is_exact = dtype.type(marks[mark]).item() == marks[mark]
                if is_inside and is_exact and argument in (names.index(name), len(names)):
                    column[row] = marks[mark]
        if call.compute in (np.float64, np.complex128):
            further = sampler.ordinary(dtype, (_POINTS,), domain)
            if is_inexact(dtype):
                further = sampler.scattered(dtype, (_POINTS,), -6, 5, domain)
            column = np.concatenate([column, further])
        columns[name] = column
    call = call.with_arrays(columns)
    return call, np.arange(call.size) < pinned_count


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
    op, compute = call.op, call.compute
    trial = _blank(call, [pinned.shape] * len(op.results), pinned, sampler)
    model = ScalarModel(compute, bounds_error=False, refuses_overflow=False)
    settings, names = call.model_values(), [parameter.name for parameter in op.operands]

    def function(numbers: Numbers, model: ScalarModel = model) -> Numbers:
        operands = [
            Ball(balls.to_dtype(number, p.dtype(compute)) if p.is_tensor else number)
            for p, number in zip(op.operands, numbers, strict=True)
        ]
        return [ball.value for ball in model.apply(op, compute, operands)]

    for row in range(call.size):
        point = [call.arrays[n][row] if n in call.arrays else settings[n] for n in names]
        point = list(map(balls.to_number, point))
        try:
            function(point, replace(model, refuses_overflow=True, refuses_kinks=bool(pinned[row])))
        except UninformativeError:
            continue
        upstream = [balls.to_number(array[row]) for array in trial.upstream]
        along = [trial.direction[n][row].item() if n in trial.direction else 0 for n in names]
        differences = Differences(function, point, upstream, along, _PRECISE_STEP)
        for name in op.differentiable:
            trial.record((1, name), row, differences.first(names.index(name)))
            trial.record((2, name), row, differences.second(names.index(name)))
        for number in (n for n in range(len(upstream)) if (2, n) in trial.values):
            trial.record((2, number), row, differences.tangent(number))
    return trial


def _as_a_whole(call: Call, sampler: Sampler) -> Trial:
    op = call.op
    shapes = [tuple(result.shape) for result in call.invoke("meta", call.tensors("meta"))]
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
