"""The verdict on each row of one gradient."""

from collections.abc import Callable, Iterator

import numpy as np

from opforge_testing import limits
from opforge_testing.calls import Call, content, identical, require_form, show
from opforge_testing.checks.rows import EXTREME_INPUT, Rows
from opforge_testing.checks.trials import Key, Probe, Trial, name_of
from opforge_testing.description import Array, is_inexact, real_dtype
from opforge_testing.dtypes import finfo
from opforge_testing.findings import Mismatch, Reason
from opforge_testing.oracles import conditioning, rounding
from opforge_testing.oracles.numbers import UndefinedError
from opforge_testing.oracles.sites import Sites, precision
from opforge_testing.oracles.truth import ulps

Measure = Callable[[Probe, str], dict[Key, Array]]

_WORKING_ULPS = 8  # pass at once, with no look at the formula
_RUNS_BEFORE_A_LOOK = 2
_MOST_LOOKS = 8
_MOST_NOT_FINITE = 3  # elements of a whole tensor that are looked into


def check_gradient(
    trial: Trial, key: Key, found: Array, measure: Measure, device: str, how: str, is_counted: bool
) -> int:
    """Returns how many rows were held to a tolerance that means something."""
    # Other devices, and other ways to the same gradient, mostly give the same bits.
    is_reported, bits = is_counted and device == "cpu", (key, content(found))
    if is_reported or bits not in trial.held:
        with np.errstate(all="ignore"):
            verdicts = _Verdicts(trial, key, found, measure, device, how)
            trial.held[bits] = verdicts.give(is_counted)
    return trial.held[bits]


class _Verdicts(Rows):
    def __init__(
        self, trial: Trial, key: Key, found: Array, measure: Measure, device: str, how: str
    ) -> None:
        self._trial, self._key = trial, key
        self._measure, self._device, self._how = measure, device, how
        self._subject = trial.subject
        like, call = trial.like(key), trial.call
        require_form(call, f"the {name_of(key)}", device, (like.shape, like.dtype), found)
        self._found = found.ravel()
        derivative = trial.derivative(key)
        super().__init__(call, like.shape, derivative.reason)
        self._true = derivative.value.copy()
        dtypes = filter(is_inexact, (like.dtype, call.compute, *call.result_dtypes))
        self._coarsest = min(map(real_dtype, dtypes), key=lambda dtype: dtype.itemsize)

        wide = self._found.astype(self._true.dtype)
        self._actual, size = wide, abs(self._true)
        if not call.is_pointwise:
            finite, rows = np.where(np.isfinite(wide), wide, 0), trial.rows(key)
            self._actual, size = rows @ finite, np.fmax(size, abs(rows) @ abs(finite))
            self._actual[abs(rows) @ ~np.isfinite(wide) > 0] = np.nan
            if call.is_normwise:  # LAPACK and its like are accurate in norm
                size = np.fmax(size, np.max(abs(finite), initial=0))
        self._size, self._unit = size, ulps(size, self._coarsest)
        if not call.is_pointwise:  # each element was rounded, perhaps to a subnormal
            self._unit = np.fmax(self._unit, abs(rows) @ ulps(finite, self._coarsest))
        self._allowed = self._unit + _WORKING_ULPS * ulps(size, call.working) + derivative.doubt
        self._allowed += limits.negligible(call.compute)
        # Where the truth is 0, a difference from one side is left with its step.
        self._unresolved = limits.negligible(call.compute) + derivative.doubt
        self._unresolved += np.where(self._actual == 0, 2.0**-80, 0)
        if trial.order == 2:
            # It comes of differentiating a formula that is already held to its rounding, so a
            # mistake here is a missing term. What is left of terms that cancel is no mistake.
            eps = max(self._eps, float(np.finfo(np.float32).eps) * call.op.narrows)
            self._allowed += 2 * eps**0.5 * (size + self._typical)

    @property
    def _eps(self) -> float:
        return float(finfo(self._coarsest).eps)

    @property
    def _typical(self) -> float:
        sizes = abs(self._true[(self._reasons == 0) & (abs(self._true) > 2.0**-60)])
        return float(min(np.median(sizes), 1)) if sizes.size else 1

    @property
    def _error(self) -> Array:
        return np.asarray(abs(self._actual - self._true))

    def give(self, is_counted: bool) -> int:
        is_beyond = ~(abs(self._true) < float(finfo(self._coarsest).max) / 4)
        self._reasons[is_beyond & (self._reasons == 0)] = Reason.OUT_OF_RANGE
        # A row that has passed with the same bits needs no second look.
        earlier = self._trial.passed.setdefault(self._key, [])
        if not is_counted or self._device != "cpu":
            for actual, allowed, reasons in earlier:
                is_same = identical(actual, self._actual) & (
                    self._call.is_pointwise | np.isfinite(actual)
                )
                self._allowed[is_same], self._reasons[is_same] = allowed[is_same], reasons[is_same]
        if not np.isfinite(self._found).all():
            self._judge_not_finite()
        if rows := self._rows(~(self._error <= self._allowed)):
            self._judge_finite(rows)
        earlier.append(
            (
                self._actual,
                np.fmax(self._allowed, abs(self._actual - self._trial.derivative(self._key).value)),
                self._reasons,
            )
        )
        is_held = self._reasons == 0
        if is_counted:
            self._count(self._subject)
        if is_held.any() and self._trial.order == 1 and self._trial.sites.is_precise:
            is_seen = is_held & (self._error > self._unresolved)
            errors = np.where(is_seen, self._error / self._unit, is_held - 1.0)
            if is_counted:
                self._findings.count_errors(self._subject, errors[is_held & np.isfinite(errors)])
            row = int(errors.argmax())
            # A row passes with a larger error only if the formula or the function accounts for it.
            is_magnified = errors[row] > 1 + _WORKING_ULPS
            note = "\nexpected: rounding is magnified here" if is_magnified else ""
            self._findings.note_worst(
                self._subject, errors[row], lambda: f"at {self._where(row)}{note}"
            )
        return int(is_held.sum())

    def _position(self, row: int) -> int | None:
        """The one element of the gradient that the row stands for, if it does."""
        if self._call.is_pointwise or row < 0:
            return row if row >= 0 else -1 - row
        shares = self._trial.rows(self._key)[row]
        return (
            int(shares.argmax())
            if shares.sum() == abs(shares).max() == abs(shares).sum() == 1
            else None
        )

    def _where(self, row: int) -> str:
        return self._call.describe(self._index(row) if self._call.is_pointwise else None, True)

    def _mismatch(self, row: int, true: complex, actual: complex, note: str = "") -> Mismatch:
        call, probe, name = self._call, self._trial.probe, name_of(self._key)
        at = self._index(row) if call.is_pointwise else None
        notes = [
            f"upstream: {', '.join(show(a[at] if at is not None else a) for a in probe.upstream)}"
        ]
        if probe.along:
            along = (show(a[at] if at is not None else a) for a in probe.along.values())
            notes.append(f"then:     {', '.join(along)}")
        if not call.is_pointwise and (position := self._position(row)) is not None:
            name += f" at {list(self._index(position))}"
        elif not call.is_pointwise:
            name = f"weighted sum of the {name}"
            weights = self._trial.rows(self._key)[row].reshape(self._trial.like(self._key).shape)
            notes.append(f"weights:  {show(weights)}")
        notes += [f"found by: differentiating {self._how}", *filter(None, [note])]
        return call.mismatch(
            name, self._device, at, true, actual, "\n  ".join(notes), self._subject
        )

    def _warn(
        self, subject: str, severity: float, row: int, true: complex, actual: complex, why: str = ""
    ) -> None:
        def text() -> str:
            found, wanted = (show(np.asarray(x, self._found.dtype)) for x in (actual, true))
            start = f"{subject}: the {name_of(self._key)}"
            line = f"{start} is {found}, not {wanted}, at {self._where(row)}"
            return f"{line}\n{why}" if why else line

        self._findings.warn(f"{self._subject} {subject}", severity, text)

    def _reaches(self, rows: list[int]) -> Iterator[Array]:
        """How far the formula's rounding can take each of the rows."""
        probe = self._trial.probe.at(rows) if self._call.is_pointwise else self._trial.probe

        def measure(call: Call) -> Array:
            return self._measure(probe._replace(call=call), "numpy")[self._key].ravel()

        for reach in rounding.reaches(probe.call, measure):
            if self._call.is_pointwise:
                yield reach
            elif rows[0] < 0:
                yield reach[[-1 - row for row in rows]]
            else:
                yield abs(self._trial.rows(self._key)[rows]) @ np.fmin(reach, 1e300)

    def _confirmed(self, row: int) -> tuple[complex, float]:
        """The derivative from both sides. A partial one along a crease is no gradient."""
        estimate = self._trial.confirmed(self._key, row)
        if self._call.is_pointwise:
            for name in self._call.op.differentiable:
                self._trial.confirmed((1, name), row)
        true = complex(estimate.value)
        if not abs(true) < float(finfo(self._coarsest).max) / 4:
            raise UndefinedError(Reason.OUT_OF_RANGE)
        return true if self._true.dtype.kind == "c" else true.real, estimate.doubt

    def _judge_not_finite(self) -> None:
        call, is_extreme = self._call, limits.is_extreme(self._call, self._trial.order).ravel()
        if call.is_pointwise:
            rows = self._rows(~np.isfinite(self._actual))
            self._leave_out_not_finite(rows, is_extreme, self._reason_not_finite)
            return
        # A result that isn't finite turns an upstream 0 into NaN, and that may spread.
        reason = max(int(reasons.max(initial=0)) for reasons in self._trial.value_reasons)
        positions = np.flatnonzero(~np.isfinite(self._found))[:_MOST_NOT_FINITE].tolist()
        if not reason:
            reason = max(self._reason_not_finite(-1 - i, is_extreme[0]) for i in positions)
        self._reasons[np.isnan(self._actual) & (self._reasons == 0)] = reason

    def _reason_not_finite(self, row: int, is_extreme: bool) -> Reason:
        """Why the row is left out; or else it fails."""
        actual = self._found[row if row >= 0 else -1 - row].item()
        try:
            true, _ = self._confirmed(row)
            if self._trial.order == 2:
                self._require_smooth_calls(row)
        except UndefinedError as error:
            return error.reason
        if is_extreme:
            self._warn("not finite", 0, row, true, actual, EXTREME_INPUT)
            return Reason.NOT_FINITE
        sensitivity = self._trial.sensitivity(self._key, row)
        is_singular = sensitivity.is_at_edge[0] or 0 < abs(true) < 64 * sensitivity.sizes[0]
        if is_singular and any(np.isinf(reach).all() for reach in self._reaches([row])):
            return Reason.ILL_CONDITIONED
        raise self._mismatch(row, true, actual)

    def _judge_finite(self, rows: list[int]) -> None:
        """The formula's rounding is found for all rows at once, and the rest one row at a time."""
        reach = np.zeros(self._unit.shape)

        def unexplained() -> list[int]:
            return self._rows(~(self._error <= self._allowed + reach))

        def look() -> None:
            for row in unexplained():  # it may be a kink
                self._confirm(row)
                if not self._reasons[row] and self._is_conditioning(row):
                    self._allowed[row] = max(self._error[row], self._allowed[row])

        if self._call.op.gradient_has_long_loop:  # One disturbed run of it takes seconds.
            look()
            rows = unexplained()
        for run, found in enumerate(self._reaches(rows) if rows else ()):
            reach[rows] = found
            if run == _RUNS_BEFORE_A_LOOK:
                look()
            if not unexplained():
                break
        for row in unexplained():
            if not self._is_excused(row):
                error, limit = self._error[row], self._allowed[row] + reach[row]
                note = limits.excess(error, limit, self._unit[row], "rounding")
                raise self._mismatch(row, self._true[row], self._actual[row], note)
        if self._trial.order == 1:
            self._look_for_lost_digits()
        is_lost = self._error > self._allowed + limits.UNINFORMATIVE * self._size
        self._reasons[is_lost & (self._reasons == 0)] = Reason.ALL_DIGITS_LOST

    def _look_for_lost_digits(self) -> None:
        """Among the plainest inputs with the largest errors. A true 0 has no digits to lose."""
        is_lost = (self._error > self._allowed + limits.LOST_ULPS * self._unit) & (self._true != 0)
        shares = np.fmin(self._error / self._unit * self._eps, limits.UNINFORMATIVE)
        for row in sorted(self._rows(is_lost), key=lambda row: -shares[row])[:_MOST_LOOKS]:
            self._confirm(row)
            if not self._reasons[row] and not self._is_conditioning(row):
                self._warn_of_lost_digits(row)
                return

    def _confirm(self, row: int) -> None:
        try:
            self._true[row], doubt = self._confirmed(row)
            self._allowed[row] = max(self._allowed[row], doubt)
        except UndefinedError as error:
            self._reasons[row] = error.reason

    def _is_conditioning(self, row: int) -> bool:
        error = self._error[row]
        # A power multiplies the rounding of its exponent by the logarithm of its base.
        count = conditioning.ULPS + 2 * self._trial.sites[row].spread
        allowed = self._allowed[row] + count * ulps(self._size[row], self._call.working)
        if error <= allowed:
            return True
        sensitivity = self._trial.sensitivity(self._key, row)
        is_at_edge = sensitivity.is_at_edge[0] and not self._call.is_pointwise
        if is_at_edge or limits.is_ill_conditioned(
            abs(self._true[row]), sensitivity.sizes[0], error
        ):
            self._reasons[row] = Reason.ILL_CONDITIONED
            return True
        return bool(error <= allowed + sensitivity.sizes[0])

    def _warn_of_lost_digits(self, row: int) -> None:
        share = min(self._error[row] / self._unit[row] * self._eps, 1)
        self._warn("digits are lost", share, row, self._true[row], self._actual[row])

    def _require_smooth_calls(self, row: int) -> None:
        if self._call.op.programs:
            site = Sites(self._call, "kinks")[row]
            try:
                with precision(site.bits + 160):
                    site.centre()
            except UndefinedError as error:
                if error.reason is Reason.CALLED_KINK:
                    raise

    def _is_excused(self, row: int) -> bool:
        """Before a failure: whether a convention or an approximating branch is the cause."""
        trial = self._trial
        try:
            if self._call.op.is_derived(self._key[1]) or trial.order == 2:
                self._require_smooth_calls(row)
        except UndefinedError as error:
            self._reasons[row] = error.reason
            if trial.order == 1:
                self._warn("a called op is at its kink", 0, row, self._true[row], self._actual[row])
            return True
        if trial.sites is trial.expectation.formula or not trial.expectation.formula:
            return False
        try:
            own = complex(trial.slope(self._key, row, of_formula=True).estimate().value)
        except UndefinedError:
            return False
        is_own = abs(own - self._actual[row]) <= limits.LOST_ULPS * ulps(
            np.asarray(own), self._coarsest
        )
        if is_own and self._error[row] <= self._eps**0.5 * self._typical:
            self._warn_of_lost_digits(row)  # as by a series that is good enough for the value
            self._reasons[row] = Reason.APPROXIMATED
            return True
        return False
