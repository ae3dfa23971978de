"""A call's true results, in a form that whole arrays can be measured against."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np
from mpmath.libmp import from_float, mpf_shift, mpf_sub, to_float

from opforge_testing.calls import Call, parts
from opforge_testing.description import Array, DType, is_inexact, resolve
from opforge_testing.dtypes import finfo, kind_of
from opforge_testing.findings import Reason
from opforge_testing.oracles import numbers
from opforge_testing.oracles.framework_references import may_have_left_range
from opforge_testing.oracles.numbers import Number, UndefinedError
from opforge_testing.oracles.sites import Outputs, Sites, precision

_LARGEST = sys.float_info.max
_AT_THE_END = 1000
_FAR_OUT = 330  # an exponent, beyond which a square or cube leaves float64's range


class Truth(NamedTuple):
    """One result."""

    value: Array  # the nearest float64 or complex128, but finite if the truth is; or an integer
    rest: Array  # what each part of that lacks, in its own ulps
    reason: Array  # for leaving the element out, or 0
    by_formula: Array  # where the op's formula gave it, and not a reference

    def units(self, dtype: DType) -> list[Array]:
        """An ulp of each part."""
        pairs = zip(parts(self.value), parts(self.rest), strict=True)
        return [ulps(np.where(v * r < 0, np.nextafter(v, 0), v), dtype) for v, r in pairs]

    def errors(self, actual: Array, units: list[Array]) -> list[Array]:
        """Of each part. An infinity stands for everything from the largest number up."""
        largest = float(finfo(actual.dtype).max)
        beyond = float(ulps(np.array(largest), actual.dtype))
        found = []
        for value, rest, part, unit in zip(
            parts(self.value), parts(self.rest), parts(actual), units, strict=True
        ):
            wide = np.clip(part.astype(np.float64), -largest, largest)
            excess = (wide - value) / unit - rest * (ulps(value, value.dtype) / unit)
            short = np.maximum(np.sign(wide) * excess + beyond / unit, 0)
            found.append(np.where(np.isinf(part), short, abs(excess)))
        return found


def ulps(values: Array, dtype: DType) -> Array:
    """The dtype's spacing at the size of each value, as if its range had no upper end."""
    tiny, fraction_bits = _spacing(dtype)
    sizes = np.fmin(np.fmax(np.asarray(abs(values), np.float64), tiny), _LARGEST)
    return np.asarray(np.ldexp(0.5, np.frexp(sizes)[1] - fraction_bits))


@cache
def _spacing(dtype: DType) -> tuple[float, int]:
    info = finfo(dtype)
    return float(info.tiny), int(info.nmant)


def true_results(
    call: Call, reference: Sites | None, formula: Sites | None
) -> list[Truth] | Reason:
    """From the reference, but for where it leaves float64's range: there from the formula."""
    if call.is_pointwise:
        return _at_each_point(call, reference, formula)
    try:
        return _as_a_whole(call, reference, formula)
    except UndefinedError as error:
        return error.reason


def _at_each_point(call: Call, reference: Sites | None, formula: Sites | None) -> list[Truth]:
    shape, count = next(iter(call.arrays.values())).shape, len(call.op.results)
    reasons = _unusable_points(call).ravel()
    by_formula = np.full(reasons.shape, reference is None)
    rows: list[Outputs] = [[None] * count] * len(reasons)
    for row in np.flatnonzero(reasons == 0).tolist():
        try:
            rows[row], by_formula[row] = _point(row, reference, formula)
        except UndefinedError as error:
            reasons[row] = error.reason
    return [
        _truth([outputs[i] for outputs in rows], shape, dtype, reasons, by_formula, False)
        for i, dtype in enumerate(call.result_dtypes)
    ]


def _point(row: int, reference: Sites | None, formula: Sites | None) -> tuple[Outputs, bool]:
    if reference:
        site = reference[row]
        if site.enclosure and (split := site.enclosure.values(site.bits)):
            return list(split), False
        if site.is_precise:
            with precision(site.bits):
                return site.centre(), False
        try:
            with _range_errors() as errors:
                outputs = site.centre()
            may_overflow = errors or may_have_left_range(reference.call.op, site.point, outputs)
            if not (may_overflow and _is_suspect(reference, site.spread, outputs)):
                return outputs, False
        except UndefinedError as error:
            if error.reason is not Reason.REFERENCE_RANGE:
                raise
    if not formula or (reference and reference.call.op.ulp):
        raise UndefinedError(Reason.REFERENCE_RANGE)
    with precision(formula[row].bits):
        return formula[row].centre(), True


def _as_a_whole(call: Call, reference: Sites | None, formula: Sites | None) -> list[Truth]:
    if any(is_inexact(a.dtype) and np.isinf(a).any() for a in call.converted().values()):
        raise UndefinedError(Reason.OUT_OF_RANGE)
    sites = reference or formula
    assert sites is not None
    site = sites[0]
    with precision(site.bits), _range_errors() as errors:
        if site.enclosure and (split := site.enclosure.values(site.bits)):
            items = iter(split)
            results = [numbers.objects(items, shape) for shape in sites.shapes]
        else:
            results = sites.results(site.point)
    outputs = [number for result in results for number in result.flat]
    may_overflow = errors or site.spread > _AT_THE_END  # LAPACK doesn't say so
    if reference and not (may_overflow or site.is_precise):
        may_overflow = may_have_left_range(call.op, site.point, outputs)
    if may_overflow and not site.is_precise and _is_suspect(sites, site.spread, outputs):
        if not (reference and formula):
            raise UndefinedError(Reason.REFERENCE_RANGE)
        return _as_a_whole(call, None, formula)
    dtypes = call.result_dtypes[:1] * len(results) if call.op.has_length else call.result_dtypes
    found = []
    for result, dtype in zip(results, dtypes, strict=True):
        reasons, by_formula = np.zeros(result.size, np.uint8), np.full(result.size, not reference)
        found.append(
            _truth(list(result.flat), result.shape, dtype, reasons, by_formula, call.has_nan)
        )
    return found


@contextmanager
def _range_errors() -> Iterator[list[str]]:
    errors: list[str] = []
    with np.errstate(all="call", invalid="ignore", call=lambda kind, _: errors.append(kind)):
        yield errors


def _is_suspect(sites: Sites, spread: int, outputs: Outputs) -> bool:
    """After an overflow or underflow, which is mostly harmless, and always is in a ufunc."""
    name = sites.call.op.reference
    if sites.source == "reference" and name and isinstance(resolve(name), np.ufunc):
        return False
    return spread > _FAR_OUT or not all(numbers.is_finite(n) and n for n in outputs)


def _unusable_points(call: Call) -> Array:
    """A reason, or 0, for each point of a pointwise call."""
    reasons = np.zeros(next(iter(call.arrays.values())).shape, np.uint8)
    for name, array in call.converted().items():
        if is_inexact(array.dtype):
            for half in parts(array):
                reasons[(half == 0) & np.signbit(half)] = Reason.SIGNED_ZERO
                reasons[~np.isfinite(half)] = Reason.NO_VALUE
        low, high = call.op.domain.get(name, (-math.inf, math.inf))
        real = call.arrays[name].real.astype(np.float64)  # no integer may lie within
        reasons[(real < low) | (real > high)] = Reason.OUTSIDE_DOMAIN
    return reasons


def _truth(
    outputs: Outputs,
    shape: tuple[int, ...],
    dtype: DType,
    reasons: Array,
    by_formula: Array,
    expects_nan: bool,
) -> Truth:
    """An output from balls is split already, and is a list."""
    is_missing = np.array([number is None for number in outputs], bool)
    known = [0 if number is None else number for number in outputs]
    if not is_inexact(dtype):
        value, rest = np.array(known, dtype), np.zeros(len(known))
    elif kind_of(dtype) == "f":
        value, rest = (
            np.array([n if type(n) is list else _split(n) for n in known]).reshape(-1, 2).T
        )
    else:
        split = [n if type(n) is list else (*_split(n.real), *_split(n.imag)) for n in known]
        halves = np.array(split).reshape(-1, 2, 2)
        value, rest = (halves[..., i].copy().view(complex).ravel() for i in range(2))
    # How a formula meets a pole is up to the signs of its zeros.
    is_missing |= by_formula & ~np.isfinite(value) & (not expects_nan)
    is_missing |= ~np.isfinite(value) & (dtype.kind == "c")  # for `special_values` to say
    reason = np.where(is_missing & (reasons == 0), np.uint8(Reason.NO_VALUE), reasons)
    return Truth(*(array.reshape(shape) for array in (value, rest, reason, by_formula)))


def _split(real: Number) -> tuple[float, float]:
    if not real:
        return 0.0, 0.0
    nearest = float(real)
    _, mantissa, lowest, length = real._mpf_
    if not mantissa or (length <= 53 and -1074 <= lowest <= 1024 - length):  # not finite, or exact
        return nearest, 0.0
    nearest = min(max(nearest, -_LARGEST), _LARGEST)
    power = max(math.frexp(nearest)[1] - 53, -1074) if nearest else -1074
    rest = mpf_sub(real._mpf_, from_float(nearest), 53, "n")
    return nearest, min(max(to_float(mpf_shift(rest, -power)), -1e30), 1e30)
