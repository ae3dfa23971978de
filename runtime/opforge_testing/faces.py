"""A call of an op through one of its pack's faces."""

from collections.abc import Callable
from functools import partial, reduce
from importlib import import_module
from typing import Any

import numpy as np

import opforge
from opforge_core._face_rules import ONLY_DEVICES
from opforge_core._faces.membership import obstacle
from opforge_testing import frameworks
from opforge_testing.calls import Call
from opforge_testing.description import Array, Op, is_inexact
from opforge_testing.frameworks import UnavailableError
from opforge_testing.frameworks.base import Framework, Function, Job


def absence(op: Op, face: str) -> str | None:
    """Why the op can't be called through the face, if it can't."""
    if op.name.startswith("_"):
        return "a private op is in no face"
    if reason := obstacle(op.function(), face) or frameworks.absence(face):
        return reason
    if face in ONLY_DEVICES and not opforge.supported_dtypes(op.function(), ONLY_DEVICES[face]):
        return f"{ONLY_DEVICES[face]} doesn't have this op"
    return None


def find(op: Op, face: str) -> Callable[..., Any]:
    """The op itself, for "opforge"."""
    function: Callable[..., Any] = op.function()
    if face == "opforge":
        return function
    if reason := absence(op, face):
        raise UnavailableError(reason)
    namespaces = function.__module__.split(".")[1:]
    while _is_packs_own(vars(import_module(op.pack)).get(face)):  # an op may be called `jax`
        face += "_"
    module: Any = import_module(f"{op.pack}.{face}")
    found: Callable[..., Any] = reduce(getattr, [*namespaces, op.name], module)
    return found


def _is_packs_own(member: object) -> bool:
    """An op, or a namespace of ops."""
    return callable(member) or "_pack" in getattr(member, "__dict__", ())


def on_arrays(call: Call, face: str) -> Function:
    """With the call's settings. It takes the face's arrays, in the order of the call's."""
    function, names = find(call.op, face), list(call.arrays)
    if isinstance(function, np.ufunc):
        return partial(_as_ufunc, call, function)
    return lambda *arrays: call.apply(function, dict(zip(names, arrays, strict=True)))


def _as_ufunc(call: Call, ufunc: np.ufunc, *arrays: Array) -> list[Any]:
    """Its parameters are further inputs, and NumPy places its core axes."""
    op, keywords = call.op, dict[str, Any]()
    values = call.parameters | dict(zip(call.arrays, arrays, strict=True))
    names = [p.name for p in op.parameters if not (op.takes_axis and p.name == "axis")]
    if op.signature:
        results = call.run("cpu")
        if op.takes_axis and (axis := values["axis"]) != -1:
            operands = [(op.cores.get(name, ()), values[name]) for name in names]
            operands += zip(op.result_cores, results, strict=True)
            keywords["axes"] = [(axis if np.ndim(x) > 1 else 0,) * len(c) for c, x in operands]
        if set(op.dimensions) - {each for core in op.cores.values() for each in core}:
            keywords["out"] = tuple(map(np.zeros_like, results))
    return op.listed(ufunc(*(values[name] for name in names), **keywords))


def job(
    call: Call, framework: Framework, function: Function, upstream: list[Array | None] | None
) -> Job:
    """With upstream gradients, it also gives those of `differentiable(call)`."""
    arrays = list(call.arrays.values())
    if upstream is None:
        return framework.forward(function, arrays)
    wanted = list(map(list(call.arrays).index, differentiable(call)))
    return framework.both_ways(function, arrays, wanted, upstream)


def differentiable(call: Call) -> list[str]:
    return [name for name in call.op.differentiable if is_inexact(call.arrays[name].dtype)]
