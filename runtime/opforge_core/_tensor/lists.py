"""A list argument, as expressions see it, and the place of its tensors among a call's others."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any


class TensorList(tuple[Any, ...]):
    """Never empty. Its `ndim`, `dtype` and `device` are those of its first tensor."""

    @cached_property
    def shape(self) -> tuple[tuple[int, ...], ...]:
        return tuple(tensor.shape for tensor in self)

    @property
    def size(self) -> int:
        return len(self)

    @property
    def ndim(self) -> Any:
        return self[0].ndim

    @property
    def dtype(self) -> Any:
        return self[0].dtype

    @property
    def device(self) -> Any:
        return self[0].device


Counts = Sequence[int | None]  # for each argument: a list's length, 0 if absent, None if single


def regrouped(flat: Iterable[Any], counts: Counts) -> list[Any]:
    """One value for each argument."""
    items = iter(flat)
    return [
        next(items) if count is None else TensorList(next(items) for _ in range(count)) or None
        for count in counts
    ]
