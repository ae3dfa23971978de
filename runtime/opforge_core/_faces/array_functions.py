"""An op that is no ufunc, as a plain function on NumPy arrays."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._C import Tensor


def array_function(op: _C.Op) -> Callable[..., Any]:
    def function(*arguments: Any, **keywords: Any) -> Any:
        out = keywords.get("out")
        if out is None or not op._definition.has_out:
            return _as_arrays(op(*arguments, **keywords))
        if isinstance(out, tuple):
            keywords["out"] = tuple(None if each is None else _target(op, each) for each in out)
            results = _as_arrays(op(*arguments, **keywords))
            if not isinstance(results, tuple):
                return results if out[0] is None else out[0]
            pairs = zip(results, out, strict=True)
            return _like(results, [result if each is None else each for result, each in pairs])
        op(*arguments, **keywords | {"out": _target(op, out)})
        return out

    function.__name__, function.__doc__ = op.__name__, op.__doc__
    function.__signature__ = inspect.signature(op)  # type: ignore[attr-defined]
    return function


def _target(op: _C.Op, out: object) -> Tensor:
    if not isinstance(out, np.ndarray) or isinstance(out, np.ma.MaskedArray):
        raise TypeError(f"{op.__name__}: out must be a numpy.ndarray, not {type(out).__name__}")
    return _C.from_array(out, "cpu")


def _as_arrays(result: Any) -> Any:
    """With a NumPy scalar for a result that has no axes, as NumPy's own functions give."""
    if isinstance(result, Tensor):
        return result.numpy() if result.ndim else result.numpy()[()]
    return _like(result, [_as_arrays(each) for each in result])


def _like(results: Any, items: list[Any]) -> Any:
    """A named tuple stays one."""
    return getattr(results, "_make", tuple)(items)
