"""Where derivatives are tried, and the true ones there.

A derivative is known along rows. Each point of a pointwise call is one. On whole tensors, where a
row costs an evaluation of the whole, there are a few single elements and one dense direction.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from opforge_testing import store
from opforge_testing.calls import Call
from opforge_testing.checks.values import expectations
from opforge_testing.description import Array, DType, Op, is_inexact
from opforge_testing.dtypes import finfo, is_bfloat16
from opforge_testing.findings import Reason
from opforge_testing.inputs.cases import ordinary_calls, pointwise_calls
from opforge_testing.inputs.inventory import SMALL, breakpoints_of
from opforge_testing.inputs.samples import Sampler
from opforge_testing.oracles.blocks import Shape
from opforge_testing.oracles.conditioning import Sensitivity
from opforge_testing.oracles.expectation import Expectation
from opforge_testing.oracles.holding import constant_results, holds_constants
from opforge_testing.oracles.numbers import UndefinedError
from opforge_testing.oracles.sites import Sites
from opforge_testing.oracles.slopes import Direction, Estimate, Slope
from opforge_testing.sharing import for_each_dtype

_ELEMENTS = {1: 3, 2: 1}  # by order
_MODERATE = 10  # an exponent
_POINTS = 20  # of the second order, for each span of sizes
_MOST_BREAKPOINTS = 48

T = TypeVar("T")
Key = tuple[int, str | int]  # the order; an argument's name, or the number of an upstream gradient


def name_of(key: Key) -> str:
    order, target = key
    if order == 1:
        return f"gradient of {target}"
    return f"second-order gradient of {target if isinstance(target, str) else 'the upstream'}"


class Probe(NamedTuple):
    """All that autograd is given."""

    call: Call
    upstream: list[Array]
    along: dict[str, Array]  # the upstream gradients of the second order

    def at(self, rows: list[int]) -> "Probe":
        upstream = [array.ravel()[rows] for array in self.upstream]
        along = {name: array.ravel()[rows] for name, array in self.along.items()}
        return Probe(self.call.at(rows), upstream, along)


class Derivative(NamedTuple):
    """By row."""

    value: Array
    doubt: Array
    reason: Array  # for leaving it out, or 0


@dataclass(frozen=True, eq=False)
class Trial:
    expectation: Expectation
    order: int
    # For each gradient that has passed: its rows, the error allowed them, and their reasons.
    passed: dict[Key, list[tuple[Array, Array, Array]]] = field(default_factory=dict)
    held: dict[Hashable, int] = field(default_factory=dict)  # how many rows, by its key and bits
    _rows: dict[Key, Array] = field(default_factory=dict)
    _directions: dict[int, tuple[Direction, tuple[Direction, ...]]] = field(default_factory=dict)
    _derivatives: dict[Key, Derivative] = field(default_factory=dict)
    _slopes: dict[tuple[Key, int, bool], Slope] = field(default_factory=dict)

    @property
    def call(self) -> Call:
        return self.expectation.call

    @property
    def subject(self) -> str:
        return "gradient" if self.order == 1 else "second-order gradient"

    @cached_property
    def sites(self) -> Sites:
        """Differences of a float64 reference would have half the digits that the formula's do.

        And no reference knows what the formula holds constant.
        """
        formula = self.expectation.formula
        reference = None if holds_constants(self.call.op) else self.expectation.reference
        sites = reference if reference and (reference.is_precise or not formula) else formula
        assert sites is not None
        return sites

    @cached_property
    def is_resolvable(self) -> bool:
        """Differences in float64 have a fixed step, which suits moderate values only."""
        return self.sites.is_precise or self.call.is_ordinary or self.sites[0].spread <= _MODERATE

    @cached_property
    def value_reasons(self) -> list[Array]:
        """Why each element of each result can have no part in the loss, or 0."""
        assert not isinstance(self.expectation.truths, Reason)
        found = []
        for truth, dtype in zip(self.expectation.truths, self.call.result_dtypes, strict=True):
            reasons = truth.reason.copy()
            if is_inexact(dtype):
                largest = np.maximum(abs(truth.value.real), abs(truth.value.imag))
                is_beyond = (largest > finfo(dtype).max) | (abs(truth.rest) > 1)
                reasons[(reasons == 0) & ~np.isfinite(truth.value)] = Reason.NO_VALUE
                reasons[(reasons == 0) & is_beyond] = Reason.OUT_OF_RANGE
            found.append(reasons)
        return found

    @cached_property
    def probe(self) -> Probe:
        call = self.call
        results = list(zip(call.result_dtypes, self.value_reasons, strict=True))
        arrays = {name: call.arrays[name] for name in call.op.differentiable if self.order == 2}
        forms = [(dtype, reasons.shape) for dtype, reasons in results if is_inexact(dtype)]
        forms += [(array.dtype, array.shape) for array in arrays.values()]
        drawn = iter(_ordinary_arrays((call.op.name, call.size, self.order), *forms))
        upstream = [
            np.asarray(next(drawn) * (reasons == 0), dtype)
            if is_inexact(dtype)
            else np.zeros(reasons.shape, dtype)
            for dtype, reasons in results
        ]
        for place in constant_results(call.op):
            upstream[place] = np.zeros_like(upstream[place])
        return Probe(call, upstream, {name: next(drawn).copy() for name in arrays})

    def like(self, key: Key) -> Array:
        target = key[1]
        return self.call.arrays[target] if isinstance(target, str) else self.probe.upstream[target]

    def rows(self, key: Key) -> Array:
        """Of whole tensors: each row's share of each element of the gradient."""
        if key not in self._rows:
            values = self.like(key).ravel()
            # Equal elements move alike and zeros stay, to keep clear of the kinks that they make.
            distinct, places = np.unique(values, return_inverse=True)
            shares, shuffled = _row_draws(self.call.op.name, key, len(distinct), values.size)
            dense = shares[places] * ((values != 0) | (not values.any()))
            singles = list(np.flatnonzero(values == 0)[:1]) if isinstance(key[1], str) else []
            if self.call.is_ordinary and self.call.size <= SMALL:
                singles += list(shuffled[: _ELEMENTS[self.order]])
            rows = [*(np.arange(values.size) == position for position in singles), dense]
            self._rows[key] = np.array(rows, float) if values.size else np.zeros((0, 0))
        return self._rows[key]

    def derivative(self, key: Key) -> Derivative:
        if key not in self._derivatives:
            self._derivatives[key] = self._remembered(f"derivative {key}", lambda: self._find(key))
        return self._derivatives[key]

    def confirmed(self, key: Key, row: int) -> Estimate:
        """Raises at a kink, a jump or a pole."""
        found = self._remembered(f"sides {key} {row}", lambda: self.slope(key, row).from_both_sides)
        if isinstance(found, Reason):
            raise UndefinedError(found)
        return found

    def sensitivity(self, key: Key, row: int) -> Sensitivity:
        return self._remembered(
            f"slope's sensitivity {key} {row}", lambda: self.slope(key, row).sensitivity
        )

    def _remembered(self, purpose: str, compute: Callable[[], T]) -> T:
        return store.remembered(self.call, f"{purpose} {self.call.is_ordinary}", compute)

    def _find(self, key: Key) -> Derivative:
        if self.call.is_pointwise:
            reasons = np.maximum.reduce([each.ravel() for each in self.value_reasons])
        else:
            reasons = np.zeros(len(self.rows(key)), np.uint8)
        value, doubt = np.zeros(reasons.shape, complex), np.zeros(reasons.shape)
        for row in np.flatnonzero(reasons == 0).tolist():
            try:
                estimate = self._slope(key, row, self.sites).estimate()
                value[row], doubt[row] = complex(estimate.value), estimate.doubt
            except UndefinedError as error:
                is_gap = error.reason is Reason.NO_VALUE
                reasons[row] = Reason.NO_DERIVATIVE if is_gap else error.reason
        return Derivative(value if self.like(key).dtype.kind == "c" else value.real, doubt, reasons)

    def slope(self, key: Key, row: int, of_formula: bool = False) -> Slope:
        """On whole tensors, the row -1 - i is element i alone."""
        if (key, row, of_formula) not in self._slopes:
            sites = (of_formula and self.expectation.formula) or self.sites
            self._slopes[key, row, of_formula] = self._slope(key, row, sites)
        return self._slopes[key, row, of_formula]

    def _slope(self, key: Key, row: int, sites: Sites) -> Slope:
        target, call = key[1], self.call
        shares: Direction = {0: 1}
        if not call.is_pointwise:
            shares = _nonzero(self.rows(key)[row], 0) if row >= 0 else {-1 - row: 1}
        upstream, later = self._gathered(row if call.is_pointwise else 0)
        if isinstance(target, int):
            weights = {self._result_offsets[target] + i: x for i, x in shares.items()}
            return Slope(sites[row], weights, later, call.working, is_gradient=False)
        first = {sites.offsets[target] + i: x for i, x in shares.items()}
        return Slope(sites[row], upstream, (first, *later), call.working)

    def _gathered(self, row: int) -> tuple[Direction, tuple[Direction, ...]]:
        """The probe's upstream gradients, and at the second order its direction."""

        def joined(arrays: Iterable[Array], offsets: Iterable[int]) -> Direction:
            pairs = zip(arrays, offsets, strict=True)
            if self.call.is_pointwise:
                return {offset: x for array, offset in pairs if (x := array.item(row))}
            return {i: x for array, offset in pairs for i, x in _nonzero(array, offset).items()}

        if row not in self._directions:
            _, upstream, along = self.probe
            offsets = (self.sites.offsets[name] for name in along)
            later = (joined(along.values(), offsets),) if self.order == 2 else ()
            self._directions[row] = joined(upstream, self._result_offsets), later
        return self._directions[row]

    @cached_property
    def _result_offsets(self) -> list[int]:
        sizes = [1 if self.call.is_pointwise else array.size for array in self.probe.upstream]
        return list(np.cumsum([0, *sizes[:-1]]).tolist())


# Most of an op's trials have the same few shapes, and seeding costs more than a small call does.
@lru_cache(maxsize=256)
def _ordinary_arrays(seed: tuple[object, ...], *forms: tuple[DType, Shape]) -> list[Array]:
    sampler = Sampler(*seed)
    return [sampler.ordinary(dtype, shape) for dtype, shape in forms]


@lru_cache(maxsize=256)
def _row_draws(op: str, key: Key, distinct: int, size: int) -> tuple[Array, Array]:
    """A share for each distinct value, and an order of the elements."""
    random = Sampler(op, key).random
    shares = random.choice([-1, 1], distinct) * random.integers(32, 65, distinct) / 64
    return shares, random.permutation(size)


def _nonzero(array: Array, offset: int) -> Direction:
    return {offset + i: x for i, x in enumerate(array.ravel().tolist()) if x}


def _is_differentiable(call: Call) -> bool:
    return is_inexact(call.compute) and any(map(is_inexact, call.result_dtypes))


def differentiable_calls(op: Op, dtype: DType) -> list[Call]:
    if not op.differentiable or not is_inexact(dtype):
        return []
    return list(filter(_is_differentiable, ordinary_calls(op, dtype)))


def _trials(candidates: list[Expectation], order: int) -> list[Trial]:
    usable = (e for e in candidates if _is_differentiable(e.call) and not e.call.has_nan)
    return [Trial(e, order) for e in usable if not isinstance(e.truths, Reason)]


@for_each_dtype
def first_trials(op: Op, dtype: DType) -> list[Trial]:
    """On the same calls as the values."""
    found = expectations(op, dtype)
    if _repeats_other_dtypes(op, dtype):
        found = [_thinned(e) for e in found if e.call.is_pointwise or e.call.is_ordinary]
    return _trials(found, 1)


def _repeats_other_dtypes(op: Op, dtype: DType) -> bool:
    """bfloat16's gradients come from float32's code, whose range it has, with float16's casts
    around it. So where those two are tried in full, its own trials need fewer points."""
    has_both = {np.dtype(np.float16), np.dtype(np.float32)} <= set(op.declared_dtypes)
    return is_bfloat16(dtype) and has_both and f"kernel.{dtype}" not in op.programs


def _thinned(expectation: Expectation) -> Expectation:
    call = expectation.call
    if not call.is_pointwise or call.size <= 2 * SMALL:
        return expectation
    return Expectation(call.at(slice(None, None, call.size // SMALL)))


@for_each_dtype
def second_trials(op: Op, dtype: DType) -> list[Trial]:
    ordinary = [e for e in expectations(op, dtype) if e.call.is_ordinary]
    small = [e for e in ordinary if e.call.size <= SMALL]
    if ordinary and ordinary[0] not in small and not any(e.informative_count() for e in small):
        small.append(ordinary[0])
    pointwise = pointwise_calls(op, dtype)
    if _repeats_other_dtypes(op, dtype):
        small.sort(key=lambda e: e.call.size < 2)
        small, pointwise = [trial.expectation for trial in _trials(small, 2)[:2]], pointwise[:1]
    if not pointwise:
        return _trials(small, 2)
    sampler = Sampler(op.name, dtype.name, "second order")
    broadcast = [e for e in small if not e.call.is_pointwise]
    return _trials([*(Expectation(_at_points(c, sampler)) for c in pointwise), *broadcast], 2)


def _at_points(call: Call, sampler: Sampler) -> Call:
    """Each argument in turn at 0, 1 and -1, and all at once; at breakpoints; and at random."""
    names, spans = call.op.differentiable, [(-1, 1), (-6, 5)]
    marked = [(group, x) for group in (*zip(names), names) for x in (0, 1, -1)]
    # Just beside a tiny breakpoint, a correct formula for the derivative is all cancellation.
    found = breakpoints_of(call)
    sizes = [abs(found[name].astype(complex)) for name in names]
    is_moderate = np.all([(size >= 1 / 8) & (size < 1e10) for size in sizes], axis=0)
    rows = sampler.random.permutation(np.flatnonzero(is_moderate))[:_MOST_BREAKPOINTS]
    columns = {}
    for name, array in call.arrays.items():
        span = call.op.domain.get(name)
        at_marks = sampler.ordinary(array.dtype, (len(marked),), span)
        for row, (group, mark) in enumerate(marked):
            if name in group and (span is None or span[0] < mark < span[1]):
                at_marks[row] = mark
        drawn = [
            sampler.scattered(array.dtype, (_POINTS,), *sizes, span)
            if is_inexact(array.dtype)
            else sampler.ordinary(array.dtype, (_POINTS,), span)
            for sizes in spans
        ]
        if name not in names and is_inexact(array.dtype):  # an order, say, which must be whole
            drawn[0] = sampler.confined(np.rint(drawn[0]), span)
        columns[name] = np.concatenate([at_marks, found[name][rows], *drawn])
    return replace(call, arrays=columns)
