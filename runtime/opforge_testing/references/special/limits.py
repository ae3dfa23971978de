"""Special values, for a machine without SciPy."""

from collections.abc import Callable, Mapping

import mpmath
import numpy as np

from opforge_testing.description import Array
from opforge_testing.oracles.numbers import Number


def with_limits(
    reference: Callable[[Number], Number],
    limits: Mapping[str, float],
    domain: tuple[float, float] = (-np.inf, np.inf),
    outside: float = np.nan,
) -> Callable[[Array], Array]:
    """A function on real arrays. `limits` has values by the argument's text, such as "-0.0"."""

    def at(x: float) -> float:
        if repr(x) in limits:
            return limits[repr(x)]
        if not domain[0] <= x <= domain[1]:
            return outside if x == x else x
        with mpmath.workprec(64):
            return float(reference(mpmath.mpf(x)))

    def function(x: Array) -> Array:
        return np.reshape([at(each) for each in x.astype(np.float64).ravel().tolist()], x.shape)

    vars(function)["real_only"] = True
    return function
