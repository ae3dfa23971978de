"""opforge.special beside SciPy, PyTorch and jax.jit."""

import statistics
import timeit
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import numpy as np
import torch
from peers import waiting
from special_peers import SPANS, arguments, cases, in_jax, in_scipy, in_torch
from timing import Case, measure, show

import opforge

_ELEMENTS = 32_768
_POINTS, _FILLED = 300, 1024
_PEERS = ("SciPy", "PyTorch", "jax.jit")


def _case(name: str, dtype: str) -> Case:
    arrays = arguments(name, dtype, _ELEMENTS)
    contenders: dict[str, Any] = {
        "opforge": partial(getattr(opforge.special, name), *map(opforge.asarray, arrays)),
        "SciPy": partial(in_scipy(name), *arrays),
    }
    others = {
        "PyTorch": (in_torch(name), torch.from_numpy),
        "jax.jit": ((function := in_jax(name)) and waiting(function), jax.numpy.asarray),
    }
    for peer, (function, converted) in others.items():
        if function:
            with suppress(TypeError, ValueError, RuntimeError):  # it lacks the dtype
                (call := partial(function, *map(converted, arrays)))()
                contenders[peer] = call
    return Case(f"`{name}`{' complex' * (dtype != 'float64')}", contenders, _ELEMENTS)


def special() -> None:
    print(f"\n### Special functions of {_ELEMENTS:,} elements, ns per element\n")
    print(f"| | opforge | {' | '.join(_PEERS)} |\n|---|{'---:|' * 4}")
    ratios: dict[str, list[float]] = {}
    for name, dtype in cases(list(SPANS)):
        with np.errstate(all="ignore"):
            times = measure(case := _case(name, dtype), seconds_per_sample=0.002)
        ours = times.pop("opforge")
        cells = (f"{show(times[p])} ({times[p] / ours:.1f}x)" if p in times else "" for p in _PEERS)
        print(f"| {case.name} | {show(ours)} | {' | '.join(cells)} |", flush=True)
        ratios.setdefault(f"{dtype}, beside SciPy", []).append(times.pop("SciPy") / ours)
        if times:
            label = f"{dtype}, beside the faster of PyTorch and jax.jit"
            ratios.setdefault(label, []).append(min(times.values()) / ours)
    print("\n| Times as fast | Functions | Geometric mean | Lowest |\n|---|---:|---:|---:|")
    for label, found in ratios.items():
        mean = statistics.geometric_mean(found)
        print(f"| {label} | {len(found)} | {mean:.2f} | {min(found):.2f} |")
    _costliest_inputs()


def _costliest_inputs() -> None:
    """Each of many points from the whole range fills an array by itself."""
    slowest = {}
    for name, dtype in cases(list(SPANS)):
        function = getattr(opforge.special, name)
        usual = _seconds(function, arguments(name, dtype, _FILLED))
        points = zip(*arguments(name, dtype, _POINTS, is_wide=True), strict=True)
        times = {
            point: _seconds(function, [np.full(_FILLED, x) for x in point]) for point in points
        }
        point = max(times, key=times.__getitem__)
        slowest[f"`{name}`({', '.join(f'{x:.3g}' for x in point)})"] = times[point] / usual
    worst = sorted(slowest.items(), key=lambda item: -item[1])[:8]
    shown = ", ".join(f"{call} {ratio:.1f}x" for call, ratio in worst)
    print(f"\nThe costliest inputs, as a multiple of their function's usual time: {shown}.")


def _seconds(function: Any, arrays: list[Any]) -> float:
    call = partial(function, *map(opforge.asarray, arrays))
    return min(timeit.repeat(call, number=1, repeat=3))
