"""The catalogue's ops in NumPy, PyTorch and JAX."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.scipy.special
import numpy as np
import torch

jax.config.update("jax_enable_x64", True)

_MANIFEST = Path(__file__).resolve().parents[1] / "generated/opforge_ops/manifest.json"
OPS: dict[str, Any] = json.loads(_MANIFEST.read_text(encoding="utf-8"))["ops"]
FLOATING = ("float32", "float64", "complex64", "complex128")
TRANSCENDENTAL = """
    exp exp2 expm1 log log2 log10 log1p logaddexp xlogy pow sqrt rsqrt hypot angle polar sin cos tan
    asin acos atan atan2 sinc sinh cosh tanh asinh acosh atanh erf erfc sigmoid softplus gelu
""".split()

_JAX = {"gelu": partial(jax.nn.gelu, approximate=False), "rsqrt": jax.lax.rsqrt}


def chosen(names: list[str]) -> list[str]:
    """Of those on a command line. special_accuracy.py has the ones left out."""
    return [name for name in names or TRANSCENDENTAL if OPS[name]["namespaces"] != ["special"]]


def _first(name: str, *modules: Any) -> Any:
    return next(filter(None, (getattr(module, name, None) for module in modules)), None)


def waiting(function: Callable[..., Any]) -> Callable[..., Any]:
    jitted = jax.jit(function)
    return lambda *operands: jitted(*operands).block_until_ready()


def peers(name: str, arrays: list[Any]) -> dict[str, Callable[[], Any]]:
    """Those that have this transcendental op in the arrays' dtype."""
    found = {
        "NumPy": (_first(name, np), arrays),
        "PyTorch": (_first(name, torch, torch.nn.functional), list(map(torch.from_numpy, arrays))),
    }
    if in_jax := _JAX.get(name) or _first(name, jax.numpy, jax.scipy.special, jax.nn):
        found["jax.jit"] = (waiting(in_jax), list(map(jax.numpy.asarray, arrays)))
    usable: dict[str, Callable[[], Any]] = {}
    for peer, (function, operands) in found.items():
        with suppress(TypeError, RuntimeError, ValueError):
            function(*operands)
            usable[peer] = partial(function, *operands)
    return usable
