"""References for Fourier transforms: their defining sums."""

import operator
from functools import cache, partial
from typing import Any

import flint
import mpmath
import numpy as np

from opforge_testing.description import Array
from opforge_testing.oracles import elementary
from opforge_testing.oracles.balls import takes_balls
from opforge_testing.oracles.numbers import objects

_conj, _real = (np.frompyfunc(f, 1, 1) for f in (elementary.conj, operator.attrgetter("real")))


@cache
def _matrix(n: int, sign: int, norm: str, real: Any, precision: int) -> Array:
    """`real` is the type of the real numbers, and `precision` the one in use for it."""
    power = 0.5 if norm == "ortho" else int((norm == "forward") == (sign < 0))
    roots = [elementary.expjpi(real(2 * sign * k) / n) / real(n) ** power for k in range(n)]
    return objects([roots[j * k % n] for j, k in np.ndindex(n, n)], (n, n))


def _complex(sign: int, x: Array, n: int | None, axis: int, norm: str) -> Array:
    n = n or x.shape[axis]
    lanes = np.moveaxis(x, axis, -1)[..., :n]
    on_balls = x.size and elementary.is_ball(x.flat[0])
    numbers = (flint.arb, flint.ctx.prec) if on_balls else (mpmath.mpf, mpmath.mp.prec)
    return np.moveaxis(lanes @ _matrix(n, sign, norm, *numbers)[: lanes.shape[-1]], -1, axis)


def _from_real(sign: int, x: Array, n: int | None, axis: int, norm: str) -> Array:
    whole = _complex(sign, x, n, axis, norm)
    return whole.take(range(whole.shape[axis] // 2 + 1), axis)


def _to_real(sign: int, x: Array, n: int | None, axis: int, norm: str) -> Any:
    half, n = np.moveaxis(x, axis, -1), n or 2 * (x.shape[axis] - 1)
    whole = np.zeros((*half.shape[:-1], n), object)
    for k in (k for k in range(n) if min(k, n - k) < half.shape[-1]):
        whole[..., k] = half[..., k] if 2 * k <= n else _conj(half[..., n - k])
    return _real(np.moveaxis(_complex(sign, whole, n, -1, norm), -1, axis))


fft, ifft = (takes_balls(partial(_complex, sign)) for sign in (-1, 1))
rfft, ihfft = (takes_balls(partial(_from_real, sign)) for sign in (-1, 1))
hfft, irfft = (takes_balls(partial(_to_real, sign)) for sign in (-1, 1))


def _steps(x: Array, s: Any, axes: Any) -> list[tuple[Any, int]]:
    axes = range(-len(s or x.shape), 0) if axes is None else np.ravel(axes).tolist()
    return list(zip(s or [None] * len(axes), axes, strict=True))


def _in_turn(sign: int, x: Array, steps: list[tuple[Any, int]], norm: str) -> Array:
    for n, axis in steps:
        x = _complex(sign, x, n, axis, norm)
    return x


@takes_balls
def fftn(x: Array, s: Any, axes: Any, norm: str) -> Array:
    return _in_turn(-1, x, _steps(x, s, axes), norm)


@takes_balls
def ifftn(x: Array, s: Any, axes: Any, norm: str) -> Array:
    return _in_turn(1, x, _steps(x, s, axes), norm)


@takes_balls
def rfftn(x: Array, s: Any, axes: Any, norm: str) -> Array:
    *others, last = _steps(x, s, axes)
    return _in_turn(-1, rfft(x, *last, norm), others, norm)


@takes_balls
def irfftn(x: Array, s: Any, axes: Any, norm: str) -> Any:
    *others, last = _steps(x, s, axes)
    return irfft(_in_turn(1, x, others, norm), *last, norm)


def fftfreq(n: int, d: float) -> Array:
    return objects([mpmath.mpf(k if 2 * k < n else k - n) / n / d for k in range(n)], (n,))


def rfftfreq(n: int, d: float) -> Array:
    return objects([mpmath.mpf(k) / n / d for k in range(n // 2 + 1)], (n // 2 + 1,))
