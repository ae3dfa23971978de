"""The shapes of ops that cut a tensor up, or choose some of its elements."""

from itertools import accumulate
from typing import Any

from opforge_core._shapes.axes import Dims
from opforge_core._shapes.lengths import non_negative, with_length

# The last list of sizes, and its running sums. Every piece asks with the same tuple, and even
# to hash it each time would be quadratic.
_last_sums: list[tuple[Dims, Dims]] = [((), (0,))]


def _size(size: Any) -> Any:
    if isinstance(size, bool) or not hasattr(size, "__index__"):
        raise TypeError(f"a size must be an int, not {size!r}")
    return non_negative("a size", size)


def piece_count(length: int, sizes: int | Dims) -> int:
    """How many pieces an axis is cut into, given one size for them all or one for each."""
    if isinstance(sizes, tuple):
        if (total := sum(map(_size, sizes))) != length:
            raise ValueError(f"the sizes add up to {total}, but the axis has length {length}")
        return len(sizes)
    if _size(sizes) == 0 and length != 0:
        raise ValueError(f"an axis of length {length} can't be cut into pieces of size 0")
    return 1 if length == 0 else (length + sizes - 1) // sizes


def piece_start(sizes: int | Dims, position: int) -> int:
    if not isinstance(sizes, tuple):
        return sizes * position
    known, sums = _last_sums[0]
    if known is not sizes:
        sums = tuple(accumulate(sizes, initial=0))
        _last_sums[0] = sizes, sums
    return sums[position]


def stepping(axis: int, start: int | None, stop: int | None, step: int) -> tuple[slice, ...]:
    """The index that takes `start:stop:step` along this non-negative axis."""
    return (*[slice(None)] * axis, slice(start, stop, step))


def fewer(shape: Dims, axis: int, k: int) -> Dims:
    """The shape with only k of the elements along the axis."""
    if not 0 <= k <= shape[axis]:
        raise ValueError(f"k must be from 0 to the axis's length, {shape[axis]}, but is {k}")
    return with_length(shape, axis, k)


def within(count: int, shape: Dims, strides: Dims, offset: int) -> Dims:
    """`shape`, once these strides and this offset are seen to stay within so many elements."""
    if len(shape) != len(strides):
        raise ValueError(f"shape {shape} and strides {strides} differ in length")
    if non_negative("a length", min(shape, default=1)) > 0:
        reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
        first = offset + sum(reach for reach in reaches if reach < 0)
        last = offset + sum(reach for reach in reaches if reach > 0)
        if first < 0 or last >= count:
            raise ValueError(
                f"shape {shape}, strides {strides} and offset {offset} reach the elements "
                f"{first} to {last}, but there are {count}"
            )
    return shape


def bag_count(
    indices: Dims, offsets: Dims | None, weights: Dims | None, mode: str, has_end: bool
) -> int:
    """How many bags there are: rows of the indices, or runs that begin at the offsets."""
    if weights is not None and mode != "sum":
        raise ValueError(f"per_sample_weights needs mode='sum', not {mode!r}")
    if weights is not None and weights != indices:
        raise ValueError(f"per_sample_weights has shape {weights}, but the indices have {indices}")
    if offsets is None and len(indices) == 2:
        return indices[0]
    if offsets is None or len(indices) != 1 or len(offsets) != 1:
        given = "no offsets" if offsets is None else f"offsets of shape {offsets}"
        raise ValueError(
            "needs 1-d indices with 1-d offsets, or 2-d indices without; got indices of shape "
            f"{indices} and {given}"
        )
    if has_end and offsets[0] == 0:
        raise ValueError("include_last_offset needs at least one offset")
    return offsets[0] - 1 if has_end else offsets[0]


def row(name: str, index: int, rows: int) -> int:
    """The index, checked and made non-negative."""
    if not -rows <= index < rows:
        raise ValueError(f"{name} {index} is not one of the {rows} rows")
    return index % rows


def point_length(first: Dims, second: Dims) -> int:
    """Of two matrices whose rows are points."""
    if len(first) < 2 or len(second) < 2 or first[-1] != second[-1]:
        raise ValueError(f"needs matrices whose rows are equally long, not {first} and {second}")
    return first[-1]
