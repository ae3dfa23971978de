"""`make accuracy`: the transcendental ops against mpmath, beside the peers. Takes op names."""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import charts
import mpmath
import numpy as np
from peers import FLOATING, OPS, chosen, peers

import opforge
from opforge_testing.description import described, resolve
from opforge_testing.inputs.samples import Sampler
from opforge_testing.oracles import numbers

_LIBRARIES = ("opforge", "NumPy", "PyTorch", "jax.jit")
_SEEDS = 3


def _points(name: str, dtype: str) -> list[Any]:
    """From the generated tests' families, without zero or subnormal parts, which JAX flushes."""
    dtypes = [np.dtype(dtype)] * len(OPS[name]["parameters"])
    draws = [Sampler(seed).whole_range(dtypes, [None] * len(dtypes), ()) for seed in range(_SEEDS)]
    columns = [np.concatenate(column) for column in zip(*draws, strict=True)]
    parts = [column.view(column.real.dtype).reshape(len(column), -1) for column in columns]
    is_normal = np.all(abs(np.hstack(parts)) >= np.finfo(dtype).tiny, axis=1)
    return [column[is_normal] for column in columns]


def _exact(name: str, row: tuple[Any, ...]) -> Any:
    numbers = list(map(mpmath.mpmathify, row))
    spread = max(abs(mpmath.mag(part)) for n in numbers for part in (n.real, n.imag) if part)
    with mpmath.workprec(160 + 2 * spread):
        try:
            return +resolve(described(f"opforge_ops.{name}").reference or "")(*numbers)
        except (ArithmeticError, ValueError):
            return mpmath.nan


def _worst_errors(name: str, dtype: str) -> dict[str, float]:
    """In ulps of the result's magnitude, wherever that is a normal number."""
    columns, info = _points(name, dtype), np.finfo(dtype)
    contenders: dict[str, Any] = {"opforge": partial(getattr(opforge, name), *columns)}
    with np.errstate(all="ignore"):
        contenders |= peers(name, columns)
        results = {library: np.asarray(run()) for library, run in contenders.items()}
    worst = dict.fromkeys(results, 0.0)
    for i, row in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
        exact = _exact(name, row)
        is_outside = exact.imag and results["opforge"].dtype.kind == "f"
        if is_outside or not float(info.tiny) <= abs(exact) <= float(info.max):
            continue
        for library, found in results.items():
            error = float(abs(found[i].item() - exact) / numbers.ulp(abs(exact), info.dtype))
            worst[library] = max(worst[library], error if error == error else np.inf)
    return worst


def _show(error: float | None) -> str:
    if error is None:
        return "-"
    return f"{error:.1f}" if error < 10 else f"{error:.0f}" if error < 1000 else "many"


def main(names: list[str]) -> None:
    cases = [(name, dtype) for name in names for dtype in FLOATING if dtype in OPS[name]["dtypes"]]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        errors = dict(zip(cases, pool.map(_worst_errors, *zip(*cases, strict=True)), strict=True))
    print(f"\n### Worst error in ulps: {' / '.join(_LIBRARIES)}\n")
    print(f"| | {' | '.join(FLOATING)} |\n|---|{'---|' * len(FLOATING)}")
    for name in names:
        found = (errors.get((name, dtype), {}) for dtype in FLOATING)
        cells = (" / ".join(map(_show, map(e.get, _LIBRARIES))) if e else "" for e in found)
        print(f"| `{name}` | {' | '.join(cells)} |")
    charts.accuracy(
        {
            dtype: {
                library: [e[library] for (_, d), e in errors.items() if d == dtype and library in e]
                for library in _LIBRARIES
            }
            for dtype in FLOATING
        }
    )


if __name__ == "__main__":
    if names := chosen(sys.argv[1:]):
        main(names)
