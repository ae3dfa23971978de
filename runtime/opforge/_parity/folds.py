"""A reduction or scan that has no reference: its stages, applied from left to right.

The runtime combines in a tree, so this also catches a `combine` that isn't associative.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from opforge._parity import balls
from opforge._parity.balls import Ball, UninformativeError
from opforge._parity.description import Array, DType, Op, category
from opforge._parity.scalar_model import ScalarModel


def apply(op: Op, compute: DType, values: Mapping[str, Any], model: ScalarModel) -> list[Array]:
    arrays = np.broadcast_arrays(*(values[parameter.name] for parameter in op.tensors))
    shape, axis = arrays[0].shape, values["axis"]
    axes = sorted(range(len(shape)) if axis is None else normalize_axis_tuple(axis, len(shape)))
    kept = [each for each in range(len(shape)) if each not in axes]
    outer, count = tuple(shape[each] for each in kept), math.prod(shape[each] for each in axes)
    lanes = [array.transpose([*kept, *axes]).reshape(math.prod(outer), count) for array in arrays]
    scalars = [model.literal(values[p.name]) for p in op.parameters if p.role == "scalar"]
    program = op.program("element", category(compute))
    inputs = len(program.inputs) if program else len(arrays)
    fold = _Fold(op, compute, model)

    rows = []
    for lane in zip(*lanes, strict=True):
        elements = enumerate(zip(*lane, strict=True))
        states = fold.prefixes(
            [(*each, *scalars, Ball(i, is_int64=True))[:inputs] for i, each in elements]
        )
        if op.kind == "reduction":
            rows.append(
                fold.finish(
                    states[-1] if states else fold.start(), [Ball(count, is_int64=True), *scalars]
                )
            )
        else:
            initial = [fold.start()] if values.get("include_initial") else []
            rows += [fold.finish(state, scalars) for state in initial + states]

    def assemble(items: list[Any]) -> Array:
        if op.kind == "scan":
            length = count + bool(values.get("include_initial"))
            return np.moveaxis(balls.objects(items, (*outer, length)), -1, axes[0])
        array = balls.objects(items, outer)
        return np.expand_dims(array, tuple(axes)) if values["keepdims"] else array

    return [assemble([row[i] for row in rows]) for i in range(len(op.results))]


State = list[Ball] | None


class _Fold:
    def __init__(self, op: Op, compute: DType, model: ScalarModel) -> None:
        self._op = op
        self._compute = compute
        self._model = model
        self._regrouping = replace(model, regroups=True)

    def start(self) -> State:
        return self._stage("start", [])

    def prefixes(self, elements: list[tuple[Any, ...]]) -> list[State]:
        states: list[State] = []
        for element in elements:
            state = None if None in element else self._stage("element", list(element))
            if states:
                state = states[-1] and state and self._stage("combine", states[-1] + state)
            states.append(state)
        return states

    def finish(self, state: State, others: list[Ball]) -> list[Any]:
        dtypes = self._op.result_dtypes(self._compute)
        found = state and self._stage("finish", state + others, dtypes)
        return found or [None] * len(dtypes)

    def _stage(self, key: str, operands: list[Ball], dtypes: list[DType] | None = None) -> State:
        model = self._regrouping if key == "combine" else self._model
        try:
            return model.stage(self._op, key, self._compute, operands, dtypes)
        except UninformativeError:
            return None
