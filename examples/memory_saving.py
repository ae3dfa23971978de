"""Peak memory of one training step on a 64-layer network, with three ways to keep saved values.

Run it with `python examples/memory_saving.py`. tracemalloc sees the memory of tensors.
"""

import time
import tracemalloc
from collections.abc import Callable, Sequence

import numpy as np

import opforge
from opforge import Tensor
from opforge.autograd import checkpoint, grad, save_on_disk

LAYERS, WIDTH, BATCH = 64, 32, 2048
LAYERS_PER_CHECKPOINT = 4

Forward = Callable[[Tensor, Sequence[Tensor]], Tensor]


def plain(x: Tensor, weights: Sequence[Tensor]) -> Tensor:
    for weight in weights:
        h = x @ weight
        x = x + h / (1 + opforge.exp(-h))
    return x


def on_disk(x: Tensor, weights: Sequence[Tensor]) -> Tensor:
    with save_on_disk():
        return plain(x, weights)


def checkpointed(x: Tensor, weights: Sequence[Tensor]) -> Tensor:
    for start in range(0, len(weights), LAYERS_PER_CHECKPOINT):
        x = checkpoint(plain, x, weights[start : start + LAYERS_PER_CHECKPOINT])
    return x


def step(forward: Forward, x: Tensor, weights: Sequence[Tensor]) -> tuple[Tensor, ...]:
    y = forward(x, weights)
    return grad(opforge.mean(y * y), weights)


def main() -> None:
    rng = np.random.default_rng(0)
    x = opforge.asarray(rng.standard_normal((BATCH, WIDTH)))
    weights = [
        opforge.asarray(rng.standard_normal((WIDTH, WIDTH)) / WIDTH, requires_grad=True)
        for _ in range(LAYERS)
    ]
    expected = step(plain, x, weights)
    ways = {"plain": plain, "save_on_disk": on_disk, "checkpoint": checkpointed}
    peaks = {}
    print(f"{'':12} {'peak MiB':>9} {'saving':>7} {'seconds':>8}  gradients")
    for name, forward in ways.items():
        start = time.perf_counter()
        step(forward, x, weights)
        seconds = time.perf_counter() - start  # apart, as tracing slows Python down
        tracemalloc.start()
        gradients = step(forward, x, weights)
        peaks[name] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        same = all(map(np.array_equal, gradients, expected))
        print(
            f"{name:12} {peaks[name] / 2**20:9.1f} {peaks['plain'] / peaks[name]:6.1f}x "
            f"{seconds:8.2f}  {'identical' if same else 'different'}"
        )


if __name__ == "__main__":
    main()
