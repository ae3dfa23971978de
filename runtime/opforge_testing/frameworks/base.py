"""What the tests and the benchmarks ask of a framework."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Function = Callable[..., Sequence[Any]]  # from the framework's arrays to a list of results
Upstream = Sequence[Array | None]  # a gradient for each result that is floating


@dataclass(frozen=True)
class Job:
    """A call whose inputs are already the framework's arrays."""

    run: Callable[[], Any]  # all the work, and nothing else
    read: Callable[[Any], list[Array]]

    def outputs(self) -> list[Array]:
        """The results, then any gradients, in opforge's convention for complex numbers."""
        return self.read(self.run())


class Framework(ABC):
    def __init__(self, device: str = "cpu") -> None:
        self.device = device

    @abstractmethod
    def from_numpy(self, array: Array) -> Any: ...

    @abstractmethod
    def to_numpy(self, array: Any) -> Array: ...

    def holds(self, dtype: np.dtype[Any]) -> bool:
        return True

    def holding(self, dtypes: Iterable[np.dtype[Any]]) -> AbstractContextManager[object]:
        """A context in which arrays can have these dtypes."""
        return nullcontext()

    def forward(self, function: Function, arrays: Sequence[Array]) -> Job:
        inputs = list(map(self.from_numpy, arrays))
        return Job(lambda: function(*inputs), lambda found: list(map(self.to_numpy, found)))

    def both_ways(
        self, function: Function, arrays: Sequence[Array], wanted: Sequence[int], upstream: Upstream
    ) -> Job:
        """With the gradients of the arrays at the wanted places."""
        raise NotImplementedError


class TapedFramework(Framework):
    """One that records calls, and has PyTorch's `autograd.grad`."""

    grad: Callable[..., Sequence[Any]]

    def both_ways(
        self, function: Function, arrays: Sequence[Array], wanted: Sequence[int], upstream: Upstream
    ) -> Job:
        inputs = list(map(self.from_numpy, arrays))
        leaves = [inputs[place].requires_grad_() for place in wanted]
        seeds = {n: self.from_numpy(seed) for n, seed in enumerate(upstream) if seed is not None}

        def run() -> tuple[Sequence[Any], Sequence[Any]]:
            results = function(*inputs)
            if not (live := [number for number in seeds if results[number].requires_grad]):
                return results, [None] * len(leaves)
            roots, given = [results[n] for n in live], [seeds[n] for n in live]
            return results, self.grad(roots, leaves, given, allow_unused=True)

        def read(found: tuple[Sequence[Any], Sequence[Any]]) -> list[Array]:
            results, gradients = found
            return [*map(self.to_numpy, results)] + [
                np.zeros_like(arrays[place]) if gradient is None else self.to_numpy(gradient)
                for place, gradient in zip(wanted, gradients, strict=True)
            ]

        return Job(run, read)
