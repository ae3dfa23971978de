"""References for activations and attention."""

from typing import Any

import numpy as np

from opforge_testing.description import Array
from opforge_testing.oracles import elementary
from opforge_testing.oracles.balls import takes_balls
from opforge_testing.oracles.numbers import Number
from opforge_testing.references import folds, scalars

_SATURATED = 10**4  # exp(-x) is then far below any dtype's range


@takes_balls
def silu(x: Number) -> Number:
    return x / (1 + elementary.exp(-x)) if abs(x.real) < _SATURATED else x * int(x.real > 0)


@takes_balls
def elu(x: Number, alpha: Number) -> Number:
    return x if x > 0 else alpha * elementary.expm1(x) if x > -_SATURATED else -alpha


@takes_balls
def leaky_relu(x: Number, negative_slope: Number) -> Number:
    return max(x, 0) + negative_slope * min(x, 0)


@takes_balls
def hardtanh(x: Number, low: Number, high: Number) -> Number:
    return sorted([low, x, high])[1]


@takes_balls
def scaled_softplus(x: Number, beta: Number, threshold: Number) -> Number:
    return scalars.softplus(x * beta) / beta if x * beta <= threshold else x


@takes_balls
def attention_weights(scores: Array, bias: Array | None, last: Array | None, scale: float) -> Any:
    logits = scores * scale + (0 if bias is None else bias)
    seen = len(scores) if last is None else max(int(last) + 1, 0)
    weights = np.zeros(len(scores), object)
    if len(logits[:seen]):
        weights[:seen] = folds.softmax(logits[:seen], -1)
    return weights


@takes_balls
def softmax_adjoint(slopes: Array, weights: Array, scale: float) -> Any:
    """The Jacobian is diag(weights) - outer(weights, weights)."""
    return (weights * slopes - weights * folds.sum(weights * slopes, -1, True)) * scale
