"""The history of views whose base has been written, and of writes into views.

A view's link to its base is just two layouts over one storage. So a gradient moves between them
by being written to scratch memory through one layout and read back through the other, whatever
chain of ops made the view.
"""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import core_op
from opforge_core._dtypes import working_dtype
from opforge_core._tensor.rules import as_dtype


@dataclass(frozen=True)
class _Layout:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @classmethod
    def of(cls, tensor: Tensor) -> "_Layout":
        return cls(tensor.shape, tensor.strides, tensor._offset)

    def repeated_axes(self) -> tuple[int, ...]:
        return tuple(a for a, n in enumerate(self.shape) if n > 1 and self.strides[a] == 0)

    def lies_as(self, tensor: Tensor) -> bool:
        triples = zip(self.shape, self.strides, tensor.strides, strict=True)
        return all(n == 1 or own == other for n, own, other in triples)

    def covers(self, base: "_Layout") -> bool:
        """Whether it has each element of its base once."""
        return math.prod(self.shape) == math.prod(base.shape) and not self.has_repeats()

    def has_repeats(self) -> bool:
        """Whether two of its elements may lie at one place."""
        return not self._nest([a for a, n in enumerate(self.shape) if n > 1])

    def within(self, tensor: Tensor, base: "_Layout") -> Tensor:
        """This part of a tensor that lies as the base does."""
        offset = tensor._offset + self.offset - base.offset
        return _C.strided(tensor, self.shape, self.strides, offset)

    def overlapping_axes(self) -> list[int]:
        """Short axes without which no two elements lie at one place, as those of windows."""
        kept: list[int] = []
        stepping = [a for a, n in enumerate(self.shape) if n > 1 and self.strides[a]]
        for axis in sorted(stepping, key=lambda a: -self.shape[a]):
            if self._nest([*kept, axis]):
                kept.append(axis)
        return [axis for axis in stepping if axis not in kept]

    def _nest(self, axes: list[int]) -> bool:
        """Whether each steps past all that the finer ones reach."""
        reach = 0
        for stride, length in sorted((abs(self.strides[a]), self.shape[a]) for a in axes):
            if stride <= reach:
                return False
            reach += stride * (length - 1)
        return True


def _add_into(zeros: Tensor, values: Tensor, overlapping: list[int]) -> None:
    if not overlapping:
        _C.copy_into(zeros, values)
        return
    parts = (range(n) if a in overlapping else [slice(None)] for a, n in enumerate(zeros.shape))
    for key in product(*parts):
        total = _C.index(zeros, key)
        core_op("add")(total, _C.index(values, key), out=total)


def _relayout(
    x: Tensor, base: _Layout, source: _Layout, target: _Layout, erased: _Layout | None = None
) -> Tensor:
    """Linear in `x`; its adjoint swaps `source` and `target`."""
    if not erased and source.lies_as(x) and source.covers(base) and target.covers(base):
        result = target.within(x, source)
    else:
        result = _through_scratch(x, base, source, target, erased)
    if x.requires_grad and _C.grad_mode.get():
        _link(x, result, base, source, target, erased)
    return result


def _through_scratch(
    x: Tensor, base: _Layout, source: _Layout, target: _Layout, erased: _Layout | None
) -> Tensor:
    reaches = [(n - 1) * stride for n, stride in zip(base.shape, base.strides, strict=True) if n]
    low, span = base.offset + sum(min(0, r) for r in reaches), sum(map(abs, reaches))
    overlapping = source.overlapping_axes()
    dtype = working_dtype(x.dtype) if overlapping else x.dtype
    wider = dtype.itemsize // x.dtype.itemsize
    scratch = _C.empty((span // x.dtype.itemsize + 2,), dtype, x.device, True)

    def window(layout: _Layout, shape: tuple[int, ...] | None = None) -> Tensor:
        strides = tuple(stride * wider for stride in layout.strides)
        return _C.strided(scratch, shape or layout.shape, strides, (layout.offset - low) * wider)

    values = x.data
    if repeated := source.repeated_axes():
        values = core_op("sum")(values, repeated, keepdims=True)
    _add_into(window(source, values.shape), values, overlapping)
    if erased:
        _C.copy_into(window(erased), _C.empty((), x.dtype, x.device, True))
    return as_dtype(window(target), x.dtype)


def _link(
    x: Tensor,
    result: Tensor,
    base: _Layout,
    source: _Layout,
    target: _Layout,
    erased: _Layout | None = None,
) -> None:
    def backward(node: _C.Node, grads: Any, needed: Any) -> tuple[Tensor]:
        return (_relayout(grads[0], base, target, source, erased),)

    _C.record("view", backward, (x,), (result,), ())


@dataclass(frozen=True)
class _Read:
    """The backward of a view, for its base."""

    whole: _Layout
    part: _Layout

    def __call__(self, node: _C.Node, grads: Any, needed: Any) -> tuple[Tensor]:
        return (_relayout(grads[0], self.whole, self.part, self.whole),)

    def add_part(self, total: Tensor, grad: Tensor) -> bool:
        """As in parts.py."""
        if _C.grad_mode.get() or not self.whole.lies_as(total) or self.part.has_repeats():
            return False
        window = self.part.within(total, self.whole)
        core_op("add")(window, grad, out=window)
        return True


@dataclass(frozen=True)
class _Write:
    """The backward of a write into a part of a base, for the value and the base."""

    whole: _Layout
    part: _Layout
    overwrites_gradient = True  # unless grad mode is on

    def __call__(self, node: _C.Node, grads: Any, needed: Any) -> tuple[Tensor | None, ...]:
        (grad,), whole, part = grads, self.whole, self.part
        if grad.device in ("cpu", "numpy") and whole.lies_as(grad) and not _C.grad_mode.get():
            return _C.extract(part.within(grad, whole), ()), grad
        return (
            _relayout(grad, whole, whole, part) if needed[0] else None,
            _relayout(grad, whole, whole, whole, part) if needed[1] else None,
        )


def derive_view(base: Tensor, view: Tensor) -> None:
    whole = _Layout.of(base)
    if whole.repeated_axes():
        raise RuntimeError("this view's base overlaps itself; take the view again from the base")
    _C.record("view", _Read(whole, _Layout.of(view)), (base,), (view,), ())


def record_view_write(base: Tensor, view: Tensor, value: Tensor) -> None:
    whole, part = _Layout.of(base), _Layout.of(view)
    if view.size != base.size or not base.size:
        _C.record("write", _Write(whole, part), (value, base), (base,), ())
        return

    # Nothing of the base is left, so neither is its history: a reused buffer starts afresh.
    def backward(node: _C.Node, grads: Any, needed: Any) -> tuple[Tensor]:
        return (_relayout(grads[0], whole, whole, part),)

    _C.record("write", backward, (value,), (base,), ())


def record_copy(target: Tensor, value: Tensor) -> None:
    _C.record("write", lambda node, grads, needed: grads, (value,), (target,), ())
