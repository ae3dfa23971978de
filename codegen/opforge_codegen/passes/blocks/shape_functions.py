"""The shape functions that a fused kernel can use, on lengths that may be symbolic."""

from collections.abc import Callable
from typing import Any

from opforge_codegen.ir import dtypes, lengths
from opforge_codegen.ir.lengths import Shape

Axes = tuple[int, ...] | None


def axis(value: int, ndim: int) -> int:
    if type(value) is not int or not -ndim <= value < ndim:
        raise ValueError(f"axis {value} is out of range for {ndim} core dimension(s)")
    return value % ndim


def axes(values: Any, ndim: int) -> tuple[int, ...]:
    found = tuple(axis(each, ndim) for each in (values if isinstance(values, tuple) else [values]))
    if len(set(found)) < len(found):
        raise ValueError(f"an axis is repeated in {values}")
    return found


def _only_axis(value: int | None, ndim: int) -> int:
    if value is None and ndim != 1:
        raise ValueError(f"this needs an axis, since there are {ndim} core dimensions")
    return value or 0


def _broadcast_all(shapes: tuple[Shape, ...]) -> Shape:
    if (found := lengths.broadcast(shapes)) is None:
        raise ValueError(f"the shapes {shapes} don't broadcast")
    return found


def _inserted(shape: Shape, places: tuple[int, ...], length: lengths.Size) -> Shape:
    rank, rest = len(shape) + len(places), iter(shape)
    return tuple(length if each in axes(places, rank) else next(rest) for each in range(rank))


def _moved(ndim: int, source: tuple[int, ...], destination: tuple[int, ...]) -> tuple[int, ...]:
    order = [each for each in range(ndim) if each not in source]
    for place, each in sorted(zip(destination, source, strict=True)):
        order.insert(place, each)
    return tuple(order)


def _moved_last(ndim: int, chosen: Axes) -> tuple[int, ...]:
    last = tuple(range(ndim)) if chosen is None else axes(chosen, ndim)
    return (*(each for each in range(ndim) if each not in last), *last)


def _merged_last(shape: Shape, chosen: Axes) -> Shape:
    kept = 0 if chosen is None else len(shape) - len(chosen)
    moved = [shape[each] for each in _moved_last(len(shape), chosen)]
    return (*moved[:kept], lengths.product(moved[kept:]))


def _rolled(shape: Shape, shift: Shape, chosen: Axes) -> Shape:
    count = 1 if chosen is None else len([axis(each, len(shape)) for each in chosen])
    if len(shift) not in (1, count):
        raise ValueError(f"got {len(shift)} shifts for {count} axes")
    return shape


def _shared_axis(left: Shape, right: Shape, along: int, length: int | None) -> int:
    from_end = along if along < 0 else along - max(len(left), len(right))
    ends = {shape[axis(from_end, len(shape))] for shape in (left, right)}
    if len(ends) > 1 or length not in (None, *ends):
        raise ValueError(f"the shapes {left} and {right} don't agree on axis {along}")
    return from_end


def _vector(shape: Shape) -> Shape:
    if len(shape) != 1:
        raise ValueError(f"this needs 1 core dimension, not the shape {shape}")
    return shape


def _matrix(shape: Shape) -> Shape:
    if len(shape) < 2:
        raise ValueError(f"this needs at least 2 core dimensions, not the shape {shape}")
    return shape


def _single_matrix(shape: Shape) -> Shape:
    if len(shape) != 2:
        raise ValueError(f"this needs 2 core dimensions, not the shape {shape}")
    return shape


def _matmul(left: Shape, right: Shape) -> Shape:
    if not left or not right or left[-1] != right[-2 if right[1:] else 0]:
        raise ValueError(f"the shapes {left} and {right} don't fit a matrix product")
    columns = right[-1:] if right[1:] else ()
    return _broadcast_all((left[:-2], right[:-2])) + left[-2:-1] + columns


FUNCTIONS: dict[str, Callable[..., object]] = {
    "at": lambda along, position: (*[slice(None)] * along, position),
    "axis": axis,
    "broadcast": lambda *shapes: _broadcast_all(shapes),
    "broadcast_all": _broadcast_all,
    "count": lambda shape, chosen: lengths.product(
        shape if chosen is None else (shape[each] for each in axes(chosen, len(shape)))
    ),
    "inserted": _inserted,
    "inverse": lambda order: tuple(map(order.index, range(len(order)))),
    "is_complex": lambda name: dtypes.BY_NAME[name].category == "complex",
    "last_two_swapped": lambda ndim: (*range(axis(-2, ndim)), ndim - 1, ndim - 2),
    "matmul": _matmul,
    "matrix": _matrix,
    "merged_last": _merged_last,
    "moved": _moved,
    "moved_last": _moved_last,
    "only_axis": _only_axis,
    "reversing": lambda ndim, chosen: tuple(
        slice(None, None, -1 if chosen is None or each in chosen else 1) for each in range(ndim)
    ),
    "rolled": _rolled,
    "shared_axis": _shared_axis,
    "single_matrix": _single_matrix,
    "slicing": lambda along, start, stop: (*[slice(None)] * (along or 0), slice(start, stop)),
    "squeezed": lambda shape, chosen: tuple(n for a, n in enumerate(shape) if a not in chosen),
    "vector": _vector,
}
