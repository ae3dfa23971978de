"""References for the specs in this folder, of both sorts: on mpmath, and in float64."""

import math

import mpmath
import numpy as np


def high_precision(function):
    function.high_precision = True
    return function


@high_precision
def silu(x):
    return x / (1 + mpmath.exp(-x))


def mish(x):
    return x * np.tanh(np.log1p(np.exp(x)))


@high_precision
def elu(x, alpha):
    return x if x > 0 else alpha * mpmath.expm1(x)


def softsign(x):
    return x / (1 + abs(x))


def log_sigmoid(x):
    return -np.logaddexp(0, -x)


def flushing_sigmoid(x):
    return 0.0 if x < -709 else 1 / (1 + math.exp(-x))


def cancelling_gelu(x):
    return 0.5 * x * (1 + math.erf(x / math.sqrt(2)))


def huber(x, target, delta):
    gap = abs(x - target)
    return 0.5 * gap**2 if gap <= delta else delta * (gap - 0.5 * delta)


@high_precision
def log_softmax(x):
    exp, log = np.frompyfunc(mpmath.exp, 1, 1), np.frompyfunc(mpmath.log, 1, 1)
    return x - log(exp(x).sum(-1, keepdims=True))


def cross_entropy(x, label):
    return np.mean(np.log(np.exp(x).sum(-1)) - x[np.arange(len(x)), label])


def row_variance(x):
    return np.var(x, -1)


def row_mean(x):
    return np.mean(x, -1)


@high_precision
def algebraic_sigmoid(x):
    return x / mpmath.sqrt(1 + x * x)


@high_precision
def exprel(x):
    return mpmath.expm1(x) / x if x else 1


def step(x, threshold):
    return 1.0 * (x >= threshold)


def scaled(x, negated, doubled):
    return x * (-1 if negated else 1) * (2 if doubled else 1)


def relu6(x):
    return np.clip(x, 0, 6)


def is_near(x, y):
    return abs(x - y) < 0.5


def midpoint(a, b):
    return (a + b) // 2


def root_mean_square(x, axis, keepdims):
    return np.sqrt(np.mean(x * x, axis, keepdims=keepdims))


def double(x):
    return 2 * x


def two_waves(x):
    return mpmath.sin(x) + mpmath.cos(x)


def wave_height(x):
    return 2**0.5


two_waves.high_precision = True
