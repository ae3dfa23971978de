"""What JAX's types say beyond shape and dtype: explicit shardings, and shard_map's varying axes."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.core import ShapedArray
from jax.sharding import NamedSharding, PartitionSpec

from opforge_core._dtypes import kind_of
from opforge_core._faces.jax.calls import Call

Array = Any  # of JAX or NumPy, or a tracer


def _varying(aval: Any) -> frozenset[str]:
    axes: frozenset[str] = aval.manual_axis_type.varying
    return axes


def vary(array: Array, axes: frozenset[str]) -> Array:
    """Its transpose sums the gradient of a weight that the shards share."""
    missing = axes - _varying(jax.typeof(array))
    return lax.pcast(array, tuple(sorted(missing, key=str)), to="varying") if missing else array


def vary_together(arrays: Sequence[Array]) -> Sequence[Array]:
    traced = [_varying(jax.typeof(each)) for each in arrays if isinstance(each, jax.core.Tracer)]
    axes = frozenset[str]().union(*traced)
    return [vary(each, axes) for each in arrays] if axes else arrays


def output_avals(call: Call, operands: Sequence[Any]) -> list[Any]:
    """A batch axis is sharded as it is in the first operand that shards it, and no other is."""
    shapes = call.output_shapes([aval.shape for aval in operands])
    dtypes = [output.dtype for output in call.outputs]
    on_mesh = [aval for aval in operands if not aval.sharding.mesh.empty]
    if not on_mesh:
        return list(map(ShapedArray, shapes, map(np.dtype, dtypes)))
    specs = zip(*(aval.sharding.spec[: call.depth] for aval in on_mesh), strict=True)
    names = [next(filter(None, column), None) for column in specs]
    model = max(on_mesh, key=lambda aval: len(_varying(aval)))

    def aval(shape: tuple[int, ...], dtype: str) -> Any:
        spec = [None if length == 1 else name for length, name in zip(shape, names, strict=False)]
        sharding = NamedSharding(model.sharding.mesh, PartitionSpec(*spec))
        return model.update(shape, np.dtype(dtype), weak_type=False, sharding=sharding)

    return list(map(aval, shapes, dtypes))


def is_symbolic(shape: Sequence[Any]) -> bool:
    """As jax.export allows."""
    return not all(isinstance(length, int) for length in shape)


def no_bytes(shape: Sequence[int]) -> Array:
    return (jax.numpy if is_symbolic(shape) else np).zeros((*shape, 0), bool)


def blank(array: Array) -> Array:
    """With the array's shape and sharding, and one more axis of length 0."""
    aval = jax.typeof(array)
    if not any(aval.sharding.spec):
        return vary(no_bytes(aval.shape), _varying(aval))
    # Outside jax.set_mesh, only an array that is on the mesh can put another there.
    empty = lax.broadcast_in_dim(array, (*aval.shape, 0), range(aval.ndim))
    return lax.ne(empty, empty)


def conform(array: Array, aval: Any) -> Array:
    """A gradient or a tangent, summed or broadcast to this type."""
    array = jax.numpy.asarray(array)
    pairs = enumerate(zip(array.shape, aval.shape, strict=True))
    if axes := tuple([axis for axis, (has, wants) in pairs if wants == 1 != has]):
        array = jax.numpy.sum(array, axes, keepdims=True)
    if kind_of(array.dtype) == "c" != kind_of(aval.dtype):
        array = lax.real(array)
    if array.dtype != aval.dtype:
        array = lax.convert_element_type(array, aval.dtype)
    if array.shape != aval.shape:
        array = lax.broadcast_in_dim(array, aval.shape, range(aval.ndim))
    if tuple(jax.typeof(array).sharding.spec) != tuple(aval.sharding.spec):
        array = jax.sharding.reshard(array, aval.sharding)
    return vary(array, _varying(aval))
