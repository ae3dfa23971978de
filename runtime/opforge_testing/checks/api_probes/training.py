"""Probes of initialisers, optimisers and clipping."""

from collections.abc import Callable
from functools import partial
from typing import Any

import opforge
from opforge import Tensor, nn, optim
from opforge_testing.checks.api_probes.registry import leaf, uses


@uses("nn.init.", "calculate_gain constant_ normal_ ones_ uniform_ zeros_")
@uses("nn.init.", "kaiming_normal_ kaiming_uniform_ xavier_normal_ xavier_uniform_")
def _initialising(device: str) -> Any:
    opforge.manual_seed(0)
    init = nn.init
    fills: list[Callable[[Tensor], Tensor]] = [init.normal_, init.ones_, init.uniform_, init.zeros_]
    fills += init.kaiming_normal_, init.kaiming_uniform_, init.xavier_normal_, init.xavier_uniform_
    constant = init.constant_(leaf(device), init.calculate_gain("relu"))
    return [fill(leaf(device)) for fill in fills], constant


@uses("optim.", "Adam AdamW Optimizer SGD")
def _optimising(device: str) -> Any:
    x = leaf(device)
    for optimiser in (optim.Adam([x], 0.1), optim.AdamW([x], 0.1), optim.SGD([x], 0.1, 0.5)):
        assert isinstance(optimiser, optim.Optimizer)
        for _ in range(2):
            optimiser.zero_grad()
            (x * x).sum().backward()
            optimiser.step()
            optimiser.load_state_dict(optimiser.state_dict())
    return x


def _clipping(clip: Callable[[Tensor, float], Tensor | None], device: str) -> Any:
    x = leaf(device)
    x.grad = leaf(device).data
    return clip(x, 1.0), x.grad


uses("nn.utils.", "clip_grad_norm_")(partial(_clipping, nn.utils.clip_grad_norm_))
uses("nn.utils.", "clip_grad_value_")(partial(_clipping, nn.utils.clip_grad_value_))
