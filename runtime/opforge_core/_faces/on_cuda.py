"""Running a step on another framework's CUDA memory, under a loan of its stream and allocator."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._devices.cuda_memory import DEVICE, Memory, backend, borrowed
from opforge_core._devices.interface import UnsupportedError
from opforge_core._devices.loans import Loan, working_for
from opforge_core._devices.memory import tensor_over, view_of
from opforge_core._devices.registry import ADVICE, loaded
from opforge_core._dtypes import DType, kind_of
from opforge_core._faces.steps.calls import WholeForward
from opforge_core._faces.steps.lengths import Dims
from opforge_core._faces.steps.step import BlockStep, Step


class Result(NamedTuple):
    """Row-major, from the start of what the loan allocated."""

    owner: Any
    shape: Dims
    dtype: DType


Input = Memory | npt.NDArray[Any]  # an ndarray repeats one number


def can_fill(step: Step, inputs: Sequence[Input], outs: Sequence[Memory]) -> bool:
    """Whether `run` can write the step's results straight into these, which have their shapes."""
    is_elementwise = not isinstance(step, BlockStep)
    read = [each for each in inputs if isinstance(each, Memory)]
    return (
        [out.dtype for out in outs] == list(step.outputs[: len(step.outputs) - step.saved])
        and not step.recheck  # an IndexError must leave them as they were
        and not isinstance(step, WholeForward)  # which would copy them there
        and not any(first.may_overlap(second) for first, second in combinations(outs, 2))
        and all(
            (is_elementwise and out == each) or not out.may_overlap(each)
            for out, each in product(outs, read)
        )
    )


def run(step: Step, loan: Loan, inputs: Sequence[Input], outputs: Sequence[Memory]) -> None:
    """Fill the outputs. If the step checks indices, each must have no gaps."""
    with _working(step, loan):
        targets = list(map(_shared, outputs))
        _fill(step, list(map(_shared, inputs)), targets)
        _spoil(loan, targets)


def compute(step: Step, loan: Loan, inputs: Sequence[Input]) -> list[Result]:
    """The outputs, each in memory of its own."""
    with _working(step, loan):
        given = list(map(_shared, inputs))
        if isinstance(step, WholeForward):
            outputs = _apart(step.compute(given), given)
        else:
            forms = zip(step.shapes([each.shape for each in given]), step.outputs, strict=True)
            outputs = [_C.empty(shape, dtype, DEVICE) for shape, dtype in forms]
            _fill(step, given, outputs)
        _spoil(loan, outputs)
    return [Result(each._storage.owner.owner, each.shape, each.dtype) for each in outputs]


@contextmanager
def _working(step: Step, loan: Loan) -> Iterator[None]:
    backend()
    results = step.outputs[: len(step.outputs) - step.saved]
    loan.gives_nan = all(kind_of(dtype) in "fc" for dtype in results)
    try:
        with working_for(loan):
            yield
    except UnsupportedError as error:
        error.args = (str(error).replace(ADVICE, "Move the tensors to the CPU."),)
        raise
    except RuntimeError as error:
        error.add_note(f"in {step.op_name}")
        raise


def _fill(step: Step, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    if isinstance(step, BlockStep) or outputs[0].size:
        step.run(inputs, outputs)


def _shared(given: Input) -> Tensor:
    if not isinstance(given, np.ndarray):
        return borrowed(given)
    shape, dtype = given.shape, given.dtype
    if 0 in shape:
        return _C.empty(shape, dtype, DEVICE)
    number = backend().constant(given.flat[:1].tobytes())
    return _C.strided(tensor_over(number, 1, dtype, DEVICE), shape, (0,) * len(shape), 0)


def _apart(results: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    """With a copy of each that is a view."""
    taken, outputs = [each._storage.owner for each in inputs], []
    for result in results:
        is_own = result._contiguous and not result._offset and result._storage.owner not in taken
        outputs.append(
            result if is_own else _C.copy_into(_C.empty(result.shape, result.dtype, DEVICE), result)
        )
        taken.append(result._storage.owner)
    return outputs


def _spoil(loan: Loan, outputs: Sequence[Tensor]) -> None:
    """Makes them NaN if an index turns out to have been out of range."""
    if not loan.index_flag:
        return
    schedule = loaded[DEVICE].schedule
    assert schedule
    for output in outputs:
        if output.size and kind_of(output.dtype) in "fc":
            schedule.spoil(view_of(output), loan.index_flag)
