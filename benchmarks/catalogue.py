"""Every elementwise op in the manifest, and the usual reductions, beside the faster peer."""

import statistics
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import charts
import numpy as np
import torch
from peers import FLOATING, OPS, TRANSCENDENTAL, peers
from timing import Case, measure

import opforge

_ELEMENTS = 65_536
_SIDE = 256


def _case(label: str, name: str, arrays: list[Any], **settings: Any) -> Case:
    ours = partial(getattr(opforge, name), *map(opforge.asarray, arrays), **settings)
    with_jax = name in TRANSCENDENTAL and arrays[0].dtype.kind == "c"
    return Case(
        label, {"opforge": ours, **peers(name, arrays, with_jax, **settings)}, tolerance=1e-3
    )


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
    for name, entry in OPS.items():
        parameters = entry["parameters"]
        if entry["kind"] != "elementwise" or any(p["role"] == "setting" for p in parameters):
            continue
        if "main" not in entry["namespaces"] and "special" in entry["namespaces"]:
            continue  # they have a group of their own
        for dtype in [d for d in (*FLOATING, "int32") if d in entry["dtypes"]] or ["bool"]:
            if dtype == "int32" and np.dtype(entry["dtypes"][dtype][0]).kind in "fc":
                continue  # it would be converted to float64
            arrays = [
                _values(random, "bool" if p["role"] == "mask" else dtype, name) for p in parameters
            ]
            family = "Arithmetic, comparisons and casts"
            if name in TRANSCENDENTAL and dtype != "int32":
                family = f"{'Complex' if 'complex' in dtype else 'Real'} transcendental"
            yield family, _case(f"`{name}` {dtype}", name, arrays)
    x, y = (_values(random, "float32", "").reshape(_SIDE, _SIDE) for _ in range(2))
    for dtype in ("float64", "float16", "bfloat16", "int32"):
        contenders = {
            "opforge": partial(opforge.asarray(x).astype, dtype),
            "NumPy": partial(x.astype, getattr(opforge, dtype)),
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


def _row(label: str, ratios: Mapping[str, float]) -> str:
    figures = (figure(ratios.values()) for figure in (statistics.geometric_mean, min, max))
    return f"| {label} | {len(ratios)} | {' | '.join(f'{x:.2f}' for x in figures)} |"


def _summarise(cases: Iterable[tuple[str, Case]]) -> None:
    ratios: dict[str, dict[str, float]] = {}
    beside_jax, alone = {}, []
    for family, case in cases:
        times = measure(case, seconds_per_sample=0.002)
        ours = times.pop("opforge")
        if "jax.jit" in times:
            beside_jax[case.name] = times.pop("jax.jit") / ours
        if times:
            ratios.setdefault(family, {})[case.name] = min(times.values()) / ours
        else:
            alone.append(case.name)
    print("\n### The catalogue: times as fast as the faster of NumPy and PyTorch\n")
    print("| | Cases | Geometric mean | Lowest | Highest |\n|---|---:|---:|---:|---:|")
    for family, found in (*ratios.items(), ("Complex transcendental, beside jax.jit", beside_jax)):
        print(_row(family, found))
    print("\nThe cases under 0.8, which we lose:\n")
    for family, found in ratios.items():
        lost = sorted((ratio, name) for name, ratio in found.items() if ratio < 0.8)
        print(f"- {family}: {', '.join(f'{name} {ratio:.2f}' for ratio, name in lost) or 'none'}.")
    print(f"\nNeither computes {', '.join(alone)}.", flush=True)
    charts.speed(ratios)


def catalogue() -> None:
    with np.errstate(all="ignore"):
        _summarise([*_elementwise_cases(), *_reduction_cases()])
