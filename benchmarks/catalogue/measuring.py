"""Times one workload in each library that computes it."""

import ast
import timeit
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import torch
from timing import as_arrays

import opforge
from opforge_testing.bench.timing import fastest

from .workload import Workload

_LIBRARIES: dict[str, tuple[ModuleType, Callable[[Any], Any]]] = {
    "opforge": (opforge, opforge.asarray),
    "NumPy": (np, np.asarray),
    "PyTorch": (torch, torch.from_numpy),
}
_LACKS_IT = (AttributeError, TypeError, ValueError, RuntimeError, IndexError)
_CLEAR_WIN = 1.25  # anything less is timed again, at length
_TOLERANCE = 5e-3  # of the largest element. This finds a different function, not a rounding error.
_AT_JUMPS = 1e-3  # the share of elements that a peer may round across a discontinuity
_BRIEF = 3e-4  # seconds for each sample
_LONG = 0.02  # seconds. A call of that length is timed well enough once.

Run = Callable[[], Any]


@dataclass(frozen=True)
class Result:
    op: str
    family: str
    call: str
    conditions: str
    is_awkward: bool
    usual_label: str  # that of the same call on usual data
    is_backward: bool
    is_tiny: bool
    is_kernel: bool
    seconds: Mapping[str, float]

    @property
    def label(self) -> str:
        return f"`{self.call}` {self.conditions}"

    @property
    def speed(self) -> float | None:
        """How many times as fast as the faster peer opforge is."""
        theirs = [seconds for name, seconds in self.seconds.items() if name != "opforge"]
        return min(theirs) / self.seconds["opforge"] if theirs else None


def _scope(workload: Workload, library: str) -> dict[str, Any]:
    module, wrap = _LIBRARIES[library]
    scope: dict[str, Any] = {}
    names = [n for n in ast.walk(ast.parse(workload.calls[library])) if isinstance(n, ast.Name)]
    local = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    for name in {name.id for name in names} - local - {"range"}:
        try:
            value = workload.operand(name)
            scope[name] = wrap(value) if isinstance(value, np.ndarray) else value
        except KeyError:
            scope[name] = module.nn.functional if name == "F" else getattr(module, name)
    return scope


def _is_inexact_tensor(value: Any) -> bool:
    is_tensor = isinstance(value, opforge.Tensor | torch.Tensor)
    return is_tensor and any(kind in str(value.dtype) for kind in ("float", "complex"))


def _tracked(results: Any) -> list[Any]:
    parts = results if isinstance(results, tuple | list) else [results]
    return [part for part in parts if getattr(part, "requires_grad", False)]


def _with_backward(forward: Run, operands: Iterable[Any], library: str) -> Run | None:
    module, wrap = _LIBRARIES[library]
    leaves = [x.requires_grad_() for x in operands if _is_inexact_tensor(x)]
    random = np.random.default_rng(0)
    seeds = [
        wrap(random.uniform(0.5, 1, part.shape).astype(part.dtype))
        for part in as_arrays(_tracked(forward()))
    ]
    grad = module.autograd.grad
    return (lambda: grad(_tracked(forward()), leaves, seeds, allow_unused=True)) if seeds else None


def contender(workload: Workload, library: str, backward: bool) -> tuple[Run, list[Any]] | None:
    """A function that makes the call, and its results."""
    scope = _scope(workload, library)
    forward: Run = eval(f"lambda: {workload.calls[library]}", dict(scope))
    varied = [scope[name] for name in sorted(scope.keys() - workload.constants)]
    run = _with_backward(forward, varied, library) if backward else forward
    return (run, as_arrays(run())) if run else None


def _check(label: str, peer: str, ours: Any, theirs: Any) -> None:
    for want, got in zip(ours, theirs, strict=True):
        if want.dtype != object and got.dtype != object:  # an absent gradient
            want, got = want.astype(complex), got.astype(complex)
            scale = _TOLERANCE * np.abs(want[np.isfinite(want)]).max(initial=0)
            differs = ~np.isclose(got, want, rtol=0, atol=scale, equal_nan=True)
            if want.shape != got.shape or differs.sum() > _AT_JUMPS * want.size:
                raise AssertionError(f"{label}: {peer} gives another result")


def best_seconds(contenders: Mapping[str, Run]) -> dict[str, float]:
    """For one call. Few rounds keep the whole catalogue to minutes."""
    seconds = {name: timeit.timeit(run, number=1) for name, run in contenders.items()}
    short = {name: run for name, run in contenders.items() if seconds[name] < _LONG}
    if max(seconds.values()) < _BRIEF:
        return fastest(short, _BRIEF, rounds=4)
    for name, run in short.items():
        seconds[name] = min(seconds[name], *timeit.repeat(run, number=1, repeat=2))
    ours, *peers = seconds.values()
    if peers and min(peers) < _CLEAR_WIN * ours:
        # A peer that is far behind can't become the faster one.
        near = {n: run for n, run in short.items() if seconds[n] < 3 * max(ours, min(peers))}
        seconds |= fastest(near, _BRIEF, rounds=4 if ours < 1e-3 else 2)
    return seconds


def agreeing_contenders(workload: Workload, backward: bool) -> dict[str, Run]:
    """There are none for the backward pass of a call that has no gradient."""
    if not (found := contender(workload, "opforge", backward)):
        return {}
    contenders = {"opforge": found[0]}
    for peer in ("PyTorch",) if backward else ("NumPy", "PyTorch"):
        theirs = None
        with suppress(*_LACKS_IT):
            theirs = contender(workload, peer, backward) if peer in workload.calls else None
        if theirs:
            contenders[peer] = theirs[0]
            # On awkward data the peers overflow, and take other sides at kinks.
            if workload.is_repeatable and workload.data == "usual":
                _check(workload.label(backward), peer, found[1], theirs[1])
    return contenders


def measure(workload: Workload, backward: bool) -> Result | None:
    if not (contenders := agreeing_contenders(workload, backward)):
        return None
    return Result(
        workload.op,
        workload.family,
        workload.calls["opforge"],
        workload.conditions(backward),
        workload.data != "usual",
        workload.on_usual_data().label(backward),
        backward,
        workload.is_tiny,
        workload.is_kernel,
        best_seconds(contenders),
    )
