"""A call as XLA's custom call, laid out so that a sharded batch stays sharded.

XLA can partition a custom call along leading axes that all its arrays have in full, which a shared
weight doesn't. So in a program for several devices, each batch axis is split into as many groups
as there could be shards, and the axes of the groups go first. A broadcast operand is repeated once
for each group, and a summed gradient has a partial sum for each. The layouts that the call asks for
keep every element where it was, so moving those axes copies nothing.
"""

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import jax
from jax.core import ShapedArray
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import sdy, stablehlo
from jax.interpreters import mlir

from opforge_core._faces.jax.calls import Call, to_text
from opforge_core._faces.jax.routines import memory_order, name_of
from opforge_core._faces.steps.step import Dims

TARGET = "opforge"


def refuse_platform(context: Any, *_: Any, call: Call, **__: Any) -> NoReturn:
    platforms = ", ".join(context.platforms or context.module_context.platforms)
    raise NotImplementedError(
        f"{name_of(call.step)}: runs on JAX's CPU devices only, not on {platforms}; "
        'put its arrays there with jax.device_put(x, jax.devices("cpu")[0])'
    )


def lower(context: Any, *values: Any, call: Call) -> Sequence[Any]:
    devices, free_devices = _count_devices(context.module_context.axis_context)
    batch = call.batch([aval.shape for aval in context.avals_in])
    is_summed = any(aval.shape[: call.depth] != batch for aval in context.avals_out)
    # If one device failed, the others would wait for it at the next collective, and then abort.
    if devices > 1 and (call.gives_nan != "never" or is_summed):
        call = call._replace(gives_nan="for any error")
    counts = tuple([math.gcd(n, free_devices) if isinstance(n, int) else 1 for n in batch])
    if 0 in batch or math.prod(counts) == 1:
        return list(jax.ffi.ffi_lowering(TARGET)(context, *values, call=to_text(call)))
    return _lower_in_groups(context, values, call, batch, counts)


def _count_devices(axes: Any) -> tuple[int, int]:
    """All the program's, and those among which XLA may yet share the call."""
    if isinstance(axes, mlir.SPMDAxisContext):
        free = [size for name, size in axes.mesh.shape.items() if name not in axes.manual_axes]
        return axes.mesh.size, math.prod(free)
    return axes.num_devices, axes.num_devices


def _lower_in_groups(
    context: Any, values: Sequence[Any], call: Call, batch: Dims, counts: Dims
) -> list[Any]:
    depth = call.depth
    # XLA gives each device the whole of an operand that has fewer axes than the groups do.
    shared = {i: a.shape[depth:] for i, a in enumerate(context.avals_in) if _is_shared(a, depth)}
    groups = _Groups(batch, counts, max([depth, *(len(core) + 1 for core in shared.values())]))
    call = call._replace(groups=len(groups.leading))
    inputs = [
        _reshape(value, shared[i]) if i in shared else groups.split(value)
        for i, value in enumerate(values)
    ]
    avals_in = [
        ShapedArray(_shape(value), aval.dtype)
        for value, aval in zip(inputs, context.avals_in, strict=True)
    ]
    avals_out = [ShapedArray(groups.shape(aval.shape), aval.dtype) for aval in context.avals_out]
    attributes = {
        "mhlo.frontend_attributes": mlir.ir_attribute({"num_batch_dims": str(call.groups)})
    }
    if jax.config.jax_use_shardy_partitioner:
        attributes["sdy.sharding_rule"] = _sharding_rule(groups.leading, avals_in, avals_out)

    def layout(aval: Any) -> Dims | None:
        return memory_order(call, aval.ndim)[::-1] if aval.ndim >= call.groups else None

    rule = jax.ffi.ffi_lowering(
        TARGET,
        operand_layouts=list(map(layout, avals_in)),
        result_layouts=list(map(layout, avals_out)),
        extra_attributes=attributes,
    )
    inner = context.replace(avals_in=avals_in, avals_out=avals_out)
    results = zip(rule(inner, *inputs, call=to_text(call)), context.avals_out, strict=True)
    return [groups.join(result, aval) for result, aval in results]


def _is_shared(aval: Any, depth: int) -> bool:
    return all(length == 1 for length in aval.shape[:depth])


class _Groups:
    """Between the shapes (a, b, core) and (groups of a, groups of b, rest of a, rest of b, core).

    Axes of length 1 before those bring the groups' axes to a given number.
    """

    def __init__(self, batch: Dims, counts: Dims, axes: int) -> None:
        self._batch, self._counts, self._depth = batch, counts, len(batch)
        self._padding = axes - len(batch)
        self.leading = (1,) * self._padding + counts

    def shape(self, whole: Dims) -> Dims:
        return (*self.leading, *self._paired(whole)[1 : 2 * self._depth : 2], *whole[self._depth :])

    def _paired(self, whole: Dims) -> Dims:
        """With each batch axis as two, where it stands."""
        pairs = zip(whole, self._counts, strict=False)
        halves = [(1, 1) if length == 1 else (count, length // count) for length, count in pairs]
        return (*(length for pair in halves for length in pair), *whole[self._depth :])

    def _order(self, ndim: int) -> list[int]:
        """The axes of the paired shape, with the groups first."""
        end = 2 * self._depth
        return [*range(0, end, 2), *range(1, end, 2), *range(end, ndim + self._depth)]

    def split(self, value: Any) -> Any:
        whole = _shape(value)
        moved = _transpose(_reshape(value, self._paired(whole)), self._order(len(whole)))
        shape = self.shape(whole)
        places = mlir.dense_int_array(range(self._padding, len(shape)))
        return stablehlo.broadcast_in_dim(_type(value, shape), moved, places)

    def join(self, value: Any, aval: Any) -> Any:
        whole = aval.shape
        axes = [i for i, count in enumerate(self._counts) if count > 1 and whole[i] == 1]
        if axes:
            value = _sum(value, [self._padding + axis for axis in axes], aval.dtype)
        order, paired = self._order(len(whole)), self._paired(whole)
        moved = _reshape(value, tuple([paired[axis] for axis in order]))
        return _reshape(_transpose(moved, [order.index(i) for i in range(len(order))]), whole)


def _sharding_rule(leading: Dims, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
    """For Shardy: the arrays have the groups' axes in common, and each other axis to itself."""
    sizes = list(leading)

    def mapping(aval: Any) -> Any:
        factors = list(range(len(leading))) if aval.ndim >= len(leading) else []
        for length in aval.shape[len(factors) :]:
            factors.append(len(sizes))
            sizes.append(length)
        return sdy.TensorMappingAttr.get([sdy.DimMappingAttr.get([each]) for each in factors])

    operands, results = list(map(mapping, inputs)), list(map(mapping, outputs))
    return sdy.OpShardingRuleAttr.get(sizes, operands, results, is_custom=True)


def _shape(value: Any) -> Dims:
    return tuple(value.type.shape)


def _type(model: Any, shape: Sequence[int]) -> Any:
    return ir.RankedTensorType.get(shape, model.type.element_type)


def _reshape(value: Any, shape: Dims) -> Any:
    return stablehlo.reshape(_type(value, shape), value)


def _transpose(value: Any, order: Sequence[int]) -> Any:
    return stablehlo.transpose(value, mlir.dense_int_array(order))


def _sum(value: Any, axes: Sequence[int], dtype: Any) -> Any:
    kept = [length for axis, length in enumerate(_shape(value)) if axis not in axes]
    zero = mlir.ir_constant(dtype.type(0))
    total = stablehlo.ReduceOp([_type(value, kept)], [value], [zero], mlir.dense_int_array(axes))
    body = total.regions[0].blocks.append(zero.type, zero.type)
    with ir.InsertionPoint(body):
        stablehlo.return_([stablehlo.add(*body.arguments)])
    return total.result
