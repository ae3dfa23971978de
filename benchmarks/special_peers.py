"""opforge.special's functions in SciPy, PyTorch and JAX, and the arguments for them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.scipy.special
import numpy as np
import scipy.special
import torch
from peers import OPS

Function = Callable[..., Any]
Random = np.random.Generator


class Span(NamedTuple):
    """An argument's usual values, and the powers of ten that its size ranges over in all."""

    low: float
    high: float
    powers: tuple[float, float] = (-300, 300)
    is_signed: bool = False
    is_whole: bool = False

    def usual(self, random: Random, count: int) -> Any:
        """Even over each power of ten, if it spans several."""
        if self.is_whole:
            return random.integers(int(self.low), int(self.high) + 1, count).astype(float)
        if self.low > 0 and self.high >= 100 * self.low:
            return np.exp(random.uniform(np.log(self.low), np.log(self.high), count))
        return random.uniform(self.low, self.high, count)

    def wide(self, random: Random, count: int) -> Any:
        """Half of them within three powers of ten from 1."""
        low, high = np.clip(self.powers, -3, 3)
        powers = np.where(
            random.random(count) < 0.5,
            random.uniform(low, high, count),
            random.uniform(*self.powers, count),
        )
        values = 10**powers * (random.choice([-1, 1], count) if self.is_signed else 1)
        return np.round(values) if self.is_whole else values


_POSITIVE, _SHAPE = Span(0.01, 1000), Span(0.1, 100, (-6, 6))
_REAL, _SHARE = Span(-6, 6, is_signed=True), Span(0, 1, (-300, 0))
_ORDER, _RADIUS = Span(0, 10, (-6, 3), True), Span(0, 30, (-20, 8))

SPANS: dict[str, tuple[Span, ...]] = {
    **dict.fromkeys(("gamma", "rgamma"), (Span(-10, 30, is_signed=True),)),
    **dict.fromkeys(("gammaln", "digamma"), (_POSITIVE._replace(is_signed=True),)),
    "loggamma": (_POSITIVE,),
    "polygamma": (Span(1, 4, (0, 1.5), is_whole=True), _SHAPE),
    "zeta": (Span(1.1, 10, (0.001, 2)), _SHAPE),
    **dict.fromkeys(("beta", "betaln", "gammainc", "gammaincc"), (_SHAPE, _SHAPE)),
    "betainc": (Span(0.1, 100, (-4, 4)), Span(0.1, 100, (-4, 4)), Span(0, 1, (-10, 0))),
    **dict.fromkeys(("erf", "erfc", "ndtr", "log_ndtr", "dawsn", "wofz"), (_REAL,)),
    "erfcx": (Span(-3, 20, is_signed=True),),
    "erfinv": (Span(-1, 1, (-300, 0), True),),
    "erfcinv": (Span(0, 2, (-300, 0)),),
    "ndtri": (_SHARE,),
    "voigt_profile": (Span(-6, 6, (-6, 6), True), Span(0.2, 2, (-6, 6)), Span(0.2, 2, (-6, 6))),
    **dict.fromkeys("j0 j1 i0 i1 i0e i1e".split(), (Span(0, 30, is_signed=True),)),
    **dict.fromkeys("y0 y1 k0 k1 k0e k1e".split(), (Span(0, 30),)),
    **dict.fromkeys("jv yv iv ive kv kve".split(), (_ORDER, _RADIUS)),
    "lambertw": (_POSITIVE._replace(is_signed=True),),
    "exp1": (Span(0.01, 50, (-300, 3)),),
    "expi": (Span(-30, 30, (-300, 3), True),),
    **dict.fromkeys(("ellipk", "ellipe"), (Span(0, 1, is_signed=True),)),
    **dict.fromkeys(("expit", "log_expit"), (_REAL,)),
    **dict.fromkeys(("logit", "entr"), (_SHARE,)),
    **dict.fromkeys(("xlogy", "xlog1py", "rel_entr"), (_POSITIVE, _POSITIVE)),
}
COMPLEX = "gamma loggamma rgamma digamma erf erfc erfcx wofz dawsn lambertw exp1".split()
_COMPLEX_PART = Span(-6, 6, (-8, 3), True)

_IN_TORCH = {
    **{name: f"bessel_{name}" for name in ("j0", "j1", "y0", "y1")},
    **{name: f"modified_bessel_{name}" for name in ("k0", "k1")},
    **{f"{name}e": f"scaled_modified_bessel_{name}" for name in ("k0", "k1")},
}


def cases(names: list[str]) -> list[tuple[str, str]]:
    """Each name with a dtype."""
    assert {name for name, entry in OPS.items() if "special" in entry["namespaces"]} >= set(SPANS)
    real = [(name, "float64") for name in names if name != "wofz"]
    return real + [(name, "complex128") for name in names if name in COMPLEX]


def arguments(name: str, dtype: str, count: int, is_wide: bool = False) -> list[Any]:
    random = np.random.default_rng([len(name), is_wide])
    draw = Span.wide if is_wide else Span.usual
    if dtype == "complex128":
        return [draw(_COMPLEX_PART, random, count) + 1j * draw(_COMPLEX_PART, random, count)]
    columns = [draw(span, random, count) for span in SPANS[name]]
    # A distribution function is mostly asked about values that its distribution gives.
    if name in ("gammainc", "gammaincc"):
        columns[1][::2] = random.gamma(columns[0])[::2]
    if name == "betainc":
        columns[2][::2] = random.beta(columns[0], columns[1])[::2]
    return columns


def in_scipy(name: str) -> Function:
    function: Function = getattr(scipy.special, name)
    return function


def torch_name(name: str) -> str | None:
    """Its polygamma takes one order for all elements."""
    theirs = _IN_TORCH.get(name, name)
    return theirs if name != "polygamma" and hasattr(torch.special, theirs) else None


def in_torch(name: str) -> Function | None:
    return getattr(torch.special, theirs) if (theirs := torch_name(name)) else None


def in_jax(name: str) -> Function | None:
    """Its exp1 and expi take thousands of times as long as SciPy's, and minutes on some inputs."""
    if name in ("exp1", "expi"):
        return None
    if name == "polygamma":
        return lambda n, x: jax.scipy.special.polygamma(n.astype(int), x)
    return getattr(jax.scipy.special, name, None)
