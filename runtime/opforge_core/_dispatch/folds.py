"""Scans without C loops, and the part of a gradient that reductions and scans have in common."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from opforge_core import _C, _shapes
from opforge_core._autograd.absence import term
from opforge_core._C import Tensor
from opforge_core._catalogue import core_op
from opforge_core._devices.folds import scan_on_plugin
from opforge_core._devices.numpy_device import element_states, positions
from opforge_core._tables import Function, Signature
from opforge_core._tensor import layouts

Tensors = tuple[Tensor, ...]
Settings = Sequence[tuple[str, str]]  # each one's name and type


def _named(settings: Settings, values: Sequence[Any]) -> dict[str, Any]:
    return {name: value for (name, _), value in zip(settings, values, strict=True)}


def scan(
    settings: Settings, signature: Signature, device: str, operands: Tensors, values: Any
) -> Tensors:
    """The dispatcher has checked the shapes and the axis."""
    options = _named(settings, values)
    element, combine, finish, start = signature.kernels
    assert combine is not None
    parts = combine.inputs // 2
    inputs = operands[: element.inputs if element else parts]
    shape = reduce(_shapes.broadcast, (tensor.shape for tensor in inputs))
    axis, initial = options["axis"] or 0, int(options.get("include_initial", False))
    if scanned_at_once := scan_on_plugin(signature, operands, shape, axis, initial):
        return scanned_at_once
    if element and element.inputs > len(inputs):
        inputs = (*inputs, positions(shape, 1 << axis, device))
    shape = (*shape[:axis], shape[axis] + initial, *shape[axis + 1 :])
    states = [_C.empty(shape, dtype, device) for dtype in combine.dtypes[:parts]]
    if start and initial:
        start(*(layouts.along(state, axis, slice(1)) for state in states))
    scanned = [layouts.along(state, axis, slice(initial, None)) for state in states]
    element_states(element, inputs, scanned)
    _scan_in_place(combine, scanned, axis)
    if not finish and states[0].dtype == signature.results[0]:
        return (states[0],)
    results = tuple(_C.empty(shape, dtype, device) for dtype in signature.results)
    if finish:
        scalars = operands[len(operands) - (finish.inputs - parts) :]
        finish(*states, *scalars, *results)
        return results
    return (_C.copy_into(results[0], states[0]),)


def _scan_in_place(combine: Function, states: list[Tensor], axis: int) -> None:
    """Brent and Kung's scan, with the same tree as src/loops/scan.h."""
    length = states[0].shape[axis]

    def every_second(first: int, stop: int) -> list[Tensor]:
        return [layouts.along(state, axis, slice(first, stop, 2)) for state in states]

    if length > 1:
        odd, later_even = every_second(1, length), every_second(2, length)
        combine(*every_second(0, length - 1), *odd, *odd)
        _scan_in_place(combine, odd, axis)
        combine(*every_second(1, length - 1), *later_even, *later_even)


def gradient(
    kind: str, formula: Function, sources: list[str], tensors: list[str], settings: Settings
) -> Function:
    """Lets a formula see `grad` and `result` lined up with the operands, and spreads its value."""

    stems = [name.partition(":")[0].removesuffix(".shape") for name in sources]
    operands = [i for i, stem in enumerate(stems) if stem in tensors]
    folded = [i for i, stem in enumerate(stems) if stem in ("grad", "result")]

    def lined_up(*arguments: Any) -> Any:
        shape = reduce(_shapes.broadcast, [arguments[i].shape for i in operands])
        options, changed = _named(settings, arguments[len(sources) :]), list(arguments)
        for i in folded:
            changed[i] = term(_line_up(kind, arguments[i], shape, options), arguments[i])
        result = formula(*changed)
        if isinstance(result, tuple):  # of a formula for several arguments
            return tuple(_spread(each, shape) for each in result)
        return _spread(result, shape)

    return lined_up


def _spread(gradient: Any, shape: tuple[int, ...]) -> Any:
    is_smaller = isinstance(gradient, Tensor) and gradient.shape != shape
    return term(core_op("broadcast_to")(gradient, shape), gradient) if is_smaller else gradient


def _line_up(kind: str, tensor: Tensor, shape: tuple[int, ...], options: dict[str, Any]) -> Tensor:
    axis = options["axis"]
    if kind == "scan":
        first = int(options.get("include_initial", False))
        return tensor[(*[slice(None)] * (axis or 0), slice(first, None))] if first else tensor
    kept = tuple(1 if axis is None or a in axis else length for a, length in enumerate(shape))
    lined_up: Tensor = tensor if tensor.shape == kept else core_op("reshape")(tensor, kept)
    return lined_up
