"""What the loops of src/loops/ufunc_callback.c call.

Each gets a stretch of the batch: an array for each input and output, whose first axis is as long
in all. A parameter is an input like any other, so it may vary along the stretch.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np
import numpy.typing as npt

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._dispatch.fused.tables import FusedOp
from opforge_core._tables import Function, Parameter

Array = npt.NDArray[Any]


def _runs(parameters: Sequence[Parameter], arrays: Sequence[Array]) -> Iterator[slice]:
    """The parts of the stretch in which no parameter changes."""
    length = len(arrays[0])
    varying = [a for p, a in zip(parameters, arrays, strict=False) if p.convert and a.strides[0]]
    if not varying:
        return iter([slice(0, length)])
    bits = [array.view(f"u{array.itemsize}") for array in varying]  # -0.0 equals 0.0
    changes = np.logical_or.reduce([each[1:] != each[:-1] for each in bits])
    starts = (np.flatnonzero(changes) + 1).tolist()
    return (slice(*ends) for ends in pairwise([0, *starts, length]))


def _feeds_itself(first: Array, output: Array) -> bool:
    """As in reduce and accumulate, where an element's input is the previous one's output."""
    if not np.may_share_memory(first, output):
        return False
    is_in_place = first.ctypes.data == output.ctypes.data and first.strides == output.strides
    return not (is_in_place and output.strides[0])


def run_in_order(run: Callable[..., None], *arrays: Array) -> None:
    """Only a ufunc with two inputs, one output and no core dimension can feed itself."""
    if len(arrays) == 3 and arrays[0].ndim == 1 and _feeds_itself(arrays[0], arrays[2]):
        for i in range(len(arrays[0])):
            run(*(array[i : i + 1] for array in arrays))
    else:
        run(*arrays)


def run_checked(
    unchecked: np.ufunc, parameters: Sequence[Parameter], requires: Function, *arrays: Array
) -> None:
    """An elementwise op with `requires`."""
    inputs, outputs = arrays[: unchecked.nin], arrays[unchecked.nin :]
    for rows in _runs(parameters, inputs):
        requires([array.item(rows.start) for array in inputs], ())
    unchecked(*inputs, out=outputs)


class _Unknown:
    """A parameter's value before the loop runs. Any use of it is a TypeError."""

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError

    __bool__ = __eq__ = __hash__ = __repr__ = _refuse


class BlockCallbacks:
    """An op with a signature, as a generalized ufunc. NumPy has an `axis` of its own."""

    def __init__(self, op: _C.Op, fused: FusedOp) -> None:
        self._op, self._fused = op, fused
        parameters = op._definition.parameters
        self.inputs = [p for p in parameters if not (fused.takes_axis and p.name == "axis")]
        arguments = iter(fused.shapes.arguments)
        cores = [() if p.convert else next(arguments) for p in self.inputs]
        sides = cores, fused.shapes.results
        self.signature = "->".join(
            ",".join(f"({','.join(map(str, core))})" for core in side) for side in sides
        )
        # As NumPy numbers them: fixed sizes too, by first appearance.
        self._labels = [*dict.fromkeys(each for side in sides for core in side for each in core)]
        self._in_arguments = {each for core in cores for each in core}
        # `out=` might broadcast a result whose dimension the caller got wrong.
        self._takes_out = op._definition.has_out and self._in_arguments >= {*self._labels}

    def run(self, *arrays: Array) -> None:
        for rows in _runs(self.inputs, arrays):
            values = {
                p.name: array.item(rows.start) if p.convert else _C.from_array(array[rows], "cpu")
                for p, array in zip(self.inputs, arrays, strict=False)
            }
            outputs = tuple(_C.from_array(each[rows], "cpu") for each in arrays[len(values) :])
            if self._takes_out:
                self._op(**values, out=outputs if outputs[1:] else outputs[0])
            else:
                results = self._op(**values)
                self._copy(results if outputs[1:] else (results,), outputs)

    def _copy(self, results: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        for result, output in zip(results, outputs, strict=True):
            if result.shape != output.shape:
                raise ValueError(
                    f"{self._op.__name__}: the result has the core shape {result.shape[1:]}, "
                    f"but `out` has {output.shape[1:]}"
                )
            _C.copy_into(output, result)

    def complete(self, *lengths: int) -> tuple[int, ...]:
        """Finds the dimensions that only results have, and checks even a call with no blocks.

        NumPy shows no parameter here, so whatever needs one is left to `out` and to `run`.
        """
        given = dict(zip(self._labels, lengths, strict=True))
        found: dict[Any, Any] = {}
        with suppress(TypeError):
            found = self._dimensions(given)
        for label in (label for label, length in given.items() if length < 0):
            if isinstance(found.get(label, _Unknown()), _Unknown):
                raise ValueError(
                    f"{self._op.__name__}: the dimension {label} depends on a parameter, which "
                    "NumPy can't read before it makes the result; pass out="
                )
            given[label] = found[label]
        return tuple(given.values())

    def _dimensions(self, given: dict[str | int, int]) -> dict[str, Any]:
        fused, names = self._fused, self._fused.shapes.dimensions
        values: dict[str, Any] = {p.name: _Unknown() for p in self.inputs if p.convert}
        parameters = [*values]
        values |= {name: given[name] for name in names if name in self._in_arguments}
        try:
            if fused.dimensions:
                others = [name for name in names if name not in values]
                values |= zip(others, fused.dimensions(*values.values()), strict=True)
                values = {name: values[name] for name in (*parameters, *names)}
            if fused.requires:
                with suppress(TypeError):
                    fused.requires.check(values, "requires ")
            for name in names:
                if isinstance(values[name], int) and values[name] < 0:
                    raise ValueError(f"the dimension {name} is {values[name]}, which is negative")
        except ArithmeticError as error:
            message = f"{fused.name}: cannot work out its results' dimensions: {error}"
            raise ValueError(message) from None
        except ValueError as error:
            raise ValueError(f"{fused.name}: {error}") from None
        return values
