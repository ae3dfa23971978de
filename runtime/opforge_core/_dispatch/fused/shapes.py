"""A call's batch and core dimensions, from an op's signature."""

import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

Dims = tuple[int, ...]
CoreShape = tuple[str | int, ...]
Axis = int | Dims  # several axes make one row, in their order


class Layout(NamedTuple):
    batch: Dims
    dimensions: dict[str, int]
    axes: tuple[Axis | None, ...]  # where each argument has its core axis, unless that is last
    merged: Dims  # the lengths of the axes that make a row, if those are several

    def result(self, core: Dims, axis: Axis) -> tuple[Dims, Axis | None]:
        """The shape of a result, and where it has its core axis."""
        lengths = self.merged if core and self.merged else core
        rank = len(self.batch) + len(lengths)
        if not core or (place := core_place(axis, rank)) is None:
            return self.batch + core, None
        order = core_last(place, rank)
        return tuple([(self.batch + lengths)[order.index(i)] for i in range(rank)]), place


def _broadcast(*batches: Dims) -> Dims:
    """NumPy's function is slow, and most calls have one batch."""
    distinct = set(batches) - {()}
    return distinct.pop() if len(distinct) == 1 else np.broadcast_shapes(*distinct)


class CoreShapes:
    def __init__(self, signature: str, names: Sequence[str]) -> None:
        self._signature = signature
        self._names = names
        self.arguments, self.results = map(_shapes, signature.split("->"))
        listed = (each for shape in self.arguments + self.results for each in shape)
        self.dimensions = list(dict.fromkeys(each for each in listed if isinstance(each, str)))
        self.layout = lru_cache(maxsize=16)(self.find_layout)

    def find_layout(
        self,
        shapes: tuple[Dims, ...],
        axis: Axis,
        stated: tuple[tuple[str, int], ...],
        broadcast: Callable[..., Dims] = _broadcast,
    ) -> Layout:
        """`stated` has the dimensions that are parameters too."""
        found = {name: (length, f"'{name}'") for name, length in stated}
        batches, axes = [], []
        merged: Dims = ()
        for name, shape, core in zip(self._names, shapes, self.arguments, strict=True):
            if len(shape) < len(core):
                raise ValueError(
                    f"'{name}' has shape {shape}, but the signature {self._signature} gives it "
                    f"{len(core)} core dimension(s)"
                )
            axes.append(moved := core_place(axis, len(shape)) if core else None)
            if moved is not None:
                shape = tuple([shape[i] for i in core_last(moved, len(shape))])
            if isinstance(moved, tuple):
                lengths = shape[-len(moved) :]
                if (merged := merged or lengths) != lengths:
                    raise ValueError(
                        f"the axes {axis} have the lengths {lengths} in '{name}', but {merged} in "
                        "an earlier argument"
                    )
                shape = (*shape[: -len(moved)], math.prod(lengths))
            batches.append(shape[: len(shape) - len(core)])
            for each, length in zip(core, shape[len(shape) - len(core) :], strict=True):
                expected, source = (
                    (each, "the signature")
                    if isinstance(each, int)
                    else found.setdefault(each, (length, f"'{name}'"))
                )
                if length != expected:
                    raise ValueError(
                        f"core dimension {each} of {self._signature} is {length} in '{name}', but "
                        f"{expected} in {source}"
                    )
        if isinstance(axis, tuple) and not merged:
            raise ValueError(f"no argument has the axes {axis}")
        try:
            batch = broadcast(*batches)
        except ValueError:
            listed = " and ".join(map(str, batches))
            raise ValueError(
                f"the shapes {listed}, before the core dimensions of {self._signature}, "
                "don't broadcast"
            ) from None
        dimensions = {name: length for name, (length, _) in found.items()}
        return Layout(batch, dimensions, tuple(axes), merged)


def moved_axis(axis: int, ndim: int) -> int | None:
    """None if it is the last. A vector has only its core axis, whatever `axis` the others use."""
    if ndim == 1 or (place := normalize_axis_index(axis, ndim)) == ndim - 1:
        return None
    return place


def core_place(axis: Axis, ndim: int) -> Axis | None:
    """As `moved_axis`, for several axes too."""
    if not isinstance(axis, tuple):
        return moved_axis(axis, ndim)
    return None if ndim == 1 else normalize_axis_tuple(axis, ndim)


def as_axes(place: Axis) -> Dims:
    return place if isinstance(place, tuple) else (place,)


def core_last(place: Axis, ndim: int) -> Dims:
    """The order of axes that has the batch first."""
    axes = as_axes(place)
    return (*[axis for axis in range(ndim) if axis not in axes], *axes)


def _shapes(side: str) -> tuple[CoreShape, ...]:
    return tuple(
        tuple(int(word) if word.isdigit() else word for word in listed.split(",") if word)
        for listed in re.findall(r"\((.*?)\)", side)
    )
