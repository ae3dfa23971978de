"""Every float32 input of the unary transcendental ops, against float64. Takes op names."""

import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np
import torch
from peers import OPS, chosen

import opforge
from opforge_testing.description import described

_CHUNK = 2**15
_TASK = 2**26


def _in_torch(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: function(torch.from_numpy(x)).numpy()


def _sinc(x: Any) -> Any:
    whole = np.rint(x)
    parity = 1 - 4 * abs(whole / 2 - np.rint(whole / 2))
    return np.where(x == 0, 1, parity * np.sin(np.pi * (x - whole)) / (np.pi * x))


_erfc = _in_torch(torch.erfc)
# Where NumPy has no such function, or a less exact one.
_REFERENCES: dict[str, Callable[[Any], Any]] = {
    **{name: _in_torch(getattr(torch, name)) for name in ("erf", "erfc", "sigmoid", "rsqrt")},
    "sinc": _sinc,
    "softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.minimum(abs(x), 200))),
    "gelu": lambda x: np.maximum(x, -99) * _erfc(-np.clip(x, -20, 20) / np.sqrt(2)) / 2,
}


def _worst(name: str, first: int) -> tuple[float, float]:
    """The largest error in ulps, and its input. It is 0.5 if all are rounded correctly."""
    torch.set_num_threads(1)
    opforge.set_num_threads(1)
    op, reference = getattr(opforge, name), _REFERENCES.get(name) or getattr(np, name)
    info, offsets, worst = np.finfo(np.float32), np.arange(_CHUNK, dtype=np.uint32), (0.5, 0.0)
    with np.errstate(all="ignore"):
        for start in range(first, first + _TASK, _CHUNK):
            x = (offsets + np.uint32(start)).view(np.float32)
            found, exact = op(x).numpy(), reference(x.astype(np.float64))
            rounded = exact.astype(np.float32)
            differs = (found != rounded) & ~(np.isnan(found) & np.isnan(rounded))
            if differs.any():
                exact = exact[differs]
                ulps = np.ldexp(float(info.eps), np.frexp(np.maximum(abs(exact), info.tiny))[1] - 1)
                errors = np.nan_to_num(abs(found[differs] - exact) / ulps, nan=np.inf)
                worst = max(worst, (float(errors.max()), float(x[differs][errors.argmax()])))
    return worst


def main(names: list[str]) -> int:
    print("\n### Every float32 input\n\n| | Worst error, ulps | At | Bound |\n|---|---:|---:|---:|")
    excessive = 0
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for name in (name for name in names if len(OPS[name]["parameters"]) == 1):
            error, where = max(pool.map(partial(_worst, name), range(0, 2**32, _TASK)))
            bound = described(f"opforge_ops.{name}").bound("real") or 0
            excessive += error > bound
            print(f"| `{name}` | {error:.2f} | {where:.8g} | {bound:g} |", flush=True)
    return excessive


if __name__ == "__main__":
    sys.exit(main(chosen(sys.argv[1:])) > 0)
