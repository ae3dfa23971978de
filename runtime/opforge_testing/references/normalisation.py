"""References for batch, group and RMS norm."""

from typing import Any

from opforge_testing.description import Array
from opforge_testing.oracles.balls import takes_balls
from opforge_testing.oracles.numbers import Number
from opforge_testing.references import folds, training


@takes_balls
def channel_norm(x: Array, weight: Array, bias: Array, epsilon: float) -> tuple[Any, Any, Any]:
    y = training.row_norm(x, weight, bias, epsilon)
    return y, folds.mean(x, -1, False), folds.var(x, -1, 1, False)


@takes_balls
def channel_map(x: Array, centre: Array, factor: Array, bias: Array) -> Any:
    return x * factor + (bias - centre * factor)


@takes_balls
def running_mean(x: Number, value: Number, rate: Number) -> Number:
    return x + rate * (value - x)


@takes_balls
def group_norm(x: Array, weight: Array, bias: Array, epsilon: float) -> Any:
    unit = training.row_norm(x.reshape(-1), None, None, epsilon).reshape(x.shape)
    return unit * weight[:, None] + bias[:, None]


@takes_balls
def rms_norm(x: Array, weight: Array | None, epsilon: float) -> Any:
    size = (folds.mean(abs(x) ** 2, -1, True) + epsilon) ** 0.5
    return x / size * (1 if weight is None else weight)
