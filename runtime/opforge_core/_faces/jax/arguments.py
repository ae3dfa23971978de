"""JAX's own kinds of argument: weak types, traced numbers, and 32 bits in place of 64."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import lax

from opforge_core import _C
from opforge_core._constants import ROLES
from opforge_core._dtypes import DType, is_held, kind_of, result_type
from opforge_core._faces.jax import primitive
from opforge_core._faces.jax.calls import Call, Narrowing, Output
from opforge_core._faces.jax.routines import check_fit
from opforge_core._faces.promotion import is_scalar
from opforge_core._faces.steps.blocks import number_dtype
from opforge_core._faces.steps.forms import leaves, mapped
from opforge_core._tables import Parameter

_TYPES = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
# The traced numbers that a `float`, `int` or `bool` parameter takes.
_ACCEPTED: dict[type, tuple[type, ...]] = {float: (float, int, bool), int: (int,), bool: (bool,)}


@dataclass(frozen=True, repr=False)
class Number:
    """A 0-d array that counts as a Python number: a traced parameter, or one with a weak type."""

    array: Any
    kind: type

    def __repr__(self) -> str:
        return f"a traced {self.kind.__name__}"


def stored(dtype: DType) -> DType:
    """What JAX keeps it in, which has 32 bits for 64 unless x64 is on."""
    kept: DType = jax.dtypes.canonicalize_dtype(dtype)
    return kept


def is_array(value: object) -> bool:
    """Of a dtype that opforge has."""
    is_any = isinstance(value, jax.Array | np.ndarray)
    return is_any and isinstance(dtype := value.dtype, np.dtype) and is_held(dtype)  # type: ignore[attr-defined]


def read_arguments(op: _C.Op, values: Sequence[Any]) -> list[Any]:
    """`values` has one for each parameter."""
    parameters = op._definition.parameters
    read = [
        _each(partial(_parameter if p.convert else _argument, op.__name__, p), p, value)
        for p, value in zip(parameters, values, strict=True)
    ]
    promoted = [index for index, parameter in enumerate(parameters) if _is_promoted(parameter)]

    def items() -> list[Any]:
        return [item for index in promoted for item in leaves(read[index])]

    def strong() -> list[DType]:
        return [item.dtype for item in items() if is_array(item) and not _weak_type(item)]

    def change(function: Callable[[Any], Any]) -> None:
        for index in promoted:
            read[index] = _each(function, parameters[index], read[index])

    if any(map(_weak_type, items())):
        if not jax.config.jax_enable_x64 and all(kind_of(each) not in "fc" for each in strong()):
            change(_in_32_bits)
        change(partial(_beside, op, strong()))
    return read


def _each(function: Callable[[Any], Any], parameter: Parameter, value: Any) -> Any:
    return mapped(function, value) if parameter.convert or parameter.is_list else function(value)


def _is_promoted(parameter: Parameter) -> bool:
    return not parameter.convert and ROLES[parameter.role] in ("shared", "real")


def _parameter(op_name: str, parameter: Parameter, item: Any) -> Any:
    if not isinstance(item := _unwrapped(item), jax.Array):
        return item
    is_number = not item.ndim and is_array(item)
    if is_number and not isinstance(item, jax.core.Tracer):
        return item.item()
    number = Number(item, _TYPES[kind_of(item.dtype)]) if is_number else None
    if (declared := _declared_type(parameter)) in _ACCEPTED:
        if number and number.kind in _ACCEPTED[declared]:
            return Number(item, declared)
        assert parameter.convert
        parameter.convert(number or item, 0)  # it refuses, in the op's own words
    if not number and isinstance(item, jax.core.Tracer):
        raise static_error(op_name, parameter.name)
    return number or np.asarray(item)


def _declared_type(parameter: Parameter) -> type:
    if is_scalar(parameter):
        return _TYPES[number_dtype(parameter).kind]
    return parameter.unchanged[0] if len(parameter.unchanged) == 1 else object


def _unwrapped(item: Any) -> Any:
    """jax.numpy also takes what stands for an array, such as a symbolic length."""
    if isinstance(item, jax.Array):
        return item
    is_wrapped = hasattr(type(item), "__jax_array__") or jax.export.is_symbolic_dim(item)
    return jax.numpy.asarray(item) if is_wrapped else item


def static_error(op_name: str, name: str) -> TypeError:
    return TypeError(
        f"{op_name}: {name!r} is traced, but its value must be known while JAX traces the call; "
        "pass a Python value, or list it in jax.jit's static_argnames"
    )


def _argument(op_name: str, parameter: Parameter, item: Any) -> Any:
    """NumPy's arrays get the dtype that JAX would give them, but no integer wraps."""
    if isinstance(item := _unwrapped(item), np.ma.MaskedArray):
        raise TypeError(f"{op_name}: argument {parameter.name!r} can't be a masked array")
    if not isinstance(item, np.ndarray | np.generic) or not is_array(np.asarray(item)):
        return item
    dtype = stored(item.dtype)
    if dtype.kind in "iu" and dtype != item.dtype:
        check_fit(np.asarray(item), dtype, op_name)
    if getattr(item, "weak_type", False):  # one of JAX's own literals
        return jax.numpy.asarray(item) if item.ndim else item.item()
    with np.errstate(over="ignore"):
        return np.asarray(item, dtype)


def _weak_type(item: Any) -> type | None:
    if isinstance(item, jax.Array):
        return _TYPES[kind_of(item.dtype)] if is_array(item) and item.weak_type else None
    return number_type(item)


def number_type(value: object) -> type | None:
    """JAX has subclasses of Python's numbers for its own literals."""
    if isinstance(value, np.generic):
        return None
    return next((kind for kind in (bool, int, float, complex) if isinstance(value, kind)), None)


def _in_32_bits(item: Any) -> Any:
    """A weak float as JAX has it, so that `nextafter` takes a step of that size."""
    if (kind := _weak_type(item)) not in (float, complex):
        return item
    if isinstance(item, jax.Array):
        return lax.convert_element_type(item, item.dtype)
    with np.errstate(over="ignore"):
        return np.asarray(item, stored(np.dtype(kind)))


def _beside(op: _C.Op, strong: Sequence[DType], item: Any) -> Any:
    """A weak array takes the precision of the strong ones, as a Python number does."""
    has_model = any(dtype.kind != "b" for dtype in strong)
    if not has_model or not isinstance(item, jax.Array) or not (kind := _weak_type(item)):
        return item
    if not item.ndim:
        return Number(item, kind)
    dtype = stored(result_type(*strong, kind()))
    if kind_of(dtype) == "c" and kind is not complex:
        dtype = np.finfo(dtype).dtype
    return cast_number(op, item, dtype, op._definition.compares_order)


def cast_number(op: _C.Op, array: Any, dtype: DType, compares: bool) -> Any:
    """No integer wraps. The step itself widens an array to a dtype that JAX lacks."""
    is_integer = array.dtype.kind in "iu" and dtype.kind in "iu"
    if array.dtype == dtype or stored(dtype) != dtype or (compares and is_integer):
        return array
    if is_integer and not np.can_cast(array.dtype, dtype):
        step = Narrowing.of(op.__name__, array.dtype.name)
        call = Call(step, array.ndim, (None,), (Output((), dtype.name),))
        return primitive.bind(call, [array])[0]
    return lax.convert_element_type(array, dtype)
