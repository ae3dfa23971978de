"""Ops on the cuda device, beside PyTorch and a copy from device to device."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from packs import example_pack

import opforge

_SHAPE, _CALLS, _SAMPLES = (32768, 4096), 20, 5  # far more than any GPU's cache holds
_TOLERANCES = {"float32": 1e-4, "bfloat16": 3e-2}
Function = Callable[..., Any]


class _Workload(NamedTuple):
    name: str
    ours: Function
    theirs: Function
    shapes: Sequence[tuple[int, ...]]


def _workloads(shape: tuple[int, int]) -> Iterator[_Workload]:
    fused, row = example_pack("example-fused.yaml"), shape[1:]
    yield _Workload("add", opforge.add, torch.add, [shape, shape])
    yield _Workload("add a row", opforge.add, torch.add, [shape, row])
    yield _Workload("tanh", opforge.tanh, torch.tanh, [shape])
    yield _Workload("swiglu", fused.swiglu, lambda gate, x: F.silu(gate) * x, [shape, shape])
    yield _Workload("sum", opforge.sum, torch.sum, [shape])
    yield _Workload("sum of each row", lambda x: x.sum(1), lambda x: x.sum(1), [shape])
    yield _Workload("sum of each column", lambda x: x.sum(0), lambda x: x.sum(0), [shape])
    yield _Workload(
        "cumulative_sum",
        lambda x: opforge.cumulative_sum(x, axis=1),
        lambda x: x.cumsum(1),
        [shape],
    )
    yield _Workload("softmax", lambda x: opforge.softmax(x, -1), lambda x: x.softmax(-1), [shape])
    yield _Workload(
        "rms_norm", fused.rms_norm, lambda x, w: F.rms_norm(x, row, w, 1e-6), [shape, row]
    )


def _seconds(function: Function, arguments: Sequence[Any]) -> float:
    """For one of several calls in a row. Reading an element waits for them all."""
    times = []
    for _ in range(_SAMPLES + 1):  # the first compiles
        start = time.perf_counter()
        for _ in range(_CALLS):
            result = function(*arguments)
        result.reshape(-1)[0].item()
        times.append(time.perf_counter() - start)
    return min(times[1:]) / _CALLS


def _row(workload: _Workload, dtype: str, device: str) -> str:
    random = np.random.default_rng(0)
    arrays = [random.random(shape, np.float32) for shape in workload.shapes]
    ours = [opforge.asarray(array, dtype, device="cuda") for array in arrays]
    theirs = [torch.from_numpy(array).to(device, getattr(torch, dtype)) for array in arrays]
    result = workload.ours(*ours)
    expected = workload.theirs(*(each.float() for each in theirs)).cpu().numpy()
    actual = result.astype("float32").to_device("cpu").numpy()
    np.testing.assert_allclose(actual, expected, _TOLERANCES[dtype], err_msg=workload.name)

    torch.compiler.reset()
    own = _seconds(workload.ours, ours)
    peers = (_seconds(f, theirs) for f in (workload.theirs, torch.compile(workload.theirs)))
    copy_rate = 2 * theirs[0].nbytes / _seconds(torch.clone, theirs[:1])
    rate = sum(each.size for each in (*ours, result)) * result.dtype.itemsize / own
    cells = [f"{own * 1e6:,.0f}", *(f"{t * 1e6:,.0f} ({t / own:.2f}x)" for t in peers)]
    return f"| {workload.name}, {dtype} | {' | '.join(cells)} | {rate / copy_rate:.0%} |"


def cuda() -> None:
    if not torch.cuda.is_available():
        sys.exit("the cuda group needs a GPU, and a CUDA build of PyTorch")
    print(f"\n### {torch.cuda.get_device_name()}, microseconds on {_SHAPE}\n")
    print("| | opforge | eager PyTorch | torch.compile | of a copy's bandwidth |")
    print("|---|---:|---:|---:|---:|")
    for workload in _workloads(_SHAPE):
        for dtype in _TOLERANCES:
            print(_row(workload, dtype, "cuda"), flush=True)
