"""Forward and reverse mode, of any order, from a step's pullbacks.

A step's tangents come from a second primitive, which is linear. JAX transposes that for reverse
mode, which runs the pullbacks: the op's own backward loops. A pullback is linear in its gradients,
so its own pullback to them is the Jacobian, which forward mode runs.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import jax
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from opforge_core._dtypes import kind_of, working_dtype
from opforge_core._faces.jax import avals, primitive, routines
from opforge_core._faces.jax.avals import Array
from opforge_core._faces.jax.calls import Call, Output
from opforge_core._faces.jax.operands import Operand
from opforge_core._faces.steps.elementwise import Forward
from opforge_core._faces.steps.step import OpStep, Pullback, Step, bits, mask

# It takes the step's inputs and outputs, blank where no pullback reads them; any flags; and the
# tangents of the inputs in `wanted`. It gives the tangents of the outputs that those reach.
tangent_p = Primitive("opforge_tangent")
tangent_p.multiple_results = True


def _reached(step: Step, wanted: int) -> list[int]:
    sources = {source for pullback in step.pullbacks(wanted) for source in pullback.sources}
    results = range(len(step.outputs) - step.saved)
    return [i for i in results if i in sources and kind_of(step.outputs[i]) in "fc"]


def _is_diagonal(step: Step) -> bool:
    """Then its Jacobians are their own transposes, so its backward loops serve for tangents too."""
    kinds = map(kind_of, (*step.inputs, *step.outputs))
    return isinstance(step, Forward) and len(step.outputs) == 1 and "c" not in kinds


def _is_given(tangent: Any) -> bool:
    return type(tangent) is not ad.Zero and jax.typeof(tangent).dtype != jax.dtypes.float0


def _zero(array: Array) -> Any:
    return ad.Zero(jax.typeof(array).to_tangent_aval())


def _jvp(operands: Sequence[Array], tangents: Sequence[Any], *, call: Call) -> Any:
    step, outputs = call.step, primitive.bind(call, operands)
    given = mask([_is_given(tangent) for tangent in tangents])
    if isinstance(step, OpStep) and given & step.parameters and step.pullbacks(_all(step)):
        raise TypeError(
            f"{routines.name_of(step)}: a parameter has no derivative, but JAX asks for one; pass "
            "it through jax.lax.stop_gradient, or list it under the op's args"
        )
    wanted = sum(1 << i for each in step.pullbacks(given) for i in each.targets)
    found = list(map(_zero, outputs))
    if not (reached := _reached(step, wanted)):
        return outputs, found
    inputs, count = len(step.inputs), len(step.outputs)
    masks = [wanted, *(1 << i for i in bits(wanted) if _is_diagonal(step))]
    read = {s - count for one in masks for each in step.pullbacks(one) for s in each.sources}
    values = [*map(Operand, operands[:inputs], call.boxes), *map(Operand, outputs[:count])]
    values = [value if i in read else value.blank() for i, value in enumerate(values)]
    values += map(Operand, (*operands[inputs:], *outputs[count:]))
    results = tangent_p.bind(
        *(value.array for value in values),
        *(tangents[i] for i in bits(wanted)),
        call=call._replace(boxes=tuple([value.box for value in values])),
        wanted=wanted,
    )
    for index, result in zip(reached, results, strict=True):
        found[index] = result
    return outputs, found


def _all(step: Step) -> int:
    return (1 << len(step.inputs)) - 1 & ~step.parameters


class _Point(NamedTuple):
    """Where a step is differentiated."""

    call: Call
    inputs: Sequence[Operand]
    outputs: Sequence[Operand]
    flags: Sequence[Operand]

    @classmethod
    def at(cls, call: Call, operands: Sequence[Array]) -> "_Point":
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
        batch, models = self.call.batch(shapes), routines.models_of(pullback.step)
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
        )
        return primitive.bind(call, [value.array for value in operands])


def _conjugate(array: Array) -> Array:
    """JAX's gradient is the conjugate of opforge's."""
    return lax.conj(array) if kind_of(jax.typeof(array).dtype) == "c" else array


def _transpose(cotangents: Sequence[Any], *operands: Any, call: Call, wanted: int) -> list[Any]:
    step, count = call.step, len(call.boxes)
    point = _Point.at(call, operands)
    grads: list[Operand | None] = [None] * len(step.outputs)
    for index, cotangent in zip(_reached(step, wanted), cotangents, strict=True):
        if type(cotangent) is not ad.Zero:
            grads[index] = Operand(_conjugate(cotangent))
    unused = mask([grad is None for grad in grads[: len(grads) - step.saved]])
    tangents = dict(zip(bits(wanted), operands[count:], strict=True))
    asked = sum(ad.is_undefined_primal(tangent) << i for i, tangent in tangents.items())
    found = {}
    for pullback in step.pullbacks(asked, unused) if any(grads) else ():
        for target, grad in zip(pullback.targets, point.pull_back(pullback, grads), strict=True):
            found[target] = _conjugate(avals.conform(grad, tangents[target].aval))
    return [None] * count + [found.get(i) for i in tangents]


def _push_forward(*operands: Array, call: Call, wanted: int) -> list[Array]:
    step, point = call.step, _Point.at(call, operands)
    tangents = dict(zip(bits(wanted), map(Operand, operands[len(call.boxes) :]), strict=True))
    terms: dict[int, list[Array]] = {index: [] for index in _reached(step, wanted)}
    for index, term in _terms(point, tangents):
        terms[index].append(term)
    return [
        _total(terms[index], aval)
        for index, aval in zip(terms, _tangent_avals(call, wanted, operands), strict=True)
    ]


def _total(terms: Sequence[Array], aval: Any) -> Array:
    if len(terms) > 1:
        wide = aval.update(dtype=working_dtype(aval.dtype))
        terms = [reduce(lax.add, [avals.conform(term, wide) for term in terms])]
    return avals.conform(terms[0] if terms else jax.numpy.zeros([1] * aval.ndim, aval.dtype), aval)


def _terms(point: _Point, tangents: dict[int, Operand]) -> Iterator[tuple[int, Array]]:
    """The parts of each output's tangent."""
    step, count = point.call.step, len(point.outputs)
    if _is_diagonal(step):
        for target, tangent in tangents.items():
            for pullback in step.pullbacks(1 << target):
                yield 0, point.pull_back(pullback, [tangent], is_term=True)[0]
        return
    for pullback in step.pullbacks(sum(1 << target for target in tangents)):
        given = [tangents[target] for target in pullback.targets]
        if pullback.step is None:
            yield pullback.sources[0], given[0].array
            continue
        sources = point.sources(pullback, [output.blank() for output in point.outputs])
        inner = _Point(point.call, sources, given, point.flags)
        for back in pullback.step.pullbacks(mask([s < count for s in pullback.sources])):
            for place, term in zip(back.targets, inner.pull_back(back, given, True), strict=True):
                yield pullback.sources[place], term


def _tangent_avals(call: Call, wanted: int, operands: Sequence[Array]) -> list[Any]:
    return _abstract(*map(jax.typeof, operands), call=call, wanted=wanted)


def _abstract(*operands: Any, call: Call, wanted: int) -> list[Any]:
    outputs = tuple([call.outputs[i] for i in _reached(call.step, wanted)])
    return avals.output_avals(call._replace(outputs=outputs), operands)


def _jvp_of_tangents(operands: Sequence[Array], tangents: Sequence[Any], **settings: Any) -> Any:
    places = [i for i, t in enumerate(tangents) if _is_given(t)]

    def function(*varying: Array) -> list[Array]:
        given = dict(enumerate(operands)) | dict(zip(places, varying, strict=True))
        return _push_forward(*given.values(), **settings)

    return jax.jvp(function, [operands[i] for i in places], [tangents[i] for i in places])


def _batch(operands: Sequence[Array], axes: Sequence[Any], *, call: Call, wanted: int) -> Any:
    deeper = primitive.deepened(call, axes, keeps_apart=True)
    outputs = tangent_p.bind(*primitive.in_front(operands, axes), call=deeper, wanted=wanted)
    return outputs, [0] * len(outputs)


ad.primitive_jvps[primitive.step_p] = _jvp
tangent_p.def_impl(_push_forward)
tangent_p.def_abstract_eval(_abstract)
ad.primitive_jvps[tangent_p] = _jvp_of_tangents
ad.primitive_transposes[tangent_p] = _transpose
batching.primitive_batchers[tangent_p] = _batch
mlir.register_lowering(tangent_p, mlir.lower_fun(_push_forward, multiple_results=True))
