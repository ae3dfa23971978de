"""References, envelopes and special values for the Bessel functions of order 0 and 1."""

from collections.abc import Callable
from functools import partial

import numpy as np

from opforge_testing.description import Array
from opforge_testing.oracles.balls import takes_balls
from opforge_testing.oracles.numbers import Number
from opforge_testing.references.special import bessel_orders as orders


def _of_order(function: Callable[..., Number], order: int) -> Callable[[Number], Number]:
    return takes_balls(partial(function, order))


j0, j1 = _of_order(orders.jv, 0), _of_order(orders.jv, 1)
y0, y1 = _of_order(orders.yv, 0), _of_order(orders.yv, 1)
i0, i1 = _of_order(orders.iv, 0), _of_order(orders.iv, 1)
i0e, i1e = _of_order(orders.ive, 0), _of_order(orders.ive, 1)
k0, k1 = _of_order(orders.kv, 0), _of_order(orders.kv, 1)
k0e, k1e = _of_order(orders.kve, 0), _of_order(orders.kve, 1)

j0_envelope, j1_envelope = partial(orders.jv_envelope, 0), partial(orders.jv_envelope, 1)
y0_envelope, y1_envelope = partial(orders.yv_envelope, 0), partial(orders.yv_envelope, 1)


@takes_balls
def j1_slope(x: Number) -> Number:
    return orders.derivative(1, x, 0, 1, 0)


@takes_balls
def i1_slope(x: Number) -> Number:
    return orders.derivative(1, x, 0, 1, 2)


@takes_balls
def i0e_slope(x: Number) -> Number:
    return orders.derivative(0, x, 0, 1, 3)


@takes_balls
def i1e_slope(x: Number) -> Number:
    return orders.derivative(1, x, 0, 1, 3)


@takes_balls
def k0e_slope(x: Number) -> Number:
    return orders.derivative(0, x, 0, 1, 5)


def _special(
    function: Callable[[Number], Number], at_zero: float, at_infinity: float
) -> Callable[[Array], Array]:
    """SciPy's values. Those at a negative zero or infinity follow from the function's parity."""

    def special(x: float) -> float:
        if np.isinf(at_zero) and x < 0:
            return np.nan
        if x == 0:
            return x if function is j1 else at_zero
        if np.isinf(x):
            return at_infinity * (np.sign(x) if function is i1e else 1)
        return orders.nearest(function, x)

    return np.vectorize(special, "d")


j0_special, j1_special = _special(j0, 1, np.nan), _special(j1, 0, np.nan)
y0_special, y1_special = _special(y0, -np.inf, np.nan), _special(y1, -np.inf, np.nan)
i0_special, i1_special = _special(i0, 1, np.nan), _special(i1, 0, np.nan)
i0e_special, i1e_special = _special(i0e, 1, 0.0), _special(i1e, 0, 0.0)
k0_special, k1_special = _special(k0, np.inf, 0), _special(k1, np.inf, 0)
k0e_special, k1e_special = _special(k0e, np.inf, 0), _special(k1e, np.inf, 0)
