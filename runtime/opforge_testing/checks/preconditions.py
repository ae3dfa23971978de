"""What an op must refuse, and must not: by its `requires`, its signature and its indices."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

import opforge
from opforge_testing.calls import REFUSALS, Call, require_identical
from opforge_testing.description import DType, Op
from opforge_testing.inputs import indices, parameters
from opforge_testing.inputs.cases import input_dtypes, ordinary_calls, variables_of
from opforge_testing.inputs.dimensions import free_dimensions
from opforge_testing.inputs.inventory import refused_calls
from opforge_testing.oracles import requirements
from opforge_testing.oracles.blocks import sized
from opforge_testing.oracles.expectation import Expectation
from opforge_testing.oracles.sites import reads_out_of_range


def check_preconditions(op: Op, device: str) -> None:
    call = next(c for dtype in reversed(input_dtypes(op)) for c in ordinary_calls(op, dtype))
    for changed, values in _near_the_bounds(call):
        if requirements.are_broken(op, values):
            _require_refusal(call, changed, device, ValueError, "`requires` doesn't hold")
        elif requirements.are_met(op, values):
            error = _refusal(changed, device)
            if str(error).lstrip("_").startswith(f"{op.name.lstrip('_')}: requires"):
                raise changed.mismatch("refusal", device, None, "a result", repr(error))
    if op.kind == "fused":
        for changed in _misshapen(call):
            _require_refusal(call, changed, device, ValueError, "the shapes don't fit")
        if device != "meta":
            for changed in indices.out_of_range(call):
                _require_refusal(call, changed, device, IndexError, "an index is out of range")


def check_index_errors(op: Op, dtype: DType, device: str, taken: list[Expectation]) -> None:
    """Of the calls whose values are checked. Beyond ordinary values, rounding may decide one."""
    for call in ordinary_calls(op, dtype):
        if isinstance(error := _refusal(call, device), IndexError):
            note = "if the op needn't take this input, give the entry a `domain`"
            raise call.mismatch("refusal", device, None, "a result", repr(error), note)
    for call in (each.call for each in taken if each.call.is_ordinary and each.has_gaps):
        if reads_out_of_range(call):
            raise call.mismatch("refusal", device, None, "an IndexError", "a result")
    for call in refused_calls(op, dtype):
        error = _refusal(call, device)
        if isinstance(error, IndexError):
            is_right = (
                reads_out_of_range(call) is not False if call.is_ordinary else not _has_value(call)
            )
        else:  # nothing else hangs on values
            is_right = error is None or isinstance(_refusal(call, "meta"), ValueError)
        if not is_right:
            raise call.mismatch("refusal", device, None, "a result", repr(error))


def _has_value(call: Call) -> bool:
    """By the entry's reference."""
    if not call.op.reference or call.has_nan:
        return False
    expectation = Expectation(call)
    return expectation.informative_count() > 0 and not expectation.has_gaps


def _refusal(call: Call, device: str, **extra: Any) -> Exception | None:
    try:
        with np.errstate(all="ignore"):
            call.invoke(device, call.tensors(device), **extra)
    except (*REFUSALS, TypeError) as error:
        return error
    return None


def _require_refusal(
    sound: Call, call: Call, device: str, kind: type[Exception], reason: str
) -> None:
    """It names the op, and leaves `out` as it was."""
    attempts: list[dict[str, Any]] = [{}]
    before = [np.ones_like(result) for result in sound.run("cpu")] if call.op.has_out else []
    targets = [each.copy() for each in before]
    if outs := tuple(opforge.asarray(target, device=device) for target in targets):
        attempts.append({"out": outs if outs[1:] else outs[0]})
    for extra in attempts:
        error = _refusal(call, device, **extra)
        if not isinstance(error, kind) or call.op.name.lstrip("_") not in str(error):
            expected, actual = f"{kind.__name__}, since {reason}", repr(error or "a result")
            raise call.mismatch("refusal", device, None, expected, actual)
    require_identical(call, "out= after a refused call", device, before, targets)


def _near_the_bounds(call: Call) -> Iterator[tuple[Call, dict[str, Any]]]:
    """With one parameter or dimension changed; and the values that `requires` sees."""
    op, values = call.op, variables_of(call)
    changes = list(parameters.near_the_bounds(op, values))
    if op.requires:
        for name in free_dimensions(op):
            marks = [0, *(int(x) for x in (*requirements.constants(op), values[name]) if x < 5000)]
            changes += [{name: n} for n in sorted({x + side for x in marks for side in (-1, 0, 1)})]
    for change in changes:
        changed = values | change
        settings = {p.name: change[p.name] for p in op.parameters if p.name in change}
        with suppress(ValueError):  # a negative length
            arrays = {
                name: np.ones(sized(core, changed), call.arrays[name].dtype)
                for name, core in op.cores.items()
                if not change.keys().isdisjoint(op.dimensions)
            }
            yield replace(call.with_arrays(arrays), settings={**call.settings, **settings}), changed


def _misshapen(call: Call) -> Iterator[Call]:
    """Too few axes; a core axis longer or of length 1; and batches that don't broadcast."""
    op = call.op
    stated = [each for core in op.cores.values() for each in core] + [p.name for p in op.parameters]
    for name, core in op.cores.items():
        array = call.arrays[name]
        shapes = [array.shape[array.ndim - len(core) + 1 :]] if core else []
        for axis, each in enumerate(core, array.ndim - len(core)):
            if isinstance(each, int) or stated.count(each) > 1:
                lengths = {array.shape[axis] + 1, 1} - {array.shape[axis]}
                shapes += [(*array.shape[:axis], n, *array.shape[axis + 1 :]) for n in lengths]
        if len(op.cores) > 1:
            shapes.append((array.shape[0] + 1, *array.shape[1:]))
        yield from (call.with_arrays({name: np.ones(shape, array.dtype)}) for shape in shapes)
