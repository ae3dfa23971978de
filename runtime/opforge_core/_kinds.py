"""The kinds that Python carries out. The dispatcher does their dtypes, out= and autograd."""

import pkgutil
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from opforge_core import _C, _layouts, _shapes
from opforge_core._C import Tensor
from opforge_core._numpy_device import array_as, element_states
from opforge_core._registration import builtin_op
from opforge_core._rules import cast, constant

if TYPE_CHECKING:
    from opforge_core._definition import Signature

Tensors = tuple[Tensor, ...]
Function = Callable[..., Any]
Runner = Callable[["Signature", str, Tensors, tuple[Any, ...]], Tensors]
Settings = Sequence[tuple[str, str]]  # each one's name and type


def runner(
    kind: str, name: str, settings: Settings, body: Function | None, function: str | None
) -> Runner | None:
    runners: dict[str, Runner] = {
        "view": partial(_view, body),
        "composite": partial(_composite, body),
        "external": partial(_external, body, function, settings),
        "scan": partial(_scan, settings),
    }
    return partial(_naming_errors, name, runners[kind]) if kind in runners else None


def _naming_errors(name: str, run: Runner, *call: Any) -> Tensors:
    try:
        return run(*call)
    except (ValueError, TypeError) as error:
        if type(error) in (ValueError, TypeError):
            error.args = (f"{name}: {error}",)
        raise


def _view(body: Any, signature: "Signature", device: str, operands: Tensors, values: Any) -> Tensors:
    return (body(*operands, *values),)


def _composite(
    body: Any, signature: "Signature", device: str, operands: Tensors, values: Any
) -> Tensors:
    def convert(tensor: Tensor, dtype: np.dtype[Any]) -> Tensor:
        return tensor if tensor.dtype == dtype else cast(tensor, dtype)

    working = [np.dtype(np.float32) if d == np.float16 else d for d in signature.operands]
    results = body(*map(convert, operands, working), *values)
    results = results if isinstance(results, tuple) else (results,)
    for result, dtype in zip(results, signature.results, strict=True):
        if not np.can_cast(result.dtype, dtype, "same_kind"):
            raise TypeError(f"its kernel gives {result.dtype}, but its entry declares {dtype}")
    return tuple(map(convert, results, signature.results))


def _external(
    shape_rule: Any,
    function: Any,
    settings: Settings,
    signature: "Signature",
    device: str,
    operands: Tensors,
    values: Any,
) -> Tensors:
    is_single = len(signature.results) == 1
    shapes = shape_rule(*operands, *values)
    shapes = [tuple(shape) for shape in ([shapes] if is_single else shapes)]
    if device == "meta":
        return tuple(_C.empty(s, d, device) for s, d in zip(shapes, signature.results, strict=True))
    arrays = list(map(array_as, operands, signature.operands))
    for array in arrays:
        array.flags.writeable = False
    keywords = {
        name: signature.dtype if type_name == "dtype" else value
        for (name, type_name), value in zip(settings, values, strict=True)
        if type_name != "device"
    }
    with np.errstate(all="ignore"):
        answers = pkgutil.resolve_name(function)(*arrays, **keywords)
        answers = [answers] if is_single else answers
        results = []
        for answer, shape, dtype in zip(answers, shapes, signature.results, strict=True):
            array = np.asarray(answer).astype(dtype, casting="same_kind", copy=False)
            if array.shape != shape:
                raise RuntimeError(f"{function} gave shape {array.shape}, not the rule's {shape}")
            is_fresh = array.base is None and array.flags.writeable
            results.append(_C.from_array(array if is_fresh else array.copy(), device))
    return tuple(results)


def _named(settings: Settings, values: Sequence[Any]) -> dict[str, Any]:
    return {name: value for (name, _), value in zip(settings, values, strict=True)}


def _scan(
    settings: Settings, signature: "Signature", device: str, operands: Tensors, values: Any
) -> Tensors:
    element, combine, finish, start = signature.kernels
    assert combine is not None
    parts = combine.inputs // 2
    inputs = operands[: element.inputs if element else parts]
    shape = reduce(_shapes.broadcast, (tensor.shape for tensor in inputs))
    options = _named(settings, values)
    if options["axis"] is None and len(shape) != 1:
        raise ValueError(f"needs an axis for a tensor with {len(shape)} axes")
    axis, initial = options["axis"] or 0, int(options.get("include_initial", False))
    shape = (*shape[:axis], shape[axis] + initial, *shape[axis + 1 :])
    states = [_C.empty(shape, dtype, device) for dtype in combine.dtypes[:parts]]
    if start and initial:
        start(*(_layouts.along(state, axis, slice(1)) for state in states))
    scanned = [_layouts.along(state, axis, slice(initial, None)) for state in states]
    element_states(element, inputs, scanned)
    _scan_in_place(combine, scanned, axis)
    if not finish and states[0].dtype == signature.results[0]:
        return (states[0],)
    results = tuple(_C.empty(shape, dtype, device) for dtype in signature.results)
    if finish:
        finish(*states, *operands[len(inputs) :], *results)
        return results
    return (_C.copy_into(results[0], states[0]),)


def _scan_in_place(combine: _C.Kernel, states: list[Tensor], axis: int) -> None:
    """Brent and Kung's scan: 2n combinations in vector loops, and a logarithmic rounding error."""
    length = states[0].shape[axis]

    def every_second(first: int, stop: int) -> list[Tensor]:
        return [_layouts.along(state, axis, slice(first, stop, 2)) for state in states]

    if length > 1:
        odd, later_even = every_second(1, length), every_second(2, length)
        combine(*every_second(0, length - 1), *odd, *odd)
        _scan_in_place(combine, odd, axis)
        combine(*every_second(1, length - 1), *later_even, *later_even)


def fold_gradient(
    kind: str, formula: Function, sources: list[str], tensors: list[str], settings: Settings
) -> Function:
    """Lets the formula of a reduction or scan see `grad` and `result` lined up with its operands."""

    def gradient(*arguments: Any) -> Tensor:
        named = dict(zip(sources, arguments, strict=False))
        values = arguments[len(sources) :]
        shapes = (named.get(name, named.get(f"{name}.shape")) for name in tensors)
        shape = reduce(_shapes.broadcast, (tensor.shape for tensor in shapes))  # type: ignore[union-attr]
        options = _named(settings, values)
        for name, tensor in named.items():
            if name.partition(":")[0].removesuffix(".shape") in ("grad", "result"):
                named[name] = _line_up(kind, tensor, shape, options)
        result = formula(*named.values(), *values)
        result = result if isinstance(result, Tensor) else constant(result, arguments[0])
        spread: Tensor = builtin_op("broadcast_to")(result, shape)
        return spread

    return gradient


def _line_up(kind: str, tensor: Tensor, shape: tuple[int, ...], options: dict[str, Any]) -> Tensor:
    axis = options["axis"]
    if kind == "scan":
        first = int(options.get("include_initial", False))
        return tensor[(*[slice(None)] * (axis or 0), slice(first, None))] if first else tensor
    kept = tuple(1 if axis is None or a in axis else length for a, length in enumerate(shape))
    reshaped: Tensor = builtin_op("reshape")(tensor, kept)
    return reshaped
