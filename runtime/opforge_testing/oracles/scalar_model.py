"""Scalar expressions in exact arithmetic, or as near to it as the precision in use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import mpmath
import numpy as np

from opforge_testing.description import (
    CATEGORIES,
    NARROW_DTYPES,
    DType,
    Op,
    Parameter,
    category,
    described,
    is_high_precision,
    is_inexact,
    working_dtype,
)
from opforge_testing.dtypes import kind_of
from opforge_testing.findings import Reason
from opforge_testing.oracles import cuts, elementary, numbers, primitives, programs, roots
from opforge_testing.oracles.cuts import Function
from opforge_testing.oracles.framework_references import reference_of
from opforge_testing.oracles.numbers import INT, REAL, Index, Number, Numbers, UndefinedError, rank

_WIDEST = (np.dtype(np.float64), np.dtype(np.complex128))
_TYPES = {"b": bool, "f": mpmath.mpf}  # a number of this type needs no conversion to the kind
_KINK_STEP = 2.0**-80


@cache
def reference_function(op: Op, compute: DType) -> Function:
    """The op's reference on numbers. One that isn't high-precision gets NumPy scalars."""
    assert op.reference is not None
    stand_in = elementary.STAND_INS.get(op.reference) if len(op.operands) == 1 else None
    function: Callable[..., Any] = op.on_operands(stand_in or reference_of(op))
    results, precise = op.result_dtypes(compute), is_high_precision(op.reference)
    plain = _TYPES.get(results[0].kind) if len(results) == 1 else None
    integer = compute if compute.kind in "iu" else np.dtype(np.int64)

    def as_numpy(number: Number) -> Any:
        return numbers.nearest(number, [np.dtype(bool), integer, *_WIDEST][rank(number)])

    def on_numpy(operands: Numbers) -> Any:
        if is_inexact(compute):
            return function(*map(as_numpy, operands))
        try:
            with np.errstate(over="raise"):
                return function(*map(as_numpy, operands))
        except FloatingPointError:  # Python's integers don't wrap
            return function(*(as_numpy(n) if rank(n) > INT else n for n in operands))

    def call(*operands: Number) -> list[Number]:
        try:
            found = function(*operands) if precise else on_numpy(operands)
        except OverflowError as error:
            raise UndefinedError(Reason.REFERENCE_RANGE) from error
        except (ArithmeticError, ValueError) as error:
            raise UndefinedError from error
        if type(found) is plain:
            return [found]
        if len(results) == 1:
            return [numbers.to_dtype(numbers.to_number(found), results[0])]
        pairs = zip(found, results, strict=True)
        return [numbers.to_dtype(numbers.to_number(part), dtype) for part, dtype in pairs]

    return call


@dataclass(frozen=True, eq=False)
class ScalarModel:
    compute: DType
    refuses_cuts: bool = False  # on one the kernel follows the sign of a zero
    refuses_kinks: bool = False  # where a called op has one, its gradient is a convention
    rounds_tests: bool = False  # so that `while total + term != total` ends where the kernel does

    @cached_property
    def working(self) -> DType:
        return working_dtype(self.compute)

    @cached_property
    def _kinks_allowed(self) -> "ScalarModel":
        return replace(self, refuses_kinks=False) if self.refuses_kinks else self

    @cached_property
    def _tests_rounded(self) -> "ScalarModel":
        is_done = self.rounds_tests or not is_inexact(self.compute)
        return self if is_done else replace(self, rounds_tests=True)

    @cached_property
    def _plans(self) -> dict[tuple[Any, ...], Callable[[Numbers], list[Number]]]:
        return {}

    @cached_property
    def _limits(self) -> dict[str, Number]:
        info = np.finfo(self.working)
        limits = {"eps": info.eps, "tiny": info.tiny, "huge": info.max}
        return {name: numbers.to_number(limit) for name, limit in limits.items()}

    def for_conditions(self) -> "ScalarModel":
        return self._kinks_allowed

    def for_while(self) -> "ScalarModel":
        return self._tests_rounded

    def literal(self, value: Any) -> Number:
        return numbers.to_number(value)

    def select(self, condition: Number, then: Callable[[], Any], other: Callable[[], Any]) -> Any:
        return then() if condition else other()

    def perform(self, action: str, detail: Any, operands: list[Number]) -> Any:
        if action == "limit":
            return self._limits[detail]
        if action == "convert":
            return self._converted(detail, operands[0])
        if action == "primitive":
            return self._primitive(detail, operands)
        results = self.call(described(detail), operands)
        return results if len(results) > 1 else results[0]

    def _converted(self, name: str, number: Number) -> Number:
        if name == "float":
            return numbers.to_dtype(number, _WIDEST[0]) if rank(number) == INT else number
        number = numbers.to_dtype(number, np.dtype(name))
        if name in NARROW_DTYPES and self.working == np.float64:
            return self.narrowed(number, np.dtype(name))
        return number

    def narrowed(self, number: Number, dtype: DType) -> Number:
        """A rounding that the expression asks for is part of what it means."""
        return numbers.to_number(numbers.nearest(number, dtype))

    def _rounded(self, number: Number) -> Number:
        if rank(number) < REAL:
            return number
        return numbers.to_number(numbers.nearest(number, self.dtype_of(rank(number))))

    def dtype_of(self, number_rank: int) -> DType:
        """The dtype of an intermediate of this category."""
        if number_rank == 1:
            return self.compute if self.compute.kind in "iu" else np.dtype(np.int64)
        if number_rank == 3:
            return np.promote_types(self.working, np.complex64)
        return self.working if number_rank else np.dtype(bool)

    def call(self, op: Op, operands: Numbers) -> list[Number]:
        """An op called by the expression, on operands in the order of `op.operands`."""
        key = op, *map(type, operands)
        if key not in self._plans:
            self._plans[key] = self._plan(op, operands)
        return self._plans[key](operands)

    def _plan(self, op: Op, like: Numbers) -> Callable[[Numbers], list[Number]]:
        pairs = list(zip(op.operands, like, strict=True))
        ranks = (rank(number) for p, number in pairs if p.role in ("shared", "real"))
        promoted = max(ranks, default=CATEGORIES.index(category(self.compute)))
        if op.promotion == "int_to_float":
            promoted = max(promoted, 2)
        if promoted == 1 and self.compute.kind in "iu" and Index in map(type, like):
            widened = replace(self, compute=np.dtype(np.int64))
            return lambda operands: [
                Index(found) if rank(found) == INT else found
                for found in widened.call(op, [int(n) if type(n) is Index else n for n in operands])
            ]
        compute = self.dtype_of(promoted)
        dtypes = [p.dtype(compute) if p.is_tensor else None for p in op.operands]

        function = self.function_of(op, compute)
        wanted = [None if dtype is None else _TYPES.get(kind_of(dtype)) for dtype in dtypes]
        if all(
            d is None or type(n) is kind for n, d, kind in zip(like, dtypes, wanted, strict=True)
        ):
            return function

        def planned(operands: Numbers) -> list[Number]:
            converted = [
                number if dtype is None else numbers.to_dtype(number, dtype)
                for number, dtype in zip(operands, dtypes, strict=True)
            ]
            return function(converted)

        return planned

    def function_of(self, op: Op, compute: DType) -> Callable[[Numbers], list[Number]]:
        """A called op. A built-in one is what its reference says, as its own tests require."""
        dtypes = op.result_dtypes(compute)
        if self.rounds_tests and op.results == ("bool",):
            test = replace(self, rounds_tests=False).function_of(op, compute)
            return lambda operands: test(list(map(self._rounded, operands)))
        if op.flags or not (op.is_builtin and is_high_precision(op.reference)):
            return lambda operands: self.stage(op, "kernel", compute, operands, dtypes)
        reference = reference_function(op, compute)
        keeps_nan = op.bound(category(compute)) != 0 and all(map(is_inexact, dtypes))
        is_wary = self.refuses_cuts or self.refuses_kinks

        def function(operands: Numbers) -> list[Number]:
            if not any(map(numbers.is_nan, operands)):
                return self._operate(reference, operands) if is_wary else reference(*operands)
            if keeps_nan:
                return [numbers.to_dtype(mpmath.nan, dtype) for dtype in dtypes]
            return self.stage(op, "kernel", compute, operands, dtypes)

        return function

    def stage(
        self,
        op: Op,
        key: str,
        compute: DType,
        operands: Numbers,
        dtypes: list[DType] | None = None,
    ) -> list[Number]:
        """One of the op's own expressions; a missing one passes its operands on."""
        program = op.program(key, category(compute))
        if self.compute.kind in "iu" and key in ("kernel", "element"):
            operands = _with_indices(op.tensors if key == "element" else op.operands, operands)
        found = programs.run(program, operands, self) if program else list(operands)
        if key == "kernel" and op.has_residual and numbers.is_finite(found[0]):
            found = [self.root_near(op, compute, operands, found[0])]
        return list(map(numbers.to_dtype, found, dtypes)) if dtypes else found

    def residual(self, op: Op, compute: DType, operands: Numbers, result: Number) -> Number:
        return self.stage(op, "solves", compute, [result, *operands])[0]

    def root_near(self, op: Op, compute: DType, operands: Numbers, result: Number) -> Number:
        """An op that `solves` an equation is held to its exact root, and so are its derivatives."""
        start = numbers.to_dtype(result, op.result_dtypes(compute)[0])
        return roots.polished(partial(self.residual, op, compute, operands), start)

    def _primitive(self, name: str, operands: list[Number]) -> Number:
        common = max(map(rank, operands))
        if common < 2 and is_inexact(self.compute) and not name.startswith("bit_"):
            common = 2
        dtype, function = self.dtype_of(common), primitives.SCALAR[name]
        converted = [numbers.to_dtype(number, dtype) for number in operands]
        (found,) = self._operate(lambda *given: [function(*given)], converted)
        is_own = isinstance(found, bool) or name in ("complex", "real", "imag")
        return found if is_own else numbers.to_dtype(found, dtype)

    def _operate(self, function: Function, operands: Numbers) -> list[Number]:
        try:
            found = function(*operands)
        except (ArithmeticError, ValueError) as error:
            raise UndefinedError from error
        if self.refuses_cuts and cuts.is_on_cut(function, operands):
            raise UndefinedError(Reason.SIGNED_ZERO)
        if self.refuses_kinks and _is_at_kink(function, operands, found):
            raise UndefinedError(Reason.CALLED_KINK)
        return found


def _with_indices(parameters: list[Parameter], operands: Numbers) -> Numbers:
    """An `int` argument is an int64, whatever the op computes in."""
    places = [i for i, parameter in enumerate(parameters) if parameter.role == "int"]
    return [Index(n) if i in places else n for i, n in enumerate(operands)]


def _is_at_kink(function: Function, operands: Numbers, centre: list[Number]) -> bool:
    """Across a kink the second difference goes with the step, and elsewhere with its square."""

    def bend(index: int, step: Number) -> Number:
        below, above = (
            function(*(n + shift if i == index else n for i, n in enumerate(operands)))
            for shift in (-step, step)
        )
        triples = zip(below, centre, above, strict=True)
        return sum(abs(a + c - 2 * b) for a, b, c in triples if rank(b) >= REAL)

    for index, number in enumerate(operands):
        if rank(number) >= REAL and mpmath.isfinite(number):
            step = _KINK_STEP * min(numbers.size(number) or 1, 1)
            noise = mpmath.eps * 16 * sum(abs(n) for n in centre if rank(n) >= REAL)
            if bend(index, step) > bend(index, 1024 * step) / 2**15 + noise:
                return True
    return False
