"""What a formula's rounding explains, found by running it again with every rounding disturbed.

The `numpy` device runs each kernel one operation at a time. Here each of those results is moved by
up to two ulps, in a way that its operands decide, as they do a true rounding: so equal values stay
equal. How far the final result moves then bounds the error of any device. It takes in whatever the
runtime does, such as composites, a fold's tree and backward formulas of any order.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import numpy as np

from opforge_core._devices import numpy_device
from opforge_core._numerics import iteration, primitives
from opforge_core._numerics.doubled import Doubled
from opforge_core._tensor import loops
from opforge_testing.calls import Call, parts
from opforge_testing.description import Array, is_inexact
from opforge_testing.dtypes import finfo, is_half, kind_of

_RUNS = 32
_EVEN_STOPS = 24  # in the later runs overflows stop at unequal sizes, so that they can't cancel
_MORE_STEPS = 4
_MARGIN = 3  # on the largest move seen
_STEPS = np.array([-2, -1, 1, 2], np.int8)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

_SUMS = (np.add, np.subtract)
_OPERATORS = (*_SUMS, np.multiply, np.divide)
_ROUNDED = """add subtract multiply fma sqrt hypot pow exp exp2 expm1 log log2 log10 log1p sin cos
    tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh""".split()
# They are exact, but would return a plain array. `scale` rounds only where it underflows.
_EXACT = "select complex exponent scale power_of_two".split()


class _Run:
    seed = 0  # of the disturbed run in progress
    is_within = False  # a primitive, whose own steps are left alone
    is_paused = False


def _draws(operands: Sequence[Any], shape: tuple[int, ...]) -> Array:
    """A whole number from 0 to 3 for each element."""
    mixed = np.full(shape, _Run.seed, np.uint64)
    for operand in operands:
        mixed = (mixed ^ np.asarray(operand, np.float64).view(np.uint64)) * _MULTIPLIER
        mixed = (mixed ^ (mixed >> np.uint64(31))) * _MULTIPLIER
    return np.asarray(mixed >> np.uint64(62), np.intp)


def _disturbed(result: Any, operands: Sequence[Any], is_sum: bool = False) -> Any:
    result = np.asarray(result)
    if kind_of(result.dtype) != "f" or _Run.is_paused:
        return result
    info, draws = finfo(result.dtype), _draws(operands, result.shape)
    moved = result + _STEPS[draws] * np.spacing(result)
    if np.isfinite(moved).all() and result.all():
        return np.asarray(moved)
    is_plain = np.logical_and.reduce(
        [np.broadcast_to(np.isfinite(x) & (x != 0), result.shape) for x in operands]
    )
    # An underflow or overflow may as well have stopped at the end of the range.
    is_chosen = (draws % 2 == 0) | (_Run.seed % 2 == 0)  # in every other run, all of them
    is_stopped = is_plain & is_chosen & (np.isinf(result) | ((result == 0) & (not is_sum)))
    largest = np.asarray(info.max, result.dtype)
    if _Run.seed > _EVEN_STOPS:
        largest = largest / (1 + draws).astype(result.dtype)
    end = np.copysign(np.where(result == 0, info.smallest_subnormal, largest), result)
    kept = np.where(np.isfinite(moved) & (result != 0), moved, result)
    return np.where(is_stopped, end, kept)


def _plain(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, _Disturbing) else value


def _wrapped(value: Any) -> Any:
    return np.asarray(value).view(_Disturbing)


class _Disturbing(np.ndarray[Any, Any]):
    """Kernels use Python's operators as well as the primitives."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        operands = list(map(_plain, inputs))
        if "out" in options:
            options["out"] = tuple(map(_plain, options["out"]))
        result = getattr(ufunc, method)(*operands, **options)
        if method != "__call__" or isinstance(result, tuple):
            return result
        if ufunc in _OPERATORS:
            result = _disturbed(result, operands, ufunc in _SUMS)
        return _wrapped(result)


def _primitive(name: str) -> Callable[..., Any]:
    function = getattr(primitives, name)

    def primitive(*given: Any) -> Any:
        if _Run.is_within:
            return function(*given)
        operands, _Run.is_within = list(map(_plain, given)), True
        try:
            result = function(*operands)
        finally:
            _Run.is_within = False
        is_sum = function in _SUMS or name == "fma"
        return _wrapped(result if name in _EXACT else _disturbed(result, operands, is_sum))

    return primitive


def _bounded(take_steps: Callable[..., Any]) -> Callable[..., Any]:
    """Disturbed, `while total + term != total` would never end. It gets a few steps more than it
    takes undisturbed."""

    def bounded(step: Any, limit: int | None, state: tuple[Any, ...]) -> Any:
        if _Run.is_paused or limit is None or limit <= _MORE_STEPS:
            return take_steps(step, limit, state)
        with mock.patch.object(_Run, "is_paused", True):
            most = take_steps(step, limit, state)[1] + _MORE_STEPS
        (running, *others), count = take_steps(step, min(most, limit), state)
        return (running & (limit <= most), *others), count

    return bounded


@contextmanager
def _disturbance(call: Call, seed: int) -> Iterator[None]:
    load, store, add = primitives.kernel_input, numpy_device.store, Doubled.__add__
    squared_eps = float(np.finfo(call.working).eps) ** 2

    def store_disturbed(output: Array, result: Any) -> None:
        result = np.broadcast_to(_plain(result), output.shape)
        if is_half(output.dtype) and kind_of(result.dtype) == "f":
            rounded = result.astype(output.dtype)
            gap = np.nan_to_num(np.spacing(rounded)).astype(result.dtype) * (rounded != result)
            result = result + gap / 2 * _STEPS[_draws([result], result.shape)]
        store(output, result)

    def add_doubled(a: Doubled, b: Doubled) -> Doubled:
        total = add(a, b)
        steps = _STEPS[_draws([a.hi, b.hi], np.shape(total.hi))]
        return Doubled(total.hi, total.lo + steps * squared_eps * np.fmax(abs(a.hi), abs(b.hi)))

    _Run.seed = seed
    disturbed: dict[str, Any] = {name: _primitive(name) for name in (*_ROUNDED, *_EXACT)}
    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(primitives, **disturbed))
        stack.enter_context(mock.patch.object(Doubled, "__add__", add_doubled))
        for module in (iteration, loops):
            stack.enter_context(
                mock.patch.object(module, "take_steps", _bounded(module.take_steps))
            )
        ends: dict[str, Any] = {
            "kernel_input": lambda array: _wrapped(load(array)),
            "store": store_disturbed,
        }
        stack.enter_context(mock.patch.multiple(numpy_device, **ends))
        yield


def _with_moved_inputs(call: Call) -> Call:
    """An external function can't be disturbed, nor can a conversion to float32. But other inputs
    make them round otherwise."""
    moved = {}
    for name, array in call.arrays.items():
        if is_inexact(array.dtype):
            moved[name] = array.copy()
            with np.errstate(all="ignore"):
                for part in parts(moved[name]):
                    if call.op.narrows and part.dtype == np.float64:
                        part *= 1 + _STEPS[_draws([part], part.shape)] * 2.0**-23
                    else:
                        part[...] = _disturbed(part, [part], is_sum=True)
    return call.with_arrays(moved)


def reaches(call: Call, measure: Callable[[Call], Array]) -> Iterator[Array]:
    """How far rounding can take each element of what `measure` computes on the `numpy` device.

    Each further run may widen it, so stop as soon as it is wide enough.
    """
    usual = measure(call).astype(complex)
    reach = np.zeros(usual.shape)
    is_opaque = call.op.calls_external or (call.op.narrows and call.working == np.float64)
    for seed in range(1, _RUNS + 1):
        try:
            with _disturbance(call, seed):
                found = measure(_with_moved_inputs(call) if is_opaque else call)
        except np.linalg.LinAlgError:
            found = np.full(usual.shape, np.inf)
        if found.shape != usual.shape:
            found = np.full(usual.shape, np.inf)
        with np.errstate(all="ignore"):
            gap = abs(found - usual)
            # Where the usual run isn't finite, infinite means that another one was.
            gap = np.where(np.isfinite(usual), gap, np.where(np.isfinite(found), np.inf, 0))
            reach = np.fmax(reach, _MARGIN * gap)
        yield reach
