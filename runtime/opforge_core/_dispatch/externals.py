"""What src/dispatch/external.c leaves to Python: rare answers, `meta`, and plug-ins."""

import math
import pkgutil
import sys
from collections.abc import Sequence
from contextvars import Context, ContextVar
from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._devices.interface import View
from opforge_core._devices.memory import view_of
from opforge_core._devices.portable import PORTABLE
from opforge_core._devices.registry import loaded
from opforge_core._dtypes import converted, is_foreign, is_held, working_dtype
from opforge_core._tables import Definition, Function, Signature
from opforge_core._tensor.lists import TensorList
from opforge_core._tensor.rules import as_dtype

Shape = tuple[Any, ...]  # None stands for a length that depends on values
Tensors = tuple[Tensor, ...]

# Widening would gain these nothing, and would copy a whole table to look up one row.
_ONLY_MOVE_ELEMENTS = {
    "opforge_core._C.concatenate",
    "opforge_core._externals.arrays.repeat",
    "opforge_core._externals.arrays.roll",
    "opforge_core._externals.arrays.stack",
    "opforge_core._externals.arrays.tile",
    "opforge_core._externals.indexing.last_written",
    "opforge_core._externals.indexing.put",
    "opforge_core._externals.indexing.take",
    "opforge_core._externals.indexing.take_along_axis",
    "opforge_core._externals.scattering.last_scattered",
    "opforge_core._externals.scattering.scatter",
}


def external_function(definition: Definition) -> Function:
    """One of NumPy's comes without its search for overrides, since it will get plain ndarrays."""
    function: Function = pkgutil.resolve_name(definition.facts.function)
    return vars(function)["__wrapped__"] if type(function) is type(np.stack) else function


def call_widened(
    definition: Definition, function: Function, arguments: Sequence[Any], settings: Sequence[Any]
) -> Any:
    """In a foreign dtype, NumPy's functions fail, or round at every step: 1,000 ones sum to 256.

    So the function gets the working dtype, or float64 if it has no arrays, and its answer is
    rounded once.
    """
    keywords = dict(zip(definition.keywords, settings, strict=True))
    for name, value in keywords.items():
        if isinstance(value, np.dtype):
            keywords[name] = working_dtype(value) if arguments else np.dtype(np.float64)
    if definition.facts.function not in _ONLY_MOVE_ELEMENTS:
        arguments = list(map(_widened, arguments))
    return function(*arguments, **keywords)


def _widened(argument: Any) -> Any:
    if isinstance(argument, tuple):
        return tuple(map(_widened, argument))
    if argument is None or not is_foreign(argument.dtype):
        return argument
    array = converted(argument, working_dtype(argument.dtype))
    array.flags.writeable = False
    return array


def quiet_errstate() -> tuple[ContextVar[Any], object]:
    """The context variable in which NumPy keeps its error state, and the value that ignores all."""
    context = Context()
    context.run(np.seterr, all="ignore")
    (setting,) = context.items()
    return setting


def _dtypes(signature: Signature, shapes: Sequence[Shape]) -> Sequence[np.dtype[Any]]:
    """An op with a length declares one for all its results."""
    return signature.results if signature.results[1:] else signature.results * len(shapes)


def checked_shapes(
    definition: Definition, signature: Signature, operands: Tensors, answer: Any
) -> tuple[Shape, ...]:
    """One for each result, from what the op's shape rule gave."""
    is_single = definition.result_count == 1 and definition.length is None
    shapes = tuple(map(tuple, [answer] if is_single else answer))
    if definition.facts.compares_order and signature.dtype.kind == "f":
        if all(operand.dtype.kind in "biu" for operand in operands):
            raise TypeError(
                "no dtype holds both uint64 and a signed integer; convert one with astype"
            )
    for shape, dtype in zip(shapes, _dtypes(signature, shapes), strict=True):
        # NumPy's own sizes can wrap, and crash it.
        if math.prod(filter(None, shape)) * dtype.itemsize > sys.maxsize:
            raise ValueError(f"a result of shape {shape} is too large")
    return shapes


def fresh_array(answer: Any, dtype: np.dtype[Any]) -> npt.NDArray[Any]:
    array = np.asarray(answer)
    if is_foreign(dtype) and array.dtype != dtype:
        if array.dtype.kind == "c" or not is_held(array.dtype):
            array = array.astype(np.float64, casting="same_kind")  # which refuses a complex one
        return converted(array, dtype)
    array = array.astype(dtype, casting="same_kind", copy=False)
    return array if array.base is None and array.flags.writeable else array.copy()


def check_result_shape(result: Tensor, rule: Shape) -> None:
    pairs = zip(result.shape, rule, strict=False)
    if result.ndim != len(rule) or any(wanted not in (None, n) for n, wanted in pairs):
        raise RuntimeError(f"the function gave shape {result.shape}, not the rule's {rule}")


def empty_results(signature: Signature, device: str, shapes: Sequence[Shape]) -> Tensors:
    if any(None in shape for shape in shapes):
        raise ValueError(f"the result's shape depends on values, which {device} tensors don't have")
    pairs = zip(shapes, _dtypes(signature, shapes), strict=True)
    return tuple(_C.empty(shape, dtype, device) for shape, dtype in pairs)


def detached_as(tensor: Tensor, dtype: np.dtype[Any]) -> Tensor:
    return as_dtype(tensor.data, dtype)


def _views(argument: Tensor | Tensors | None) -> View | tuple[View, ...] | None:
    if isinstance(argument, tuple):
        return tuple(map(view_of, argument))
    return None if argument is None else view_of(argument)


def _delivered(value: Tensor, dtype: np.dtype[Any], rule: Shape, operands: list[Tensor]) -> Tensor:
    """As a function's answer would be: of the op's shape and dtype, and in memory of its own."""
    check_result_shape(value, rule)
    is_shared = any(value._storage is operand._storage for operand in operands)
    if value.dtype == dtype and value._contiguous and not (is_shared or value._readonly):
        return value.data
    return _C.copy_into(_C.empty(value.shape, dtype, value.device), value)


def _by_formula(
    formula: Function,
    signature: Signature,
    shapes: Sequence[Shape],
    arguments: Sequence[Tensor | Tensors | None],
    settings: Sequence[object],
) -> Tensors:
    given = [TensorList(each) if isinstance(each, tuple) else each for each in arguments]
    operands = [x for each in given if each is not None for x in _several(each)]
    values = zip(_several(formula(*given, *settings)), signature.results, shapes, strict=True)
    results: list[Tensor] = []
    for value, dtype, rule in values:
        results.append(_delivered(value, dtype, rule, operands + results))
    return tuple(results)


def _several(value: Tensor | Tensors) -> Tensors:
    return value if isinstance(value, tuple) else (value,)


def external_on_plugin(
    definition: Definition,
    signature: Signature,
    device: str,
    shapes: Sequence[Shape],
    arguments: Sequence[Tensor | Tensors | None],
    settings: Sequence[object],
) -> Tensors:
    keywords = dict(zip(definition.keywords, settings, strict=True))
    function = loaded[device].function(definition.facts.name)
    if function is None and (formula := definition.facts.portable):
        return _by_formula(formula, signature, shapes, arguments, settings)
    if function is None:
        return (PORTABLE[definition.facts.function](*arguments, **keywords),)
    results = empty_results(signature, device, shapes)
    function(*map(_views, arguments), **keywords, out=tuple(map(view_of, results)))
    return results
