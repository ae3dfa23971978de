"""A call of an op with a signature, as a batch of blocks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from opforge_testing.description import Array, CoreShape, Op
from opforge_testing.findings import Mismatch
from opforge_testing.oracles import requirements

Values = Mapping[str, Any]
Shape = tuple[int, ...]


def sized(core: CoreShape, dimensions: Values) -> Shape:
    return tuple(dimensions[each] if isinstance(each, str) else each for each in core)


class Batch:
    def __init__(self, op: Op, values: Values) -> None:
        self._op = op
        self._axis = values["axis"] if op.takes_axis else -1
        self.arrays: dict[str, Array] = {}  # with their core axes last
        variables = {name: values[name] for name in op.variables if name in values}
        batches = []
        for name, core in op.cores.items():
            array = values[name]
            if core and array.ndim > 1:
                array = np.moveaxis(array, self._axis, -1)
            split = array.ndim - len(core)
            pairs = zip(core, array.shape[split:], strict=True)
            variables |= {each: length for each, length in pairs if isinstance(each, str)}
            batches.append(array.shape[:split])
            self.arrays[name] = array
        if (completed := requirements.completed(op, variables)) is None:
            raise ValueError(f"{op.name}: `requires` doesn't hold for {variables}")
        self.variables = completed
        self.shape = np.broadcast_shapes(*batches)

    def blocks(self) -> Iterator[dict[str, Any]]:
        """The arguments, parameters and dimensions of each."""
        spread = {
            name: np.broadcast_to(self.arrays[name], self.shape + sized(core, self.variables))
            for name, core in self._op.cores.items()
        }
        for index in np.ndindex(self.shape):
            yield {**self.variables, **{name: a[*index, ...] for name, a in spread.items()}}

    def apply(self, function: Callable[[Values], Sequence[Any]]) -> list[Array]:
        """The results of the call, as object arrays, from those of each block."""
        cores = [sized(core, self.variables) for core in self._op.result_cores]
        results = [np.empty(self.shape + core, object) for core in cores]
        if any(result.size for result in results):
            for index, block in zip(np.ndindex(self.shape), self.blocks(), strict=True):
                for result, core, found in zip(results, cores, function(block), strict=True):
                    if np.shape(found) != core:
                        message = f"has the shape {np.shape(found)}, but the signature says {core}"
                        raise Mismatch("shape", f"{self._op.name}: one block's truth {message}")
                    result[*index, ...] = found
        return [
            np.moveaxis(result, -1, self._axis) if core and self.shape else result
            for result, core in zip(results, cores, strict=True)
        ]
