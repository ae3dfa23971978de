"""Special values for the built-in ops where NumPy's are wrong, or go beyond any standard."""

from collections.abc import Callable
from functools import partial

import numpy as np

from opforge._parity.description import Array


def _real_only(function: Callable[..., Array]) -> Callable[..., Array]:
    """No standard settles these for complex input; the entries pin some in `examples`."""
    marked = partial(function)
    vars(marked)["real_only"] = True
    return marked


divide = _real_only(np.divide)
power = _real_only(np.float_power)  # np.power takes a square root for 0.5, and so differs from C
sign = _real_only(np.sign)


def expm1(x: Array) -> Array:
    result: Array = np.expm1(x) if x.dtype.kind == "f" else np.exp(x) - 1
    return result


def log1p(x: Array) -> Array:
    # Subtracting keeps the sign of a zero imaginary part, which adding 1 + 0j would lose.
    result: Array = np.log1p(x) if x.dtype.kind == "f" else np.log(x - complex(-1, 0))
    return result


def pair(real: Array, imag: Array) -> Array:
    parts = np.stack([real, imag], axis=-1).astype(np.float64)
    return parts.view(np.complex128)[..., 0]
