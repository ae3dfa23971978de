"""The axes and lengths of Fourier transforms."""

from opforge_core._shapes.axes import Dims


def transform_axes(ndim: int, lengths: Dims | None, axes: Dims | None) -> Dims:
    """As given; or else the last ones, as many as there are lengths; or else all."""
    count = ndim if lengths is None else len(lengths)
    if count > ndim or (axes is not None and lengths is not None and len(axes) != count):
        raise ValueError(f"the lengths {lengths} don't fit the axes {axes} of {ndim}")
    return tuple(range(ndim - count, ndim)) if axes is None else axes


def _check_real_axes(axes: Dims) -> None:
    if not axes:
        raise ValueError("a real transform needs at least 1 axis")


def transform_lengths(shape: Dims, lengths: Dims | None, axes: Dims, is_half: bool) -> Dims:
    """The signal's length on each axis, where -1 keeps the input's.

    `is_half` says that the input is a real signal's spectrum, halved on the last of the axes.
    """
    found = [
        shape[a] if n == -1 else n for a, n in zip(axes, lengths or [-1] * len(axes), strict=True)
    ]
    if is_half:
        _check_real_axes(axes)
    if is_half and lengths is None:
        found[-1] = 2 * (found[-1] - 1)
    if min(found, default=1) < 1:
        raise ValueError(f"a transform needs at least 1 point on each axis, not {tuple(found)}")
    return tuple(found)


def transformed(shape: Dims, lengths: Dims, axes: Dims, is_half: bool) -> Dims:
    """The shape with these lengths on the axes; `is_half` keeps n // 2 + 1 of the last."""
    changed = dict(zip(axes, lengths, strict=True))
    if is_half:
        _check_real_axes(axes)
        changed[axes[-1]] = lengths[-1] // 2 + 1
    return tuple(changed.get(axis, length) for axis, length in enumerate(shape))


def points(count: int | None) -> Dims | None:
    """The lengths of a transform along one axis."""
    if count is not None and count < 1:
        raise ValueError(f"a transform needs at least 1 point, not {count}")
    return None if count is None else (count,)


def overlap(first: Dims, second: Dims) -> Dims:
    """The block that two shapes with the same number of axes have in common."""
    return tuple(map(min, first, second))


def halves(shape: Dims, axes: Dims | None) -> tuple[Dims, Dims]:
    """Half of each axis's length, rounded down; and the axes."""
    axes = tuple(range(len(shape))) if axes is None else axes
    return tuple(shape[axis] // 2 for axis in axes), axes
