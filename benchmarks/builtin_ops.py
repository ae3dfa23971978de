"""The built-in ops and autograd, beside NumPy and PyTorch."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import torch
from timing import Case, measure, report

import opforge
import opforge_ops.torch

_LIBRARIES: dict[str, tuple[ModuleType, Callable[[Any], Any]]] = {
    "opforge": (opforge, opforge.asarray),
    "NumPy": (np, np.asarray),
    "PyTorch": (torch, torch.from_numpy),
}
_CHAIN_STEPS = 100


def _call_case(label: str, op: str, *arrays: Any) -> Case:
    contenders = {
        name: partial(getattr(module, op), *map(wrap, arrays))
        for name, (module, wrap) in _LIBRARIES.items()
    }
    return Case(label, contenders)


def _adding_into(add: Callable[..., Any], x: Any, out: Any) -> Callable[[], Any]:
    return lambda: add(x, x, out=out)  # partial copies its keywords, which takes half as long again


def _cases_with_optional_or_list(x: Any) -> list[Case]:
    clipping, stacking, joining = {}, {}, {}
    for name, (module, wrap) in _LIBRARIES.items():
        halves = [wrap(half.copy()) for half in np.split(x, 2)]
        clipping[name] = partial(module.clip, wrap(x), 1.25, 1.75)
        stacking[name] = partial(module.stack, halves)
        joining[name] = partial(module.concat, halves)
    return [
        Case("`clip` between scalars", clipping),
        Case("`stack` of two halves", stacking),
        Case("`concat` of two halves", joining),
    ]


def calls() -> None:
    x = np.linspace(1, 2, 8)
    cases = [_call_case("`add`", "add", x, x[::-1].copy())]
    cases += [_call_case(f"`{op}`", op, x) for op in ("log", "sum")]
    scaling, writing = {}, {}
    for name, (module, wrap) in _LIBRARIES.items():
        scaling[name] = partial(module.multiply, wrap(x), 2.0)
        writing[name] = _adding_into(module.add, wrap(x), wrap(x.copy()))
    cases += [Case("`multiply` by a scalar", scaling), Case("`add` with `out=`", writing)]
    cases += [_call_case("`zeros_like`", "zeros_like", x), *_cases_with_optional_or_list(x)]
    report("One call on 8 float64 elements, ns", cases)
    _calls_through_torch(torch.from_numpy(x))


def _small_calls(module: Any, x: torch.Tensor) -> dict[str, Callable[[], Any]]:
    return {
        "`add`": partial(module.add, x, x.flip(0)),
        "`log`": partial(module.log, x),
        "`sum`": partial(module.sum, x),
        "`multiply` by a scalar": partial(module.multiply, x, 2.0),
        "`add` with `out=`": _adding_into(module.add, x, x.clone()),
        "`softmax`": partial(module.softmax, x, -1),
    }


def _calls_through_torch(x: torch.Tensor) -> None:
    print("\n### The same on PyTorch's tensors, without grad, ns. The target is 2x.\n")
    print("| | opforge_ops.torch | PyTorch's own op | Ratio |\n|---|---:|---:|---:|")
    natives = _small_calls(torch, x)
    for label, face in _small_calls(opforge_ops.torch, x).items():
        ours, own = measure(Case(label, {"opforge": face, "PyTorch": natives[label]})).values()
        print(f"| {label} | {ours:,.0f} | {own:,.0f} | {ours / own:.2f} |", flush=True)


def _chain(module: ModuleType, wrap: Callable[[Any], Any]) -> Callable[[], Any]:
    x = wrap(np.linspace(1, 2, 8)).requires_grad_()
    weight = wrap(np.linspace(0.9, 1.1, 8)).requires_grad_()

    def run() -> Any:
        x.grad = weight.grad = None
        y = x
        for _ in range(_CHAIN_STEPS):
            y = module.log1p(y * weight) * 0.5 + x
        y.sum().backward()
        return x.grad, weight.grad

    return run


def autograd() -> None:
    contenders = {name: _chain(*_LIBRARIES[name]) for name in ("opforge", "PyTorch")}
    case = Case(f"{_CHAIN_STEPS} times `y = log1p(y * w) * 0.5 + x`", contenders, 4 * _CHAIN_STEPS)
    report("Forward plus backward on a chain of 8-element ops, ns per op", [case])
