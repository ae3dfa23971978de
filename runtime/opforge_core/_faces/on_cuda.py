"""Running a step on another framework's CUDA memory, under a loan of its stream and allocator."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, cast

import numpy as np
import numpy.typing as npt

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._devices.interface import DeviceError, UnsupportedError
from opforge_core._devices.loans import Borrower, Loan, working_for
from opforge_core._devices.memory import tensor_over, view_of
from opforge_core._devices.registry import ADVICE, installed, load_plugin, loaded
from opforge_core._dtypes import DType, kind_of
from opforge_core._faces.steps.calls import WholeForward
from opforge_core._faces.steps.step import BlockStep, Dims, Step

_DEVICE = "cuda"
_ALIGNMENT = 16  # of a buffer, in bytes


class Memory(NamedTuple):
    """A framework's tensor. The strides are in bytes."""

    address: int
    shape: Dims
    strides: Dims
    dtype: DType


class Result(NamedTuple):
    """Row-major, from the start of what the loan allocated."""

    owner: Any
    shape: Dims
    dtype: DType


Input = Memory | npt.NDArray[Any]  # an ndarray repeats one number


def run(step: Step, loan: Loan, inputs: Sequence[Input], outputs: Sequence[Memory]) -> None:
    """Fill the outputs. Unless the step is elementwise, each must have no gaps."""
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
            outputs = [_C.empty(shape, dtype, _DEVICE) for shape, dtype in forms]
            _fill(step, given, outputs)
        _spoil(loan, outputs)
    return [Result(each._storage.owner.owner, each.shape, each.dtype) for each in outputs]


@cache
def _backend() -> Borrower:
    if _DEVICE not in installed():
        raise DeviceError("CUDA tensors need opforge's CUDA plug-in; install opforge-cuda")
    load_plugin(_DEVICE)
    return cast(Borrower, loaded[_DEVICE].backend)


@contextmanager
def _working(step: Step, loan: Loan) -> Iterator[None]:
    _backend()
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
    shape, dtype, size = given.shape, given.dtype, given.dtype.itemsize
    if 0 in shape:
        return _C.empty(shape, dtype, _DEVICE)
    if isinstance(given, np.ndarray):
        number = _backend().constant(given.flat[:1].tobytes())
        return _C.strided(tensor_over(number, 1, dtype, _DEVICE), shape, (0,) * len(shape), 0)
    strides = tuple([step if n > 1 else 0 for n, step in zip(shape, given.strides, strict=True)])
    if any(each % size for each in (given.address, *strides)):
        raise ValueError(f"a GPU can't read {dtype} elements that aren't aligned; pass a copy")
    reaches = [(n - 1) * step for n, step in zip(shape, strides, strict=True)]
    start = (given.address + sum(min(each, 0) for each in reaches)) // _ALIGNMENT * _ALIGNMENT
    end = given.address + sum(max(each, 0) for each in reaches) + size
    whole = tensor_over(_backend().borrow(start), (end - start) // size, dtype, _DEVICE)
    return _C.strided(whole, shape, strides, given.address - start)


def _apart(results: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    """With a copy of each that is a view."""
    taken, outputs = [each._storage.owner for each in inputs], []
    for result in results:
        is_own = result._contiguous and not result._offset and result._storage.owner not in taken
        outputs.append(
            result
            if is_own
            else _C.copy_into(_C.empty(result.shape, result.dtype, _DEVICE), result)
        )
        taken.append(result._storage.owner)
    return outputs


def _spoil(loan: Loan, outputs: Sequence[Tensor]) -> None:
    """Makes them NaN if an index turns out to have been out of range."""
    schedule = loaded[_DEVICE].schedule
    assert schedule
    for output in outputs if loan.index_flag else ():
        if output.size and kind_of(output.dtype) in "fc":
            schedule.spoil(view_of(output), loan.index_flag)
