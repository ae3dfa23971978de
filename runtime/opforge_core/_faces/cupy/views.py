"""An op of kind `view` as CuPy's own view."""

from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from opforge_core._dispatch.views import sole_primitive
from opforge_core._faces.framework import Framework
from opforge_core._faces.operators import Operator
from opforge_core._faces.steps.inference import infer, stand_in
from opforge_core._faces.whole_calls import WholeCall


def view(framework: Framework, operator: Operator, values: Sequence[Any]) -> tuple[Any, ...]:
    """Empty if the op's step must compute a copy instead."""
    op, call = operator.op, WholeCall(framework, operator, values)
    (x,), (result,) = call.tensors(), infer(op, call.examples, framework)
    if not isinstance(x, cupy.ndarray) or x.dtype != result.dtype:
        return ()
    if not (sole := sole_primitive(op, stand_in(x.shape, result.dtype), call.settings)):
        return ()
    primitive, (first, *rest) = sole
    if primitive == "reshape":
        return (_reshaped(op.__name__, x, result.shape, *rest),)
    if primitive == "broadcast":
        return (cupy.broadcast_to(x, result.shape),)
    if primitive == "permute":
        return (x.transpose(first),)
    if primitive == "diagonal":
        return (x.diagonal(first, x.ndim - 2, x.ndim - 1),)
    if primitive == "windows":
        return ()  # CuPy has no read-only arrays
    return () if any(isinstance(item, np.ndarray) for item in first) else (x[first],)


def _reshaped(name: str, x: Any, shape: tuple[int, ...], copy: bool | None = None) -> Any:
    found = (x.copy() if copy else x).reshape(shape)
    if copy is False and x.size and found.data.ptr != x.data.ptr:
        raise ValueError(
            f"{name}: these strides can't be viewed as shape {shape}, and copy is False"
        )
    return found
