"""A call's batch and core dimensions, from an op's signature."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

Dims = tuple[int, ...]
CoreShape = tuple[str | int, ...]


class Layout(NamedTuple):
    batch: Dims
    dimensions: dict[str, int]
    axes: tuple[int | None, ...]  # where each argument has its core axis, unless that is last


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
        axis: int,
        stated: tuple[tuple[str, int], ...],
        broadcast: Callable[..., Dims] = np.broadcast_shapes,
    ) -> Layout:
        """`stated` has the dimensions that are parameters too."""
        found = {name: (length, f"'{name}'") for name, length in stated}
        batches, axes = [], []
        for name, shape, core in zip(self._names, shapes, self.arguments, strict=True):
            if len(shape) < len(core):
                raise ValueError(
                    f"'{name}' has shape {shape}, but the signature {self._signature} gives it "
                    f"{len(core)} core dimension(s)"
                )
            axes.append(moved := moved_axis(axis, len(shape)) if core else None)
            if moved is not None:
                shape = (*shape[:moved], *shape[moved + 1 :], shape[moved])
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
        try:
            batch = broadcast(*batches)
        except ValueError:
            listed = " and ".join(map(str, batches))
            raise ValueError(
                f"the shapes {listed}, before the core dimensions of {self._signature}, "
                "don't broadcast"
            ) from None
        return Layout(batch, {name: length for name, (length, _) in found.items()}, tuple(axes))


def moved_axis(axis: int, ndim: int) -> int | None:
    """None if it is the last. A vector has only its core axis, whatever `axis` the others use."""
    if ndim == 1 or (place := normalize_axis_index(axis, ndim)) == ndim - 1:
        return None
    return place


def _shapes(side: str) -> tuple[CoreShape, ...]:
    return tuple(
        tuple(int(word) if word.isdigit() else word for word in listed.split(",") if word)
        for listed in re.findall(r"\((.*?)\)", side)
    )
