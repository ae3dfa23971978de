"""References for the ops behind `nn` and `optim`."""

from typing import Any

import mpmath

from opforge_testing.description import Array
from opforge_testing.oracles import elementary
from opforge_testing.oracles.balls import takes_balls
from opforge_testing.oracles.numbers import Number
from opforge_testing.references import folds


@takes_balls
def linear(x: Array, weight: Array, bias: Array | None = None) -> Any:
    product = folds.sum(x[..., None, :] * weight, -1, False)
    return product if bias is None else product + bias


@takes_balls
def row_norm(x: Array, weight: Array | None, bias: Array | None, epsilon: float) -> Any:
    spread = (folds.var(x, -1, 0, True) + epsilon) ** 0.5
    unit = (x - folds.mean(x, -1, True)) / spread
    return unit * (1 if weight is None else weight) + (0 if bias is None else bias)


def unit_scale(size: Number, epsilon: Number) -> Number:
    return mpmath.ldexp(1, 1 - mpmath.frexp(max(size, mpmath.sqrt(epsilon)))[1])


@takes_balls
def row_loss(x: Array, label: Array, share: Array) -> Any:
    return 0 if share == 0 else share * folds.logsumexp(x - x[label], -1, False)


@takes_balls
def tanh_gelu(x: Number) -> Number:
    """x (1 + tanh(u)) / 2, in a form that keeps the digits of the negative tail."""
    u = elementary.root(2 / elementary.pi(x)) * (x + x**3 * 44715 / 10**6)
    return x / (1 + elementary.exp(-2 * u)) if abs(u.real) < 10**4 else x * int(u.real > 0)


@takes_balls
def sgd_step(x: Number, gradient: Number, rate: Number) -> Number:
    return x - rate * gradient


@takes_balls
def momentum_step(
    x: Number, gradient: Number, velocity: Number, *settings: Number
) -> tuple[Number, Number]:
    rate, momentum, share, nesterov = settings
    velocity = momentum * velocity + share * gradient
    return x - rate * (gradient + momentum * velocity if nesterov else velocity), velocity


def _mean_square(held: Number) -> Number:
    return held**2 if held < 0 else held


def _adam_moments(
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
        return value if low <= value <= high else -elementary.root(value)

    squares = moved(square.real, gradient.real), moved(square.imag, gradient.imag)
    return (1 - mean_rate) * mean + mean_rate * gradient, elementary.joined(*squares)


def _adam_peak(peak: Number, square: Number, low: Number, high: Number) -> Number:
    def larger(*held: Number) -> Number:
        value = max(map(_mean_square, held))
        return value if min(held) >= 0 or low <= value <= high else -elementary.root(value)

    return elementary.joined(larger(square.real, peak.real), larger(square.imag, peak.imag))


def _adam_step(x: Number, mean: Number, square: Number, rate: Number, epsilon: Number) -> Number:
    pairs = (mean.real, square.real), (mean.imag, square.imag)
    return x - rate * elementary.joined(
        *(m / (elementary.root(_mean_square(s)) + epsilon) for m, s in pairs)
    )


@takes_balls
def adam_update(x: Number, *others: Number) -> tuple[Number, Number, Number]:
    *of_moments, rate, epsilon, decay = others
    mean, square = _adam_moments(*of_moments)
    return _adam_step(x * (1 - decay), mean, square, rate, epsilon), mean, square


@takes_balls
def amsgrad_update(
    x: Number, gradient: Number, mean: Number, square: Number, peak: Number, *others: Number
) -> tuple[Number, Number, Number, Number]:
    *of_moments, rate, epsilon, decay = others
    mean, square = _adam_moments(gradient, mean, square, *of_moments)
    peak = _adam_peak(peak, square, *of_moments[2:])
    return _adam_step(x * (1 - decay), mean, peak, rate, epsilon), mean, square, peak
