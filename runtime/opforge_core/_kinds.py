"""The kinds that Python carries out. The dispatcher does their dtypes, out= and autograd."""

import pkgutil
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._folds import Function, Settings, Tensors, scan
from opforge_core._numpy_device import array_as
from opforge_core._rules import cast

if TYPE_CHECKING:
    from opforge_core._definition import Signature

Runner = Callable[["Signature", str, Tensors, tuple[Any, ...]], Tensors]


def runner(
    kind: str, name: str, settings: Settings, body: Function | None, function: str | None
) -> Runner | None:
    runners: dict[str, Runner] = {
        "view": partial(_view, body),
        "composite": partial(_composite, body),
        "external": partial(_external, body, function, settings),
        "scan": partial(scan, settings),
    }
    return partial(_naming_errors, name, runners[kind]) if kind in runners else None


def _naming_errors(name: str, run: Runner, *call: Any) -> Tensors:
    try:
        return run(*call)
    except (ValueError, TypeError) as error:
        if type(error) in (ValueError, TypeError):
            error.args = (f"{name.lstrip('_')}: {error}",)
        raise


def _view(
    body: Any, signature: "Signature", device: str, operands: Tensors, values: Any
) -> Tensors:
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
    # Only a view may share memory with its argument, or with another result.
    fresh: list[Tensor] = []
    for result, dtype in zip(results, signature.results, strict=True):
        is_shared = any(result._storage is other._storage for other in (*operands, *fresh))
        fresh.append(
            cast(result, dtype) if is_shared or result._readonly else convert(result, dtype)
        )
    return tuple(fresh)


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
