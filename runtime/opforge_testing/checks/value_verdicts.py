"""The verdict on each element of a call's results."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import mpmath
import numpy as np

from opforge_testing import findings, limits
from opforge_testing.calls import content, require_form, show
from opforge_testing.checks.rows import EXTREME_INPUT, Rows
from opforge_testing.description import Array, is_high_precision, is_inexact, resolve
from opforge_testing.dtypes import finfo
from opforge_testing.findings import Mismatch, Reason
from opforge_testing.oracles import conditioning, numbers, rounding
from opforge_testing.oracles.expectation import Expectation
from opforge_testing.oracles.numbers import Number, UndefinedError
from opforge_testing.oracles.sites import Sites, precision
from opforge_testing.oracles.truth import Truth, ulps

# The numpy device's allowance, on a function that isn't correctly rounded.
NUMPY_ULP = 1
_REFERENCE_ULP = 4  # of float64, for a reference that computes in it
_MORE_BITS, _ENVELOPE_BITS = 2400, 200
_FLOAT64 = np.dtype(np.float64)

_BY_FUNCTION = "expected: the last bits of the input move the true value this much"
_BY_FORMULA = "expected: the formula magnifies rounding here"


def check_results(
    expectation: Expectation, device: str, actual: list[Array], what: str = ""
) -> None:
    if isinstance(expectation.truths, Reason):
        count = sum(result.size for result in actual)
        findings.current().count("result", count, Counter({expectation.truths: count}))
        return
    if len(actual) != len(expectation.truths):
        raise expectation.call.mismatch(
            "count of results", device, None, len(expectation.truths), len(actual)
        )
    # Other devices and layouts mostly give the same bits. The numpy device is allowed more.
    bits = tuple(map(content, actual))
    is_counted = device == "cpu" and not what
    if not is_counted and {(bits, False), (bits, device == "numpy")} & expectation.passed:
        return
    offset = 0
    for number, (truth, found) in enumerate(zip(expectation.truths, actual, strict=True)):
        with np.errstate(all="ignore"):
            _Verdicts(expectation, number, offset, truth, found, device, what).give()
        offset += truth.value.size
    expectation.passed.add((bits, device == "numpy"))


class _Verdicts(Rows):
    """On the elements of one result. A row is a flat position in it."""

    def __init__(
        self,
        expectation: Expectation,
        number: int,
        offset: int,
        truth: Truth,
        actual: Array,
        device: str,
        what: str,
    ) -> None:
        super().__init__(expectation.call, truth.value.shape, truth.reason.ravel())
        self._expectation = expectation
        self._number, self._offset, self._device = number, offset, device
        self._name = self._call.result_name(number) + what
        self._found = actual
        self._truth = Truth(*(array.ravel() for array in truth))
        self._actual = actual.ravel()

    def give(self) -> None:
        call, truth, reference = self._call, self._truth, self._expectation.reference
        dtype = call.result_dtypes[min(self._number, len(call.result_dtypes) - 1)]
        if call.has_nan and reference and reference.is_precise:
            # Whether mpmath's NaN survives a comparison is luck, so only its presence tells.
            if self._found.shape != self._shape:
                return
            self._reasons[~np.isnan(truth.value)] = Reason.NAN
        require_form(call, self._name, self._device, (self._shape, dtype), self._found)
        if not is_inexact(dtype):
            self._judge_integers()
        else:
            self._judge_where_not_finite()
            if self._expectation.bound is None:
                self._judge_by_conditioning()
            else:
                self._judge_by_bound(self._expectation.bound)
        self._count("result")

    def _where(self, row: int) -> str:
        return self._call.describe(self._index(row), is_brief=True)

    def _mismatch(self, row: int, note: str = "") -> Mismatch:
        expected, actual = self._truth.value[row], self._actual[row]
        return self._call.mismatch(
            self._name, self._device, self._index(row), expected, actual, note, "result"
        )

    def _sensitivity(self, row: int, is_exact: bool = False) -> tuple[float, bool]:
        sensitivity = self._expectation.sensitivity(
            row, bool(self._truth.by_formula[row]), is_exact
        )
        output = self._number if self._call.is_pointwise else self._offset + row
        return float(sensitivity.sizes[output]), bool(sensitivity.is_at_edge[output])

    def _reaches(self, rows: list[int]) -> Iterator[Array]:
        """How far the formula's rounding can take each of the rows."""
        call = self._call.at(rows) if self._call.is_pointwise else self._call
        for reach in rounding.reaches(call, lambda moved: moved.run("numpy")[self._number]):
            yield reach if call.is_pointwise else reach.ravel()[rows]

    def _evaluated(self, sites: Sites, row: int, more_bits: int = 0) -> Number:
        with precision(sites[row].bits + more_bits):
            found = sites[row].centre()[
                self._number if self._call.is_pointwise else self._offset + row
            ]
        if found is None:
            raise UndefinedError
        return found

    def _judge_integers(self) -> None:
        """They are exact, unless rounding decides a comparison."""
        call, is_off = self._call, self._truth.value != self._actual
        rows = [row for row in self._rows(is_off) if not self._is_meant(row)]
        if rows and is_inexact(call.compute) and not call.has_nan:
            if call.op.calls_external or call.op.has_rounded_constants:
                moving = [row for row in rows if any(self._sensitivity(row, is_exact=True))]
                self._reasons[moving] = Reason.ILL_CONDITIONED
            rows = [row for row in rows if not self._reasons[row]]
            if rows and any(reach.all() for reach in self._reaches(rows)):
                self._reasons[rows] = Reason.ILL_CONDITIONED
        for row in self._rows(is_off):
            raise self._mismatch(row)

    def _is_round(self, row: int) -> bool:
        sites = self._expectation.reference or self._expectation.formula
        assert sites is not None
        return all(
            conditioning.is_round(n) for n in sites[row].point if numbers.rank(n) == numbers.REAL
        )

    def _is_meant(self, row: int) -> bool:
        """Whether the formula itself gives this at round numbers, so that no rounding did."""
        formula = self._expectation.formula
        if not (self._call.is_pointwise and formula and self._is_round(row)):
            return False
        try:
            return bool(self._evaluated(formula, row) == self._actual[row].item())
        except UndefinedError:
            return False

    def _judge_where_not_finite(self) -> None:
        """The truth, that is. A pole that is met exactly must show."""
        value, actual = self._truth.value, self._actual
        differs = ~np.isfinite(value) & (value != actual) & ~(np.isnan(value) & np.isnan(actual))
        for row in self._rows(differs):
            is_pole = np.isinf(value[row]) and (not self._call.is_pointwise or self._is_round(row))
            if self._expectation.bound is not None or is_pole or not self._is_near_a_value(row):
                raise self._mismatch(row)
            self._reasons[row] = Reason.NO_VALUE

    def _is_near_a_value(self, row: int) -> bool:
        """An op may fill in a point, such as 0/0, that its reference leaves open."""
        call, reference = self._call, self._expectation.reference
        if not call.is_pointwise or reference is None:
            return not call.is_ordinary and not call.has_nan
        site = reference[row]
        with precision(site.bits):
            for index, number in enumerate(site.point):
                if numbers.rank(number) != numbers.REAL:
                    continue
                for side in (1, -1):
                    step = side * conditioning.ULPS * numbers.ulp(number or 2.0**-20, call.working)
                    moved = [n + step if i == index else n for i, n in enumerate(site.point)]
                    try:
                        if numbers.is_finite(site.function(moved)[self._number]):
                            return True
                    except UndefinedError:
                        continue
        return False

    def _judge_by_bound(self, bound: float) -> None:
        truth, actual, call = self._truth, self._actual, self._call
        stated = call.op.ulp if call.compute.kind == "c" else {"complex": bound}
        extra = NUMPY_ULP if self._device == "numpy" and bound > 0.5 else 0
        slack, reference = np.zeros(actual.shape), self._expectation.reference
        if bound and reference and not reference.is_precise:  # which may also flush subnormals
            slack += _REFERENCE_ULP * ulps(truth.value, _FLOAT64) + np.finfo(_FLOAT64).tiny
        measures = []
        if "complex" in stated or "magnitude" not in stated:
            units, limit = truth.units(actual.dtype), stated.get("complex", 0) + extra
            pairs = zip(truth.errors(actual, units), units, strict=True)
            measures += [(error, limit + slack / unit, unit) for error, unit in pairs]
        if "magnitude" in stated:
            unit = ulps(truth.value, actual.dtype)
            error = np.hypot.reduce(truth.errors(actual, [unit] * (1 + (actual.dtype.kind == "c"))))
            measures.append((error, stated["magnitude"] + extra + slack / unit, unit))
        # The nearest number is as near as any can be.
        is_off = np.isfinite(truth.value) & (actual != truth.value.astype(actual.dtype))
        largest, is_informative = np.zeros(actual.shape), np.ones(actual.shape, bool)
        for error, allowed, unit in measures:
            if call.op.envelope:
                for row in self._rows(is_off & ~(error <= allowed)):
                    error[row] *= min(1, unit[row] / ulps(self._envelope(row), actual.dtype))
            for row in self._rows(is_off & ~(error <= allowed)):
                note = f"error:    {error[row]:.3g} ulp, of {allowed[row]:.3g} allowed by `ulp`"
                raise self._mismatch(row, note)
            is_vacuous = allowed > 1 / finfo(actual.dtype).eps
            self._note_worst(np.where(is_vacuous, 0, error), allowed)
            largest, is_informative = np.maximum(largest, error), is_informative & ~is_vacuous
        self._count_errors(np.where(is_informative, largest, np.nan))

    def _envelope(self, row: int) -> Array:
        op, values = self._call.op, self._call.parameters | self._call.converted()
        assert op.envelope
        point = [np.broadcast_to(values[p.name], self._shape).item(row) for p in op.operands]
        with precision(_ENVELOPE_BITS):
            point = list(map(numbers.to_number, point)) if is_high_precision(op.envelope) else point
            size = float(abs(op.on_operands(resolve(op.envelope))(*point)))
        return np.asarray(size if math.isfinite(size) else 0)

    def _count_errors(self, error: Array) -> None:
        is_measured = (self._reasons == 0) & np.isfinite(self._truth.value) & np.isfinite(error)
        self._findings.count_errors("result", error[is_measured])

    def _note_worst(self, error: Array, allowed: Array, why: Mapping[int, str] = {}) -> None:
        """`why` explains the rows that pass with more than the usual error."""
        error = np.where((self._reasons == 0) & np.isfinite(error), error, -1)
        if not error.size or error[row := int(error.argmax())] < 0:
            return

        def text() -> str:
            limit = f"(of {allowed[row]:.3g} allowed) " if error[row] <= allowed[row] else ""
            return f"{limit}at {self._where(row)}" + (f"\n{why[row]}" if row in why else "")

        self._findings.note_worst("result", error[row], text)

    def _judge_by_conditioning(self) -> None:
        truth, actual, call = self._truth, self._actual, self._call
        ones = [np.ones(actual.shape)] * (1 + (actual.dtype.kind == "c"))
        error, size = np.hypot.reduce(truth.errors(actual, ones)), abs(truth.value)
        unit, negligible = ulps(size, actual.dtype), limits.negligible(call.compute)
        allowed = unit + conditioning.ULPS * ulps(size, call.working) + negligible
        if call.is_normwise:  # LAPACK and its like are accurate in norm
            allowed += conditioning.ULPS * ulps(np.max(size, initial=0), call.working)
        is_off = np.isfinite(truth.value) & ~(error <= allowed)
        why: dict[int, str] = {}
        if is_off.any():
            is_beyond = size + allowed >= finfo(actual.dtype).max
            self._reasons[self._rows(is_off & is_beyond & ~np.isfinite(actual))] = (
                Reason.OUT_OF_RANGE
            )
            self._judge_not_finite(self._rows(is_off & ~np.isfinite(actual)))
            for row in self._rows(is_off):
                sensitivity, is_at_edge = self._sensitivity(row)
                allowed[row] += sensitivity
                why[row] = _BY_FUNCTION if error[row] <= allowed[row] else _BY_FORMULA
                if limits.is_ill_conditioned(size[row], sensitivity, error[row]) or (
                    is_at_edge and not call.is_pointwise
                ):
                    self._reasons[row] = Reason.ILL_CONDITIONED
            if rows := self._rows(is_off & ~(error <= allowed)):
                self._judge_lost_digits(rows, error, allowed, unit)
        in_ulps = np.where(error > negligible, error / unit, 0)
        self._note_worst(in_ulps, allowed / unit, why)
        self._count_errors(in_ulps)

    def _judge_not_finite(self, rows: list[int]) -> None:
        """Where the truth is finite."""
        is_extreme = np.broadcast_to(limits.is_extreme(self._call, 0).ravel(), self._actual.shape)
        self._leave_out_not_finite(rows, is_extreme, self._reason_not_finite)

    def _reason_not_finite(self, row: int, is_extreme: bool) -> Reason:
        """Why the row is left out; or else it fails."""
        (sensitivity, is_at_edge), size = self._sensitivity(row), abs(self._truth.value[row])
        is_singular = is_at_edge or 0 < size < 64 * sensitivity
        if is_singular and any(np.isinf(reach).all() for reach in self._reaches([row])):
            return Reason.ILL_CONDITIONED
        if reason := self._excuse(row):
            return reason
        if not is_extreme:
            raise self._mismatch(row)
        self._warn("result is not finite", row, 0, f"not finite: {self._name} is", EXTREME_INPUT)
        return Reason.NOT_FINITE

    def _judge_lost_digits(
        self, rows: list[int], error: Array, allowed: Array, unit: Array
    ) -> None:
        """Where the error is more than the function's conditioning explains."""
        reach = np.zeros(error.shape)
        is_extreme = np.broadcast_to(limits.may_leave_range(self._call).ravel(), error.shape)
        if own := [row for row in rows if self._truth.by_formula[row] or is_extreme[row]]:
            for found in self._reaches(own):
                reach[own] = found
                if np.all(error[own] <= allowed[own] + reach[own]):
                    break
        reach += self._beside_the_largest()
        sites = self._expectation.reference or self._expectation.formula
        assert sites is not None
        for row in rows:
            # What any way through a logarithm loses, as exp(mean(log(x))) does.
            reach[row] += 2 * sites[row].spread * ulps(self._truth.value[row], self._call.working)
            if not error[row] <= allowed[row] + reach[row]:
                if not (reason := self._excuse(row, allowed[row])):
                    cause = "rounding" if self._truth.by_formula[row] else "conditioning"
                    note = limits.excess(error[row], allowed[row] + reach[row], unit[row], cause)
                    raise self._mismatch(row, note)
                self._reasons[row] = reason
            elif error[row] > max(4 * allowed[row], limits.LOST_ULPS * unit[row]):
                loss = min(error[row] / unit[row], 1 / finfo(self._actual.dtype).eps)
                share = float(loss * finfo(self._actual.dtype).eps)
                self._warn("result loses digits", row, share, f"digits are lost: {self._name} is")
                if error[row] > limits.UNINFORMATIVE * abs(self._truth.value[row]):
                    self._reasons[row] = Reason.ALL_DIGITS_LOST

    def _beside_the_largest(self) -> float:
        """A loss of 1e-22 beside logits of 50 may be 0: that is digits lost, but no failure."""
        if self._call.is_pointwise or self._call.is_ordinary:
            return 0
        inputs = [
            abs(array).ravel() for array in self._call.arrays.values() if is_inexact(array.dtype)
        ]
        sizes = np.concatenate([*inputs, np.zeros(1)])
        largest = np.nanmax([*sizes[sizes <= limits.LARGEST_USUAL], *abs(self._truth.value)])
        return float(4 * ulps(np.asarray(largest), self._call.working))

    def _warn(self, subject: str, row: int, severity: float, start: str, why: str = "") -> None:
        def text() -> str:
            true = np.asarray(self._truth.value[row], self._actual.dtype)
            found = f"{start} {show(self._actual[row])}, not {show(true)}, at {self._where(row)}"
            return f"{found}\n{why}" if why else found

        self._findings.warn(subject, severity, text)

    def _excuse(self, row: int, allowed: float = 0) -> Reason | None:
        """Before a failure: whether the fault may be the oracle's."""
        expectation, call = self._expectation, self._call
        sites = expectation.formula if self._truth.by_formula[row] else expectation.reference
        assert sites is not None

        def is_actual(number: Any) -> bool:
            return bool(abs(number - mpmath.mpmathify(self._actual[row].item())) <= allowed)

        try:
            if expectation.formula and "c" in (call.compute.kind, self._actual.dtype.kind):
                if sites is expectation.formula or call.is_pointwise:
                    self._evaluated(Sites(call, "cuts"), row)
            if sites.is_precise:
                is_cancelled = is_actual(self._evaluated(sites, row, _MORE_BITS))
                return Reason.ILL_CONDITIONED if is_cancelled else None
            if call.is_pointwise and expectation.formula and self._may_cancel(row):
                exact = self._evaluated(expectation.formula, row)
                allowed += expectation.sensitivity(row, True, False).sizes[self._number]
                return Reason.REFERENCE_DIGITS if exact and is_actual(exact) else None
        except UndefinedError as error:
            return error.reason if error.reason is Reason.SIGNED_ZERO else None
        return None

    def _may_cancel(self, row: int) -> bool:
        """Whether a formula in float64, as 1 + erf(x) is, could be that far off by itself."""
        assert self._call.op.reference is not None
        if isinstance(resolve(self._call.op.reference), np.ufunc):
            return False
        sizes = [float(abs(array.flat[row])) for array in self._call.arrays.values()]
        largest = min(max(1, *sizes), limits.LARGEST_USUAL)
        gap = abs(self._truth.value[row] - self._actual[row])
        return bool(gap <= _REFERENCE_ULP * np.finfo(_FLOAT64).eps * largest)
