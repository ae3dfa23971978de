"""Results don't depend on how the operands lie in memory."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from opforge_testing.calls import Call, require_form, require_identical
from opforge_testing.checks.value_verdicts import check_results
from opforge_testing.checks.values import ordinary_expectations
from opforge_testing.description import Array, DType, Op
from opforge_testing.inputs.cases import pointwise_calls
from opforge_testing.inputs.samples import Sampler
from opforge_testing.oracles.expectation import Expectation
from opforge_testing.sharing import for_each_dtype

_SHAPE = (35, 67)  # several of the driver's blocks, and no multiple of a vector
_NUMPY_POINTS = 128


def strided(array: Array) -> Array:
    wide = np.zeros((*array.shape, 3), array.dtype)
    wide[..., 1] = array
    return wide[..., 1]


def reversed_(array: Array) -> Array:
    return np.flip(np.flip(array).copy()) if array.ndim else array


def transposed(array: Array) -> Array:
    return array.T.copy().T


_LAYOUTS: dict[str, Callable[[Array], Array]] = {
    "strided": strided,
    "reversed": reversed_,
    "transposed": transposed,
}


def check_layouts(op: Op, dtype: DType, device: str) -> None:
    pointwise = _in_matrices(op, dtype)
    if pointwise and device == "numpy" and _is_slow_repeat(op, dtype):
        return
    for matrices in pointwise:
        _check_elementwise(matrices[device == "numpy"], device)
    for expectation, repeated in [] if pointwise else _on_whole_tensors(op, dtype):
        _check_whole(expectation, repeated, device)


def _is_slow_repeat(op: Op, dtype: DType) -> bool:
    """The `numpy` device lays out every dtype alike, and takes seconds over a long loop."""
    return dtype != np.float64 and np.dtype(np.float64) in op.declared_dtypes and op.has_long_loop


@for_each_dtype
def _in_matrices(op: Op, dtype: DType) -> list[tuple[Call, Call]]:
    return list(map(_filled, pointwise_calls(op, dtype)))


def _filled(call: Call) -> tuple[Call, Call]:
    """The call on a matrix of points from the whole range, special ones among them.

    The second is for `numpy`, which has no vector body and tail, and is slow on rare values.
    """
    sampler = Sampler(call.op.name, "layouts")
    dtypes = [array.dtype for array in call.arrays.values()]
    ranged = sampler.whole_range(dtypes, [None] * len(dtypes))
    columns = list(map(np.concatenate, zip(ranged, sampler.special(dtypes), strict=True)))
    if call.op.has_while:  # outside the domain it may run to its cap, in every call
        columns = list(map(sampler.confined, columns, map(call.op.domain.get, call.arrays)))
    rows = sampler.random.integers(len(columns[0]), size=_SHAPE)
    few = sampler.random.choice(rows.ravel()[:_NUMPY_POINTS], _SHAPE)
    points = call.with_arrays(dict(zip(call.arrays, columns, strict=True)))
    return points.at(rows), points.at(few)


def _check_elementwise(call: Call, device: str) -> None:
    expected = call.run(device)

    def compare(what: str, arrays: dict[str, Array], wanted: list[Array]) -> None:
        changed = call.with_arrays(arrays)
        require_identical(changed, f"result for {what} input", device, wanted, changed.run(device))

    for what, layout in _LAYOUTS.items():
        compare(what, {name: layout(array) for name, array in call.arrays.items()}, expected)
        if len(call.arrays) > 1:
            for name, array in call.arrays.items():
                compare(f"one {what}", {name: layout(array)}, expected)
    pieces: dict[str, Any] = {
        "0-d": np.s_[3, 5, ...],
        "empty": np.s_[:0],
        "shifted": np.s_[2, 1:],
        "single": np.s_[4, :1],
    }
    for what, piece in pieces.items():
        arrays = {name: array[piece] for name, array in call.arrays.items()}
        compare(what, arrays, [result[piece] for result in expected])
        part = call.with_arrays(arrays)
        for inferred, result in zip(
            part.invoke("meta", part.tensors("meta")), expected, strict=True
        ):
            require_form(part, "the result", "meta", (result[piece].shape, result.dtype), inferred)
    for name, array in call.arrays.items():
        for small in (array[0], array[:, :1], array[1, 1, ...]):
            spread = np.broadcast_to(small, _SHAPE)
            wanted = call.with_arrays({name: spread.copy()}).run(device)
            compare("broadcast", {name: spread}, wanted)
            if len(call.arrays) > 1:
                compare("smaller", {name: small}, wanted)


@for_each_dtype
def _on_whole_tensors(op: Op, dtype: DType) -> list[tuple[Expectation, Expectation | None]]:
    return [(each, _repeated(each.call)) for each in ordinary_expectations(op, dtype)]


def _repeated(call: Call) -> Expectation | None:
    """With the first row broadcast."""
    if not 0 < call.size <= 16 or call.is_prepared or not all(a.ndim for a in call.arrays.values()):
        return None
    spread = {n: np.broadcast_to(array[:1], array.shape) for n, array in call.arrays.items()}
    return Expectation(replace(call.with_arrays(spread), is_ordinary=False))


def _check_whole(expectation: Expectation, repeated: Expectation | None, device: str) -> None:
    """The order of a fold may follow the strides, so these are held to the usual tolerance."""
    call = expectation.call
    for what, layout in _LAYOUTS.items():
        changed = call.with_arrays({name: layout(array) for name, array in call.arrays.items()})
        check_results(expectation, device, changed.run(device), f" for {what} input")
    if repeated:
        with suppress(np.linalg.LinAlgError):  # equal rows make a matrix singular
            check_results(repeated, device, repeated.call.run(device), " for broadcast input")
