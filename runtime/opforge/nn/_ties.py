"""Tensors that a state may leave out, because loading another one loads them too.

safetensors' `save_model` and Hugging Face store memory that several tensors share under one name.
"""

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

from opforge.nn._parameter import Parameter
from opforge_core import Tensor

if TYPE_CHECKING:
    from opforge.nn._state import State


class _Member(NamedTuple):
    key: str
    module: "State"
    name: str
    before: Tensor

    def now(self) -> Tensor | None:
        return getattr(self.module, self.name, None)


class Ties:
    """Made before a load, since `assign` replaces the tensors that show the ties."""

    def __init__(self, root: "State") -> None:
        self._members = {
            key: _Member(key, module, name, tensor)
            for path, module in root.named_modules(remove_duplicate=False)
            for name, tensor in module._saved_tensors().items()
            for key in [f"{path}.{name}".lstrip(".")]
        }

    def settle(self, missing_keys: list[str]) -> None:
        """Remove the keys whose tensors have been loaded under another."""
        if not missing_keys:
            return
        missing, by_storage = set(missing_keys), defaultdict(list)
        for member in self._members.values():
            if member.key not in missing:
                by_storage[id(member.before._storage)].append(member)

        def is_loaded(member: _Member) -> bool:
            return any(_follow(member, other) for other in by_storage[id(member.before._storage)])

        missing_keys[:] = [
            key
            for key in missing_keys
            if not (key in self._members and is_loaded(self._members[key]))
        ]


def _follow(absent: _Member, loaded: _Member) -> bool:
    """Whether `absent` has its values from `loaded`. If that was replaced, it is tied anew."""
    part, whole, replacement = absent.before, loaded.before, loaded.now()
    if replacement is whole:
        return _layout(part) == _layout(whole) or _lies_within(part, whole)
    if replacement is None or _layout(part) != _layout(whole):
        return False
    if part is not whole:
        is_parameter = isinstance(part, Parameter)
        replacement = (
            Parameter(replacement, part.requires_grad) if is_parameter else replacement.data
        )
    setattr(absent.module, absent.name, replacement)
    return True


def _layout(tensor: Tensor) -> tuple[object, ...]:
    return tensor._offset, tensor.shape, tensor.strides, tensor.dtype


def _span(tensor: Tensor) -> tuple[int, int]:
    """The bytes of its storage that it reaches over."""
    reaches = [(n - 1) * stride for n, stride in zip(tensor.shape, tensor.strides, strict=True)]
    start = tensor._offset + sum(reach for reach in reaches if reach < 0)
    return start, start + sum(map(abs, reaches)) + tensor.dtype.itemsize


def _lies_within(part: Tensor, whole: Tensor) -> bool:
    (start, stop), (first, last) = _span(whole), _span(part)
    has_no_gaps = stop - start == whole.size * whole.dtype.itemsize
    return has_no_gaps and start <= first and last <= stop
