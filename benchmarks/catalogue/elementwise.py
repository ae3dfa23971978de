"""The workloads of every elementwise op, from the manifest."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from peers import FLOATING, OPS, TRANSCENDENTAL
from special_peers import SPANS, arguments, torch_name

from . import data
from .workload import Workload

ELEMENTS = 65_536
_MANY = 2**21
_FEW = 8192  # of awkward data, on which a peer may take a microsecond for each
_SIDE = 256

_IN_NUMPY = {
    # These are views in the peers, and new arrays in opforge.
    "real": "real(x).copy()",
    "imag": "imag(x).copy()",
    "stop_gradient": "x.copy()",
    "round": "rint(x)",
}
_IN_TORCH = {
    "real": "real(x).clone()",
    "imag": "imag(x).clone()",
    "stop_gradient": "x.detach().clone()",
    "positive": "x.clone()",
    "conj": "conj_physical(x).clone() if not x.is_complex() else conj_physical(x)",
}
_TORCH_NAMES = {
    "equal": "eq",
    "bitwise_invert": "bitwise_not",
    **{name: f"nn.functional.{name}" for name in "silu elu leaky_relu softplus gelu".split()},
}
_SCALARS = {"pow": (2, 3, 0.5, -1, 2.4)}


@dataclass(frozen=True)
class _Layout:
    label: str
    shape: tuple[int, ...]
    others_shape: tuple[int, ...] | None = None  # of the operands after the first
    step: int = 0  # if not 0, they are views of some columns of those shapes
    columns: int = 0
    transposes: tuple[bool, bool] = (False, False)  # the first, and the others


_TINY, _USUAL = _Layout("8 elements", (8,)), _Layout(f"{ELEMENTS:,} elements", (ELEMENTS,))
_AWKWARD = _Layout(f"{_FEW:,} elements", (_FEW,))
_LARGE = _Layout(f"{_MANY:,} elements", (_MANY,))
_SQUARE, _THIN = (_SIDE, _SIDE), (ELEMENTS // 4, 3)
_STRIDED = (
    _Layout("N x 3 of N x 4", (ELEMENTS // 4, 4), columns=3),
    _Layout("every second", _SQUARE, step=2),
    _Layout("transposed", _SQUARE, transposes=(True, True)),
)
_MIXED = (
    _Layout("N x 3 and a row", _THIN, others_shape=(3,)),
    _Layout("N x 3 and a column", _THIN, others_shape=(_THIN[0], 1)),
    _Layout("a square and a row", _SQUARE, others_shape=(_SIDE,)),
    _Layout("a square and a column", _SQUARE, others_shape=(_SIDE, 1)),
    _Layout("one transposed", _SQUARE, transposes=(False, True)),
)
_STRIDED_FAMILY_OPS = ("add", "multiply", "negative")  # whose time is all in the walk


def _tensors(entry: Mapping[str, Any]) -> dict[str, str]:
    """Each required tensor's role, by the name that it has in the calls."""
    roles = [p["role"] for p in entry["parameters"] if "default" not in p]
    names = iter("xyz")
    return {"mask" if role == "mask" else next(names, role): role for role in roles}


def _usual(op: str, dtype: str, position: int, count: int, random: data.Random) -> Any:
    """Within the op's domain."""
    if dtype == "bool":
        return random.random(count) < 0.5
    if np.dtype(dtype).kind in "iu":
        return random.integers(1, 20, count).astype(dtype)
    if _is_special(op):
        is_alone = "complex" in dtype and len(SPANS[op]) == 1
        return arguments(op, "complex128" if is_alone else "float64", count)[position].astype(dtype)
    real = random.uniform(0.1, 0.9, count) + (op == "acosh")
    if "complex" in dtype:
        return (real + 1j * random.uniform(-1.5, 1.5, count)).astype(dtype)
    return real.astype(dtype)


@lru_cache(4)
def _operand(op: str, dtype: str, layout: _Layout, kind: str, name: str) -> Any:
    position = {"mask": 0, "x": 0, "y": 1, "z": 2}[name]
    random = np.random.default_rng([position, len(name)])
    is_first = position == 0
    shape = layout.shape if is_first else layout.others_shape or layout.shape
    values = _usual(op, "bool" if name == "mask" else dtype, position, math.prod(shape), random)
    if kind in data.HARD:
        first = _usual(op, dtype, 0, values.size, np.random.default_rng(0))
        values = data.HARD[kind].operands(first)[position].astype(dtype)
    elif name != "mask":
        values = data.changed(values, kind, random)
    values = values.reshape(shape)
    if layout.step:
        values = values[:, :: layout.step]
    if layout.columns:
        values = values[:, : layout.columns]
    return values.T if layout.transposes[not is_first] else values


def _is_special(op: str) -> bool:
    return bool(OPS[op]["namespaces"] == ["special"])


def _calls(op: str, operands: list[str]) -> dict[str, str]:
    listed = f"({', '.join(operands)})"
    if _is_special(op):
        name = torch_name(op)
        in_torch = {"PyTorch": f"special.{name}{listed}"} if name else {}
        return {"opforge": f"special.{op}{listed}", **in_torch}
    return {
        "opforge": op + listed,
        "NumPy": _IN_NUMPY.get(op, op + listed),
        "PyTorch": _IN_TORCH.get(op, _TORCH_NAMES.get(op, op) + listed),
    }


def _dtypes(op: str) -> list[str]:
    accepted = OPS[op]["dtypes"]
    found = [dtype for dtype in FLOATING if dtype in accepted]
    if _is_special(op):
        return [dtype for dtype in found if dtype in ("float32", "float64", "complex128")]
    if "int32" in accepted and np.dtype(accepted["int32"][0]).kind not in "fc":
        found.append("int32")  # unless it would be converted to float64
    return found or [next(iter(accepted))]


def _family(op: str, dtype: str) -> str:
    if _is_special(op):
        return "Special functions"
    if op in TRANSCENDENTAL and dtype in FLOATING:
        return f"{'Complex' if 'complex' in dtype else 'Real'} transcendental"
    return "Arithmetic and comparisons"


def _workload(op: str, dtype: str, layout: _Layout, family: str, kind: str = "usual") -> Workload:
    return Workload(
        op,
        family,
        _calls(op, list(_tensors(OPS[op]))),
        partial(_operand, op, dtype, layout, kind),
        f"{dtype}, {layout.label}",
        kind,
        constants=frozenset(
            name
            for name, formula in zip("xyz", OPS[op].get("derivatives", {}).values(), strict=False)
            if formula == "not_implemented"
        ),
        is_tiny=layout is _TINY,
        is_kernel=True,
    )


def _of_dtype(op: str, dtype: str) -> Iterator[Workload]:
    if not _is_special(op):  # the slowest of those take microseconds for each element
        yield _workload(op, dtype, _USUAL, _family(op, dtype))
    if dtype in FLOATING:
        family = _family(op, dtype) if _is_special(op) else "Awkward data"
        yield _workload(op, dtype, _AWKWARD, family)
        for kind in data.KINDS:
            yield _workload(op, dtype, _AWKWARD, "Awkward data", kind)
        for kind, hard in data.HARD.items():
            if op in hard.ops and ("complex" in dtype) == hard.is_complex:
                yield _workload(op, dtype, _AWKWARD, "Awkward data", kind)
    names = list(_tensors(OPS[op]))
    if len(names) > 1 and not _is_special(op) and dtype != "bool":
        for scalar in _SCALARS.get(op, (2 if "int" in dtype else 0.75,)):
            workload = _workload(op, dtype, _USUAL, "Scalar operands")
            yield replace(workload, calls=_calls(op, [*names[:-1], str(scalar)]))


def _of_op(op: str) -> Iterator[Workload]:
    dtypes = _dtypes(op)
    for dtype in dtypes:
        yield from _of_dtype(op, dtype)
    yield _workload(op, "float64" if "float64" in dtypes else dtypes[0], _TINY, "8 elements")
    if _is_special(op):
        return
    yield _workload(op, dtypes[0], _LARGE, "Large inputs")
    if "float16" in OPS[op]["dtypes"]:
        yield _workload(op, "float16", _USUAL, "Half precision")
    family = "Strided work" if op in _STRIDED_FAMILY_OPS else "Other ops, strided"
    for layout in _STRIDED + (_MIXED if len(_tensors(OPS[op])) > 1 else ()):
        yield _workload(op, dtypes[0], layout, family)


def workloads() -> Iterator[Workload]:
    """Those with settings, such as `astype`, are listed in calls.yaml."""
    for op, entry in OPS.items():
        if entry["kind"] == "elementwise" and "setting" not in _tensors(entry).values():
            yield from _of_op(op)


def scaled() -> Iterator[tuple[Workload, Workload]]:
    """Each op but the special functions, on an input and on one ten times as large."""
    small, large = (_Layout(f"{count:,} elements", (count,)) for count in (2**18, 10 * 2**18))
    for op in dict.fromkeys(each.op for each in workloads() if not _is_special(each.op)):
        yield _workload(op, _dtypes(op)[0], small, ""), _workload(op, _dtypes(op)[0], large, "")
