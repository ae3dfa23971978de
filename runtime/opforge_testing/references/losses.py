"""References for losses, and for the directions of rows."""

from typing import Any

from opforge_testing.description import Array
from opforge_testing.oracles import elementary
from opforge_testing.oracles.balls import takes_balls
from opforge_testing.oracles.numbers import Number
from opforge_testing.references import folds, scalars


@takes_balls
def smooth_distance(x: Number, target: Number, knee: Number, is_huber: bool) -> Number:
    size = abs(x - target)
    curved = min(size, knee)
    huber = curved * curved / 2 + knee * (size - curved)
    return huber if is_huber else size if knee == 0 else huber / knee


@takes_balls
def logistic_loss(x: Number, target: Number, boost: Number | None) -> Number:
    log_yes, log_no = -scalars.softplus(-x), -scalars.softplus(x)
    return -((1 if boost is None else boost) * target * log_yes + (1 - target) * log_no)


@takes_balls
def picked_loss(x: Array, label: Array, share: Array) -> Any:
    return 0 if share == 0 else -(share * x[label])


@takes_balls
def soft_loss(x: Array, target: Array, weight: Array, counts: Array, smoothing: float) -> Any:
    if not counts:
        return 0
    terms = folds.log_softmax_of_row(x) * weight
    aimed, even = folds.sum(target * terms, -1, False), folds.sum(terms, -1, False) / len(x)
    return aimed * smoothing - aimed - even * smoothing


@takes_balls
def direction(x: Array, epsilon: float) -> Any:
    squares = folds.sum(x * x, -1, False)
    return x / (epsilon if squares < epsilon * epsilon else elementary.root(squares))


@takes_balls
def cosine(x1: Array, x2: Array, epsilon: float) -> Any:
    return folds.sum(direction(x1, epsilon) * direction(x2, epsilon), -1, False)
