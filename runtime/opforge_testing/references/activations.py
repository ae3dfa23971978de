"""References for activations and attention."""

from typing import Any

import numpy as np

from opforge_testing.description import Array
from opforge_testing.oracles.balls import takes_balls
from opforge_testing.references import folds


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
