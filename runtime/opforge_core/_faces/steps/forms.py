"""What a step of a whole call is built for, and the text by which another process finds it."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from opforge_core._dtypes import DType, read_dtype


class Placeholder(NamedTuple):
    """A number among the settings that comes as a 0-d input, so that one step serves any value."""

    dtype: str


class Form(NamedTuple):
    dtype: DType  # that the op computes in
    counts: tuple[int | None, ...]  # for each tensor argument: a list's length, 0 if absent
    settings: Mapping[str, Any]  # every other parameter
    inputs: tuple[DType, ...]  # of the tensor arguments
    outputs: tuple[DType, ...]
    rank: int | None = None  # of a reduction or scan: how many axes follow the batch
    has_models: bool = False  # the last inputs have the outputs' shapes

    def text(self) -> str:
        dtype, counts, by_name, *rest = self
        fields = _encoded((dtype, counts, *rest))
        settings = {name: _encoded(value) for name, value in by_name.items()}
        # A slash would end this part of a key.
        return json.dumps([settings, *fields], separators=(",", ":")).replace("/", "\\u002f")

    @classmethod
    def parse(cls, text: str) -> "Form":
        settings, *fields = json.loads(text)
        dtype, counts, *rest = _decoded(fields)
        return cls(dtype, counts, {name: _decoded(v) for name, v in settings.items()}, *rest)


def mapped(function: Callable[[Any], Any], setting: Any) -> Any:
    """With the function applied to each item, however deep in sequences and slices."""
    if isinstance(setting, slice):
        return slice(*mapped(function, (setting.start, setting.stop, setting.step)))
    if isinstance(setting, tuple | list) and not hasattr(setting, "_fields"):
        items = [mapped(function, item) for item in setting]
        return items if isinstance(setting, list) else tuple(items)
    return function(setting)


def leaves(setting: Any) -> Iterator[Any]:
    found: list[Any] = []
    mapped(found.append, setting)
    return iter(found)


def _encoded(value: Any) -> Any:
    match value:
        case Placeholder():
            return {"input": value.dtype}
        case tuple():
            return [_encoded(item) for item in value]
        case list():  # as an index, it means something else
            return {"list": _encoded(tuple(value))}
        case slice():
            return {"slice": _encoded((value.start, value.stop, value.step))}
        case complex():
            return {"complex": [value.real, value.imag]}
        case np.dtype():
            return {"dtype": value.name}
        case np.ndarray():
            return {"array": [value.ravel().tolist(), value.dtype.name, value.shape]}
    return {"ellipsis": None} if value is ... else value


def _decoded(value: Any) -> Any:
    match value:
        case list():
            return tuple(map(_decoded, value))
        case {"input": dtype}:
            return Placeholder(dtype)
        case {"list": items}:
            return list(_decoded(items))
        case {"slice": ends}:
            return slice(*_decoded(ends))
        case {"complex": parts}:
            return complex(*parts)
        case {"dtype": name}:
            return read_dtype(name)
        case {"array": [items, dtype, shape]}:
            return np.array(items, dtype).reshape(shape)
        case {"ellipsis": _}:
            return ...
    return value
