"""What a call should give, and how far that moves with the last bits of its inputs."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from opforge_testing import store
from opforge_testing.calls import Call
from opforge_testing.description import Op, category, is_inexact
from opforge_testing.findings import Reason
from opforge_testing.oracles import conditioning
from opforge_testing.oracles.conditioning import Neighbourhood, Sensitivity
from opforge_testing.oracles.sites import Sites, precision
from opforge_testing.oracles.truth import Truth, true_results


def _may_sort(op: Op) -> bool:
    """mpmath's NaN has no place in an order."""
    return op.kind == "external" or (op.kind == "composite" and any(map(_may_sort, op.callees)))


@dataclass(frozen=True, eq=False)
class Expectation:
    call: Call
    passed: set[Hashable] = field(default_factory=set)  # results that were held to it
    _sensitivities: dict[tuple[int, bool, bool], Sensitivity] = field(default_factory=dict)

    @cached_property
    def bound(self) -> float | None:
        op = self.call.op
        return 0 if op.kind == "view" else op.bound(category(self.call.compute))

    @cached_property
    def reference(self) -> Sites | None:
        return Sites(self.call, "reference") if self.call.op.reference else None

    @cached_property
    def formula(self) -> Sites | None:
        return Sites(self.call, "formula") if self.call.op.programs else None

    @cached_property
    def truths(self) -> list[Truth] | Reason:
        """For each result; or why nothing can be said of the call."""
        call, reference = self.call, self.reference
        if call.has_nan and reference and reference.is_precise and _may_sort(call.op):
            return Reason.NAN
        return store.remembered(call, "values", lambda: true_results(call, reference, self.formula))

    def informative_count(self) -> int:
        """Few integers may lie in a function's domain, so for them a NaN counts too."""
        if isinstance(self.truths, Reason):
            return 0
        is_whole = not any(is_inexact(array.dtype) for array in self.call.arrays.values())
        masks = ((t.reason == 0) & (np.isfinite(t.value) | is_whole) for t in self.truths)
        return min((int(mask.sum()) for mask in masks), default=0)

    @property
    def has_gaps(self) -> bool:
        if isinstance(self.truths, Reason):
            return self.truths is Reason.NO_VALUE
        return any(
            truth.reason.any() or not np.isfinite(truth.value).all() for truth in self.truths
        )

    def sensitivity(self, row: int, by_formula: bool, is_exact: bool) -> Sensitivity:
        """Of the point, or else of the whole call. For an exact result, ties are meant as ties."""
        call = self.call
        key = row if call.is_pointwise else -1, by_formula, is_exact
        if key not in self._sensitivities:
            sites = self.formula if by_formula else self.reference
            assert sites is not None
            site = sites[row]

            def compute() -> Sensitivity:
                with precision(site.bits):
                    near = Neighbourhood(site.function, site.point, site.centre(), site.enclosure)
                    if call.is_pointwise:
                        moved = 1 if is_exact else conditioning.ULPS
                        return conditioning.of_point(near, call.working, moved, not by_formula)
                    return conditioning.of_tensors(near, call.working, is_exact, call.is_normwise)

            own = call.at([row]) if call.is_pointwise else call
            self._sensitivities[key] = store.remembered(own, f"sensitivity {key[1:]}", compute)
        return self._sensitivities[key]
