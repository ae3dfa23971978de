"""What the verdicts on values and on gradients share: rows, each held or left out for a reason."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from opforge_testing import findings
from opforge_testing.calls import Call, parts
from opforge_testing.description import Array
from opforge_testing.findings import Reason

# The second line of a warning about an infinity or NaN.
EXTREME_INPUT = (
    "an extreme input, where a step of the formula may leave the dtype's range; "
    "a `domain` says which inputs matter"
)


class Rows:
    def __init__(self, call: Call, shape: tuple[int, ...], reasons: Array) -> None:
        self._call, self._shape = call, shape
        self._reasons = reasons.copy()
        self._findings = findings.current()

    def _rows(self, mask: Array) -> list[int]:
        """Those of them that are held: plainest first, so that a report is easy to read."""
        chosen = np.flatnonzero(mask & (self._reasons == 0))
        if self._call.is_pointwise and len(chosen) > 1:
            halves = (half.ravel()[chosen] for a in self._call.arrays.values() for half in parts(a))
            oddness = sum(abs(np.frexp(half.astype(np.float64))[1]) for half in halves)
            chosen = chosen[np.argsort(oddness, kind="stable")]
        return list(chosen.tolist())

    def _index(self, position: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(position, self._shape)))

    def _leave_out_not_finite(
        self, rows: list[int], is_extreme: Array, reason_for: Callable[[int, bool], Reason]
    ) -> None:
        """`reason_for` may fail a row. After one warning, no extreme input is looked into."""
        is_warned = False
        for row in rows:
            if is_warned and is_extreme[row]:
                self._reasons[row] = Reason.NOT_FINITE
            else:
                self._reasons[row] = reason = reason_for(row, is_extreme[row])
                is_warned |= reason is Reason.NOT_FINITE

    def _count(self, subject: str) -> None:
        left_out = Counter(self._reasons[self._reasons != 0].tolist())
        by_reason = Counter({Reason(number): count for number, count in left_out.items()})
        self._findings.count(subject, self._reasons.size, by_reason)
