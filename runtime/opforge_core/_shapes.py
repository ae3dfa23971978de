"""The `shapes.` functions of the expression language. They see Python values, never tensors."""

import builtins
import math

Dims = tuple[int, ...]


def broadcast(first: Dims, second: Dims) -> Dims:
    """The shape that both broadcast to."""
    ndim = max(len(first), len(second))
    pairs = list(
        zip(*((1,) * (ndim - len(shape)) + shape for shape in (first, second)), strict=True)
    )
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        raise ValueError(f"shapes {first} and {second} do not broadcast together")
    return tuple(b if a == 1 else a for a, b in pairs)


def count(shape: Dims, axes: Dims | None) -> int:
    """The number of elements along these axes, or in all."""
    return math.prod(shape if axes is None else (shape[axis] for axis in axes))


def inverse(axes: Dims) -> Dims:
    """The permutation that undoes this one."""
    return tuple(sorted(builtins.range(len(axes)), key=axes.__getitem__))


def last_two_swapped(ndim: int) -> Dims:
    if ndim < 2:
        raise ValueError(f"needs a tensor with at least 2 axes, not {ndim}")
    return (*builtins.range(ndim - 2), ndim - 1, ndim - 2)


def matmul(left: Dims, right: Dims) -> Dims:
    if not left or not right:
        raise ValueError("needs tensors with at least 1 axis; use multiply for a scalar")
    inner = right[-2] if len(right) > 1 else right[0]
    if left[-1] != inner:
        raise ValueError(f"shapes {left} and {right} don't fit: {left[-1]} is not {inner}")
    return broadcast(left[:-2], right[:-2]) + left[-2:-1] + (right[-1:] if right[1:] else ())


def merged_last(shape: Dims, axes: Dims | None) -> Dims:
    """The shape with these axes, or all, merged into one that comes last."""
    kept = () if axes is None else (n for axis, n in enumerate(shape) if axis not in axes)
    return (*kept, count(shape, axes))


def moved_last(ndim: int, axes: Dims | None) -> Dims:
    """The permutation that puts these axes, or all, after the others."""
    return tuple(sorted(builtins.range(ndim), key=lambda axis: axes is None or axis in axes))


def range(start: float, stop: float | None, step: float) -> Dims:
    """The shape of an evenly spaced sequence; without `stop`, from 0 up to `start`."""
    span = start if stop is None else stop - start
    if isinstance(span, complex) or isinstance(step, complex):
        raise TypeError("start, stop and step must be real")
    if step == 0 or not math.isfinite(span / step):
        raise ValueError("step must not be zero, and the range must be finite")
    exact = isinstance(span, int) and isinstance(step, int)
    return (max(0, int(-(-span // step)) if exact else math.ceil(span / step)),)


def reversing(ndim: int, axes: Dims | None) -> tuple[slice, ...]:
    """The index that reverses these axes, or all."""
    steps = (-1 if axes is None or axis in axes else 1 for axis in builtins.range(ndim))
    return tuple(slice(None, None, step) for step in steps)


def slicing(axis: int | None, start: int | None, stop: int | None) -> tuple[slice, ...]:
    """The index that takes `start:stop` along this non-negative axis, or the first."""
    return (*[slice(None)] * (axis or 0), slice(start, stop))
