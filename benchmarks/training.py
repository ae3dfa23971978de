"""A training step of the digits classifier, beside eager PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from timing import Case, report

import opforge


def _step(library: Any, wrap: Callable[[Any], Any]) -> Callable[[], Any]:
    nn, random = library.nn, np.random.default_rng(0)
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10)).to(library.float32)
    shapes = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
    model.load_state_dict({name: wrap(random.uniform(-0.1, 0.1, s)) for name, s in shapes.items()})
    x, y = wrap(random.random((64, 64), np.float32)), wrap(random.integers(10, size=64))
    # Slow enough that the loss stays ordinary, and no contender meets subnormal gradients.
    adam = library.optim.Adam(model.parameters(), lr=1e-5)

    def run() -> Any:
        adam.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        adam.step()
        return loss

    return run


def training() -> None:
    contenders = {
        "opforge": _step(opforge, opforge.asarray),
        "PyTorch": _step(torch, torch.asarray),
    }
    case = Case("64-128-10, float32, batch of 64, Adam", contenders, per=1000)
    report("One training step of a classifier, microseconds", [case])
