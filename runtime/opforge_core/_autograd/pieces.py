"""One history for the results of an op that cuts a tensor up along an axis.

Their gradients then need one join, where each by itself would be added to zeros.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import core_op

Key = tuple[Any, ...]


def _lengths(keys: Sequence[Key], axis: int, whole: int) -> list[int] | None:
    """How much of the axis each key takes, if they take it all in turn, and cut no other."""
    lengths, reached = [], 0
    for key in keys:
        if len(key) != axis + 1 or not all(type(item) in (slice, int) for item in key):
            return None
        taken = range(whole)[key[axis]]
        span = taken if isinstance(taken, range) else range(taken, taken + 1)
        if span != range(reached, reached + len(span)) or key[:axis] != (slice(None),) * axis:
            return None
        lengths.append(len(span))
        reached += len(span)
    return lengths if reached == whole else None


def _joined(
    shape: tuple[int, ...], axis: int, lengths: list[int], node: _C.Node, grads: Any, needed: Any
) -> tuple[Tensor]:
    model = next(grad for grad in grads if grad is not None)
    zero, parts = _C.empty((), model.dtype, model.device, True), []
    for grad, length in zip(grads, lengths, strict=True):
        own = (*shape[:axis], length, *shape[axis + 1 :])
        if grad is None:
            parts.append(_C.strided(zero, own, (0,) * len(own), 0))
        else:
            parts.append(grad if grad.shape == own else core_op("reshape")(grad, own))
    return (core_op("concat")(parts, axis),)


def record_pieces(name: str, x: Tensor, pieces: tuple[Tensor, ...], steps: Sequence[Any]) -> None:
    """`steps` has the op that made each piece from `x`, and its settings."""
    if any(op is not core_op("_index") for op, _ in steps):
        return
    keys = [key for _, (key,) in steps]
    axis = len(keys[0]) - 1
    if 0 <= axis < x.ndim and (lengths := _lengths(keys, axis, x.shape[axis])):
        _C.record(name, partial(_joined, x.shape, axis, lengths), (x,), pieces, ())
