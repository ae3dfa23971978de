"""The table of probes, and what they share."""

from collections.abc import Callable
from typing import Any

import opforge
from opforge import Tensor, autograd

Probe = Callable[[str], Any]
PROBES: dict[str, Probe] = {}


def uses(prefix: str, names: str) -> Callable[[Probe], Probe]:
    def register(probe: Probe) -> Probe:
        PROBES.update({prefix + name: probe for name in names.split()})
        return probe

    return register


def leaf(device: str) -> Tensor:
    values = [[0.5, -1.0, 2.0], [1.5, 0.25, -0.75]]
    return opforge.asarray(values, "float32", device=device, requires_grad=True)


def with_gradients(function: Callable[[Tensor], Tensor], device: str, *others: Tensor) -> Any:
    y = function(x := leaf(device))
    return y, autograd.grad(y.sum(), [x, *others], allow_unused=True)
