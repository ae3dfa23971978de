"""JAX's own kinds of argument: weak types, traced numbers, and 32 bits in place of 64."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import lax

from opforge_core import _C
from opforge_core._constants import ROLES
from opforge_core._dtypes import DType, is_held, kind_of, result_type
from opforge_core._faces.jax.routines import check_fit
from opforge_core._faces.steps.forms import leaves, mapped
from opforge_core._tables import Parameter

_TYPES = {"b": bool, "i": int, "u": int, "f": float, "c": complex}


@dataclass(frozen=True, repr=False)
class Number:
    """A 0-d array that counts as a Python number: a traced parameter, or one with a weak type."""

    array: Any

    @property
    def kind(self) -> type:
        return _TYPES[kind_of(self.array.dtype)]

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
    pairs = [
        (p, _each(partial(_parameter if p.convert else _argument, op.__name__, p), p, value))
        for p, value in zip(op._definition.parameters, values, strict=True)
    ]
    promoted = [item for p, value in pairs if _is_promoted(p) for item in leaves(value)]
    if not any(map(_weak_type, promoted)):
        return [value for _, value in pairs]
    strong = [item.dtype for item in promoted if is_array(item) and not _weak_type(item)]
    return [
        _each(partial(_weak, strong), p, value) if _is_promoted(p) else value for p, value in pairs
    ]


def _each(function: Any, parameter: Parameter, value: Any) -> Any:
    return mapped(function, value) if parameter.convert or parameter.is_list else function(value)


def _is_promoted(parameter: Parameter) -> bool:
    return not parameter.convert and ROLES[parameter.role] in ("shared", "real")


def _parameter(op_name: str, parameter: Parameter, item: Any) -> Any:
    if not isinstance(item, jax.Array):
        return item
    if not isinstance(item, jax.core.Tracer):
        return np.asarray(item) if item.ndim else item.item()
    if item.ndim or not is_array(item):
        raise static_error(op_name, parameter.name)
    return Number(item)


def static_error(op_name: str, name: str) -> TypeError:
    return TypeError(
        f"{op_name}: {name!r} is traced, but its value must be known while JAX traces the call; "
        "pass a Python value, or list it in jax.jit's static_argnames"
    )


def _argument(op_name: str, parameter: Parameter, item: Any) -> Any:
    """NumPy's arrays get the dtype that JAX would give them, but no integer wraps."""
    if isinstance(item, np.ma.MaskedArray):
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


def _weak(strong: Sequence[DType], item: Any) -> Any:
    """A weak operand takes the precision of the others, as far as they are of its kind."""
    if not (kind := _weak_type(item)):
        return item
    is_traced = isinstance(item, jax.Array)
    has_model = any(kind is int or kind_of(dtype) in "fc" for dtype in strong)
    if not has_model and not jax.config.jax_enable_x64:
        # It is a 32-bit number, as JAX has it, and so `nextafter` takes a step of that size.
        if is_traced or kind in (bool, int):
            return item
        with np.errstate(over="ignore"):
            return np.asarray(item, stored(np.dtype(kind)))
    if not is_traced:
        return item
    if not item.ndim:
        return Number(item)
    common = stored(result_type(*strong, kind()))
    if kind_of(common) not in "fc":
        return item
    return lax.convert_element_type(
        item, common if kind is complex else jax.numpy.finfo(common).dtype
    )
