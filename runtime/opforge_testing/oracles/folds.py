"""A reduction or scan by its own stages, applied from left to right."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from opforge_testing.description import Array, DType, Op, category
from opforge_testing.oracles import numbers
from opforge_testing.oracles.numbers import Index, Number, UndefinedError
from opforge_testing.oracles.scalar_model import ScalarModel

State = list[Number] | None


def apply(op: Op, compute: DType, values: Mapping[str, Any], model: ScalarModel) -> list[Array]:
    arrays = np.broadcast_arrays(*(values[parameter.name] for parameter in op.tensors))
    shape, axis = arrays[0].shape, values["axis"]
    axes = sorted(range(len(shape)) if axis is None else normalize_axis_tuple(axis, len(shape)))
    kept = [each for each in range(len(shape)) if each not in axes]
    outer, count = tuple(shape[each] for each in kept), math.prod(shape[each] for each in axes)
    lanes = [array.transpose([*kept, *axes]).reshape(math.prod(outer), count) for array in arrays]
    fold = Fold(op, compute, values, model)

    rows = []
    for lane in zip(*lanes, strict=True):
        states: list[State] = []
        for position, operands in enumerate(zip(*lane, strict=True)):
            state = fold.element(operands, position)
            states.append(fold.combine(states[-1], state) if states else state)
        if op.kind == "reduction":
            rows.append(fold.finish(states[-1] if states else fold.start(), count))
        else:
            initial = [fold.start()] if values.get("include_initial") else []
            rows += [fold.finish(state, count) for state in initial + states]

    def assemble(items: list[Any]) -> Array:
        if op.kind == "scan":
            length = count + bool(values.get("include_initial"))
            return np.moveaxis(numbers.objects(items, (*outer, length)), -1, axes[0])
        array = numbers.objects(items, outer)
        return np.expand_dims(array, tuple(axes)) if values["keepdims"] else array

    return [assemble([row[i] for row in rows]) for i in range(len(op.results))]


class Fold:
    """The stages at one choice of parameters. None stands for what has no value."""

    def __init__(
        self, op: Op, compute: DType, values: Mapping[str, Any], model: ScalarModel
    ) -> None:
        self._op = op
        self._compute = compute
        self._model = model
        self._scalars = [model.literal(values[p.name]) for p in op.parameters if p.role == "scalar"]
        program = op.program("element", category(compute))
        self._inputs = len(program.inputs) if program else len(op.tensors)

    def start(self) -> State:
        return self._stage("start", [])

    def element(self, operands: tuple[Number, ...], position: int) -> State:
        if any(number is None for number in operands):
            return None
        return self._stage("element", [*operands, *self._scalars, Index(position)][: self._inputs])

    def combine(self, left: State, right: State) -> State:
        return left and right and self._stage("combine", left + right)

    def finish(self, state: State, count: int) -> list[Any]:
        dtypes = self._op.result_dtypes(self._compute)
        others = [Index(count), *self._scalars] if self._op.kind == "reduction" else self._scalars
        found = state and self._stage("finish", state + others, dtypes)
        return found or [None] * len(dtypes)

    def _stage(self, key: str, operands: list[Number], dtypes: list[DType] | None = None) -> State:
        try:
            return self._model.stage(self._op, key, self._compute, operands, dtypes)
        except UndefinedError as error:
            if error.reason.is_refusal:
                raise
            return None
