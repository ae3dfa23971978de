"""Calling a reference on whole arrays, and bounding the error that a correct op may have.

Nothing is known of how the op computes, so it is held to backward stability: its result must be
about as close as one from inputs that are each a few ulps off.
"""

import warnings
from collections.abc import Mapping
from typing import Any

import mpmath
import numpy as np

from opforge._parity import balls
from opforge._parity.balls import Ball
from opforge._parity.description import (
    REQUIRED,
    Array,
    DType,
    Op,
    is_high_precision,
    is_inexact,
    resolve,
)
from opforge._parity.scalar_model import ScalarModel

_TRIALS = 4
_ULPS = 8


def apply(op: Op, compute: DType, values: Mapping[str, Any], model: ScalarModel) -> list[Array]:
    if op.kind == "view":
        return [_view(op, compute, values)]
    tensors = {parameter.name: values[parameter.name] for parameter in op.tensors}
    known = all(ball is not None for array in tensors.values() for ball in array.flat)
    centres = {
        name: balls.objects([ball.value if ball else 1 for ball in array.flat], array.shape)
        for name, array in tensors.items()
    }
    results = _evaluate(op, compute, {**values, **centres})
    if not known:
        return [np.full(result.shape, None) for result in results]
    # Every other kind keeps float16 intermediates in float32.
    unit = compute if compute == np.float16 and op.kind == "external" else model.working
    stretch = 256 if unit == np.float64 else 1  # lifts a trial above the reference's own rounding
    radii = [np.zeros(result.shape, object) for result in results]
    if model.bounds_error and is_inexact(compute):
        generator = np.random.default_rng(0)
        for trial in range(_TRIALS + 1):
            moved = {n: _moved(a, unit, stretch, generator, trial) for n, a in tensors.items()}
            others = _evaluate(op, compute, {**values, **moved})
            for result, other, radius in zip(results, others, radii, strict=True):
                for index in np.ndindex(result.shape) if other.shape == result.shape else ():
                    if balls.rank(result[index]) >= 2:
                        radius[index] = max(radius[index], abs(other[index] - result[index]))

    def ball(value: Any, radius: Any) -> Ball:
        if not model.bounds_error or balls.rank(value) < 2 or not mpmath.isfinite(value):
            return Ball(value)
        return Ball(value, _ULPS * (radius / stretch + balls.ulp(balls.size(value), unit)))

    return [
        balls.objects(list(map(ball, result.flat, radius.flat)), result.shape)
        for result, radius in zip(results, radii, strict=True)
    ]


def _view(op: Op, compute: DType, values: Mapping[str, Any]) -> Array:
    """A view only moves elements, so the reference can move their positions instead."""
    name = op.tensors[0].name
    source = values[name]
    positions = _call(op, compute, {**values, name: np.arange(source.size).reshape(source.shape)})
    return balls.objects(list(source.ravel()[np.ravel(positions)]), np.shape(positions))


def _moved(
    array: Array, unit: DType, stretch: int, generator: np.random.Generator, trial: int
) -> Array:
    """The first trial moves every element the same way, and the others each at random."""

    def move(ball: Ball) -> Any:
        if balls.rank(ball.value) < 2 or not mpmath.isfinite(ball.value):
            return ball.value
        shift = stretch * (ball.radius + balls.ulp(balls.size(ball.value), unit))
        real, imag = generator.uniform(-1, 1, 2).tolist() if trial else (1, 1)
        return ball.value + shift * (complex(real, imag) if balls.rank(ball.value) == 3 else real)

    return balls.objects([move(ball) for ball in array.flat], array.shape)


def _evaluate(op: Op, compute: DType, values: dict[str, Any]) -> list[Array]:
    if not is_high_precision(op.reference):
        wide = np.promote_types(compute, np.float64) if is_inexact(compute) else compute
        values |= {p.name: values[p.name].astype(p.dtype(wide)) for p in op.tensors}
    found = _call(op, compute, values)
    arrays = map(np.asarray, op.listed(found))
    dtypes = op.result_dtypes(compute)
    dtypes = dtypes[:1] * len(found) if op.has_length else dtypes
    return [
        balls.objects([balls.to_dtype(balls.to_number(x), dtype) for x in array.flat], array.shape)
        for array, dtype in zip(arrays, dtypes, strict=True)
    ]


def _call(op: Op, compute: DType, values: Mapping[str, Any]) -> Any:
    """Required parameters go by position and the others by keyword; an external op's reference
    is called as its `function` is."""
    assert op.reference is not None
    is_external = op.kind == "external"
    withheld = ("device",) if is_external else ("device", "dtype", "copy")
    passed = [p for p in op.declared if p.type not in withheld]
    required = [p for p in passed if p.default is REQUIRED and p.form != "optional"]
    leading = [p for p in passed if p.is_tensor] if is_external else required
    values = op.regrouped(values)
    positional: list[Any] = []
    for parameter in leading:
        is_spread = parameter.form == "variadic" and not is_external
        positional += values[parameter.name] if is_spread else [values[parameter.name]]
    keywords = {
        p.name: compute if p.type == "dtype" else values[p.name] for p in passed if p not in leading
    }
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return resolve(op.reference)(*positional, **keywords)
