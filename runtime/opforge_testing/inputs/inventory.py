"""Every call whose values are checked, for an op and a dtype."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from opforge_testing import store
from opforge_testing.calls import REFUSALS, Call
from opforge_testing.description import FOLDS, Array, DType, Op, is_inexact
from opforge_testing.inputs import batches, breakpoints, cases, families, indices
from opforge_testing.inputs.samples import Sampler
from opforge_testing.inputs.traces import as_composites
from opforge_testing.limits import LARGEST_USUAL
from opforge_testing.sharing import for_each_dtype

SMALL = 64  # elements
_MOST_BREAKPOINT_CALLS = 4


def value_calls(op: Op, dtype: DType) -> list[Call]:
    return _sorted_out(op, dtype)[0]


def refused_calls(op: Op, dtype: DType) -> list[Call]:
    """Those that the harness made up, and the op doesn't take."""
    return _sorted_out(op, dtype)[1]


@for_each_dtype
def _sorted_out(op: Op, dtype: DType) -> tuple[list[Call], list[Call]]:
    sampler = Sampler(op.name, dtype.name, "values")
    ordinary, pointwise = cases.ordinary_calls(op, dtype), cases.pointwise_calls(op, dtype)
    if op.kind == "fused":
        made: Iterator[Call] = (
            replace(c, is_optional=True) for c in _on_blocks(op, dtype, sampler)
        )
    else:
        made = _at_points(pointwise, sampler) if pointwise else _on_tensors(op, dtype, sampler)
    taken, refused = list(ordinary), list[Call]()
    for call in made:
        (taken if call.is_taken else refused).append(call)
    return taken, refused


@lru_cache(maxsize=64)
def breakpoints_of(call: Call) -> dict[str, Array]:
    return store.remembered(call, "breakpoints", lambda: breakpoints.find(call))


def _at_points(calls: list[Call], sampler: Sampler) -> Iterator[Call]:
    op = calls[0].op
    domains = [op.domain.get(name) for name in calls[0].arrays]
    ends = [end for span in domains if span for end in span if math.isfinite(end)]
    ends.append(-LARGEST_USUAL)
    for call in calls:
        dtypes = [array.dtype for array in call.arrays.values()]
        columns = sampler.whole_range(dtypes, domains, ends)
        yield _with_breakpoints(call, [c[::6] for c in columns] if op.is_sampled else columns)
    # An eps of 0, or a rate below 0, is no promise about the ends of the range.
    for settings in cases.other_settings(calls[-1]):
        columns = [
            sampler.scattered(array.dtype, (SMALL,), -4, 4, span)
            if is_inexact(array.dtype)
            else sampler.ordinary(array.dtype, (SMALL,), span)
            for array, span in zip(calls[-1].arrays.values(), domains, strict=True)
        ]
        call = replace(calls[-1], settings=settings, is_optional=True)
        yield (
            _with_breakpoints(call, columns, within=(2.0**-10, 2.0**6)) if call.is_taken else call
        )


def _with_breakpoints(
    call: Call, columns: list[Array], within: tuple[float, float] = (0, math.inf)
) -> Call:
    found = breakpoints_of(call)
    sizes = [abs(column.astype(complex)) for column in found.values()]
    is_kept = np.all([(size == 0) | (within[0] <= size) & (size <= within[1]) for size in sizes], 0)
    pairs = zip(found.items(), columns, strict=True)
    arrays = {name: np.concatenate([column, own[is_kept]]) for (name, own), column in pairs}
    return replace(call, arrays=arrays, is_ordinary=False)


def _on_tensors(op: Op, dtype: DType, sampler: Sampler) -> Iterator[Call]:
    ordinary = cases.ordinary_calls(op, dtype)
    for call in ordinary:
        yield from families.at_integer_ends(call, dtype, sampler)
    natural = [call for call in ordinary if call.compute == op.compute_dtype(dtype)]
    small = [call for call in natural if 1 < call.size <= SMALL and _is_filled(call)]
    if not small or op.kind in ("view", "elementwise"):
        return
    shaped = _reshaped(small[0], dtype, sampler)
    yield from shaped
    taken = [call for call in shaped if call.is_taken]
    # A wrong axis may go unseen on a square matrix, and be refused on any other.
    lopsided = [call for call in taken if call.size <= SMALL and op.has_axis]
    for call in (small[0], *lopsided[:1]):
        for settings in cases.other_settings(call):
            yield replace(call, settings=settings, is_optional=True)
    if not is_inexact(dtype):
        return
    for call in [call for call in taken if call.size > SMALL][-1:]:
        yield from families.on_long_rows(call, sampler)
    if op.kind in FOLDS:  # along each axis, and with the parameters drawn
        small = [*small[:2], *(call for call in small[2:] if call.settings.keys() - _LAYOUT)]
    yield from families.on_small_tensors(small, sampler)
    yield from _at_breakpoints(small[-1] if op.kind in FOLDS else small[0], sampler)


def _on_blocks(op: Op, dtype: DType, sampler: Sampler) -> Iterator[Call]:
    two, one, several = cases.ordinary_calls(op, dtype)[:3]
    values = cases.variables_of(two)
    yield from cases.calls_of(op, dtype, batches.edge_cases(op, values), sampler)
    long = cases.calls_of(op, dtype, batches.long_cases(op, values), sampler)
    yield from long
    for settings in cases.other_settings(two):
        yield replace(two, settings=settings)
    (plain,) = cases.calls_of(op, dtype, [batches.case_of(op, values, [()])], sampler)
    for call in (plain, one) if plain.parameters != one.parameters else (one,):
        yield from indices.at_boundaries(call)
    yield from indices.with_plain_masks(two)
    if not is_inexact(dtype):
        return
    for call in long[-1:]:
        yield from families.on_long_rows(call, sampler)
    yield from families.on_small_tensors([two, several], sampler)
    yield from families.at_round_numbers(several, sampler)
    yield from _at_breakpoints(two, sampler)


_LAYOUT = {"axis", "keepdims", "include_initial", "dtype"}


def _is_filled(call: Call) -> bool:
    return all(array.size for array in call.arrays.values())


def _reshaped(call: Call, dtype: DType, sampler: Sampler) -> list[Call]:
    found = []
    for case in cases.other_shapes(call):
        try:
            found += cases.calls_of(call.op, dtype, [case], sampler)[:1]
        except REFUSALS:  # by `prepare`
            continue
    return [replace(each, is_optional=call.op.kind not in FOLDS) for each in found]


def _at_breakpoints(call: Call, sampler: Sampler) -> Iterator[Call]:
    if call.op.kind == "external" or call.op.prepare:
        return
    found = breakpoints_of(next(as_composites(call)) if call.op.kind == "fused" else call)
    count = len(next(iter(found.values())))
    starts = np.arange(0, count, call.size)
    for start in sampler.random.permutation(starts)[:_MOST_BREAKPOINT_CALLS]:
        arrays = {
            name: np.resize(np.roll(found[name], -start), array.shape)
            for name, array in call.arrays.items()
            if is_inexact(array.dtype)
        }
        yield replace(call.with_arrays(arrays), is_ordinary=False, is_optional=True)


@for_each_dtype
def special_calls(op: Op, dtype: DType) -> list[Call]:
    sampler = Sampler(op.name, dtype.name, "special")
    calls = []
    for call in cases.pointwise_calls(op, dtype) if is_inexact(dtype) else []:
        columns = sampler.special([array.dtype for array in call.arrays.values()])
        confined = map(sampler.confined, columns, map(op.domain.get, call.arrays))
        calls.append(call.with_arrays(dict(zip(call.arrays, confined, strict=True))))
    return calls
