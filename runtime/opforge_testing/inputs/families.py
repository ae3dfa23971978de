"""The kinds of values that break whole-tensor ops: large, tiny, offset, tied and so on."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from opforge_testing.calls import Call
from opforge_testing.description import FOLDS, Array, DType, is_inexact
from opforge_testing.dtypes import finfo, kind_of
from opforge_testing.inputs.cases import prepared
from opforge_testing.inputs.samples import Sampler, Span

Shape = tuple[int, ...]
Family = Callable[[Sampler, DType, Shape, Span], Array]


def _sizes(low: float, high: float) -> Family:
    """From 2**low to 2**high."""
    return lambda sampler, dtype, shape, span: sampler.scattered(dtype, shape, low, high, span)


def _of_range(share: float) -> Family:
    """Near the largest number to this power."""

    def family(sampler: Sampler, dtype: DType, shape: Shape, span: Span) -> Array:
        power = share * (finfo(dtype).maxexp - 0.01)
        return sampler.scattered(dtype, shape, power - 1, power, span)

    return family


def _within(low: float, high: float) -> Family:
    def family(sampler: Sampler, dtype: DType, shape: Shape, span: Span) -> Array:
        values = sampler.random.uniform(low, high, shape)
        values = values + 1j * sampler.random.uniform(-1, 1, shape) if dtype.kind == "c" else values
        return sampler.confined(np.asarray(values, dtype), span)

    return family


def _far_offset(sampler: Sampler, dtype: DType, shape: Shape, span: Span) -> Array:
    """Half the digits are the same in all."""
    offset = 1.7 * 2.0 ** (finfo(dtype).nmant // 2 + 2)
    return _within(offset, offset + 1)(sampler, dtype, shape, span)


def _among(count: int, family: Family) -> Family:
    def few(sampler: Sampler, dtype: DType, shape: Shape, span: Span) -> Array:
        return np.asarray(sampler.random.choice(family(sampler, dtype, (count,), span), shape))

    return few


def _zeros(share: float) -> Family:
    def family(sampler: Sampler, dtype: DType, shape: Shape, span: Span) -> Array:
        values = sampler.ordinary(dtype, shape, span)
        if span is None or span[0] <= 0 <= span[1]:
            values[sampler.random.random(shape) < share] = values.flat[:1] = 0
        return values

    return family


_ORDINARY = _sizes(-1, 1)
_LARGE = _within(-1000, 1000)
_OFFSET = _within(900, 900.5)
_FOR_ORDER = (_among(2, _ORDINARY), _among(1, _ORDINARY), _zeros(0.3), _zeros(1), _sizes(-9, 9.9))
_FOR_ARITHMETIC = (
    *(_within(-12, 12), _within(-60, 60), _LARGE, _within(-1000, -800), _within(100, 1000)),
    *(_OFFSET, _far_offset, _among(1, _OFFSET), _sizes(-14, -11)),
)
_EXTREME = (_of_range(-0.6), _of_range(0.6), _of_range(0.5), _of_range(1))
_FOR_LONG_ROWS = (_within(1, 1000), _OFFSET)


def on_small_tensors(calls: list[Call], sampler: Sampler) -> Iterator[Call]:
    """Each family in one of the calls, and in a fold along each axis."""
    op = calls[0].op
    names = [name for name, array in calls[0].arrays.items() if is_inexact(array.dtype)]
    chosen = [(family, names) for family in _FOR_ORDER]
    if not op.is_exact:
        chosen += [(family, names) for family in (*_FOR_ARITHMETIC, *_EXTREME)]
        chosen += [(family, names[:1]) for family in (_LARGE, *_EXTREME[:2]) if names[1:]]
    for number, (family, changed) in enumerate(chosen if names else []):
        yield _filled(calls[number % len(calls)], family, changed, sampler)
    free = [name for name in names if name not in op.domain and not op.prepare]
    places = [
        (name, place) for name in free for place in ((0, 0.5, 1) if name == free[0] else (0.5,))
    ]
    for number, (name, place) in enumerate(places):
        call = calls[number % len(calls)]
        array = call.arrays[name].copy()
        if kind_of(array.dtype) == kind_of(call.compute) == "f":
            array.flat[round(place * (array.size - 1))] = np.nan
            yield replace(call.with_arrays({name: array}), is_ordinary=False, is_optional=True)


def at_round_numbers(call: Call, sampler: Sampler) -> Iterator[Call]:
    """About half the elements are numbers that the kernel names, where it may change course."""
    steps = (step for program in call.op.programs.values() for step in program.all_steps())
    named = [x for step in steps for x in step[2:] if type(x) in (int, float)]
    named += [x for x in call.parameters.values() if type(x) is float]
    marks = sorted({1, -1, 0.5, *(x for x in named if 2**-10 < abs(x) < 2**10)})

    def family(sampler: Sampler, dtype: DType, shape: Shape, span: Span) -> Array:
        chosen = sampler.confined(np.asarray(sampler.random.choice(marks, shape), dtype), span)
        is_chosen = sampler.random.random(shape) < 0.5
        return np.where(is_chosen, chosen, sampler.ordinary(dtype, shape, span))

    if names := [name for name, array in call.arrays.items() if is_inexact(array.dtype)]:
        yield _filled(call, family, names, sampler)


def on_long_rows(call: Call, sampler: Sampler) -> Iterator[Call]:
    names = [name for name, array in call.arrays.items() if is_inexact(array.dtype)]
    if names and not call.op.is_exact:
        yield from (_filled(call, family, names, sampler) for family in _FOR_LONG_ROWS)


def _filled(call: Call, family: Family, names: list[str], sampler: Sampler) -> Call:
    arrays = {
        name: family(sampler, array.dtype, array.shape, call.op.domain.get(name))
        for name, array in call.arrays.items()
        if name in names
    }
    may_refuse = call.is_optional or call.op.calls_external  # a singular matrix, say
    return prepared(replace(call.with_arrays(arrays), is_ordinary=False, is_optional=may_refuse))


def with_positive_inputs(call: Call) -> Iterator[Call]:
    """A second try for whole tensors, where one element outside a log or root spoils the rest."""
    arrays = {
        name: np.asarray(abs(array))
        for name, array in call.arrays.items()
        if kind_of(array.dtype) in "if" and name not in call.op.domain and np.any(array < 0)
    }
    if arrays and not call.is_prepared:
        yield call.with_arrays(arrays)


def at_integer_ends(call: Call, dtype: DType, sampler: Sampler) -> Iterator[Call]:
    """A fold of large integers, whose state may overflow. Each has one sign, so none cancels."""
    if call.op.kind not in FOLDS or dtype.kind not in "iu" or is_inexact(call.compute):
        return
    for end in filter(None, (np.iinfo(dtype).min, np.iinfo(dtype).max)):
        arrays = {
            name: sampler.towards(end, dtype, array.shape, call.op.domain.get(name))
            for name, array in call.arrays.items()
            if array.dtype == dtype
        }
        yield replace(call.with_arrays(arrays), is_ordinary=False)
