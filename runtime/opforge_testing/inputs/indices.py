"""The `int` and `bool` arguments of an op with a signature."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from opforge_testing import operations
from opforge_testing.calls import Call
from opforge_testing.description import Array, Op
from opforge_testing.inputs.parameters import is_in_domain
from opforge_testing.inputs.samples import Sampler
from opforge_testing.oracles.blocks import Batch, sized
from opforge_testing.oracles.sites import reads_out_of_range

_FAR = (2**32, -(2**32), 2**63 - 1, -(2**63))


def _named(op: Op, role: str) -> list[str]:
    return [parameter.name for parameter in op.tensors if parameter.role == role]


def _batch(call: Call) -> Batch:
    return Batch(call.op, call.parameters | dict(call.arrays))


def _lengths(call: Call) -> list[int]:
    variables = _batch(call).variables
    cores = (*call.op.cores.values(), *call.op.result_cores)
    return sorted({n for core in cores for n in sized(core, variables)}, reverse=True)


def with_usual_indices(call: Call, sampler: Sampler, prepared: Callable[[Call], Call]) -> Call:
    """Each mask keeps something, and integers span the longest axis that they can index."""
    op, arrays = call.op, {name: array.copy() for name, array in call.arrays.items()}
    for name in (name for name in _named(op, "mask") if op.cores[name] and arrays[name].size):
        rows = _batch(call.with_arrays(arrays)).arrays[name]
        rows[..., 0] |= ~rows.any(axis=-1)
    call = call.with_arrays(arrays)
    if not (names := _named(op, "int")):
        return prepared(call)
    lengths = _lengths(call) or [9]
    spans = [span for n in lengths for span in ((-n, n - 1), (0, n - 1), (0, n - 2), (1, n - 1))]
    for low, high in [*(span for span in spans if span[0] <= span[1]), (0, 0)]:
        drawn = {n: _spanning(op, n, arrays[n].shape, low, high, sampler) for n in names}
        found = prepared(call.with_arrays(drawn))
        if reads_out_of_range(found) is False:
            break
    return found


def _spanning(
    op: Op, name: str, shape: tuple[int, ...], low: int, high: int, sampler: Sampler
) -> Array:
    values = np.asarray(sampler.random.integers(low, high, shape, endpoint=True))
    if values.size > 2:
        values.flat[sampler.random.permutation(values.size)[:2]] = low, high
    return sampler.confined(values, op.domain.get(name))


def _boundaries(call: Call) -> list[int]:
    """The ends of each axis, the parameters and what the kernel compares with; and beside them."""
    steps = (
        step
        for op in (call.op, *(each for each in call.op.callees if not each.is_builtin))
        for program in op.programs.values()
        for step in program.all_steps()
    )
    compared = [x for step in steps if operations.is_test(*step[:2]) for x in step[2:]]
    boundaries = [0, *_batch(call).variables.values(), *compared]
    boundaries += [end for length in _lengths(call) for end in (length, -length)]
    exact = (x for x in boundaries if type(x) is int and abs(x) < 2**62)
    return sorted({x + side for x in exact for side in (-1, 0, 1)})


def _with_last(call: Call, name: str, value: float) -> Call:
    array = call.arrays[name].copy()
    array.flat[-1:] = value
    return call.with_arrays({name: array})


def at_boundaries(call: Call) -> Iterator[Call]:
    """From a call on one block, a batch for each `int` argument, with its boundary values."""
    if call.is_prepared:
        return
    for name in _named(call.op, "int"):
        boundaries = (value for value in _boundaries(call) if is_in_domain(call.op, name, value))
        tried = (_with_last(call, name, value) for value in boundaries)
        if blocks := [each.arrays[name] for each in tried if reads_out_of_range(each) is False]:
            yield call.with_arrays({name: np.stack(blocks)})


def out_of_range(call: Call) -> Iterator[Call]:
    """In the last block only. An index may be made from a float."""
    for parameter in (p for p in call.op.tensors if p.role != "mask"):
        values = [*_boundaries(call), *_FAR] if parameter.role == "int" else [100, -100]
        if call.op.has_while:  # outside the domain it may run to its cap
            values = [x for x in values if is_in_domain(call.op, parameter.name, x)]
        if call.arrays[parameter.name].dtype.kind not in "ub":
            yield from filter(
                reads_out_of_range, (_with_last(call, parameter.name, x) for x in values)
            )


def with_plain_masks(call: Call) -> Iterator[Call]:
    """The first block of a mask keeps nothing, and the last everything."""
    if call.is_prepared:
        return
    for name in _named(call.op, "mask"):
        mask = call.arrays[name].copy()
        mask[0], mask[-1] = False, True
        # A reference may leave open a 0/0 that the op fills in.
        yield replace(call.with_arrays({name: mask}), is_ordinary=not call.op.reference)
