"""The example pack's soft_threshold, beside the same formula in other tools."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numba
import numexpr
import numpy as np
import torch
from timing import Case, report

import opforge
from opforge_codegen.build.compiler import build

_SPEC = Path(__file__).resolve().parents[1] / "examples" / "example-pack.yaml"
_ELEMENTS = 1 << 20
_LAM = 0.5


def _formula(xp: Any, z: Any, lam: Any) -> Any:
    r = xp.abs(z)
    return xp.where(r > lam, z * ((r - lam) / r), 0)


def _scalar_formula(z: Any, lam: Any) -> Any:
    r = abs(z)
    return z * ((r - lam) / r) if r > lam else 0


def _both_ways(library: Any, op: Callable[..., Any], z: Any, upstream: Any) -> Callable[[], Any]:
    z.requires_grad_()

    def run() -> Any:
        y = op(z, _LAM)
        return y, library.autograd.grad(y, z, upstream)[0]

    return run


def _jax_both_ways(z: Any, upstream: Any) -> Any:
    y, pull_back = jax.vjp(lambda z: _formula(jax.numpy, z, _LAM), z)
    return y, pull_back(upstream.conj())[0].conj()  # JAX's convention is the conjugate


def _cases(shrink: Any, dtype: str) -> tuple[Case, Case]:
    parts = np.random.default_rng(0).normal(size=(2, 2, _ELEMENTS))
    values = parts[0] + 1j * parts[1] if dtype == "complex64" else parts[0]
    # The gradient jumps at |z| = lam, so there the contenders' roundings would decide it.
    values[0][abs(abs(values[0]) - _LAM) < 1e-5] *= 2
    z, upstream = values.astype(dtype)
    lam = np.float32(_LAM)
    ours = opforge.asarray(z), opforge.asarray(upstream)
    theirs = torch.from_numpy(z), torch.from_numpy(upstream)
    in_jax = tuple(map(jax.numpy.asarray, (z, upstream)))
    jitted = jax.jit(_jax_both_ways)
    both_ways = {
        "opforge": _both_ways(opforge, shrink.soft_threshold, *ours),
        "shrink.torch": _both_ways(torch, shrink.torch.soft_threshold, *theirs),
        "eager PyTorch": _both_ways(torch, lambda z, lam: _formula(torch, z, lam), *theirs),
        "jax.jit": lambda: jax.block_until_ready(jitted(*in_jax)),
    }
    vectorized = numba.vectorize([f"{dtype}({dtype}, float32)"])(_scalar_formula)
    r = "real(abs(z))" if dtype == "complex64" else "abs(z)"
    expression = f"where({r} > lam, z * (({r} - lam) / {r}), 0)"
    constant = ours[0].detach()
    forward = {
        "opforge": lambda: shrink.soft_threshold(constant, _LAM),
        "shrink.numpy": lambda: shrink.numpy.soft_threshold(z, _LAM),
        "numba.vectorize": lambda: vectorized(z, lam),
        "numexpr": lambda: numexpr.evaluate(expression, {"z": z, "lam": lam}),
    }
    return Case(dtype, both_ways, _ELEMENTS), Case(dtype, forward, _ELEMENTS)


def soft_threshold() -> None:
    with tempfile.TemporaryDirectory() as folder:
        build(_SPEC, Path(folder))
        sys.path.insert(0, folder)
        import shrink

        both_ways, forward = zip(
            *(_cases(shrink, d) for d in ("float32", "complex64")), strict=True
        )
        report("`soft_threshold` forward plus backward on 2^20 elements, ns per element", both_ways)
        report("`soft_threshold` forward on 2^20 elements, ns per element", forward)
