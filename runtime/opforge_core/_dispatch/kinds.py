"""The kinds that Python carries out. The dispatcher does their dtypes, out= and autograd."""

import math
import pkgutil
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.linalg import LinAlgError

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._devices.memory import view_of
from opforge_core._devices.numpy_device import array_as
from opforge_core._devices.portable import PORTABLE
from opforge_core._devices.registry import loaded
from opforge_core._dispatch.folds import Function, Settings, Tensors, scan
from opforge_core._tensor.rules import as_dtype, cast, working_dtype

if TYPE_CHECKING:
    from opforge_core._tables import Facts, Signature

Runner = Callable[["Signature", str, Tensors, tuple[Any, ...]], Tensors]
_resolve = cache(pkgutil.resolve_name)


def runner(
    facts: "Facts", settings: Settings, body: Function | None, function: str | None
) -> Runner | None:
    runners: dict[str, Runner] = {
        "view": partial(_view, body),
        "composite": partial(composite, body),
        "external": partial(_external, facts, body, function, settings),
        "scan": partial(scan, settings),
    }
    run = runners.get(facts.kind)
    return None if run is None else partial(naming_errors, facts.name, run)


def naming_errors(name: str, run: Callable[..., Tensors], *call: Any) -> Tensors:
    try:
        return run(*call)
    except (ValueError, TypeError, IndexError) as error:
        is_named = str(error).startswith(f"{name.lstrip('_')}: ")
        if type(error) in (ValueError, TypeError, IndexError, LinAlgError) and not is_named:
            error.args = (f"{name.lstrip('_')}: {error}",)
        raise


def _view(
    body: Any, signature: "Signature", device: str, operands: Tensors, values: Any
) -> Tensors:
    return (body(*operands, *values),)


def composite(
    body: Any, signature: "Signature", device: str, operands: Tensors, values: Any
) -> Tensors:
    results = body(*map(as_dtype, operands, map(working_dtype, signature.operands)), *values)
    results = results if isinstance(results, tuple) else (results,)
    storages, fresh = [operand._storage for operand in operands], []
    for result, dtype in zip(results, signature.results, strict=True):
        if result.dtype != dtype and not np.can_cast(result.dtype, dtype, "same_kind"):
            raise TypeError(f"its kernel gives {result.dtype}, but its entry declares {dtype}")
        # Only a view may share memory with its argument, or with another result.
        if result.dtype != dtype or result._storage in storages or result._readonly:
            result = cast(result, dtype)
        fresh.append(result)
        storages.append(result._storage)
    return tuple(fresh)


def _external(
    facts: "Facts",
    shape_rule: Any,
    function: Any,
    settings: Settings,
    signature: "Signature",
    device: str,
    operands: Tensors,
    values: Any,
) -> Tensors:
    is_single = len(signature.results) == 1
    shapes, keywords = shape_rule(*operands, *values), keywords_of(settings, values, signature)

    def compute(callee: Function, arguments: Sequence[Any], **more: Any) -> Any:
        answers = callee(*arguments, **keywords, **more)
        return [answers] if is_single else answers

    return external(
        facts, function, compute, [shapes] if is_single else shapes, signature, device, operands
    )


def keywords_of(settings: Settings, values: Any, signature: "Signature") -> dict[str, Any]:
    keywords = {}
    for (name, type_name), value in zip(settings, values, strict=True):
        if type_name != "device":
            keywords[name] = signature.dtype if type_name == "dtype" else value
    return keywords


def external(
    facts: "Facts",
    function: str,
    compute: Function,
    shapes: Sequence[Any],
    signature: "Signature",
    device: str,
    operands: Tensors,
) -> Tensors:
    """`compute` calls a function on the operands, in whatever form, and lists what it gives."""
    forms = list(zip(map(tuple, shapes), signature.results, strict=True))
    if facts.compares_order and signature.dtype.kind == "f":
        if all(operand.dtype.kind in "biu" for operand in operands):
            raise TypeError(
                "no dtype holds both uint64 and a signed integer; convert one with astype"
            )
    for shape, dtype in forms:  # NumPy's own sizes can wrap, and crash it
        if math.prod(filter(None, shape)) * dtype.itemsize > sys.maxsize:
            raise ValueError(f"a result of shape {shape} is too large")
    if device == "meta":
        if any(None in shape for shape, _ in forms):
            raise ValueError("the result's shape depends on values, which meta tensors don't have")
        return tuple(_C.empty(shape, dtype, device) for shape, dtype in forms)
    if device in loaded and operands:  # what is made from nothing is made here, and uploaded
        operands = tuple(map(_converted, operands, signature.operands))
        if portable := PORTABLE.get((facts.pack, facts.name)):
            return tuple(compute(portable, operands))
        made = tuple(_C.empty(shape, dtype, device) for shape, dtype in forms)
        views = list(map(view_of, operands))
        compute(loaded[device].function(facts.name), views, out=tuple(map(view_of, made)))
        return made
    arrays = list(map(array_as, operands, signature.operands))
    for array in arrays:
        array.setflags(write=False)
    results = []
    with np.errstate(all="ignore"):
        for answer, (shape, dtype) in zip(compute(_resolve(function), arrays), forms, strict=True):
            array = np.asarray(answer).astype(dtype, casting="same_kind", copy=False)
            if array.shape != shape and not _fits(array.shape, shape):
                raise RuntimeError(f"the function gave shape {array.shape}, not the rule's {shape}")
            is_fresh = array.base is None and array.flags.writeable
            results.append(_C.from_array(array if is_fresh else array.copy(), device))
    return tuple(results)


def _converted(tensor: Tensor, dtype: np.dtype[Any]) -> Tensor:
    return as_dtype(tensor.data, dtype)


def _fits(shape: tuple[int, ...], rule: tuple[int | None, ...]) -> bool:
    pairs = zip(shape, rule, strict=False)
    return len(shape) == len(rule) and all(wanted in (None, n) for n, wanted in pairs)
