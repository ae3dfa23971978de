"""Convolutions, forward and with their gradients, beside eager PyTorch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from timing import Case, measure, show

import opforge

_BATCH = 8


class _Layer(NamedTuple):
    uses: int  # in ResNet-18
    inputs: int
    outputs: int
    side: int
    kernel: int
    stride: int
    groups: int = 1

    def __str__(self) -> str:
        kind = "depthwise" if self.groups > 1 else f"to {self.outputs}"
        sizes = f"{self.inputs} x {self.side} x {self.side}"
        return f"{sizes} {kind}, {self.kernel} x {self.kernel}, stride {self.stride}"


def _layers() -> list[_Layer]:
    found = [_Layer(1, 3, 64, 224, 7, 2), _Layer(4, 64, 64, 56, 3, 1)]
    for channels, side in ((64, 56), (128, 28), (256, 14)):
        found += [_Layer(1, channels, 2 * channels, side, kernel, 2) for kernel in (3, 1)]
        found.append(_Layer(3, 2 * channels, 2 * channels, side // 2, 3, 1))
    return [*found, _Layer(0, 192, 192, 28, 3, 1, 192)]


def _call(library: Any, layer: _Layer, with_gradients: bool) -> Callable[[], Any]:
    _, inputs, outputs, side, kernel, stride, groups = layer
    random = np.random.default_rng(0)
    shapes = [
        (_BATCH, inputs, side, side),
        (outputs, inputs // groups, kernel, kernel),
        (_BATCH, outputs, side // stride, side // stride),
    ]
    x, weight, upstream = (library.asarray(random.standard_normal(s, np.float32)) for s in shapes)
    wanted = [weight] if inputs == 3 else [x, weight]  # the image needs no gradient
    for tensor in wanted:
        tensor.requires_grad_(with_gradients)

    def run() -> Any:
        y = library.nn.functional.conv2d(x, weight, None, stride, kernel // 2, 1, groups)
        return library.autograd.grad(y, wanted, upstream) if with_gradients else y

    return run


def _row(name: str, times: Any) -> None:
    cells = (f"{show(ours)} | {show(peer)} ({peer / ours:.2f}x)" for ours, peer in times)
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def convolution() -> None:
    print(f"\n### Convolutions of {_BATCH} images in float32, microseconds\n")
    print(f"| | Forward | PyTorch | With gradients | PyTorch |\n|---|{'---:|' * 4}")
    total = np.zeros((2, 2))
    for layer in _layers():
        times = []
        for with_gradients in (False, True):
            libraries = {"opforge": opforge, "PyTorch": torch}
            calls = {name: _call(each, layer, with_gradients) for name, each in libraries.items()}
            times.append(list(measure(Case(str(layer), calls, per=1000)).values()))
        _row(str(layer), times)
        total += layer.uses * np.array(times)
    _row("All 20 of ResNet-18", total)
