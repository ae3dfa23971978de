"""A call as XLA's custom call, laid out so that a sharded batch stays sharded.

XLA can partition a custom call along leading axes that all its arrays have in full, which a shared
weight doesn't. So in a program for several devices, each batch axis becomes two: as many groups as
there could be shards, and the rest, which is never sharded. A broadcast operand is repeated once
for each group, and a summed gradient has a partial sum for each.
"""

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import jax
from jax.core import ShapedArray
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import sdy, stablehlo
from jax.interpreters import mlir

from opforge_core._faces.jax.avals import is_symbolic
from opforge_core._faces.jax.calls import Call, to_text
from opforge_core._faces.jax.traits import name_of
from opforge_core._faces.steps.lengths import Dims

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
    is_divisible = math.prod(counts) > 1 and not is_symbolic(batch) and 0 not in batch
    if is_divisible and jax.config.jax_use_shardy_partitioner:
        return _lower_in_groups(context, values, call, counts)  # XLA would drop any aliases
    aliases = _aliases(context, values) if call.in_place else {}
    rule = jax.ffi.ffi_lowering(TARGET, operand_output_aliases=aliases)
    return list(rule(context, *values, call=to_text(call)))


def _aliases(context: Any, values: Sequence[Any]) -> dict[int, int]:
    """The output that overwrites each donated operand: the next of its type, as jit pairs them.

    XLA copies a donated operand unless the call has such an alias, and any other if it has one.
    """
    aliases: dict[int, int] = {}
    free = {index: (aval.shape, aval.dtype) for index, aval in enumerate(context.avals_out)}
    for operand, (value, aval) in enumerate(zip(values, context.avals_in, strict=True)):
        alike = [index for index, form in free.items() if form == (aval.shape, aval.dtype)]
        if alike and _is_donated(value):
            aliases[operand] = alike[0]
            del free[alike[0]]
    return aliases


def _is_donated(value: Any) -> bool:
    if not isinstance(value.owner, ir.Block):
        return False
    attributes = value.owner.owner.attributes
    if "arg_attrs" not in attributes:
        return False
    own = attributes["arg_attrs"][ir.BlockArgument(value).arg_number]
    return "tf.aliasing_output" in own or "jax.buffer_donor" in own


def _count_devices(axes: Any) -> tuple[int, int]:
    """All the program's, and those among which XLA may yet share the call."""
    if isinstance(axes, mlir.SPMDAxisContext):
        free = [size for name, size in axes.mesh.shape.items() if name not in axes.manual_axes]
        return axes.mesh.size, math.prod(free)
    return axes.num_devices, axes.num_devices


def _lower_in_groups(context: Any, values: Sequence[Any], call: Call, counts: Dims) -> list[Any]:
    depth = call.depth
    # XLA gives each device the whole of an operand that has fewer axes than it partitions.
    shared = {i: a.shape[depth:] for i, a in enumerate(context.avals_in) if _is_shared(a, depth)}
    groups = _Groups(counts, max([2 * depth, *(len(core) + 2 for core in shared.values())]))
    inputs = [
        _reshape(value, shared[i]) if i in shared else groups.split(value)
        for i, value in enumerate(values)
    ]
    pairs = zip(inputs, context.avals_in, strict=True)
    avals_in = [ShapedArray(_shape(value), aval.dtype) for value, aval in pairs]
    avals_out = [ShapedArray(groups.shape(aval.shape), aval.dtype) for aval in context.avals_out]
    # XLA ignores the sharding of an array that has only batch axes, so the last one isn't counted.
    partitioned = mlir.ir_attribute({"num_batch_dims": str(groups.ndim - 1)})
    attributes = {
        "mhlo.frontend_attributes": partitioned,
        "sdy.sharding_rule": groups.sharding_rule(avals_in, avals_out),
    }
    results = jax.ffi.ffi_lowering(TARGET, extra_attributes=attributes)(
        context.replace(avals_in=avals_in, avals_out=avals_out),
        *inputs,
        call=to_text(call._replace(grouped=groups.ndim)),
    )
    return [groups.join(*pair) for pair in zip(results, context.avals_out, strict=True)]


def _is_shared(aval: Any, depth: int) -> bool:
    return all(length == 1 for length in aval.shape[:depth])


class _Groups:
    """Between the shapes (a, b, core) and (groups of a, rest of a, groups of b, rest of b, core).

    Axes of length 1 in front bring the batch to `ndim` axes.
    """

    def __init__(self, counts: Dims, ndim: int) -> None:
        self.ndim = ndim
        self._counts = dict(zip(range(ndim - 2 * len(counts), ndim, 2), counts, strict=True))

    def shape(self, whole: Dims, repeats: bool = True) -> Dims:
        """Without `repeats`, an axis that broadcasts has one group."""
        batch = [1] * self.ndim
        for (axis, count), length in zip(self._counts.items(), whole, strict=False):
            if length > 1 or repeats:
                batch[axis : axis + 2] = count, max(length // count, 1)
        return (*batch, *whole[len(self._counts) :])

    def split(self, value: Any) -> Any:
        shape = self.shape(_shape(value))
        value = _reshape(value, self.shape(_shape(value), repeats=False))
        axes = mlir.dense_int_array(range(len(shape)))
        value = stablehlo.broadcast_in_dim(_type(value, shape), value, axes)
        # The empty mesh stands for whichever the program has.
        dimensions = [
            sdy.DimensionShardingAttr.get([], is_closed=axis not in self._counts)
            for axis in range(len(shape))
        ]
        sharding = sdy.TensorShardingAttr.get(sdy.MeshAttr.get([]), dimensions)
        return sdy.ShardingConstraintOp(value, sharding).result

    def join(self, value: Any, aval: Any) -> Any:
        pairs = zip(self._counts.items(), aval.shape, strict=False)
        axes = [axis for (axis, count), length in pairs if count > length]
        return _reshape(_sum(value, axes, aval.dtype) if axes else value, aval.shape)

    def sharding_rule(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        """The arrays have the groups' axes in common, and each other axis to itself."""
        sizes, common = list(self._counts.values()), list(self._counts)

        def factor(aval: Any, axis: int) -> Any:
            if axis in common and aval.ndim >= self.ndim:
                return sdy.DimMappingAttr.get([common.index(axis)])
            sizes.append(aval.shape[axis])
            return sdy.DimMappingAttr.get([len(sizes) - 1])

        def mapping(aval: Any) -> Any:
            return sdy.TensorMappingAttr.get([factor(aval, axis) for axis in range(aval.ndim)])

        operands, results = list(map(mapping, inputs)), list(map(mapping, outputs))
        return sdy.OpShardingRuleAttr.get(sizes, operands, results, is_custom=True)


def _shape(value: Any) -> Dims:
    return tuple(value.type.shape)


def _type(model: Any, shape: Sequence[int]) -> Any:
    return ir.RankedTensorType.get(shape, model.type.element_type)


def _reshape(value: Any, shape: Dims) -> Any:
    return stablehlo.reshape(_type(value, shape), value)


def _sum(value: Any, axes: Sequence[int], dtype: Any) -> Any:
    kept = [length for axis, length in enumerate(_shape(value)) if axis not in axes]
    zero = mlir.ir_constant(dtype.type(0))
    total = stablehlo.ReduceOp([_type(value, kept)], [value], [zero], mlir.dense_int_array(axes))
    body = total.regions[0].blocks.append(zero.type, zero.type)
    with ir.InsertionPoint(body):
        stablehlo.return_([stablehlo.add(*body.arguments)])
    return total.result
