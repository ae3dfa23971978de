"""The shapes and parameters that an op is tried with: its `cases`, and those of its kind."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opforge_testing import operations
from opforge_testing.calls import Call
from opforge_testing.closed_forms import flattened
from opforge_testing.description import FOLDS, REQUIRED, DType, Op, Parameter, is_inexact, resolve
from opforge_testing.dtypes import dtype_named
from opforge_testing.inputs import batches, dimensions, indices, parameters
from opforge_testing.inputs.samples import Sampler
from opforge_testing.oracles import requirements
from opforge_testing.oracles.blocks import Batch
from opforge_testing.sharing import for_each_dtype

Case = Mapping[str, Any]

_MOST_FLAGS = 5
_LONG_ROW = 300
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
_LONG_FOLDS: _Layouts = [((1100,), None, False), ((2, _LONG_ROW), -1, False)]


def input_dtypes(op: Op) -> list[DType]:
    """Those that the op accepts, or that its dtype parameter can name."""
    named = op.declared_dtypes if op.setting("dtype") else []
    return [
        dtype for dtype in op.tried_dtypes if op.compute_dtype(dtype) is not None or dtype in named
    ]


@for_each_dtype
def ordinary_calls(op: Op, dtype: DType) -> list[Call]:
    sampler = Sampler(op.name, dtype.name, "ordinary")
    required, drawn = _required_and_drawn(op, sampler)
    if op.kind != "fused":
        return calls_of(op, dtype, _cases(op, required, drawn), sampler)
    calls = calls_of(op, dtype, batches.usual_cases(op, required, drawn), sampler)
    moved = batches.along_other_axes(calls) if op.takes_axis and calls else ()
    return [*calls, *moved, *calls_of(op, dtype, (required | dict(c) for c in op.cases), sampler)]


def can_meet_requires(op: Op) -> bool:
    required, _ = _required_and_drawn(op, Sampler(op.name, "requires"))
    search = dimensions.usual if op.kind == "fused" else parameters.within_requires
    return requirements.are_met(op, op.defaults | dict(search(op, required)))


def calls_of(op: Op, dtype: DType, cases: Iterable[Case], sampler: Sampler) -> list[Call]:
    calls = []
    for case in cases:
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
            call = Call(op, compute, arrays, settings | forced)
            is_fused = op.kind == "fused"
            calls.append(
                indices.with_usual_indices(call, sampler, prepared) if is_fused else prepared(call)
            )
    return calls


def prepared(call: Call) -> Call:
    """With the structure that the entry's `prepare` gives its arrays."""
    op, arrays = call.op, {name: array.copy() for name, array in call.arrays.items()}
    if not op.prepare:
        return call
    with np.errstate(all="ignore"):
        valid = flattened(op, resolve(op.prepare)(**op.regrouped(arrays)))
        arrays |= {name: np.asarray(array, arrays[name].dtype) for name, array in valid.items()}
    return replace(call, arrays=arrays, is_prepared=bool(valid))


def pointwise_calls(op: Op, dtype: DType) -> list[Call]:
    """A call for each choice of parameters, where any columns of points can be its arrays."""
    if op.kind != "elementwise" or op.setting("shape"):
        return []
    calls = (c for c in ordinary_calls(op, dtype) if is_inexact(c.compute) >= is_inexact(dtype))
    return list({repr(call.settings): call for call in calls}.values())


def other_settings(call: Call) -> list[Case]:
    """Each number below, at and above 0; every mix of flags; each choice; and each end's axis."""
    op, sampler = call.op, Sampler(call.op.name, "settings")
    numbers = {p.name: _numbers(op, p, sampler) for p in _free(op) if p.type in ("float", "int")}
    flags = [p.name for p in op.parameters if p.type == "bool"][:_MOST_FLAGS]
    if op.kind in FOLDS:
        flags = [name for name in flags if name not in ("keepdims", "include_initial")]
    changes: list[Case] = [{name: value} for name, values in numbers.items() for value in values]
    changes += [{p.name: choice} for p in op.parameters for choice in p.choices]
    axes = [p.name for p in op.parameters if p.type in ("axis", "axes") and op.kind not in FOLDS]
    changes += [{name: axis} for name in axes for axis in (0, -1)]
    known = variables_of(call)

    def is_allowed(change: Case) -> bool:
        return requirements.are_met(op, known | dict(change))

    allowed = {name: [x for x in xs if is_allowed({name: x})] for name, xs in numbers.items()}
    lowest = {name: min(values) for name, values in allowed.items() if values}
    for mix in itertools.product((False, True), repeat=len(flags)):
        flagged = dict(zip(flags, mix, strict=True))
        changes += [flagged, flagged | lowest]
    distinct = {
        repr(sorted((call.parameters | dict(c)).items())): c for c in changes if is_allowed(c)
    }
    distinct.pop(repr(sorted(call.parameters.items())), None)
    return [{**call.settings, **change} for change in distinct.values()]


def variables_of(call: Call) -> dict[str, Any]:
    """Its parameters, and the dimensions that it states."""
    if call.op.kind != "fused":
        return call.parameters
    found = Batch(call.op, call.parameters | dict(call.arrays)).variables
    return call.parameters | {name: found[name] for name in dimensions.free_dimensions(call.op)}


def _free(op: Op) -> list[Parameter]:
    """The parameters that have no say in the shapes of a signature."""
    return [p for p in op.parameters if p.name in op.variables and p.name not in op.dimensions]


def _numbers(op: Op, parameter: Parameter, sampler: Sampler) -> list[Any]:
    low, high = op.domain.get(parameter.name, (-math.inf, math.inf))
    values: list[Any] = [-2, 0, 1, 5]
    if parameter.type == "float":
        small, large = (_between(span, sampler) for span in ((0.25, 0.875), (1.5, 3)))
        values = [-small, 0.0, 1.0, large]
        if math.isfinite(high - low):  # its two halves
            values += [_between((end, low / 2 + high / 2), sampler) for end in (low, high)]
    steps = (step for program in op.programs.values() for step in program.all_steps())
    for operands in (step[2:] for step in steps if operations.is_test(*step[:2])):
        if parameter.name in operands:  # what it is compared with
            values += [
                type(values[0])(x) for x in operands if type(x) in (int, float) and abs(x) < 100
            ]
    if parameter.name in requirements.mentioned(op):
        values += parameters.candidates(op, parameter, {})
    return [value for value in values if low <= value <= high]


def other_shapes(call: Call) -> Iterator[Case]:
    """Unequal axes, a long row and broadcast operands, for an op that may or may not take them."""
    op, shapes = call.op, {name: array.shape for name, array in call.arrays.items()}
    if op.kind in FOLDS:
        for long, axis, _ in _LONG_FOLDS:
            yield {**call.settings, "axis": axis} | dict.fromkeys(shapes, long)
        return
    if not op.cases:
        for shape in [(2, 5), (5, 2), *([(2, 3, 4)] if op.has_axis else [])]:
            yield {**call.settings, **dict.fromkeys(shapes, shape)}
        if len(shapes) > 1:
            for name in shapes:
                for small in ((5,), (2, 1)):
                    yield {**call.settings, **dict.fromkeys(shapes, (2, 5)), name: small}
        shapes = dict.fromkeys(shapes, (2, 3))
    first = next(iter(shapes.values()), ())
    if first and op.kind == "composite" and not op.calls_external and not op.is_exact:
        longer = {
            name: tuple(_LONG_ROW if length == first[-1] else length for length in shape)
            for name, shape in shapes.items()
        }
        if all(math.prod(shape) <= 6 * _LONG_ROW for shape in longer.values()):
            yield {**call.settings, **longer}


def _dtype_choices(op: Op, dtype: DType, settings: Case) -> Iterator[tuple[DType, dict[str, Any]]]:
    parameter, natural = op.setting("dtype"), op.compute_dtype(dtype)
    if parameter and settings.get(parameter.name) is not None:
        forced = dtype_named(settings[parameter.name])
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


def _required_and_drawn(op: Op, sampler: Sampler) -> tuple[dict[str, Any], dict[str, Any]]:
    """Values for the parameters that have no default, and for all those of the kernel."""
    own = _free(op) if op.kind == "fused" else op.operands
    drawn = {p.name: _drawn(op, p, sampler) for p in own if p.type in ("float", "int", "bool")}
    required = {
        p.name: drawn.get(p.name, _FALLBACKS.get(p.type, 1))
        for p in op.parameters
        if p.default is REQUIRED and not p.is_tensor and p.type not in ("dtype", "device")
    }
    return required, drawn


def _cases(op: Op, required: dict[str, Any], drawn: dict[str, Any]) -> list[Case]:
    required = dict(parameters.within_requires(op, required))
    if op.requires and drawn:
        drawn = dict(parameters.within_requires(op, required | drawn))

    def shaped(shape: tuple[int, ...], settings: Case) -> Case:
        return {**settings, **{parameter.name: shape for parameter in op.tensors}}

    if op.kind in FOLDS:
        flag = {"keepdims": True} if op.kind == "reduction" else {}
        if op.kind == "scan" and op.has_start:
            flag = {"include_initial": True}
        layouts = _REDUCTIONS if op.kind == "reduction" else _SCANS
        empty: _Layouts = [((0, 3), 0, False)] if op.has_start else []
        supplied = [
            shaped(shape, {**required, "axis": axis} | (flag if flagged else {}))
            for shape, axis, flagged in layouts + empty
        ]
        for name in (p.name for p in op.tensors if len(op.tensors) > 1):
            supplied += [{**supplied[0], name: (4,)}, {**supplied[1], name: (3, 1)}]
        return [*supplied, *([{**supplied[0], **drawn}] if drawn else []), *op.cases]
    if op.cases and (op.kind != "elementwise" or op.setting("shape")):
        return [parameters.within_requires(op, required | dict(case), case) for case in op.cases]
    varied = [required, required | drawn] if required | drawn != required else [required]
    supplied = [shaped((3, 3), settings) for settings in varied]
    if op.kind == "elementwise" and len(op.tensors) > 1 and not op.setting("shape"):
        supplied.append({**shaped((3,), required), op.tensors[0].name: (2, 1)})
    return [*supplied, *op.cases]


def _drawn(op: Op, parameter: Parameter, sampler: Sampler) -> Any:
    """A value other than the default, which is often one that hides a mistake."""
    if parameter.type == "bool":
        return parameter.default is not True
    if parameter.type == "float":
        return _between(op.domain.get(parameter.name, (0.25, 0.875)), sampler)
    return sampler.ordinary(np.dtype(np.int64), (), op.domain.get(parameter.name, (2, 4))).item()


def _between(ends: tuple[float, float], sampler: Sampler) -> float:
    """One that the narrowest dtype holds exactly."""
    low, high = sorted(ends)
    is_moderate = 2.0**-10 < max(abs(low), abs(high)) < 2.0**10 and high - low > abs(high) / 64
    dtype = np.dtype(np.float16 if is_moderate else np.float32)
    return float(sampler.ordinary(dtype, (), (low, high)))
