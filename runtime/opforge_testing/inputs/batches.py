"""The shapes that an op with a signature is tried with."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opforge_testing.calls import Call
from opforge_testing.description import Op
from opforge_testing.inputs import dimensions
from opforge_testing.oracles.blocks import Shape, sized

Case = Mapping[str, Any]

_MANY = 37  # blocks: several vectors of them, and a tail


def case_of(op: Op, values: Case, batches: Sequence[Shape]) -> Case:
    """The last of the batch shapes is also that of any further arguments."""
    shapes = {
        name: batches[min(number, len(batches) - 1)] + sized(core, values)
        for number, (name, core) in enumerate(op.cores.items())
    }
    return {**values, **shapes}


def usual_cases(op: Op, required: Case, drawn: Case) -> list[Case]:
    """Two blocks; one, with the parameters drawn; then batches that broadcast."""
    plain, varied = (
        dimensions.usual(op, settings) for settings in (required, {**required, **drawn})
    )
    found = [case_of(op, plain, [(2,)]), case_of(op, varied, [()])]
    if len(op.tensors) == 1:
        return [*found, case_of(op, varied, [(2, 2)])]
    layouts: list[list[Shape]] = [[(3,), ()], [(), (2,)], [(2, 1), (2,), (1,)]]
    return found + [case_of(op, varied, batches) for batches in layouts]


def along_other_axes(calls: Sequence[Call]) -> Iterator[Call]:
    """From the calls of the usual cases."""
    for call, axis in ((calls[0], 0), (calls[2], -2), (calls[-1], -2)):
        arrays = {
            name: np.moveaxis(array, -1, axis).copy()
            for name, array in call.arrays.items()
            if call.op.cores[name] and array.ndim > 1
        }
        yield replace(call.with_arrays(arrays), settings={**call.settings, "axis": axis})


def edge_cases(op: Op, values: Case) -> Iterator[Case]:
    """No blocks, many, and short ones."""
    yield case_of(op, values, [(0,), ()])
    yield case_of(op, values, [(_MANY,), ()])
    if len(op.tensors) > 1 and not op.dimensions:  # such a loop is vectorised across the batch
        yield case_of(op, values, [(_MANY,)])
    yield from (case_of(op, each, [(2,)]) for each in dimensions.unusual(op, values))


def long_cases(op: Op, values: Case) -> Iterator[Case]:
    yield from (case_of(op, each, [()]) for each in dimensions.long(op, values))
