"""Shapes and checks for linear algebra. Leading axes are a batch."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from opforge_core._shapes.axes import Dims
from opforge_core._shapes.lengths import broadcast


def is_complex(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "c"


def matrix(shape: Dims) -> Dims:
    """The shape, once it is seen to have rows and columns."""
    if len(shape) < 2:
        raise ValueError(f"needs a tensor with at least 2 axes, not shape {shape}")
    return shape


def single_matrix(shape: Dims) -> Dims:
    if len(shape) != 2:
        raise ValueError(f"needs a tensor with 2 axes, not shape {shape}; for a batch use .mT")
    return shape


def vector(shape: Dims) -> Dims:
    if len(shape) != 1:
        raise ValueError(f"needs a tensor with 1 axis, not shape {shape}")
    return shape


def square(shape: Dims) -> Dims:
    if matrix(shape)[-1] != shape[-2]:
        raise ValueError(f"needs square matrices, not shape {shape}")
    return shape


def shorter_side(shape: Dims) -> int:
    return min(matrix(shape)[-2:])


def longer_side(shape: Dims) -> int:
    return max(matrix(shape)[-2:])


def matmul(left: Dims, right: Dims) -> Dims:
    if not left or not right:
        raise ValueError("needs tensors with at least 1 axis; use multiply for a scalar")
    inner = right[-2] if len(right) > 1 else right[0]
    if left[-1] != inner:
        raise ValueError(f"shapes {left} and {right} don't fit: {left[-1]} is not {inner}")
    return broadcast(left[:-2], right[:-2]) + left[-2:-1] + (right[-1:] if right[1:] else ())


def solution(left: Dims, right: Dims) -> Dims:
    return matmul(square(left), right)


def shared_axis(left: Dims, right: Dims, axis: int, length: int | None) -> int:
    """An axis of both, counted from the end, on which they agree (and have this length)."""
    from_end = axis if axis < 0 else axis - len(broadcast(left, right))
    if not -min(len(left), len(right)) <= from_end < 0:
        raise ValueError(f"axis {axis} is not an axis of both shapes {left} and {right}")
    if left[from_end] != right[from_end] or length not in (None, left[from_end]):
        wanted = "the same length" if length is None else f"length {length}"
        raise ValueError(f"shapes {left} and {right} must have {wanted} on axis {axis}")
    return from_end


def tensordot(left: Dims, right: Dims, axes: Any) -> tuple[Dims, Dims, Dims, Dims, Dims]:
    """For each operand a permutation and a matrix's shape, and then the result's shape."""
    if type(axes) is int and 0 <= axes <= min(len(left), len(right)):
        axes = range(-axes, 0), range(axes)
    if not isinstance(axes, tuple) or len(axes) != 2:
        raise ValueError(f"axes must be a count of axes that both have, or two lists; not {axes}")
    first, second = map(normalize_axis_tuple, axes, (len(left), len(right)))
    if [left[axis] for axis in first] != [right[axis] for axis in second]:
        raise ValueError(f"shapes {left} and {right} differ on the axes {first} and {second}")
    rows = [axis for axis in range(len(left)) if axis not in first]
    columns = [axis for axis in range(len(right)) if axis not in second]
    outer = [left[axis] for axis in rows], [right[axis] for axis in columns]
    inner = math.prod(left[axis] for axis in first)
    matrices = (math.prod(outer[0]), inner), (inner, math.prod(outer[1]))
    return (*rows, *first), matrices[0], (*second, *columns), matrices[1], (*outer[0], *outer[1])
