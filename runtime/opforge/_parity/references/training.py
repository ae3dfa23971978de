"""References for the ops behind `nn` and `optim`."""

from typing import Any

import mpmath
import numpy as np

from opforge._parity.oracles.numbers import Number
from opforge._parity.description import Array
from opforge._parity.references import folds


def linear(x: Array, weight: Array) -> Any:
    return folds.sum(x[..., None, :] * weight, -1, False)


def standardised(x: Array, axis: Any, epsilon: float) -> Any:
    return (x - folds.mean(x, axis, True)) / (folds.var(x, axis, 0, True) + epsilon) ** 0.5


def class_loss(x: Array, is_target: Array, axis: Any, keepdims: bool) -> Any:
    picked = folds.sum(np.where(is_target, x, 0), axis, keepdims)
    return folds.logsumexp(x, axis, keepdims) - picked


def adam_moments(
    gradient: Number, mean: Number, square: Number, mean_rate: Number, square_rate: Number
) -> tuple[Number, Number]:
    squared = mpmath.mpc(gradient.real**2, gradient.imag**2)
    return (
        (1 - mean_rate) * mean + mean_rate * gradient,
        (1 - square_rate) * square + square_rate * squared,
    )


def adam_step(
    x: Number, mean: Number, square: Number, rate: Number, scale: Number, epsilon: Number
) -> Number:
    pairs = (mean.real, square.real), (mean.imag, square.imag)
    return x - rate * mpmath.mpc(*(m / (scale * mpmath.sqrt(abs(s)) + epsilon) for m, s in pairs))
