"""Ops on PyTorch's CUDA tensors, beside eager PyTorch, torch.compile and a copy on the device.

Each is captured in a CUDA graph and timed by events, so that the figure is the GPU's and not
Python's. What a call costs the host has a table of its own.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from importlib.metadata import version
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from packs import example_pack
from torch import Tensor

_SHAPE = (32768, 4096)  # 256 MiB in bfloat16: twice the largest L2 cache
_SMALL_SHAPE = (8, 64)
_CALLS, _SAMPLES, _HOST_CALLS = 10, 15, 500
_TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 2e-2}
Function = Callable[..., Any]


class _Workload(NamedTuple):
    name: str
    ours: Function
    theirs: Function
    shapes: Sequence[tuple[int, ...]]
    has_backward: bool = False  # that is worth timing


def _workloads(shape: tuple[int, int]) -> Iterator[_Workload]:
    ops: Any = import_module("opforge_ops.torch")
    fused, row = example_pack("example-fused.yaml").torch, shape[1:]
    yield _Workload("add", ops.add, torch.add, [shape, shape])
    yield _Workload("add a row", ops.add, torch.add, [shape, row])
    yield _Workload("tanh", ops.tanh, torch.tanh, [shape], True)
    yield _Workload("swiglu", fused.swiglu, lambda gate, x: F.silu(gate) * x, [shape, shape], True)
    yield _Workload("sum", ops.sum, lambda x: x.sum(), [shape])
    yield _Workload("sum of each row", partial(ops.sum, axis=1), lambda x: x.sum(1), [shape])
    yield _Workload("sum of each column", partial(ops.sum, axis=0), lambda x: x.sum(0), [shape])
    cumulative_sum = partial(ops.cumulative_sum, axis=1)
    yield _Workload("cumulative_sum", cumulative_sum, lambda x: x.cumsum(1), [shape])
    yield _Workload("softmax", ops.softmax, lambda x: x.softmax(-1), [shape], True)
    yield _Workload(
        "rms_norm", fused.rms_norm, lambda x, w: F.rms_norm(x, row, w, 1e-6), [shape, row], True
    )


def _both_ways(function: Function, grad: Tensor, *inputs: Tensor) -> Sequence[Tensor]:
    leaves = [each.detach().requires_grad_() for each in inputs]
    result = function(*leaves)
    return result.detach(), *torch.autograd.grad(result, leaves, grad)


def _forward(function: Function, *inputs: Tensor) -> Sequence[Tensor]:
    return (function(*inputs),)


def _captured(pool: Any, call: Callable[[], object]) -> Callable[[], None]:
    """It is run first, which compiles and tunes it."""
    (side := torch.cuda.Stream()).wait_stream(torch.cuda.current_stream())  # type: ignore[no-untyped-call]
    with torch.cuda.stream(side):
        for _ in range(3):
            call()
    side.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), pool):
        for _ in range(_CALLS):
            call()
    return graph.replay


def _gpu_seconds(calls: Sequence[Callable[[], object]]) -> list[float]:
    """The median for one call of each. They take turns, so that drift hits all alike."""
    replays = list(map(partial(_captured, torch.cuda.graph_pool_handle()), calls))
    samples: list[list[float]] = [[] for _ in calls]
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
    for _ in range(_SAMPLES):
        for replay, own in zip(replays, samples, strict=True):
            replay()  # the GPU is still busy with this while the timed one is enqueued
            start.record()
            replay()
            end.record()
            end.synchronize()
            own.append(start.elapsed_time(end) / 1e3 / _CALLS)
    return list(map(statistics.median, samples))


def _host_seconds(call: Callable[[], object]) -> float:
    call()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(_HOST_CALLS):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / _HOST_CALLS


def _check(name: str, found: Sequence[Tensor], expected: Sequence[Tensor]) -> None:
    """A gradient may cancel, so its error is measured against its largest element too."""
    for actual, wanted in zip(found, expected, strict=True):
        tolerance = _TOLERANCES[actual.dtype]
        torch.testing.assert_close(
            actual.float(),
            wanted,
            rtol=tolerance,
            atol=tolerance * wanted.abs().max().item(),
            msg=lambda text: f"{name}: {text}",
        )


def _cells(own: float, peers: Sequence[float]) -> str:
    return " | ".join([f"{own * 1e6:,.0f}", *(f"{t * 1e6:,.0f} ({t / own:.2f}x)" for t in peers)])


def _inputs(shapes: Sequence[tuple[int, ...]], dtype: torch.dtype, device: str) -> list[Tensor]:
    torch.manual_seed(0)
    return [torch.rand(shape, dtype=dtype, device=device) for shape in shapes]


def _row(workload: _Workload, dtype: torch.dtype, with_backward: bool, device: str) -> str:
    name = f"{workload.name}{' and backward' * with_backward}, {str(dtype).removeprefix('torch.')}"
    run: Function = _both_ways if with_backward else _forward
    inputs = _inputs([*workload.shapes[:with_backward], *workload.shapes], dtype, device)
    outputs = run(workload.ours, *inputs)
    _check(name, outputs, run(workload.theirs, *(each.float() for each in inputs)))
    # The least that any kernels could move: backward reads the arguments again.
    moved = sum(each.nbytes for each in (*inputs, *outputs, *inputs[1:] * with_backward))
    del outputs

    torch.compiler.reset()
    compiled = torch.compile(workload.theirs, dynamic=False, fullgraph=True)
    calls = [partial(run, each, *inputs) for each in (workload.ours, workload.theirs, compiled)]
    copy = partial(torch.empty_like(inputs[0]).copy_, inputs[0])
    own, *peers, copying = _gpu_seconds([*calls, copy])
    share = (moved / own) / (2 * inputs[0].nbytes / copying)
    return f"| {name} | {_cells(own, peers)} | {moved / own / 1e9:,.0f} | {share:.0%} |"


def _host_row(workload: _Workload, device: str) -> str:
    torch.compiler.reset()
    inputs = _inputs(workload.shapes, torch.float32, device)
    functions = workload.ours, workload.theirs, torch.compile(workload.theirs, dynamic=False)
    own, *peers = (_host_seconds(partial(function, *inputs)) for function in functions)
    return f"| {workload.name} | {_cells(own, peers)} |"


def cuda() -> None:
    if not torch.cuda.is_available():
        sys.exit("the cuda group needs a GPU, and a CUDA build of PyTorch")
    machine = f"{torch.cuda.get_device_name()}, PyTorch {version('torch')}"
    print(f"\n### {machine}: microseconds of the GPU's on {_SHAPE}\n")
    print("| | opforge | eager PyTorch | torch.compile | opforge's GB/s | of a copy's |")
    print("|---|---:|---:|---:|---:|---:|")
    for workload in _workloads(_SHAPE):
        for with_backward in (False, True)[: 1 + workload.has_backward]:
            for dtype in _TOLERANCES:
                print(_row(workload, dtype, with_backward, "cuda"), flush=True)
                torch.cuda.empty_cache()  # of the graphs' pool
    print(f"\n### Microseconds for a call on {_SMALL_SHAPE}, which are the host's\n")
    print("| | opforge | eager PyTorch | torch.compile |")
    print("|---|---:|---:|---:|")
    for workload in _workloads(_SMALL_SHAPE):
        print(_host_row(workload, "cuda"), flush=True)
