"""What a call should give, and how far from that each element may be."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import mpmath
import numpy as np

from opforge._parity import balls, cuts
from opforge._parity.balls import Ball, Number, UninformativeError
from opforge._parity.calls import Call, indices, parts, require_form
from opforge._parity.description import Array, DType, category, is_high_precision, is_inexact
from opforge._parity.scalar_model import NUMPY_ULP, ScalarModel, reference_function
from opforge._parity.tensor_model import TensorModel, Values, as_array, each_element

_BITS = 160
_REFERENCE_ULP = 4  # of float64, for a reference that computes in it


@dataclass(frozen=True)
class Expectation:
    call: Call
    allows_for_formula: bool = False  # which may cancel where the function is well conditioned

    @cached_property
    def bound(self) -> float | None:
        op = self.call.op
        return 0 if op.kind == "view" else op.bound(category(self.call.compute))

    @cached_property
    def results(self) -> list[Array]:
        """A ball for each element, or None where nothing can be said."""
        call = self.call
        with mpmath.workprec(_BITS), np.errstate(all="ignore"):
            values = call.model_values()
            if call.op.kind != "elementwise":
                return self._whole(values)
            for name, array in call.converted().items():
                values[name][_beyond_mpmath(array)] = None
            return each_element(call.op, values, self._point)

    @cached_property
    def _model(self) -> ScalarModel:
        all_inexact = all(map(is_inexact, self.call.result_dtypes))
        return ScalarModel(self.call.compute, bounds_error=self.bound is None or not all_inexact)

    @cached_property
    def _reference(self) -> Any:
        return self.call.op.reference and reference_function(self.call.op, self.call.compute)

    def _whole(self, values: Values) -> list[Array]:
        op, compute, model = self.call.op, self.call.compute, TensorModel(self._model)
        results = model.apply(op, compute, values)
        if not self.allows_for_formula:
            return results
        widen = np.frompyfunc(lambda a, b: a and b and Ball(a.value, max(a.radius, b.radius)), 2, 1)
        modelled = model.by_expression(op, compute, values)
        return [as_array(widen(*pair)) for pair in zip(results, modelled, strict=True)]

    def _point(self, operands: list[Ball]) -> list[Ball]:
        op, compute, dtypes = self.call.op, self.call.compute, self.call.result_dtypes
        numbers = [ball.value for ball in operands]
        # Enough bits that 1 + x * x loses nothing of a tiny x, or of the 1 beside a huge one.
        halves = (half for n in numbers if balls.rank(n) >= 2 for half in (n.real, n.imag))
        spread = max((abs(balls.exponent(h)) for h in halves if h and abs(h) < np.inf), default=0)
        bits = _BITS + 2 * spread

        key = f"kernel.{compute}" if f"kernel.{compute}" in op.programs else "kernel"

        def modelled(bits: int) -> list[Ball]:
            with mpmath.workprec(bits):
                found = self._model.stage(op, key, compute, operands, dtypes)
            if any(_is_loose(ball, self._model.working) for ball in found):
                raise UninformativeError
            return found

        if not self._reference:
            # An error bound allows for far more than is lost at the usual precision.
            return modelled(_BITS if self._model.bounds_error else bits)
        found = modelled(_BITS) if self.bound is None and op.programs else None
        with mpmath.workprec(bits):
            values = cuts.from_positive_side(self._reference, numbers)
        if found is None:
            return [Ball(value) for value in values]
        if any(abs(v - b.value) > b.radius for v, b in zip(values, found, strict=True)):
            found = modelled(bits)  # a tiny term may have gone unseen
        return [Ball(value, ball.radius) for value, ball in zip(values, found, strict=True)]

    @cached_property
    def _rounded(self) -> list[Array]:
        """Most elements are simply the nearest value, which saves measuring their error."""
        return [
            np.array(
                [balls.nearest(ball.value if ball else 0, dtype) for ball in result.flat], dtype
            ).reshape(result.shape)
            for result, dtype in zip(self.results, self.call.result_dtypes, strict=True)
        ]

    def informative_count(self) -> int:
        """Few integers may lie in a function's domain, so for them a NaN counts too."""
        is_whole = self.call.op.kind == "elementwise" and not any(
            is_inexact(array.dtype) for array in self.call.arrays.values()
        )
        pairs = zip(self.results, self._rounded, strict=True)
        return min(int(np.sum(_is_known(r) & (np.isfinite(near) | is_whole))) for r, near in pairs)

    @cached_property
    def _fallback(self) -> "Expectation | None":
        """The formula's own error bound is slow to find, and seldom needed."""
        op = self.call.op
        applies = op.kind != "elementwise" and op.reference and op.programs and self.bound is None
        is_untried = is_inexact(self.call.compute) and not self.allows_for_formula
        return Expectation(self.call, True) if applies and is_untried else None

    def _with_fallback(self, check: Callable[["Expectation"], None]) -> None:
        try:
            check(self)
        except AssertionError:
            if self._fallback is None:
                raise
            check(self._fallback)

    def check(self, device: str, actual: list[Array], what: str = "") -> None:
        self._with_fallback(lambda expectation: expectation._check(device, actual, what))

    def check_agreement(self, on_cpu: list[Array], on_numpy: list[Array]) -> None:
        self._with_fallback(lambda expectation: expectation._check_agreement(on_cpu, on_numpy))

    def _check(self, device: str, actual: list[Array], what: str) -> None:
        for number, (result, found) in enumerate(zip(self.results, actual, strict=True)):
            name, rounded = self.call.result_name(number) + what, self._rounded[number]
            require_form(self.call, name, device, (result.shape, rounded.dtype), found)
            for index in indices(_is_known(result) & (found != rounded)):
                with mpmath.workprec(_BITS):
                    fault = self._fault(result[index], found[index], device)
                if fault is not None:
                    expected = mpmath.nstr(result[index].value, 20)
                    raise self.call.mismatch(name, device, index, expected, found[index], fault)

    def _check_agreement(self, on_cpu: list[Array], on_numpy: list[Array]) -> None:
        for number, (result, a, b) in enumerate(zip(self.results, on_cpu, on_numpy, strict=True)):
            name = f"{self.call.result_name(number)} (expected is the numpy device's)"
            require_form(self.call, name, "cpu", (b.shape, b.dtype), a)
            for index in indices(_is_known(result) & np.isfinite(a) & np.isfinite(b) & (a != b)):
                gap = abs(balls.to_number(a[index]) - balls.to_number(b[index]))
                if not is_inexact(a.dtype) or gap > 3 * self._reach(
                    result[index], a.dtype, "numpy"
                ):
                    raise self.call.mismatch(name, "cpu", index, b[index], a[index])

    def _fault(self, ball: Ball, actual: Any, device: str) -> str | None:
        dtype, value = actual.dtype, ball.value
        if not is_inexact(dtype):
            return ""
        if not mpmath.isfinite(value):
            # Which part of a complex infinity is what is for `special_values` to say.
            agrees = dtype.kind == "c" or (mpmath.isnan(value) and np.isnan(actual))
            return None if agrees else ""
        if np.isnan(actual):
            return ""
        halves = (value.real, value.imag)
        errors = [_error(half, found) for half, found in zip(halves, parts(actual), strict=False)]
        whole = balls.ulp(min(abs(value), float(np.finfo(dtype).max)), dtype)
        limits = self.call.op.ulp if self.call.compute.kind == "c" else {"complex": self.bound or 0}
        if self.bound is None:
            measured = [(mpmath.norm(errors), whole, self._reach(ball, dtype, device))]
            return _first_excess(measured)
        measured = []
        slack, extra = self._slack(value), self._extra_ulp(device)
        if "complex" in limits or "magnitude" not in limits:
            for error, half in zip(errors, halves, strict=False):
                unit = balls.ulp(half, dtype)
                measured.append((error, unit, (limits.get("complex", 0) + extra) * unit + slack))
        if "magnitude" in limits:
            allowed = (limits["magnitude"] + extra) * whole + slack
            measured.append((mpmath.norm(errors), whole, allowed))
        return _first_excess(measured)

    def _reach(self, ball: Ball, dtype: DType, device: str) -> Number:
        ulps = 1 if self.bound is None else self.bound + self._extra_ulp(device)
        own = ulps * balls.ulp(abs(ball.value), dtype)
        return 2 * ball.radius + own + self._slack(ball.value)

    def _extra_ulp(self, device: str) -> int:
        return NUMPY_ULP if device == "numpy" and (self.bound or 0) > 0.5 else 0

    def _slack(self, value: Number) -> Number:
        reference = self.call.op.reference
        if not reference or is_high_precision(reference) or self.bound == 0:
            return 0
        return _REFERENCE_ULP * balls.ulp(abs(value), np.dtype(np.float64))


def _first_excess(measured: list[tuple[Number, Number, Number]]) -> str | None:
    for error, unit, allowed in measured:
        if error > allowed:
            return (
                f"error:    {float(error / unit):.3g} ulp, of {float(allowed / unit):.3g} allowed"
            )
    return None


def _error(expected: Number, actual: Any) -> Number:
    if np.isfinite(actual):
        return abs(balls.to_number(actual) - expected)
    # An infinity stands for everything from the largest number up.
    beyond = expected if actual > 0 else -expected
    return max(0, mpmath.ldexp(1, int(np.finfo(actual.dtype).maxexp)) - beyond)


def _is_loose(ball: Ball, working: DType) -> bool:
    """Whether rounding can change the result so much that a first-order bound means nothing."""
    if not ball.radius:
        return False
    return bool(ball.radius > max(balls.size(ball.value) / 64, 64 * balls.ulp(0, working)))


def _is_known(result: Array) -> Array:
    return np.array([ball is not None for ball in result.flat], bool).reshape(result.shape)


def _beyond_mpmath(array: Array) -> Array:
    if not is_inexact(array.dtype):
        return np.zeros(array.shape, bool)
    awkward = [~np.isfinite(half) | (half == 0) & np.signbit(half) for half in parts(array)]
    return np.asarray(np.any(awkward, axis=0))
