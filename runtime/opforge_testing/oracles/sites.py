"""A call, or one point of it, as a function on a flat list of numbers that can be moved."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, Literal

import mpmath
import numpy as np

from opforge_testing.calls import REFUSALS, Call, parts
from opforge_testing.description import Array, DType, is_high_precision, is_inexact
from opforge_testing.findings import Reason
from opforge_testing.oracles import (
    balls,
    cuts,
    holding,
    indexing,
    numbers,
    tensor_model,
    tensor_reference,
)
from opforge_testing.oracles.balls import Enclosure
from opforge_testing.oracles.numbers import Number, Numbers, UndefinedError
from opforge_testing.oracles.scalar_model import ScalarModel, reference_function
from opforge_testing.oracles.tensor_model import TensorModel

# The last two are the formula too, but raise where it meets a branch cut, or a called op's kink.
Source = Literal["reference", "formula", "cuts", "kinks"]
Outputs = list[Number | None]

_BITS = 200


class Site:
    def __init__(
        self,
        function: Callable[[Numbers], Outputs],
        given: Sequence[Any],
        spread: int,
        is_precise: bool,
    ) -> None:
        self.function, self._given = function, given
        self.spread = spread  # the largest exponent in the point, either way
        self.is_precise = is_precise  # or else the function passes through float64
        # Enough that 1 + x * x loses nothing of a tiny x, or of the 1 beside a huge one.
        self.bits = _BITS + 2 * spread
        self.enclosure: Enclosure | None = None  # the same on balls, to be asked first
        self.holds_constants = False  # for a derivative
        self._centres: dict[int, Outputs] = {}

    @cached_property
    def point(self) -> Numbers:
        return list(map(numbers.to_number, self._given))

    def centre(self) -> Outputs:
        """The function at the point, in the precision in use."""
        if (bits := mpmath.mp.prec) not in self._centres:
            self._centres[bits] = self.function(self.point)
        return self._centres[bits]

    def around(self, point: Numbers) -> tuple[Outputs, Callable[[Numbers], Outputs]]:
        """The outputs at a point, and the function whose derivative is wanted there."""
        if self.holds_constants:
            return holding.around(self.function, point)
        return self.centre() if point is self.point else self.function(point), self.function


class precision:
    """A context, which is entered so often that one made of a generator would be felt."""

    def __init__(self, bits: int) -> None:
        self._bits = bits

    def __enter__(self) -> None:
        self._before, mpmath.mp.prec = mpmath.mp.prec, self._bits

    def __exit__(self, *_: object) -> None:
        mpmath.mp.prec = self._before


@cache
def _model(compute: DType, source: Source, holds_constants: bool) -> ScalarModel:
    model = holding.HoldingModel if holds_constants else ScalarModel
    return model(compute, refuses_cuts=source == "cuts", refuses_kinks=source == "kinks")


@dataclass(frozen=True, eq=False)
class Sites:
    """One for each point of a pointwise call, and else one for the whole of it."""

    call: Call
    source: Source
    shapes: list[tuple[int, ...]] = field(default_factory=list)  # of the results on balls
    _known: dict[int, Site] = field(default_factory=dict)
    _distinct: dict[tuple[Any, ...], Site] = field(default_factory=dict)

    def __getitem__(self, row: int) -> Site:
        row = row if self.call.is_pointwise else 0
        if row not in self._known:
            self._known[row] = self._point(row) if self.call.is_pointwise else self._whole()
            self._known[row].holds_constants = self._holds_constants
        return self._known[row]

    @cached_property
    def _holds_constants(self) -> bool:
        return self.source == "formula" and holding.holds_constants(self.call.op)

    @cached_property
    def is_precise(self) -> bool:
        op = self.call.op
        if self.source == "reference":
            return op.kind == "view" or is_high_precision(op.reference)
        return all(map(tensor_model.is_precise, op.callees))

    @cached_property
    def offsets(self) -> dict[str, int]:
        """Where each tensor starts in a site's point."""
        sizes = (1 if self.call.is_pointwise else a.size for a in self._arrays.values())
        return dict(zip(self._arrays, itertools.accumulate(sizes, initial=0), strict=False))

    @cached_property
    def _arrays(self) -> dict[str, Array]:
        return self.call.converted()

    @cached_property
    def _rows(self) -> list[tuple[Any, ...]]:
        values = self.call.parameters | self._arrays
        shape = next(iter(self._arrays.values())).shape
        by_name = (np.broadcast_to(values[p.name], shape) for p in self.call.op.operands)
        return list(zip(*(column.ravel().tolist() for column in by_name), strict=True))

    @cached_property
    def _spreads(self) -> list[int]:
        """Of each point, or else of each part of each array."""
        inexact = (a.ravel() for a in self._arrays.values() if is_inexact(a.dtype))
        powers = [abs(np.frexp(half)[1]) for array in inexact for half in parts(array)]
        if self.call.is_pointwise:
            return list(np.max(powers or [np.zeros(self.call.size, int)], axis=0).tolist())
        return [int(each.max(initial=0)) for each in powers]

    @cached_property
    def _takes_balls(self) -> Callable[..., Any] | None:
        is_usable = self.source == "reference" and not self.call.has_nan
        return balls.reference(self.call.op, self.call.compute) if is_usable else None

    @cached_property
    def _on_scalar_balls(self) -> balls.Function | None:
        if not (function := self._takes_balls):
            return None
        function = self.call.op.on_operands(function)
        first, *others = kinds = list(map(balls.converter, self.call.result_dtypes))
        if not others:
            return lambda point: [first(function(*point))]
        return lambda point: [kind(x) for kind, x in zip(kinds, function(*point), strict=True)]

    @cached_property
    def _on_scalars(self) -> Callable[[Numbers], Outputs]:
        op, compute, dtypes = self.call.op, self.call.compute, self.call.result_dtypes
        if self.source == "reference":
            reference = reference_function(op, compute)
            return lambda point: reference(*point)
        key = f"kernel.{compute}" if f"kernel.{compute}" in op.programs else "kernel"
        model = _model(compute, self.source, self._holds_constants)
        return lambda point: model.stage(op, key, compute, point, dtypes)

    def _point(self, row: int) -> Site:
        if site := self._distinct.get(given := self._rows[row]):
            return site
        function = self._on_scalars
        is_on_axis = any(type(x) is complex and not (x.real and x.imag) for x in given)
        if is_on_axis and self.source == "reference" and self.is_precise:
            function = partial(
                cuts.from_positive_side, reference_function(self.call.op, self.call.compute)
            )
        site = self._distinct[given] = Site(function, given, self._spreads[row], self.is_precise)
        if self._on_scalar_balls:
            enclosure = Enclosure(self._on_scalar_balls, given)
            if not is_on_axis or enclosure.is_clear_of_cuts(site.bits):
                site.enclosure = enclosure
        return site

    def _whole(self) -> Site:
        def function(moved: Numbers) -> Outputs:
            return [number for result in self.results(moved) for number in result.flat]

        given = [x for array in self._arrays.values() for x in array.ravel().tolist()]
        site = Site(function, given, max(self._spreads, default=0), self.is_precise)
        if self._takes_balls and self.call.op.kind != "elementwise":
            site.enclosure = Enclosure(self._whole_on_balls, given)
        return site

    def _whole_on_balls(self, point: Sequence[Any]) -> list[Any]:
        call = self.call
        results = tensor_reference.arrays(call.op, call.compute, self._values(point))
        self.shapes[:] = [result.shape for result in results]
        kinds = map(balls.converter, call.result_dtypes)
        return [kind(x) for kind, result in zip(kinds, results, strict=True) for x in result.flat]

    def _values(self, point: Numbers) -> dict[str, Any]:
        values = dict(self.call.parameters)
        for name, array in self._arrays.items():
            start = self.offsets[name]
            values[name] = numbers.objects(point[start : start + array.size], array.shape)
        return values

    def results(self, point: Numbers) -> list[Array]:
        """Of the whole call."""
        op, compute, values = self.call.op, self.call.compute, self._values(point)
        try:
            if op.kind == "elementwise":
                return tensor_model.each_element(op, values, self._on_scalars)
            if self.source == "reference":
                return tensor_reference.apply(op, compute, values)
            model = TensorModel(_model(compute, self.source, self._holds_constants))
            return model.by_expression(op, compute, values)
        except REFUSALS as error:
            if self.call.is_optional or isinstance(error, np.linalg.LinAlgError | ArithmeticError):
                raise UndefinedError(Reason.REFUSED) from error
            raise


def reads_out_of_range(call: Call) -> bool | None:
    """Whether the kernel does, in a branch that it takes. None if that can't be told."""
    site = Sites(replace(call, is_optional=True), "formula")[0]
    try:
        with precision(site.bits):
            return indexing.is_out_of_range(lambda: site.function(site.point))
    except UndefinedError as error:
        # A called op such as `take` raises even in a branch that isn't taken.
        steps = (step for program in call.op.programs.values() for step in program.all_steps())
        is_certain = not any(step[0] == "if" for step in steps)
        return (isinstance(error.__cause__, IndexError) and is_certain) or None
