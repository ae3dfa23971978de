"""Finding the layout primitive that a view's kernel comes to, without running it."""

from collections.abc import Sequence
from types import FunctionType
from typing import Any, NamedTuple

from opforge_core import _C


class Primitive(NamedTuple):
    name: str
    arguments: tuple[Any, ...]  # after the tensor


class _Recorder:
    def __init__(self, x: object) -> None:
        self._x = x

    def __getattr__(self, name: str) -> Any:
        return lambda given, *arguments: Primitive(name, arguments) if given is self._x else None


def sole_primitive(op: _C.Op, x: object, settings: Sequence[Any]) -> Primitive | None:
    """None if the kernel goes on to use a primitive's result, as in a reshape of a permutation."""
    body = op._definition.body
    assert isinstance(body, FunctionType)
    recording = FunctionType(body.__code__, body.__globals__ | {"_layouts": _Recorder(x)})
    try:
        found: Primitive | None = recording(x, *settings)
    except (AttributeError, TypeError):  # it took what the recorder gave for a tensor
        return None
    return found


def only_reshapes(op: _C.Op, x: object, settings: Sequence[Any]) -> bool:
    primitive = sole_primitive(op, x, settings)
    return primitive is not None and primitive.name == "reshape"
