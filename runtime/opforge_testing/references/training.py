"""References for the ops behind `nn` and `optim`."""

from typing import Any

import mpmath
import numpy as np

from opforge_testing.description import Array
from opforge_testing.oracles.numbers import Number
from opforge_testing.references import folds, scalars


def linear(x: Array, weight: Array) -> Any:
    return folds.sum(x[..., None, :] * weight, -1, False)


def standardised(x: Array, axis: Any, epsilon: float) -> Any:
    return (x - folds.mean(x, axis, True)) / (folds.var(x, axis, 0, True) + epsilon) ** 0.5


def _room_beside(centre: Number) -> Number:
    return 0.5 if max(abs(centre.real), abs(centre.imag)) > 2**64 else 1


def centred(x: Number, centre: Number) -> Number:
    return (x - centre) * _room_beside(centre)


def inverse_spread(variance: Number, scale: Number, centre: Number, epsilon: Number) -> Number:
    return 1 / mpmath.sqrt(variance + epsilon * (scale * _room_beside(centre)) ** 2)


def normalised(x: Number, scale: Number, shift: Number, factor: Number) -> Number:
    return (x * scale - shift) * factor


def class_loss(x: Array, is_target: Array, axis: Any, keepdims: bool) -> Any:
    picked = folds.sum(np.where(is_target, x, 0), axis, keepdims)
    return folds.logsumexp(x, axis, keepdims) - picked


def tanh_gelu(x: Number) -> Number:
    """x (1 + tanh(u)) / 2, in a form that keeps the digits of the negative tail."""
    u = mpmath.sqrt(2 / mpmath.pi) * (x + mpmath.mpf("0.044715") * x**3)
    return x / (1 + mpmath.exp(-2 * u)) if abs(u.real) < 10**4 else x * (u.real > 0)


def share_less_target(weight: Number, leading: Number, rest: Number, is_target: bool) -> Number:
    if is_target and scalars.leads_alone(weight, leading):
        return -rest / (leading + rest)
    return scalars.share(weight, leading, rest) - int(is_target)


def _mean_square(held: Number) -> Number:
    return held**2 if held < 0 else held


def adam_moments(
    gradient: Number,
    mean: Number,
    square: Number,
    mean_rate: Number,
    square_rate: Number,
    low: Number,
    high: Number,
) -> tuple[Number, Number]:
    def moved(held: Number, part: Number) -> Number:
        value = (1 - square_rate) * _mean_square(held) + square_rate * part**2
        return value if low <= value <= high else -mpmath.sqrt(value)

    squares = moved(square.real, gradient.real), moved(square.imag, gradient.imag)
    return (1 - mean_rate) * mean + mean_rate * gradient, mpmath.mpc(*squares)


def adam_peak(peak: Number, square: Number) -> Number:
    pairs = (square.real, peak.real), (square.imag, peak.imag)
    return mpmath.mpc(*(max(pair, key=_mean_square) for pair in pairs))


def adam_step(x: Number, mean: Number, square: Number, rate: Number, epsilon: Number) -> Number:
    pairs = (mean.real, square.real), (mean.imag, square.imag)
    return x - rate * mpmath.mpc(*(m / (mpmath.sqrt(_mean_square(s)) + epsilon) for m, s in pairs))


def adam_update(x: Number, *others: Number) -> tuple[Number, Number, Number]:
    *of_moments, rate, epsilon = others
    mean, square = adam_moments(*of_moments)
    return adam_step(x, mean, square, rate, epsilon), mean, square


def adam_bound(slope: Array, square: Array, axis: Any, keepdims: bool) -> Any:
    return folds.sum(np.where(square < 0, mpmath.inf, square + slope**2), axis, keepdims)


def adam_plain_update(
    x: Number, gradient: Number, mean: Number, square: Number, *others: Number
) -> tuple[Number, Number, Number]:
    mean_rate, square_rate, rate, epsilon = others
    mean = (1 - mean_rate) * mean + mean_rate * gradient
    square = (1 - square_rate) * square + square_rate * gradient**2
    return x - rate * mean / (mpmath.sqrt(square) + epsilon), mean, square
