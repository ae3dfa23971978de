"""The laws that let the runtime fold in any order, checked in exact arithmetic."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial

import mpmath
import numpy as np

from opforge_testing import findings, limits, store
from opforge_testing.calls import Call, show
from opforge_testing.description import Array, DType, Op, is_inexact
from opforge_testing.dtypes import finfo, kind_of
from opforge_testing.findings import Mismatch, Reason
from opforge_testing.inputs.cases import ordinary_calls
from opforge_testing.inputs.inventory import breakpoints_of
from opforge_testing.inputs.samples import Sampler
from opforge_testing.oracles import numbers
from opforge_testing.oracles.folds import Fold, State
from opforge_testing.oracles.numbers import Number, UndefinedError
from opforge_testing.oracles.scalar_model import ScalarModel
from opforge_testing.oracles.sites import precision

_TRIPLES = 6  # for each kind of value
_BITS = 320
_ULPS = 16  # for a guard such as `count + tiny`


def check_laws(op: Op, dtype: DType) -> None:
    calls = [call for call in ordinary_calls(op, dtype) if call.compute == dtype]
    scalars = [p.name for p in op.parameters if p.role == "scalar"]
    sampler = Sampler(op.name, dtype.name, "laws")
    for call in {repr([call.parameters[n] for n in scalars]): call for call in calls}.values():
        triples = {name: _triples(call, name, sampler) for name in call.arrays}
        elements = call.with_arrays(triples)
        broken, tried, undefined = store.remembered(elements, "laws", partial(_tried, elements))
        findings.current().count("laws", tried, Counter({Reason.NO_STATE: undefined}))
        if broken:
            raise Mismatch(broken.partition("\n")[0], broken)


def _tried(call: Call) -> tuple[str | None, int, int]:
    """The first broken law; how many rows were tried; and how many of them left a law open.

    Each row of the call's arrays holds three elements.
    """
    rows = {
        b"".join(map(np.ndarray.tobytes, r)): r for r in zip(*call.arrays.values(), strict=True)
    }
    undefined = 0
    with precision(_BITS + 2 * np.finfo(call.working).maxexp):
        fold = Fold(call.op, call.compute, call.parameters, ScalarModel(call.compute))
        for count, row in enumerate(rows.values(), 1):
            try:
                if broken := _broken(call, fold, dict(zip(call.arrays, row, strict=True))):
                    return broken, count, undefined
            except UndefinedError:
                undefined += 1
    return None, len(rows), undefined


def _triples(call: Call, name: str, sampler: Sampler) -> Array:
    dtype, span, shape = call.arrays[name].dtype, call.op.domain.get(name), (_TRIPLES, 3)
    groups = [sampler.ordinary(dtype, shape, span)]
    groups.append(sampler.random.choice(groups[0][0, :2], shape))  # ties
    if is_inexact(dtype):
        top = math.log2(limits.LARGEST_USUAL)
        far = min(finfo(dtype).maxexp - 1, 40)
        spans = [(-6, 6), (3, top), (top - 1, top), (top, far), (-far, -6)]
        groups += [sampler.scattered(dtype, shape, *sizes, span) for sizes in spans]
        end = finfo(dtype).maxexp - 0.01  # beyond any finite stand-in for an infinite `start`
        groups.append(sampler.scattered(dtype, shape, end - 1, end, span))
        groups.append(np.where(sampler.random.random(shape) < 0.4, 0, groups[0]))
        if kind_of(dtype) == "f" and span is None:
            groups.append(np.where(np.eye(_TRIPLES, 3), np.nan, groups[0]).astype(dtype))
    elif dtype.kind != "b":
        groups += [sampler.whole_range([dtype], [span])[0][: 24 * _TRIPLES].reshape(-1, 3)[::2]]
    groups = [group if span is None else sampler.confined(group, span) for group in groups]
    near = breakpoints_of(call)[name]
    groups.append(sampler.random.choice(near, shape) if near.size else groups[0])
    return np.resize(np.concatenate(groups), (12 * _TRIPLES, 3))


def _broken(call: Call, fold: Fold, triple: dict[str, Array]) -> str | None:
    """Raises if no law is broken, but some state has no value."""
    columns = [numbers.to_numbers(values) for values in triple.values()]
    a, b, c = (fold.element(operands, i) for i, operands in enumerate(zip(*columns, strict=True)))
    if not (a and b and c):
        raise UndefinedError
    is_open = False
    finish = cache(lambda state, count: fold.finish(list(state) or None, count))
    for law, count, (first_text, first), (second_text, second) in _laws(call.op, fold, a, b, c):
        results = [finish(tuple(state or ()), count) for state in (first, second)]
        pairs = [(x, y) for x, y in zip(*results, strict=True) if x is not None and y is not None]
        is_open |= len(pairs) < len(results[0])
        if all(_agree(x, y, call.working) for x, y in pairs):
            continue
        shown = [", ".join(mpmath.nstr(number, 9) for number in each) for each in results]
        given = ", ".join(f"{name}={show(values[:count])}" for name, values in triple.items())
        return (
            f"{law}\n  elements: {given}, as {', '.join('abc'[:count])}\n"
            f"  {first_text} gives {shown[0]}\n  {second_text} gives {shown[1]}"
        )
    if is_open:
        raise UndefinedError
    return None


def _laws(
    op: Op, fold: Fold, a: State, b: State, c: State
) -> Iterator[tuple[str, int, tuple[str, State], tuple[str, State]]]:
    """What is broken if two states finish differently; and of how many elements they are."""
    both = fold.combine(a, b)
    if op.has_start:
        law, start = "`start` is not an identity of `combine`", fold.start()
        yield law, 1, ("combine(start, a)", fold.combine(start, a)), ("a", a)
        yield law, 1, ("combine(a, start)", fold.combine(a, start)), ("a", a)
        extended = fold.combine(fold.combine(start, a), b)
        yield law, 2, ("combine(combine(start, a), b)", extended), ("combine(a, b)", both)
    left = "combine(combine(a, b), c)", fold.combine(both, c)
    right = "combine(a, combine(b, c))", fold.combine(a, fold.combine(b, c))
    yield "`combine` is not associative", 3, left, right
    if op.kind == "reduction":
        swapped = "combine(b, a)", fold.combine(b, a)
        yield "`combine` is not commutative", 2, ("combine(a, b)", both), swapped


def _agree(x: Number, y: Number, working: DType) -> bool:
    if x == y or (numbers.is_nan(x) and numbers.is_nan(y)):
        return True
    if numbers.rank(x) < numbers.REAL or not (numbers.is_finite(x) and numbers.is_finite(y)):
        return False
    eps = float(np.finfo(working).eps)
    return bool(abs(x - y) <= _ULPS * eps * max(abs(x), abs(y)) + 2.0 ** (-_BITS // 4))
