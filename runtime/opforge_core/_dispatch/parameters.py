"""Checking an op's non-tensor arguments, and freezing them so that backward can keep them."""

import numbers
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._dtypes import NUMPY_DTYPES, kind_of, read_dtype

_UNKNOWN_INDICES = np.dtype(np.int64, metadata={"device": "meta"})  # fit only to infer a shape
_PLAIN_ENDS = frozenset([int, type(None)])
_BOOLS = (bool, np.bool_)


def _integer(value: Any, ndim: int = 0) -> int:
    if type(value) in _BOOLS:
        raise TypeError
    return operator.index(value)


def _integers(value: Any, ndim: int = 0) -> tuple[int, ...]:
    if type(value) is tuple:
        return tuple(map(_integer, value))
    if isinstance(value, np.ndarray | Tensor) and value.ndim == 1:
        if value.dtype.kind in "iu":
            return tuple(value.tolist())
        value = value.tolist()
    is_sequence = isinstance(value, tuple | list | range)
    return tuple(map(_integer, value)) if is_sequence else (_integer(value),)


def _boolean(value: Any, ndim: int) -> bool:
    is_passed_on = isinstance(value, Tensor) and not value.ndim and value.dtype == bool
    if type(value) not in _BOOLS and not is_passed_on:  # as a formula does with its own parameter
        raise TypeError
    return bool(value)


def _number(value: Any, ndim: int = 0) -> complex:
    if type(value) is int or type(value) is float:
        return value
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


def _core_axis(value: Any, ndim: int) -> int | tuple[int, ...]:
    """Each tensor has its own rank, so the call checks the range."""
    if not (axes := _integers(value)):
        raise ValueError("'axis' must name at least one axis")
    return axes if axes[1:] else axes[0]


def _text(value: Any, ndim: int) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _plain(value: Any, ndim: int = 0) -> object:
    if isinstance(value, tuple | list | range):
        return tuple(map(_plain, value))
    return value if value is None or isinstance(value, bool | str) else _number(value)


def _choice(name: str, choices: Sequence[object], value: Any, ndim: int) -> object:
    plain = _plain(value)
    if plain not in choices:
        raise ValueError(f"'{name}' must be {_listed(choices)}, not {value!r}")
    return choices[choices.index(plain)]


def _listed(choices: Sequence[object]) -> str:
    return f"one of {', '.join(map(repr, choices))}"


def _index_item(item: Any) -> object:
    if isinstance(item, slice):
        ends = (item.start, item.stop, item.step)
        if _PLAIN_ENDS.issuperset(map(type, ends)):
            return item
        return slice(*(None if end is None else operator.index(end) for end in ends))
    if item is None or item is ... or type(item) is int:
        return item
    if isinstance(item, Tensor) and item.device == "meta" and item.dtype.kind in "iu":
        return np.zeros(item.shape, _UNKNOWN_INDICES)
    try:
        # A copy, since backward keeps it.
        array = np.array(_C.to_array(item) if isinstance(item, Tensor) else item)
    except (TypeError, ValueError) as error:
        raise IndexError(f"this {type(item).__name__} can't be an index: {error}") from None
    if array.dtype == bool:
        return array
    if hasattr(item, "__index__") and not array.ndim and kind_of(array.dtype) not in "fc":
        return operator.index(item)
    if array.dtype.kind not in "iu" and (array.size or not isinstance(item, list | tuple)):
        what = f"{array.dtype} values" if array.ndim else type(item).__name__
        raise IndexError(
            "an index is made of integers, slices, ..., None, and integer or bool tensors, "
            f"not {what}"
        )
    if array.dtype == np.uint64:
        array = np.minimum(array, 2**63 - 1)  # a cast would make a huge index a valid negative one
    return array.astype(np.int64, copy=False)


def index_key(value: Any, ndim: int = 0) -> tuple[object, ...]:
    return tuple(map(_index_item, value if isinstance(value, tuple) else (value,)))


def _indices(value: Any, ndim: int) -> tuple[object, ...]:
    """As an index, a list would be one array, and None a new axis."""
    if not isinstance(value, tuple | list):
        raise TypeError
    return tuple(slice(None) if item is None else _index_item(item) for item in value)


_CONVERTERS: dict[str, tuple[Callable[[Any, int], object], str]] = {
    "int": (_integer, "an int"),
    "float": (_real, "a real number"),
    "number": (_number, "a number"),
    "bool": (_boolean, "True or False"),
    "copy": (_boolean, "True or False"),
    "axis": (_axis, "an int"),
    "axes": (_axes, "an int or a tuple of ints"),
    "core_axis": (_core_axis, "an int or a tuple of ints"),
    "shape": (_integers, "an int or a tuple of ints"),
    "ints": (_integers, "an int or a tuple of ints"),
    "str": (_text, "a string"),
    "value": (_plain, "a number, a string, None or a tuple of such"),
    "dtype": (lambda value, ndim: read_dtype(value), "a dtype"),
    "device": (lambda value, ndim: value, "a device"),  # the dispatcher has checked it
    "index": (index_key, "an index"),
    "indices": (_indices, "a list or tuple with an index for each leading axis"),
}

# The exact types whose values those converters return as they are, so the dispatcher skips them.
UNCHANGED: dict[str, tuple[type, ...]] = {
    "int": (int,),
    "float": (float,),
    "number": (int, float),
    "bool": (bool,),
    "copy": (bool,),
    "shape": (tuple,),
    "ints": (tuple,),
    "str": (str,),
    "value": (int, float, bool, str, tuple),
    "dtype": tuple(map(type, reversed(NUMPY_DTYPES))),
    "device": (str,),
}


def converter(
    op: str, name: str, type_name: str, choices: Sequence[object], optional: bool
) -> Callable[[Any, int], object]:
    """A function of the value and of the operands' number of axes."""
    chosen = partial(_choice, name, choices), _listed(choices)
    convert, expected = chosen if choices else _CONVERTERS[type_name]

    def checked(value: Any, ndim: int) -> object:
        try:
            if value is None and type_name not in ("index", "value") and None not in choices:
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
