"""Tensors inside lists, tuples and dicts."""

from collections.abc import Callable, Iterator
from typing import Any

from opforge_core._C import Tensor


def tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def map_nested(function: Callable[[Any], object], value: Any) -> Any:
    """A copy with `function` applied to the leaves. A subclass of a container is a leaf."""
    if type(value) in (list, tuple):
        return type(value)(map_nested(function, item) for item in value)
    if type(value) is dict:
        return {key: map_nested(function, item) for key, item in value.items()}
    return function(value)
