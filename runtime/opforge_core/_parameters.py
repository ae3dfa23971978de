"""Checking an op's non-tensor arguments, and freezing them so that backward can keep them."""

import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from opforge_core._C import Tensor


def _integer(value: Any, ndim: int = 0) -> int:
    if isinstance(value, bool | np.bool_):
        raise TypeError
    return operator.index(value)


def _integers(value: Any, ndim: int = 0) -> tuple[int, ...]:
    is_sequence = isinstance(value, tuple | list | range) or getattr(value, "ndim", 0) == 1
    return tuple(map(_integer, value)) if is_sequence else (_integer(value),)


def _boolean(value: Any, ndim: int) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError
    return bool(value)


def _number(value: Any, ndim: int = 0) -> complex:
    if isinstance(value, Tensor) and value.requires_grad:
        raise TypeError
    if isinstance(value, np.generic | np.ndarray | Tensor) and value.ndim == 0:
        value = value.item()
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, complex):
        return complex(value)
    raise TypeError


def _real(value: Any, ndim: int) -> float:
    number = _number(value)
    if isinstance(number, complex):
        raise TypeError
    return float(number)


def _axis(value: Any, ndim: int) -> int:
    axis = _integer(value)
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return axis % ndim


def _axes(value: Any, ndim: int) -> tuple[int, ...]:
    axes = tuple(_axis(axis, ndim) for axis in _integers(value))
    if len(set(axes)) < len(axes):
        raise ValueError(f"an axis is repeated in {value}")
    return axes


def _index_item(item: Any) -> object:
    if isinstance(item, slice):
        ends = (item.start, item.stop, item.step)
        return slice(*(None if end is None else operator.index(end) for end in ends))
    try:
        return item if item is None or item is ... else _integer(item)
    except TypeError:
        raise IndexError(
            f"an index is made of integers, slices, ... and None, not {type(item).__name__}"
        ) from None


def _index(value: Any, ndim: int) -> tuple[object, ...]:
    return tuple(map(_index_item, value if isinstance(value, tuple) else (value,)))


_CONVERTERS: dict[str, tuple[Callable[[Any, int], object], str]] = {
    "int": (_integer, "an int"),
    "float": (_real, "a real number"),
    "number": (_number, "a number"),
    "bool": (_boolean, "True or False"),
    "copy": (_boolean, "True or False"),
    "axis": (_axis, "an int"),
    "axes": (_axes, "an int or a tuple of ints"),
    "shape": (_integers, "an int or a tuple of ints"),
    "dtype": (lambda value, ndim: np.dtype(value), "a dtype"),
    "device": (lambda value, ndim: value, "a device"),  # the dispatcher has checked it
    "index": (_index, "an index"),
}


def converter(
    op: str, name: str, type_name: str, *, optional: bool
) -> Callable[[Any, int], object]:
    """A function of the value and of the operands' number of axes."""
    convert, expected = _CONVERTERS[type_name]

    def checked(value: Any, ndim: int) -> object:
        try:
            if value is None and type_name != "index":
                if optional:
                    return None
                raise TypeError
            return convert(value, ndim)
        except TypeError:
            raise TypeError(f"{op}: '{name}' must be {expected}, not {value!r}") from None
        except np.exceptions.AxisError as error:
            raise np.exceptions.AxisError(error.axis, error.ndim, op) from None  # type: ignore[arg-type]
        except ValueError as error:
            raise ValueError(f"{op}: {error}") from None

    return checked
