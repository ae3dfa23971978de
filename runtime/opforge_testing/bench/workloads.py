"""A large call of an op, within its entry's `domain` and `requires`."""

import itertools
import math
import tracemalloc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from opforge_testing.calls import REFUSALS, Call
from opforge_testing.description import FOLDS, Array, DType, Op, is_inexact
from opforge_testing.dtypes import dtype_named
from opforge_testing.frameworks import UnavailableError
from opforge_testing.inputs import cases, dimensions, families, parameters
from opforge_testing.inputs.forms import forms_of
from opforge_testing.inputs.samples import Sampler
from opforge_testing.oracles import requirements
from opforge_testing.oracles.blocks import sized

Shape = tuple[int, ...]
Values = Mapping[str, Any]

_MOST_TRIES = 4000  # of lengths
_MOST_DRAWS = 32  # of values
_MOST_GROWTH = 64  # of a call's memory over that of an argument of the size asked for
_REFUSALS = (*REFUSALS, TypeError, MemoryError)


@dataclass(frozen=True)
class Request:
    size: int  # elements of the largest argument
    dtype: str | None = None
    settings: Values = field(default_factory=dict)  # parameters, and dimensions of a signature
    shapes: Mapping[str, Shape] = field(default_factory=dict)


def workload(described: Op, request: Request) -> tuple[Call, list[Array]]:
    """A call, and its results."""
    op = forms_of(described)[0]
    dtype = _dtype(op, request.dtype)
    model = cases.ordinary_calls(op, dtype)[0]
    settings = _settings(model, request)
    refusals, draws = [], 0
    for case in _cases(model, settings, request):
        outline = _outline(model, case, request.shapes)
        try:
            if not op.shape_needs_values:  # which is quick to refuse shapes
                outline.invoke("meta", outline.tensors("meta"))
            if (draws := draws + 1) > _MOST_DRAWS:
                break
            return _filled(outline)
        except _REFUSALS as error:
            refusals.append(str(error))
    raise UnavailableError(refusals[0] if refusals else "no such shapes meet `requires`")


def _outline(model: Call, case: Values, shapes: Mapping[str, Shape]) -> Call:
    """With arrays that take no memory. A list's are `arrays[0]` and so on."""
    arrays = {
        name: np.broadcast_to(np.zeros((), a.dtype), shapes.get(name.partition("[")[0], case[name]))
        for name, a in model.arrays.items()
    }
    given = (p.name for p in model.op.parameters if not p.is_tensor and p.name in case)
    return replace(model, arrays=arrays, settings={name: case[name] for name in given})


def _dtype(op: Op, name: str | None) -> DType:
    taken = [dtype for dtype in cases.input_dtypes(op) if cases.ordinary_calls(op, dtype)]
    if name is None:
        preferred = ("float32", "float64", "complex64", "complex128", "int32", "int64")
        own = [dtype for dtype in taken if dtype in op.declared_dtypes]
        return next((d for each in preferred for d in own if d.name == each), own[-1])
    if (dtype := dtype_named(name)) not in taken:
        raise UnavailableError(f"it takes {', '.join(d.name for d in taken)}, and not {name}")
    return dtype


def _settings(model: Call, request: Request) -> Values:
    op = model.op
    asked = {p.name: request.settings[p.name] for p in op.parameters if p.name in request.settings}
    settings = {**model.settings, **({"axis": -1} if op.kind in FOLDS else {}), **asked}
    return settings if op.kind == "fused" else parameters.within_requires(op, settings, asked)


def _cases(model: Call, settings: Values, request: Request) -> Iterator[Values]:
    """The best first."""
    op, size = model.op, request.size
    if op.kind == "fused":
        yield from _with_signature(op, settings, request)
        return
    if op.kind in FOLDS or (op.kind == "elementwise" and not op.setting("shape")):
        row = 2 ** math.ceil(math.log2(size) / 2)
        shape = request.shapes.get(next(iter(model.arrays), ""), (max(size // row, 1), row))
        yield {**settings, **dict.fromkeys(model.arrays, shape)}
        return
    shapes = {name: array.shape for name, array in model.arrays.items()}
    if setting := op.setting("shape"):
        shapes |= {} if op.tensors else {setting.name: np.empty(settings[setting.name]).shape}
    first = next((shape[0] for shape in shapes.values() if shape), 1)
    lengths = {length for shape in shapes.values() for length in shape} - {0, 1}
    # Equal lengths stay equal. A last one may have to stay as it is, as for points in space.
    for grown in (lengths, {first}):
        targets = [size >> shift for shift in range(0, size.bit_length(), 2)]
        growing = [{**settings, **_scaled(shapes, grown, target)} for target in reversed(targets)]
        most_bytes = _MOST_GROWTH * max(size, 4096) * model.compute.itemsize
        yield from reversed(list(_within_memory(model, growing, most_bytes)))


def _within_memory(model: Call, growing: Sequence[Values], most_bytes: int) -> Iterator[Values]:
    """A temporary may grow faster than the arguments, as an outer product does. So each case is
    foretold from the two before it."""
    peaks: list[int] = []
    for case in growing:
        if len(peaks) > 1 and peaks[-1] ** 2 > most_bytes * peaks[-2]:
            return
        yield case
        tracemalloc.start()
        with suppress(*_REFUSALS):
            _filled(_outline(model, case, {}))
            peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()


def _scaled(shapes: Mapping[str, Shape], grown: set[int], size: int) -> dict[str, Shape]:
    factors = [
        (size / max(math.prod(shape), 1)) ** (1 / count)
        for shape in shapes.values()
        if (count := sum(length in grown for length in shape))
    ]
    factor = max(min(factors, default=1), 1)
    # A whole factor keeps sums and multiples of lengths too.
    factor = factor if len(grown) == 1 else round(factor)
    return {
        name: tuple(round(n * factor) if n in grown else n for n in shape)
        for name, shape in shapes.items()
    }


def _with_signature(op: Op, settings: Values, request: Request) -> Iterator[Values]:
    """The first argument has the batch. So has any other, unless it is a vector or matrix of
    floats of a free length, as weights and tables are."""
    rank = max(map(len, op.cores.values()), default=1) or 1
    usual = 2 ** max(math.ceil(math.log2(request.size) / 2 / rank), 1)
    fixed = {name: request.settings[name] for name in op.dimensions if name in request.settings}
    for name, core in ((name, core) for name, core in op.cores.items() if name in request.shapes):
        pairs = zip(reversed(core), reversed(request.shapes[name]), strict=False)
        fixed |= {each: length for each, length in pairs if isinstance(each, str)}
    for lengths in itertools.islice(_lengths(op, fixed, usual), _MOST_TRIES):
        values = requirements.completed(op, op.defaults | dict(settings) | lengths)
        free = (name for name in op.dimensions if name not in fixed)
        if values is None or not all(parameters.is_in_domain(op, n, values[n]) for n in free):
            continue
        cores = {name: sized(core, values) for name, core in op.cores.items()}
        batched = [
            p.name
            for p in op.tensors
            if p is op.tensors[0]
            or p.role in ("int", "mask")
            or not any(isinstance(each, str) for each in op.cores[p.name])
        ]
        blocks = [*(cores[name] for name in batched), *(sized(c, values) for c in op.result_cores)]
        batch: Shape = (max(request.size // max(1, *map(math.prod, blocks)), 1),)
        for name in (name for name in batched if name in request.shapes):
            batch = request.shapes[name][: len(request.shapes[name]) - len(cores[name])] or batch
        shapes = {name: batch * (name in batched) + core for name, core in cores.items()}
        if op.takes_axis and values["axis"] in (0, -2):
            shapes = {name: shape[::-1] for name, shape in shapes.items()}
        yield {**settings, **lengths, **shapes}


def _lengths(op: Op, fixed: Values, usual: int) -> Iterator[dict[str, int]]:
    names = [name for name in dimensions.free_dimensions(op) if name not in fixed]
    marks = [*fixed.values(), usual, *(x for x in requirements.constants(op) if type(x) is int)]
    marks += [int(end) for n in names for end in op.domain.get(n, ()) if math.isfinite(end)]
    near = (
        x for n in marks for x in (n, n // 2, 2 * n, n + 1, n - 1, n // 4, n // 3, n + 2, n - 2)
    )
    candidates = [n for n in dict.fromkeys([usual, *near, *range(16, 0, -1)]) if n > 0]
    for count in range(len(candidates) if names else 1):
        for mix in itertools.product(candidates[: count + 1], repeat=len(names)):
            if candidates[count] in mix or not names:
                yield {**fixed, **dict(zip(names, mix, strict=True))}


def _filled(model: Call) -> tuple[Call, list[Array]]:
    """An `int` argument spans the longest axis that it can index."""
    op, sampler = model.op, Sampler(model.op.name, "bench")
    shapes = {name: array.shape for name, array in model.arrays.items()}
    arrays = {
        name: sampler.ordinary(array.dtype, shapes[name], op.domain.get(name))
        for name, array in model.arrays.items()
    }
    indices = [p.name for p in op.tensors if p.role == "int" and op.kind != "elementwise"]
    lengths = {n for shape in shapes.values() for n in shape[op.kind == "fused" :]}
    spans = sorted({1, *lengths, *(n - 1 for n in lengths if n > 1)} - {0}, reverse=True)
    for span in spans:
        for name in (name for name in indices if op.kind not in FOLDS):
            drawn = np.asarray(sampler.random.integers(span, size=shapes[name]))
            arrays[name] = sampler.confined(drawn, op.domain.get(name))
        call = cases.prepared(model.with_arrays(arrays))
        try:
            return _with_finite_results(call)
        except IndexError:
            if not indices or span == spans[-1]:
                raise
    raise AssertionError


def _with_finite_results(call: Call) -> tuple[Call, list[Array]]:
    """As far as positive inputs give them, where no `domain` says what the op takes."""
    tried = []
    for each in itertools.chain([call], families.with_positive_inputs(call)):
        results = each.run("cpu")
        gaps = sum(np.count_nonzero(~np.isfinite(r)) for r in results if is_inexact(r.dtype))
        tried.append((gaps, each, results))
        if not gaps:
            break
    return min(tried, key=lambda each: each[0])[1:]
