"""What NumPy's own ufuncs and functions do with a tensor."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from opforge_core._C import Tensor
from opforge_core._catalogue import op_members
from opforge_core._dtypes import kind_of
from opforge_core._faces.numpy_operators import is_from_operator

Function = Callable[..., Any]

# `ndarray + tensor` arrives as np.add. The tensor's side computes it, and keeps the gradient.
_REFLECTED: dict[np.ufunc, str] = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.divide: "__rtruediv__",
    np.floor_divide: "__rfloordiv__",
    np.remainder: "__rmod__",
    np.power: "__rpow__",
    np.matmul: "__rmatmul__",
    np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__",
    np.bitwise_xor: "__rxor__",
    np.left_shift: "__rlshift__",
    np.right_shift: "__rrshift__",
    np.equal: "__eq__",
    np.not_equal: "__ne__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
}
_STANDARD_KEYWORDS = {"ddof": "correction"}
_signature = functools.cache(inspect.signature)


def _as_arrays(value: Any) -> Any:
    """Read-only ones, since autograd can't see a write through an array."""
    if isinstance(value, Tensor):
        array = value.numpy()
        array.flags.writeable = False
        return array
    if type(value) is dict:
        return {name: _as_arrays(item) for name, item in value.items()}
    return type(value)(map(_as_arrays, value)) if type(value) in (list, tuple) else value


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    is_operator = is_from_operator()
    written = (*options.get("out", ()), *inputs[: method == "at"])
    if any(isinstance(target, Tensor) for target in written):
        raise TypeError(
            f"the ufunc {ufunc.__name__} can't write to a tensor; use an op's out=, or .numpy()"
        )
    if method == "__call__" and not options and ufunc in _REFLECTED:
        left, right = inputs
        if isinstance(left, np.ndarray | np.generic) and kind_of(left.dtype) in "biufc":
            # NumPy's own ufunc gives an array, wherever an array can stand for the tensor.
            if is_operator or right.requires_grad or right.device not in ("cpu", "numpy"):
                return getattr(right, _REFLECTED[ufunc])(left)
    return getattr(ufunc, method)(*_as_arrays(inputs), **_as_arrays(options))


def _numpys_own(function: Function, arguments: Any, options: dict[str, Any]) -> Any:
    """The call as if tensors had no say in it."""
    return np.empty(0).__array_function__(function, (), arguments, options)


def _by_method(function: Function, arguments: Any, options: dict[str, Any]) -> Any:
    """The op that is the tensor's method of the same name, with the standard's keywords."""
    (_, tensor), *given = _signature(function).bind(*arguments, **options).arguments.items()
    keywords = {_STANDARD_KEYWORDS.get(name, name): v for name, v in given if v is not None}
    if not isinstance(tensor, Tensor) or len(keywords) < sum(v is not None for _, v in given):
        raise TypeError
    if function is np.squeeze:  # whose default the standard lacks
        keywords.setdefault("axis", tuple(i for i, n in enumerate(tensor.shape) if n == 1))
    return getattr(tensor, function.__name__)(**keywords)


def _on_tensors(function: Function, arguments: Any, options: dict[str, Any]) -> Any:
    try:
        return _numpys_own(function, arguments, options)
    except TypeError:  # as when NumPy has called a method with keywords that the op lacks
        if function.__name__ not in op_members():
            raise
    return _by_method(function, arguments, options)


def call_function(
    function: Function, types: Collection[Any], arguments: Any, options: dict[str, Any]
) -> Any:
    """On the tensors as far as their methods reach, and otherwise on arrays."""
    plain = np.ndarray.__array_function__
    if not all(issubclass(each, Tensor) or each.__array_function__ is plain for each in types):
        return function(*_as_arrays(arguments), **_as_arrays(options))  # another library's turn
    try:
        return _on_tensors(function, arguments, options)
    except (TypeError, AttributeError):
        return _numpys_own(function, _as_arrays(arguments), _as_arrays(options))
