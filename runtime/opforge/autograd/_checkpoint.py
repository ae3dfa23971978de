"""Recomputing saved values in backward.

The forward pass records its usual graph, with a placeholder for each saved value. A second run
supplies only the values, and its own graph is dropped. So whatever works on a graph works on a
checkpointed one.
"""

import weakref
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from opforge.autograd._nesting import map_nested
from opforge_core import _C
from opforge_core._autograd.hooks import describe
from opforge_core._C import Tensor
from opforge_core._generators import Recording
from opforge_core._modes import call_with

R = TypeVar("R")


@dataclass(frozen=True)
class _Input:
    index: int


class _Placeholder:
    def __init__(self, region: "_Region", index: int) -> None:
        self.region = region
        self.index = index
        self.value: Tensor | None = None

    def take(self) -> Tensor:
        """Gives the value away, so that a retained graph stays small."""
        value = self.value
        if value is None:
            value = self.region.recompute()[self.index]
        self.value = None
        return value


def _with_strides(tensor: Tensor, strides: tuple[int, ...]) -> Tensor:
    """Outer hooks may change an input's layout, and with it the rounding of sums over it."""
    if tensor.strides == strides or not tensor.size:
        return tensor
    reaches = [(n - 1) * stride for n, stride in zip(tensor.shape, strides, strict=True)]
    length = sum(map(abs, reaches)) // tensor.dtype.itemsize + 2
    memory = _C.empty((length,), tensor.dtype, tensor.device)
    laid_out = _C.strided(memory, tensor.shape, strides, -sum(min(0, r) for r in reaches))
    return _C.copy_into(laid_out, tensor).requires_grad_(tensor.requires_grad)


class _Region:
    """One checkpointed call. Its placeholders own it, so it goes when the last of them does."""

    def __init__(self, function: Callable[..., Any], arguments: object, checksums: bool) -> None:
        inputs: dict[int, tuple[_Input, Tensor]] = {}

        def set_aside(value: object) -> object:
            if not isinstance(value, Tensor):
                return value
            return inputs.setdefault(id(value), (_Input(len(inputs)), value))[0]

        self._function = function
        self._arguments = map_nested(set_aside, arguments)
        tensors = tuple(tensor for _, tensor in inputs.values())
        self._strides = [tensor.strides for tensor in tensors]
        # Saved as an op would save them: outer hooks apply, and a later write is caught.
        self._inputs = _C.record("checkpoint", lambda *_: (), (), (), tensors)
        self._checksums = checksums
        self._saved: list[tuple[weakref.ref[_Placeholder], tuple[str, int]]] = []
        self.draws: Recording | None = None
        self.finished = False

    def _fingerprint(self, tensor: Tensor) -> tuple[str, int]:
        # No version counter tells of NumPy's random draws, or of a change to the closure.
        if not self._checksums or tensor.device == "meta":
            return describe(tensor), 0
        return describe(tensor), zlib.crc32(
            np.ascontiguousarray(_C.to_array(tensor)).view("u1").data
        )

    def pack(self, tensor: Tensor) -> _Placeholder:
        placeholder = _Placeholder(self, len(self._saved))
        self._saved.append((weakref.ref(placeholder), self._fingerprint(tensor)))
        return placeholder

    def recompute(self) -> list[Tensor]:
        values: list[Tensor] = []

        def keep(tensor: Tensor) -> Tensor:
            if len(values) < len(self._saved):
                self._compare(len(values), tensor)
            values.append(tensor)
            return tensor

        def run_again() -> None:
            inputs = list(map(_with_strides, self._inputs._unpack_saved(), self._strides))
            args, kwargs = map_nested(
                lambda value: inputs[value.index] if isinstance(value, _Input) else value,
                self._arguments,
            )
            hooks = keep, lambda tensor: tensor
            call_with(_C.saved_hooks, hooks, lambda: self._function(*args, **kwargs))

        call_with(
            _C.grad_mode, True, partial(self.draws.replay, run_again) if self.draws else run_again
        )
        # A function that differentiates within itself gets here before it has saved everything.
        if len(values) < len(self._saved) or (self.finished and len(values) > len(self._saved)):
            raise self._mismatch(f"saved {len(values)} values, not {len(self._saved)}")
        for (reference, _), value in zip(self._saved, values, strict=False):
            if placeholder := reference():
                placeholder.value = value
        return values

    def _compare(self, index: int, tensor: Tensor) -> None:
        first, again = self._saved[index][1], self._fingerprint(tensor)
        if first[0] != again[0]:
            raise self._mismatch(f"saved {again[0]} in place of {first[0]}")
        if first != again:
            raise self._mismatch(f"saved other numbers in {first[0]}")

    def _mismatch(self, problem: str) -> RuntimeError:
        name = getattr(self._function, "__name__", type(self._function).__name__)
        return RuntimeError(
            f"checkpoint: the recomputation of {name} {problem}. The function must do the same "
            "both times: draw random numbers only from opforge, in its own thread and with "
            "preserve_rng_state, and change nothing that it reads before backward"
        )


def checkpoint(
    function: Callable[..., R],
    /,
    *args: Any,
    use_reentrant: bool | None = None,
    determinism_check: str = "default",
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> R:
    """`function(*args, **kwargs)`, keeping only its arguments and running it again in backward.

    It is an error if the second run saves anything else than the first. With
    `determinism_check="none"`, only shapes and dtypes are compared, and not checksums of the
    values. With `preserve_rng_state`, the second run gets the random numbers that the first drew,
    and moves no generator. `use_reentrant` is accepted for code from PyTorch, and changes nothing.
    """
    if determinism_check not in ("default", "none"):
        raise ValueError(
            f"checkpoint: determinism_check must be 'default' or 'none', not {determinism_check!r}"
        )
    if not _C.grad_mode.get():
        return function(*args, **kwargs)
    region = _Region(function, (args, kwargs), determinism_check == "default")
    hooks = region.pack, _Placeholder.take
    run = partial(call_with, _C.saved_hooks, hooks, lambda: function(*args, **kwargs))
    region.draws = Recording() if preserve_rng_state else None
    result: R = region.draws.record(run) if region.draws else run()
    region.finished = True
    return result
