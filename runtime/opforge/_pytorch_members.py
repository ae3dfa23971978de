"""PyTorch's methods of Tensor, where they mean the same. A pack's own method replaces one."""

# These are written for Tensor, on which `opforge._pytorch_habits` sets them.
# mypy: disable-error-code="misc"

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import opforge_ops as ops
from opforge_core import _C, Tensor
from opforge_core._constants import DTYPE_NAMES, OPERATOR_FORMS
from opforge_core._devices.creation import asarray
from opforge_core._dtypes import result_type

Bool: TypeAlias = bool
Int: TypeAlias = int  # the class has methods named after the builtins
Ints: TypeAlias = int | Sequence[int]


def _listed(given: tuple[Any, ...]) -> Any:
    """PyTorch takes both `x.view(3, 2)` and `x.view((3, 2))`."""
    return given[0] if len(given) == 1 else given


def _times(x: Tensor, alpha: complex, other: Any) -> Any:
    """In the sum's dtype, since the product may be out of the range of `other`'s."""
    if alpha == 1:
        return other
    if isinstance(other, Tensor | np.ndarray | np.generic):
        other = asarray(other, result_type(x.dtype, other.dtype))
    return alpha * other


def _method(op: Any) -> Any:
    """An entry's own `method` would take the name from any pack that has it."""
    return _C.Operator(op, OPERATOR_FORMS.index("method"))


def _along_an_axis(op: Any) -> Any:
    """PyTorch gives a 0-d tensor an axis to work along, where the op, like NumPy, has none."""

    def method(x: Tensor, *args: Any, **keywords: Any) -> Any:
        if x.ndim:
            return op(x, *args, **keywords)
        found = op(x[None], *args, **keywords)
        if isinstance(found, Tensor):
            return ops.reshape(found, ())
        return type(found)(*(ops.reshape(each, ()) if each.size else each for each in found))

    return functools.wraps(op, updated=())(method)


def _written(x: Tensor, src: Any, value: Any) -> Any:
    """What a scatter writes. A number takes the tensor's dtype."""
    if (src is None) == (value is None):
        raise TypeError("scatter: give either src or value")
    given = value if src is None else src
    return asarray(given, x.dtype, device=x.device) if np.isscalar(given) else given


def reshape(x: Tensor, shape: Any, copy: Any = None, *lengths: int) -> Tensor:
    """opforge.reshape, which here also takes the lengths one by one, as in `x.reshape(3, 2)`."""
    is_length = not isinstance(copy, bool | np.bool | None)
    if lengths or is_length:
        return ops.reshape(x, (shape, copy, *lengths))
    return ops.reshape(x, shape, copy)


class PyTorchMembers:
    split = _method(ops.split)
    chunk = _method(ops.chunk)
    topk = _along_an_axis(ops.topk)
    cummax = _along_an_axis(ops.cummax)
    cummin = _along_an_axis(ops.cummin)
    logcumsumexp = _along_an_axis(ops.logcumsumexp)
    nansum = _method(ops.nansum)
    fmod = _method(ops.fmod)
    isclose = _method(ops.isclose)
    nan_to_num = _method(ops.nan_to_num)
    scatter_reduce = _method(ops.scatter_reduce)
    masked_scatter = _method(ops.masked_scatter)
    index_put = _method(ops.index_put)
    slice_scatter = _method(ops.slice_scatter)
    select_scatter = _method(ops.select_scatter)
    fmod_ = ops.fmod_
    nan_to_num_ = ops.nan_to_num_
    scatter_reduce_ = ops.scatter_reduce_
    masked_scatter_ = ops.masked_scatter_
    index_put_ = ops.index_put_

    def dim(self: Tensor) -> Int:
        """`ndim`."""
        return self.ndim

    def numel(self: Tensor) -> Int:
        """`size`."""
        return self.size

    def clone(self: Tensor) -> Tensor:
        """A copy, through which gradients flow."""
        return ops.astype(self, self.dtype)

    def contiguous(self: Tensor) -> Tensor:
        """This tensor if it lies in C order, and otherwise a copy that does."""
        return self if self._contiguous else ops.reshape(self, self.shape, copy=True)

    def to(
        self: Tensor,
        device: Any = None,
        dtype: Any = None,
        *,
        non_blocking: Bool = False,
        copy: Bool = False,
    ) -> Tensor:
        """On a device, in a dtype, or both; either may come first, or a tensor that has both.

        `non_blocking` changes nothing.
        """
        if isinstance(device, Tensor):
            device, dtype = device.device, device.dtype
        elif not isinstance(device, str | None) or device in DTYPE_NAMES:
            if dtype is not None:
                raise TypeError(f"to: got two dtypes, {device} and {dtype}; put the device first")
            device, dtype = None, device
        return asarray(self, dtype, device=device, copy=copy or None)

    def cpu(self: Tensor) -> Tensor:
        """`to_device("cpu")`."""
        return self.to_device("cpu")

    def view(self: Tensor, *shape: Ints) -> Tensor:
        """`reshape`, which here refuses to copy."""
        if shape and isinstance(shape[0], np.dtype):
            raise TypeError("view takes a shape, not a dtype; x.astype(dtype) converts the values")
        return ops.reshape(self, _listed(shape), copy=False)

    def flatten(self: Tensor, start_dim: Int = 0, end_dim: Int = -1) -> Tensor:
        """With these two axes, and those between them, merged into one."""
        shape = self.shape or (1,)
        first, last = (normalize_axis_index(each, len(shape)) for each in (start_dim, end_dim))
        if first > last:
            raise ValueError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
        merged = math.prod(shape[first : last + 1])
        return ops.reshape(self, (*shape[:first], merged, *shape[last + 1 :]))

    def unsqueeze(self: Tensor, dim: Int) -> Tensor:
        """`opforge.expand_dims`."""
        return ops.expand_dims(self, dim)

    def permute(self: Tensor, *order: Ints, dims: Ints = ()) -> Tensor:
        """`opforge.permute_dims`."""
        if order and dims != ():
            raise TypeError("permute() got multiple values for argument 'dims'")
        return ops.permute_dims(self, _listed(order) if order else dims)

    def transpose(self: Tensor, dim0: Int, dim1: Int) -> Tensor:
        """A view with these two axes swapped."""
        order = list(range(self.ndim))
        a, b = (normalize_axis_index(each, self.ndim) for each in (dim0, dim1))
        order[a], order[b] = b, a
        return ops.permute_dims(self, tuple(order))

    def expand(self: Tensor, *sizes: Ints) -> Tensor:
        """`opforge.broadcast_to`, in which -1 keeps an axis's length."""
        wanted = np.atleast_1d(_listed(sizes)).tolist()
        own = ((-1,) * len(wanted) + self.shape)[self.ndim :]
        pairs = zip(wanted, own, strict=True)
        return ops.broadcast_to(self, tuple(old if new == -1 else new for new, old in pairs))

    def unfold(self: Tensor, dimension: Int, size: Int, step: Int) -> Tensor:
        """`opforge.sliding_window_view` along one axis. It is read-only if windows overlap."""
        if self.ndim:
            return ops.sliding_window_view(self, size, dimension, step)
        return ops.sliding_window_view(self[None], size, dimension, step)[0]

    def masked_fill(self: Tensor, mask: Any, value: Any) -> Tensor:
        """With the value, in this tensor's dtype, where the mask holds."""
        return ops.where(mask, asarray(value, self.dtype, device=self.device), self)

    def masked_fill_(self: Tensor, mask: Any, value: Any) -> Tensor:
        """`masked_fill`, in place."""
        return ops.where(mask, asarray(value, self.dtype, device=self.device), self, out=self)

    def scatter(
        self: Tensor, dim: Int, index: Any, src: Any = None, *, value: Any = None
    ) -> Tensor:
        """`opforge.scatter`, in which a number takes this tensor's dtype."""
        return ops.scatter(self, dim, index, _written(self, src, value))

    def scatter_(
        self: Tensor, dim: Int, index: Any, src: Any = None, *, value: Any = None
    ) -> Tensor:
        """`scatter`, in place."""
        return ops.scatter(self, dim, index, _written(self, src, value), out=self)

    def as_strided(self: Tensor, size: Ints, stride: Ints, storage_offset: Int = 0) -> Tensor:
        """`opforge.as_strided`. It is read-only, since a write to this copy would be lost."""
        result = ops.as_strided(self, size, stride, storage_offset)
        result._readonly = True
        return result

    def allclose(
        self: Tensor, other: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Bool = False
    ) -> Bool:
        """`opforge.allclose`, as a Python bool."""
        return bool(ops.allclose(self, other, rtol, atol, equal_nan))

    def fill_(self: Tensor, value: Any) -> Tensor:
        """Fill with the value, in this tensor's dtype."""
        self[...] = asarray(value, self.dtype, device=self.device)
        return self

    def zero_(self: Tensor) -> Tensor:
        """Fill with zeros."""
        return self.fill_(False)

    def copy_(self: Tensor, src: Tensor) -> Tensor:
        """Fill with the values of a tensor of any dtype and device."""
        return self.fill_(src)

    def clamp(self: Tensor, min: Any = None, max: Any = None) -> Tensor:
        """`clip`."""
        return ops.clip(self, min, max)

    def clamp_(self: Tensor, min: Any = None, max: Any = None) -> Tensor:
        """`clip_`."""
        return ops.clip_(self, min, max)

    def add(self: Tensor, other: Any, *, alpha: complex = 1) -> Tensor:
        """`x + alpha * other`."""
        return ops.add(self, _times(self, alpha, other))

    def add_(self: Tensor, other: Any, *, alpha: complex = 1) -> Tensor:
        """`x += alpha * other`."""
        return ops.add_(self, _times(self, alpha, other))

    def sub(self: Tensor, other: Any, *, alpha: complex = 1) -> Tensor:
        """`x - alpha * other`."""
        return ops.subtract(self, _times(self, alpha, other))

    def sub_(self: Tensor, other: Any, *, alpha: complex = 1) -> Tensor:
        """`x -= alpha * other`."""
        return ops.subtract_(self, _times(self, alpha, other))

    def mul(self: Tensor, other: Any) -> Tensor:
        """`x * other`."""
        return ops.multiply(self, other)

    def mul_(self: Tensor, other: Any) -> Tensor:
        """`x *= other`."""
        return ops.multiply_(self, other)

    def div(self: Tensor, other: Any) -> Tensor:
        """`x / other`."""
        return ops.divide(self, other)

    def div_(self: Tensor, other: Any) -> Tensor:
        """`x /= other`."""
        return ops.divide_(self, other)

    def neg(self: Tensor) -> Tensor:
        """`-x`."""
        return ops.negative(self)

    def pow(self: Tensor, exponent: Any) -> Tensor:
        """`x ** exponent`."""
        return ops.pow(self, exponent)

    def matmul(self: Tensor, other: Any) -> Tensor:
        """`x @ other`."""
        return ops.matmul(self, other)

    # NumPy calls a method of this name with axis=. It must fail, so that NumPy computes.
    def cumsum(self: Tensor, dim: Int, *, dtype: Any = None) -> Tensor:
        """`opforge.cumulative_sum`."""
        return ops.cumulative_sum(self, dim, dtype=dtype)

    def half(self: Tensor) -> Tensor:
        """In float16."""
        return ops.astype(self, "float16", copy=False)

    def bfloat16(self: Tensor) -> Tensor:
        """In bfloat16."""
        return ops.astype(self, "bfloat16", copy=False)

    def float(self: Tensor) -> Tensor:
        """In float32."""
        return ops.astype(self, "float32", copy=False)

    def double(self: Tensor) -> Tensor:
        """In float64."""
        return ops.astype(self, "float64", copy=False)

    def int(self: Tensor) -> Tensor:
        """In int32."""
        return ops.astype(self, "int32", copy=False)

    def long(self: Tensor) -> Tensor:
        """In int64."""
        return ops.astype(self, "int64", copy=False)

    def bool(self: Tensor) -> Tensor:
        """Whether each element isn't zero."""
        return ops.astype(self, "bool", copy=False)
