"""Which calls an op is tried with: the entry's `cases`, and those that its kind supplies."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from opforge._parity.calls import Call
from opforge._parity.closed_forms import flattened
from opforge._parity.description import FOLDS, REQUIRED, DType, Op, Parameter, is_inexact, resolve
from opforge._parity.samples import Sampler

Case = Mapping[str, Any]

ALL_DTYPES = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()]

_FALLBACKS = {"number": 3, "axis": 0, "axes": 0, "shape": (3, 3), "index": 0}

# A shape, the axis, and whether to set keepdims or include_initial.
_Layouts = list[tuple[tuple[int, ...], Any, bool]]
_REDUCTIONS: _Layouts = [
    ((3, 4), 0, False),
    ((3, 4), -1, True),
    ((2, 3, 2), (0, 2), False),
    ((2, 3), None, True),
    ((2, 3), (), False),
    ((), None, False),
    ((0, 3), 1, False),
    ((301,), None, False),
    ((70, 3), 0, False),
    ((3, 70), 1, False),
]
_SCANS: _Layouts = [
    ((3, 4), 0, False),
    ((2, 3, 2), -2, True),
    ((5,), None, False),
    ((1,), 0, True),
    ((0, 3), 1, False),
    ((3, 0), 1, True),
    ((2, 70), 1, False),
]


def input_dtypes(op: Op) -> list[DType]:
    """Those that the op accepts, or that its dtype parameter can name."""
    named = op.declared_dtypes if op.setting("dtype") else []
    return [dtype for dtype in ALL_DTYPES if op.compute_dtype(dtype) is not None or dtype in named]


@lru_cache(maxsize=16)
def ordinary_calls(op: Op, dtype: DType) -> list[Call]:
    sampler = Sampler(op.name, dtype.name, "ordinary")
    calls = []
    for case in _cases(op, sampler):
        settings = {
            p.name: case[p.name] for p in op.parameters if p.name in case and not p.is_tensor
        }
        for compute, forced in _dtype_choices(op, dtype, settings):
            arrays = {
                p.name: sampler.ordinary(p.dtype(dtype), case[p.name], op.domain.get(p.name))
                for p in op.tensors
            }
            if compute.kind == "u" and is_inexact(dtype):
                # No standard says what a negative float becomes.
                arrays = {name: np.asarray(abs(array)) for name, array in arrays.items()}
            valid = flattened(op, resolve(op.prepare)(**op.regrouped(arrays))) if op.prepare else {}
            arrays |= {name: np.asarray(array, arrays[name].dtype) for name, array in valid.items()}
            calls.append(Call(op, compute, arrays, settings | forced, bool(valid)))
    return calls


def pointwise_calls(op: Op, dtype: DType) -> list[Call]:
    """A call for each choice of parameters, where any columns of points can be its arrays."""
    if op.kind != "elementwise" or op.setting("shape"):
        return []
    calls = (c for c in ordinary_calls(op, dtype) if is_inexact(c.compute) >= is_inexact(dtype))
    return list({repr(call.settings): call for call in calls}.values())


def with_positive_inputs(call: Call) -> Iterator[Call]:
    """A second try for whole tensors, where one element outside a log or root spoils the rest."""
    arrays = {
        name: np.asarray(abs(array))
        for name, array in call.arrays.items()
        if array.dtype.kind in "if" and name not in call.op.domain and np.any(array < 0)
    }
    if arrays and not call.is_prepared:
        yield call.with_arrays(arrays)


def integer_end_calls(op: Op, dtype: DType) -> Iterator[Call]:
    """A fold of large integers, whose state may overflow. Each has one sign, so none cancels."""
    if op.kind not in FOLDS or dtype.kind not in "iu":
        return
    sampler, limits = Sampler(op.name, dtype.name, "ends"), np.iinfo(dtype)
    for call in ordinary_calls(op, dtype):
        if is_inexact(call.compute):
            continue
        for end in filter(None, (limits.min, limits.max)):
            arrays = {
                name: sampler.towards(end, dtype, array.shape, op.domain.get(name))
                for name, array in call.arrays.items()
                if array.dtype == dtype
            }
            yield call.with_arrays(arrays)


def _dtype_choices(op: Op, dtype: DType, settings: Case) -> Iterator[tuple[DType, dict[str, Any]]]:
    parameter, natural = op.setting("dtype"), op.compute_dtype(dtype)
    if parameter and settings.get(parameter.name) is not None:
        forced = np.dtype(settings[parameter.name])
        drops_part = dtype.kind == "c" and forced.kind not in "bc"
        if (op.tensors and not drops_part) or forced == dtype:
            yield forced, {}
        return
    by_itself = natural is not None and (
        not parameter or (op.tensors and parameter.default is None)
    )
    if natural is not None and by_itself:
        yield natural, {}
    if parameter and dtype in op.declared_dtypes and not (by_itself and natural == dtype):
        yield dtype, {parameter.name: dtype.name}


def _cases(op: Op, sampler: Sampler) -> list[Case]:
    drawn = {p.name: _drawn(op, p, sampler) for p in op.operands if not p.is_tensor}
    required = {
        p.name: drawn.get(p.name, _FALLBACKS.get(p.type, 1))
        for p in op.parameters
        if p.default is REQUIRED and not p.is_tensor and p.type not in ("dtype", "device")
    }

    def shaped(shape: tuple[int, ...], settings: Case) -> Case:
        return {**settings, **{parameter.name: shape for parameter in op.tensors}}

    if op.kind in FOLDS:
        flag = "keepdims" if op.kind == "reduction" else "include_initial" * op.has_start
        layouts = _REDUCTIONS if op.kind == "reduction" else _SCANS
        empty: _Layouts = [((0, 3), 0, False)] if op.has_start else []
        supplied = [
            shaped(shape, {**required, "axis": axis} | ({flag: True} if flagged and flag else {}))
            for shape, axis, flagged in layouts + empty
        ]
        return [*supplied, *([{**supplied[0], **drawn}] if drawn else []), *op.cases]
    if op.cases and (op.kind != "elementwise" or op.setting("shape")):
        return [required | dict(case) for case in op.cases]
    varied = [required, required | drawn] if drawn.keys() - required.keys() else [required]
    supplied = [shaped((3, 3), settings) for settings in varied]
    if op.kind == "elementwise" and len(op.tensors) > 1 and not op.setting("shape"):
        supplied.append({**shaped((3,), required), op.tensors[0].name: (2, 1)})
    return [*supplied, *op.cases]


def _drawn(op: Op, parameter: Parameter, sampler: Sampler) -> Any:
    """A value other than the default, which is often one that hides a mistake."""
    if parameter.type == "bool":
        return parameter.default is not True
    dtype = np.dtype(np.float16 if parameter.type == "float" else np.int64)
    usual = (0.25, 0.875) if parameter.type == "float" else (2, 4)
    domain = op.domain.get(parameter.name, usual)
    if is_inexact(dtype) and not 2.0**-10 < max(map(abs, domain)) < 2.0**10:
        dtype = np.dtype(np.float32)
    return sampler.ordinary(dtype, (), domain).item()
