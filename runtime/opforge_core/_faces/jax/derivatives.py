"""Forward and reverse mode, of any order, from a step's pullbacks.

A step's tangents come from a second primitive, which is linear. JAX transposes that for reverse
mode, which runs the pullbacks: the op's own backward loops. A pullback is linear in its gradients,
so its own pullback to them is the Jacobian, which forward mode runs.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import jax
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from opforge_core._dtypes import kind_of, working_dtype
from opforge_core._faces.jax import avals, primitive, traits
from opforge_core._faces.jax.avals import Array
from opforge_core._faces.jax.calls import Call
from opforge_core._faces.jax.operands import Operand, zeros
from opforge_core._faces.jax.points import Point, is_given
from opforge_core._faces.steps.elementwise import Forward
from opforge_core._faces.steps.step import OpStep, Step, bits, mask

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


def _zero(array: Array) -> Any:
    return ad.Zero(jax.typeof(array).to_tangent_aval())


def _values(call: Call, given: Sequence[Array], made: Sequence[Array]) -> list[Operand]:
    """The step's inputs, its outputs, and any flags."""
    inputs = list(map(Operand, given, call.boxes))
    outputs = [Operand(array, output.box) for array, output in zip(made, call.outputs, strict=True)]
    count = len(call.step.inputs)
    return [*inputs[:count], *outputs, *inputs[count:]]


def _jvp(operands: Sequence[Array], tangents: Sequence[Any], *, call: Call) -> Any:
    call = call._replace(in_place=False)  # its derivatives may read the operands later
    step, outputs = call.step, primitive.bind(call, operands)
    given = mask([is_given(tangent) for tangent in tangents])
    if isinstance(step, OpStep) and given & step.parameters and traits.is_differentiable(step):
        raise TypeError(
            f"{traits.name_of(step)}: a parameter has no derivative, but JAX asks for one; pass "
            "it through jax.lax.stop_gradient, or list it under the op's args"
        )
    wanted = sum(1 << i for each in step.pullbacks(given) for i in each.targets)
    found = list(map(_zero, outputs))
    if not (reached := _reached(step, wanted)):
        return outputs, found
    count = len(step.outputs)
    masks = [wanted, *(1 << i for i in bits(wanted) if _is_diagonal(step))]
    read = {s - count for one in masks for each in step.pullbacks(one) for s in each.sources}
    unread = set(range(len(step.inputs) + count)) - read
    values = _values(call, operands, outputs)
    values = [value.blank() if i in unread else value for i, value in enumerate(values)]
    results = tangent_p.bind(
        *(value.array for value in values),
        *(tangents[i] for i in bits(wanted)),
        call=call._replace(boxes=tuple([value.box for value in values])),
        wanted=wanted,
    )
    for index, result in zip(reached, results, strict=True):
        found[index] = result
    return outputs, found


def _transpose(cotangents: Sequence[Any], *given: Any, call: Call, wanted: int) -> list[Any]:
    tangents = dict(zip(bits(wanted), given[len(call.boxes) :], strict=True))
    found = Point.at(call, given).transposed(
        dict(zip(_reached(call.step, wanted), cotangents, strict=True)),
        {index: each.aval for index, each in tangents.items() if ad.is_undefined_primal(each)},
    )
    return [None] * len(call.boxes) + [found.get(index) for index in tangents]


def _transpose_step(cotangents: Sequence[Any], *given: Any, call: Call) -> list[Any]:
    """For jax.linear_transpose, and for a user's own tangent rule that calls an op."""
    step = call.step
    wanted = {i: each.aval for i, each in enumerate(given) if ad.is_undefined_primal(each)}
    if not _is_linear(call, sum(1 << index for index in wanted)):
        raise NotImplementedError(
            f"{traits.name_of(step)}: JAX asks for its transpose, but it isn't known to be linear "
            "in that argument; use jax.vjp"
        )
    inputs = [
        zeros(wanted[i].shape, wanted[i].dtype) if i in wanted else Operand(each, box)
        for i, (each, box) in enumerate(zip(given, call.boxes, strict=True))
    ]
    # Only the outputs' shapes and flags are read, so XLA drops this call unless it has flags.
    at_zero = call._replace(boxes=tuple([each.box for each in inputs]))
    arrays = [each.array for each in inputs]
    values = _values(at_zero, arrays, primitive.bind(at_zero, arrays))
    point = Point.at(call._replace(boxes=tuple([v.box for v in values])), [v.array for v in values])
    found = point.transposed(dict(enumerate(cotangents[: len(step.outputs)])), wanted)
    return [found.get(index) for index in range(len(given))]


def _is_linear(call: Call, wanted: int) -> bool:
    """An op is, if its gradients for these inputs read neither them nor its results."""
    step = call.step
    if not isinstance(step, OpStep):
        return not wanted & ~call.gradients
    pullbacks, count = step.pullbacks(wanted), len(step.outputs)
    read = {source - count for each in pullbacks for source in each.sources}
    outputs = range(len(step.inputs), len(step.inputs) + count)
    targets = sum(1 << target for each in pullbacks for target in each.targets)
    return targets == wanted and read.isdisjoint([*bits(wanted), *outputs])


def _push_forward(*operands: Array, call: Call, wanted: int) -> list[Array]:
    step, point = call.step, Point.at(call, operands)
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


def _terms(point: Point, tangents: dict[int, Operand]) -> Iterator[tuple[int, Array]]:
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
        # Any gradients would do but zeros, which a formula may test for to avoid 0 * inf.
        grads = [y.ones() if i in pullback.sources else None for i, y in enumerate(point.outputs)]
        inner = Point(point.call, point.sources(pullback, grads), given, point.flags)
        for back in pullback.step.pullbacks(mask([s < count for s in pullback.sources])):
            for place, term in zip(back.targets, inner.pull_back(back, given, True), strict=True):
                yield pullback.sources[place], term


def _tangent_avals(call: Call, wanted: int, operands: Sequence[Array]) -> list[Any]:
    return _abstract(*map(jax.typeof, operands), call=call, wanted=wanted)


def _abstract(*operands: Any, call: Call, wanted: int) -> list[Any]:
    outputs = tuple([call.outputs[i] for i in _reached(call.step, wanted)])
    return avals.output_avals(call._replace(outputs=outputs), operands)


def _jvp_of_tangents(operands: Sequence[Array], tangents: Sequence[Any], **settings: Any) -> Any:
    places = [i for i, t in enumerate(tangents) if is_given(t)]

    def function(*varying: Array) -> list[Array]:
        given = dict(enumerate(operands)) | dict(zip(places, varying, strict=True))
        return _push_forward(*given.values(), **settings)

    return jax.jvp(function, [operands[i] for i in places], [tangents[i] for i in places])


def _batch(operands: Sequence[Array], axes: Sequence[Any], *, call: Call, wanted: int) -> Any:
    deeper = primitive.deepened(call, axes, keeps_apart=True)
    outputs = tangent_p.bind(*primitive.in_front(operands, axes), call=deeper, wanted=wanted)
    return outputs, [0] * len(outputs)


ad.primitive_jvps[primitive.step_p] = _jvp
ad.primitive_transposes[primitive.step_p] = _transpose_step
tangent_p.def_impl(_push_forward)
tangent_p.def_abstract_eval(_abstract)
ad.primitive_jvps[tangent_p] = _jvp_of_tangents
ad.primitive_transposes[tangent_p] = _transpose
batching.primitive_batchers[tangent_p] = _batch
mlir.register_lowering(tangent_p, mlir.lower_fun(_push_forward, multiple_results=True))
