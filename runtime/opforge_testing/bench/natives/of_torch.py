"""The built-in ops in PyTorch."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from opforge_testing.bench.natives.base import Native, Natives
from opforge_testing.bench.natives.selections_of_torch import SELECTIONS
from opforge_testing.bench.natives.windows_of_torch import WINDOWS
from opforge_testing.description import DType, Op
from opforge_testing.dtypes import dtype_named

_broadcast: Native = torch.broadcast_tensors
_KEYWORDS = {"axis": "dim", "axes": "dim", "keepdims": "keepdim", "k": "diagonal"}


def _polygamma(n: Any, x: Any) -> Any:
    """PyTorch's own takes one order for all elements."""
    higher = (2 * (n % 2) - 1) * torch.lgamma(n + 1).exp() * torch.special.zeta(n + 1, x)
    found = torch.where(n == 0, torch.digamma(x), higher)
    return torch.where((n % 1 == 0) & (n >= 0), found, torch.nan)


def _all_axes(x: Any, axis: Any) -> Any:
    return tuple(range(x.ndim)) if axis is None else axis


def _reduction(function: Native) -> Native:
    def native(x: Any, axis: Any, keepdims: bool) -> Any:
        axes = _all_axes(x, axis)  # to PyTorch, no axes means all
        return function(x[None], 0) if axes == () else function(x, axes, keepdim=keepdims)

    return native


def _product(x: Any, axis: Any, keepdim: bool = False) -> Any:
    for each in sorted(np.atleast_1d(axis) % x.ndim, reverse=True):
        x = x.prod(int(each), keepdim)
    return x


def _in_dtype(native: Native) -> Native:
    return lambda x, axis, dtype, flag: native(x.to(dtype or x.dtype), axis, flag)


def _scan(function: Native, start: int) -> Native:
    def native(x: Any, axis: int | None, include_initial: bool) -> Any:
        found = function(x, axis := axis or 0)
        first = [torch.full_like(found.narrow(axis, 0, 1), start)] if include_initial else []
        return torch.cat([*first, found], axis) if first else found

    return native


def _along_one_axis(function: Native) -> Native:
    def native(x: Any, axis: Any) -> Any:
        axes = np.atleast_1d(_all_axes(x, axis)).tolist()
        if len(axes) == 1:
            return function(x, axes[0])
        last = list(range(-len(axes), 0))
        moved = x.movedim(axes, last)
        return function(moved.flatten(last[0]), -1).reshape(moved.shape).movedim(last, axes)

    return native


def _bounding(on_tensors: Native, by_number: Native) -> Native:
    def native(a: Any, b: Any) -> Any:
        a, b = (a, b) if torch.is_tensor(a) else (b, a)
        return (on_tensors if torch.is_tensor(b) else by_number)(a, b)

    return native


def _clip(x: Any, low: Any, high: Any) -> Any:
    x = torch.as_tensor(x)
    if low is not None and high is not None and torch.is_tensor(low) == torch.is_tensor(high):
        return x.clamp(low, high)
    x = x if low is None else x.clamp_min(low)
    return x if high is None else x.clamp_max(high)


def _matmul(a: Any, b: Any) -> Any:
    dtype = torch.promote_types(a.dtype, b.dtype)
    return a.to(dtype) @ b.to(dtype)


def _subscript(x: Any, key: Any, clamps: bool = False) -> Any:
    """PyTorch has no negative step, and reads a 0-d index as a number, which `vmap` can't."""
    items = list(key) if isinstance(key, tuple) else [key]
    skipped = x.ndim - sum(item is not None and item is not Ellipsis for item in items)
    has_arrays, axis = any(torch.is_tensor(item) and item.ndim for item in items), 0
    for place, item in enumerate(items):
        if isinstance(item, slice) and (item.step or 1) < 0:
            last = x.shape[axis] - 1
            start, stop, step = item.indices(last + 1)
            x, items[place] = x.flip(axis), slice(last - start, last - stop, -step)
        elif torch.is_tensor(item) and item.dtype != torch.bool:
            item = item.clamp(-x.shape[axis], x.shape[axis] - 1) if clamps else item
            items[place] = item if item.ndim else item[None]
            if not has_arrays:
                x, items[place] = x[(*[slice(None)] * axis, items[place])], 0
        axis += skipped if item is Ellipsis else item is not None
    return x[tuple(items)]


_ON_NUMBERS: dict[str, Native] = {
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul},
    **{"divide": operator.truediv, "floor_divide": operator.floordiv, "remainder": operator.mod},
    **{"equal": operator.eq, "not_equal": operator.ne, "less": operator.lt, "pow": operator.pow},
    **{"less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge},
    **{"bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor},
    "maximum": _bounding(torch.maximum, torch.clamp_min),
    "minimum": _bounding(torch.minimum, torch.clamp_max),
    "clip": _clip,
    "where": lambda condition, a, b: torch.where(torch.as_tensor(condition), a, b),
}
_WRITTEN: dict[str, Native] = {
    **SELECTIONS,
    "polygamma": _polygamma,
    **_ON_NUMBERS,
    "bitwise_invert": torch.bitwise_not,
    "sign": torch.sgn,
    "modf": lambda x: (x.frac(), x.trunc()),
    "imag": lambda x: x.imag if x.is_complex() else torch.zeros_like(x),
    "astype": torch.Tensor.to,
    "stop_gradient": torch.Tensor.detach,
    "full": lambda shape, value, dtype: value.to(dtype or value.dtype).expand(shape),
    "arange": lambda start, stop, step, dtype: torch.arange(
        0 if stop is None else start, start if stop is None else stop, step, dtype=dtype
    ),
    "linspace": lambda start, stop, count, dtype, endpoint: torch.linspace(
        start, stop, count + (not endpoint), dtype=dtype
    )[:count],
    "eye": lambda rows, columns, k, dtype: (
        torch.arange(rows)[:, None] + k == torch.arange(rows if columns is None else columns)
    ).to(dtype),
    "sum": _in_dtype(_reduction(torch.sum)),
    "nansum": _in_dtype(_reduction(torch.nansum)),
    "prod": _in_dtype(_reduction(_product)),
    **{name: _reduction(getattr(torch, name)) for name in ("mean", "logsumexp", "all", "any")},
    "max": _reduction(torch.amax),
    "min": _reduction(torch.amin),
    "count_nonzero": _reduction(lambda x, axes, keepdim=False: (x != 0).sum(axes, keepdim)),
    "cumulative_sum": _in_dtype(_scan(torch.cumsum, 0)),
    "cumulative_prod": _in_dtype(_scan(torch.cumprod, 1)),
    "softmax": _along_one_axis(torch.softmax),
    "log_softmax": _along_one_axis(torch.log_softmax),
    "permute_dims": torch.permute,
    "matrix_transpose": lambda x: x.mT,
    "flip": lambda x, axis: x.flip(_all_axes(x, axis)),
    "reshape": lambda x, shape, copy: x.reshape(shape),
    "expand_dims": lambda x, axis: x.reshape(
        np.expand_dims(np.broadcast_to(0, x.shape), axis).shape
    ),
    "nonzero": lambda x: x.nonzero(as_tuple=True),
    "cross": lambda a, b, axis: torch.linalg.cross(*_broadcast(a, b), dim=axis),
    "cholesky": lambda x, upper: torch.linalg.cholesky((x + x.mH) / 2, upper=upper),
    "eigh": lambda x: torch.linalg.eigh((x + x.mH) / 2),
    "eigvalsh": lambda x: torch.linalg.eigvalsh((x + x.mH) / 2),
    "broadcast_arrays": lambda arrays: _broadcast(*arrays),
    "unstack": torch.unbind,
    "take": lambda x, indices, axis: _subscript(
        x, (*[slice(None)] * ((axis or 0) % x.ndim), indices)
    ),
    "take_along_axis": lambda x, i, axis: torch.take_along_dim(x, i % x.shape[axis], axis),
    "repeat": lambda x, repeats, axis: x.repeat_interleave(
        torch.tensor(repeats) if isinstance(repeats, tuple) else repeats, axis
    ),
    "roll": lambda x, shift, axis: torch.roll(x, shift, axis or ()),
    "sort": lambda x, axis, descending, stable: x.sort(dim=axis, descending=descending)[0],
    "scatter_add": lambda x, axis, i, values: x.scatter_add(axis, i % x.shape[axis], values),
    "matmul": _matmul,
    "tensordot": torch.tensordot,
    "vecdot": lambda a, b, axis: torch.linalg.vecdot(a, b, dim=axis),
    "outer": torch.outer,
    "trace": lambda x, offset, dtype: x.diagonal(offset, -2, -1).sum(-1, dtype=dtype),
    **WINDOWS,
    "fmod": torch.fmod,
    "running_maximum": lambda x: x.cummax(-1).values,
    "running_minimum": lambda x: x.cummin(-1).values,
    "running_logaddexp": lambda x: x.logcumsumexp(-1),
}


class _AnyInBatch(torch.autograd.Function):
    """Its result isn't batched, so Python may branch on it under `vmap`."""

    @staticmethod
    def forward(condition: torch.Tensor) -> torch.Tensor:
        return condition.any()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, in_dims: Any, condition: torch.Tensor) -> tuple[Any, None]:
        return _any_in_batch(condition), None


_any_in_batch: Native = _AnyInBatch.apply


class _PyTorch(Natives):
    title = "PyTorch"
    written = _WRITTEN

    def named(self, namespace: str, name: str) -> Native | None:
        modules = [getattr(torch, namespace, None), torch, F, torch.special]
        return next((getattr(m, name) for m in modules if m and hasattr(m, name)), None)

    def call(self, function: Native, positional: list[Any], keywords: dict[str, Any]) -> Any:
        return function(*positional, **{_KEYWORDS.get(k, k): v for k, v in keywords.items()})

    def takes_numbers(self, op: Op) -> bool:
        return op.name in _ON_NUMBERS

    def is_array(self, value: Any) -> bool:
        return torch.is_tensor(value)

    def dtype_of(self, array: Any) -> DType:
        return dtype_named(str(array.dtype).removeprefix("torch."))

    def own_dtype(self, dtype: DType) -> Any:
        return getattr(torch, dtype.name)

    def as_array(self, value: Any, dtype: DType) -> Any:
        own = self.own_dtype(dtype)
        return value.to(own) if torch.is_tensor(value) else torch.tensor(value, dtype=own)

    def subscript(self, array: Any, key: Any, clamps: bool) -> Any:
        return _subscript(array, key, clamps)

    def mapped(self, function: Native, axes: Sequence[int | None]) -> Native:
        return torch.vmap(function, tuple(axes))

    def is_any(self, condition: Any) -> bool:
        return bool(_any_in_batch(condition))

    def slope(self, function: Native, x: Any) -> Any:
        return torch.func.vjp(function, x)[1](torch.ones_like(x))[0].conj()


NATIVES = _PyTorch()
