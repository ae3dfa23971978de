"""Running a step's pullbacks on JAX's arrays."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
from jax import lax
from jax.interpreters import ad

from opforge_core._dtypes import kind_of, working_dtype
from opforge_core._faces.jax import avals, primitive, traits
from opforge_core._faces.jax.avals import Array
from opforge_core._faces.jax.calls import Call, Output
from opforge_core._faces.jax.operands import Operand
from opforge_core._faces.steps.step import Pullback, mask


class Point(NamedTuple):
    """Where a step is differentiated."""

    call: Call
    inputs: Sequence[Operand]
    outputs: Sequence[Operand]
    flags: Sequence[Operand]

    @classmethod
    def at(cls, call: Call, operands: Sequence[Array]) -> "Point":
        values = list(map(Operand, operands, call.boxes))
        inputs = len(call.step.inputs)
        end = inputs + len(call.step.outputs)
        return cls(call, values[:inputs], values[inputs:end], values[end:])

    def sources(self, pullback: Pullback, grads: Sequence[Operand | None]) -> list[Operand]:
        values = (*self.inputs, *self.outputs)
        count = len(grads)
        available = (*grads, *values)
        return [
            value
            if source < len(available) and (value := available[source]) is not None
            else values[(source - count) % len(values)].blank()
            for source in pullback.sources
        ]

    def pull_back(
        self, pullback: Pullback, grads: Sequence[Operand | None], is_term: bool = False
    ) -> list[Array]:
        """Not yet summed over what broadcasts, unless the step does that.

        What goes on to be summed stays in the dtype that it is computed in.
        """
        sources = self.sources(pullback, grads)
        if pullback.step is None:
            return [sources[0].array]
        operands = [*sources, *self.flags]
        shapes = [value.shape for value in operands]
        batch, models = self.call.batch(shapes), traits.models_of(pullback.step)
        outputs = []
        for position, target in enumerate(pullback.targets):
            value, dtype = self.inputs[target], pullback.step.outputs[position]
            is_summed = is_term or value.shape[: len(batch)] != batch
            if is_summed or (kind_of(dtype) == "c") != (kind_of(value.dtype) == "c"):
                dtype = jax.dtypes.canonicalize_dtype(working_dtype(dtype))
            else:
                dtype = value.dtype
            model = models[position] if models else None
            outputs.append(Output(value.shape[len(batch) :], dtype.name, model))
        call = self.call._replace(
            step=pullback.step,
            boxes=tuple([value.box for value in operands]),
            outputs=tuple(outputs),
            checks=False,
            in_place=False,
            gradients=mask([source < len(grads) for source in pullback.sources]),
        )
        return primitive.bind(call, [value.array for value in operands])

    def transposed(
        self, cotangents: Mapping[int, Any], wanted: Mapping[int, Any]
    ) -> dict[int, Array]:
        """The cotangents of the inputs in `wanted`, which has their types, from the outputs'."""
        step = self.call.step
        grads: list[Operand | None] = [None] * len(step.outputs)
        for index, cotangent in cotangents.items():
            if is_given(cotangent):
                grads[index] = Operand(_conjugate(cotangent))
        if not any(grads):
            return {}
        unused = mask([grad is None for grad in grads[: len(grads) - step.saved]])
        return {
            target: _conjugate(avals.conform(grad, wanted[target]))
            for pullback in step.pullbacks(sum(1 << index for index in wanted), unused)
            for target, grad in zip(pullback.targets, self.pull_back(pullback, grads), strict=True)
        }


def is_given(tangent: Any) -> bool:
    return type(tangent) is not ad.Zero and jax.typeof(tangent).dtype != jax.dtypes.float0


def _conjugate(array: Array) -> Array:
    """JAX's gradient is the conjugate of opforge's."""
    return lax.conj(array) if kind_of(jax.typeof(array).dtype) == "c" else array
