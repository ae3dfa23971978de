"""Every elementwise op in the manifest, and the usual reductions, beside the faster peer."""

import json
import statistics
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from timing import Case, measure

import opforge

_MANIFEST = Path(__file__).resolve().parents[1] / "generated/opforge_ops/manifest.json"
_ELEMENTS = 65_536
_SIDE = 256
_TRANSCENDENTAL = """
    exp exp2 expm1 log log2 log10 log1p logaddexp xlogy pow sqrt rsqrt hypot angle polar sin cos tan
    asin acos atan atan2 sinc sinh cosh tanh asinh acosh atanh erf erfc sigmoid softplus gelu
""".split()
_TORCH_NAMES = {"equal": "eq", "bitwise_invert": "bitwise_not", "conj": "conj_physical"}


def _peers(name: str, arrays: list[Any], **settings: Any) -> dict[str, Callable[[], Any]]:
    """Those that have the op in this dtype, and compute it rather than give a view."""
    torch_name = _TORCH_NAMES.get(name, name)
    found: dict[str, Any] = {
        "NumPy": (getattr(np, name, None), arrays, settings),
        "PyTorch": (
            getattr(torch, torch_name, None) or getattr(torch.nn.functional, name, None),
            list(map(torch.from_numpy, arrays)),
            {"dim" if key == "axis" else key: value for key, value in settings.items()},
        ),
    }
    if name in ("max", "var"):
        found["PyTorch"] = (
            {"max": torch.amax}.get(name, partial(torch.var, correction=0)),
            *found["PyTorch"][1:],
        )
    peers: dict[str, Callable[[], Any]] = {}
    for peer, (function, operands, keywords) in found.items():
        try:
            result = np.asarray(function(*operands, **keywords))
        except (TypeError, RuntimeError, ValueError):
            continue
        if not np.may_share_memory(result, arrays[0]):
            peers[peer] = partial(function, *operands, **keywords)
    return peers


def _case(label: str, name: str, arrays: list[Any], **settings: Any) -> Case:
    ours = partial(getattr(opforge, name), *map(opforge.asarray, arrays), **settings)
    return Case(label, {"opforge": ours, **_peers(name, arrays, **settings)}, tolerance=1e-3)


def _values(random: np.random.Generator, dtype: str, name: str) -> Any:
    """Ordinary ones, within the op's domain."""
    if dtype in ("bool", "int32"):
        return random.integers(dtype != "bool", 2 if dtype == "bool" else 20, _ELEMENTS).astype(
            dtype
        )
    real = random.uniform(0.1, 0.9, _ELEMENTS) + (name == "acosh")
    return (
        real + 1j * random.uniform(-1.5, 1.5, _ELEMENTS) if "complex" in dtype else real
    ).astype(dtype)


def _elementwise_cases() -> Iterator[tuple[str, Case]]:
    random = np.random.default_rng(0)
    for name, entry in json.loads(_MANIFEST.read_text(encoding="utf-8"))["ops"].items():
        parameters = entry["parameters"]
        if entry["kind"] != "elementwise" or any(p["role"] == "setting" for p in parameters):
            continue
        dtypes = [
            d for d in ("float32", "float64", "complex64", "complex128") if d in entry["dtypes"]
        ]
        for dtype in dtypes or ["int32" if "int32" in entry["dtypes"] else "bool"]:
            arrays = [
                _values(random, "bool" if p["role"] == "mask" else dtype, name) for p in parameters
            ]
            family = "Arithmetic, comparisons and casts"
            if name in _TRANSCENDENTAL:
                family = f"{'Complex' if 'complex' in dtype else 'Real'} transcendental"
            yield family, _case(f"`{name}` {dtype}", name, arrays)
    x, y = (_values(random, "float32", "").reshape(_SIDE, _SIDE) for _ in range(2))
    for dtype in ("float64", "float16", "int32"):
        contenders = {
            "opforge": partial(opforge.asarray(x).astype, dtype),
            "NumPy": partial(x.astype, dtype),
            "PyTorch": partial(torch.from_numpy(x).to, getattr(torch, dtype)),
        }
        yield "Arithmetic, comparisons and casts", Case(f"`astype` to {dtype}", contenders)
    layouts = {
        "a row": [x, y[0]],
        "a column": [x, y[:, :1]],
        "one transposed": [x, y.T],
        "both transposed": [x.T, y.T],
        "every second": [x[:, ::2], y[:, ::2]],
    }
    for label, arrays in layouts.items():
        yield "Broadcast and strided", _case(f"`add`, {label}", "add", arrays)


def _reduction_cases() -> Iterator[tuple[str, Case]]:
    x = np.random.default_rng(0).normal(size=(2048, 2048)).astype(np.float32)
    for name in ("sum", "max", "argmax", "var", "logsumexp", "softmax"):
        for axis in (0, 1):
            yield "Reductions of 2048 x 2048", _case(f"`{name}` axis {axis}", name, [x], axis=axis)


def _summarise(cases: Iterable[tuple[str, Case]]) -> None:
    ratios: dict[str, dict[str, float]] = {}
    alone = []
    for family, case in cases:
        if len(case.contenders) == 1:
            alone.append(case.name)
            continue
        times = measure(case, seconds_per_sample=0.002)
        ours = times.pop("opforge")
        ratios.setdefault(family, {})[case.name] = min(times.values()) / ours
    print("\n### The catalogue: times as fast as the faster of NumPy and PyTorch\n")
    print("| | Cases | Geometric mean | Lowest | Highest |\n|---|---:|---:|---:|---:|")
    for family, found in ratios.items():
        figures = (
            statistics.geometric_mean(found.values()),
            min(found.values()),
            max(found.values()),
        )
        print(f"| {family} | {len(found)} | {' | '.join(f'{x:.2f}' for x in figures)} |")
    print("\nThe cases under 0.8, which we lose:\n")
    for family, found in ratios.items():
        lost = sorted((ratio, name) for name, ratio in found.items() if ratio < 0.8)
        print(f"- {family}: {', '.join(f'{name} {ratio:.2f}' for ratio, name in lost) or 'none'}.")
    print(f"\nNo peer computes {', '.join(alone)}.", flush=True)


def catalogue() -> None:
    with np.errstate(all="ignore"):
        _summarise([*_elementwise_cases(), *_reduction_cases()])
