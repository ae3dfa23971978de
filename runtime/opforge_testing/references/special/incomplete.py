"""References for the incomplete gamma and beta functions, and for their derivatives."""

import math
from collections.abc import Callable

from flint import acb, arb, ctx

from opforge_testing.oracles.balls import Ball
from opforge_testing.references.special._enclosed import enclosed
from opforge_testing.references.special.gamma import special_values

# A whole number and a rest, whose sum is the lower tail; or None.
Split = tuple[int, Ball] | None

_BELOW_RANGE = -780  # A tail with a smaller logarithm is 0 in every dtype, so a bound will do.
_STEP_BITS = 48
_LARGEST_SHAPE = 10**5  # Near the mean of a larger one, the series is too long.


def _lower_tail(
    log_weight: Ball, shape: Ball, least: Ball, size: Ball, in_full: Callable[[], Split]
) -> Split:
    """`size` is x in units where the mean is `shape`, and `least` is x or a smaller b."""
    bound = log_weight + (1 + shape).log() + 5
    if bound - least.log().min(0) < _BELOW_RANGE:  # and so are its derivatives
        return (0, bound.exp()) if size < shape else (1, -bound.exp())
    if not log_weight.rad() < 1:
        return 0, arb.nan()
    if (shape > _LARGEST_SHAPE or bound < _BELOW_RANGE) and size > shape / 2:
        return None
    return in_full()


def _gamma_split(a: Ball, x: Ball) -> Split:
    if not (a > 0 and x > 0):
        return (0, arb()) if a > 0 and x == 0 else None
    log_weight = a * x.log() - x - (a + 1).lgamma()

    def in_full() -> Split:
        if x > 20 and x > a / 2:
            return 1, -x.gamma_upper(a, regularized=1)
        return 0, x.gamma_lower(a, regularized=1)

    return _lower_tail(log_weight, a, x, x, in_full)


def _beta_split(a: Ball, b: Ball, x: Ball) -> Split:
    if not (a > 0 and b > 0 and 0 <= x <= 1):
        return None
    if x > 0.5:
        split = _beta_split(b, a, 1 - x)
        return split and (1 - split[0], -split[1])
    if x == 0:
        return 0, arb()
    log_weight = a * x.log() + b * (-x).log1p() + (a + b).lgamma() - (a + 1).lgamma() - b.lgamma()
    size = (a + b) * x

    def in_full() -> Split:
        """DLMF 8.17.8. Arb bounds the rest of the series, but is slow to choose its length."""
        rise = 3 * max(float(size - a), 0) + 3 * math.sqrt(ctx.prec * min(float(size), 1e6))
        fall = ctx.prec / max(1, -float(x.max(size).log()))
        series = acb(x).hypgeom([a + b, 1], [a + 1], n=8 + int(rise + fall))
        return 0, log_weight.exp() * series.real

    return _lower_tail(log_weight, a, x.min(b), size, in_full)


@enclosed
def gammainc(a: Ball, x: Ball) -> Ball:
    split = _gamma_split(a, x)
    return split and split[0] + split[1]


@enclosed
def gammaincc(a: Ball, x: Ball) -> Ball:
    split = _gamma_split(a, x)
    return split and (1 - split[0]) - split[1]


@enclosed
def betainc(a: Ball, b: Ball, x: Ball) -> Ball:
    split = _beta_split(a, b, x)
    return split and split[0] + split[1]


def _differences(
    split: Callable[..., Split], shapes: list[Ball], x: Ball, *directions: tuple[int, ...]
) -> tuple[Ball, ...] | None:
    """Central differences, each along some of the shapes, with steps too small to show.

    Their error is as smooth as the derivative, so differences of them are as accurate in turn.
    """
    steps = [(shape / (1 + shape).sqrt()).mid() * arb((1, -_STEP_BITS)) for shape in shapes]

    def difference(point: list[Ball], along: tuple[int, ...]) -> Ball:
        if not along:
            found = split(*point, x)
            return found and found[1]
        index, step = along[0], steps[along[0]]
        ahead, behind = (
            difference([*point[:index], point[index] + move, *point[index + 1 :]], along[1:])
            for move in (step, -step)
        )
        return None if ahead is None or behind is None else (ahead - behind) / (2 * step)

    with ctx.workprec(ctx.prec + len(directions[0]) * _STEP_BITS):
        found = tuple(difference(shapes, along) for along in directions)
    return None if any(each is None for each in found) else found


@enclosed
def gammainc_slope(a: Ball, x: Ball) -> Ball:
    found = _differences(_gamma_split, [a], x, (0,))
    return found and found[0]


@enclosed
def gammainc_curvature(a: Ball, x: Ball) -> Ball:
    found = _differences(_gamma_split, [a], x, (0, 0))
    return found and found[0]


@enclosed
def betainc_slopes(a: Ball, b: Ball, x: Ball) -> Ball:
    return _differences(_beta_split, [a, b], x, (0,), (1,))


@enclosed
def betainc_curvatures(a: Ball, b: Ball, x: Ball) -> Ball:
    return _differences(_beta_split, [a, b], x, (0, 0), (0, 1), (1, 1))


@enclosed
def gamma_density(a: Ball, x: Ball, drop: Ball) -> Ball:
    return ((a - drop) * x.log() - x - a.lgamma()).exp() if a > 0 and x > 0 else None


@enclosed
def beta_density(a: Ball, b: Ball, x: Ball, drop_a: Ball, drop_b: Ball) -> Ball:
    if not (a > 0 and b > 0 and 0 < x < 1):
        return None
    log_beta = a.lgamma() + b.lgamma() - (a + b).lgamma()
    return ((a - drop_a) * x.log() + (b - drop_b) * (-x).log1p() - log_beta).exp()


def _gammainc_limit(a: float, x: float) -> float | None:
    if not (a >= 0 and x >= 0) or (a == x and a in (0, math.inf)):
        return math.nan
    return 1.0 if a == 0 or x == math.inf else 0.0 if x == 0 or a == math.inf else None


gammainc_special = special_values(gammainc)(_gammainc_limit)


@special_values(gammaincc)
def gammaincc_special(a: float, x: float) -> float | None:
    limit = _gammainc_limit(a, x)
    return None if limit is None else 1 - limit


@special_values(betainc)
def betainc_special(a: float, b: float, x: float) -> float | None:
    if not (a >= 0 and b >= 0 and 0 <= x <= 1) or (a == b and a in (0, math.inf)):
        return math.nan
    if x in (0, 1):
        return abs(x)
    return 1.0 if a == 0 or b == math.inf else 0.0 if b == 0 or a == math.inf else None
