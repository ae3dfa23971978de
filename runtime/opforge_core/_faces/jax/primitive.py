"""The primitive that runs any step, and its rules but for differentiation."""

import builtins
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir, xla

from opforge_core._faces.jax import avals, lowering, routines, traits
from opforge_core._faces.jax.avals import Array
from opforge_core._faces.jax.calls import Call

_QUOTED_ERROR = re.compile(r"[A-Z_]+: (?:.*?: )??(\w+Error|KeyboardInterrupt): (.*)", re.DOTALL)

step_p = Primitive("opforge")
step_p.multiple_results = True


def bind(call: Call, operands: Sequence[Array]) -> list[Array]:
    return list(step_p.bind(*avals.vary_together(operands), call=call))


@lru_cache(maxsize=4096)
def _direct(call: Call) -> tuple[Call, bool]:
    """The call as it runs outside any program, and whether it can fail."""
    return call._replace(gives_nan="never"), routines.kernel_of(call) is None


def _run_now(*operands: Array, call: Call) -> list[Array]:
    call, can_fail = _direct(call)
    try:
        outputs = list(xla.apply_primitive(step_p, *operands, call=call))
        if can_fail:
            outputs[0].block_until_ready()
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        raise _as_first_raised(error) from None
    except FloatingPointError as error:  # under jax.debug_nans, which names the primitive
        error.args = (str(error).replace(step_p.name, traits.name_of(call.step)),)
        raise
    return outputs


def _as_first_raised(error: Exception) -> Exception:
    """XLA hands on only the text of an exception, after the name of its status."""
    if not (found := _QUOTED_ERROR.match(str(error))):
        return error
    kind = getattr(builtins, found[1], None) or getattr(np.linalg, found[1], None)
    return kind(found[2]) if kind else error


def in_front(operands: Sequence[Array], axes: Sequence[int | None]) -> list[Array]:
    """With vmap's axis as one more batch axis."""
    return [
        jnp.expand_dims(operand, 0) if axis is None else jnp.moveaxis(operand, axis, 0)
        for operand, axis in zip(operands, axes, strict=True)
    ]


def deepened(call: Call, axes: Sequence[int | None], keeps_apart: bool) -> Call:
    """The call on what `in_front` gives. Otherwise the op's own broadcasting serves."""
    maps_parameter = any(axes[i] is not None for i in traits.parameters_of(call.step))
    loops = call.loops or maps_parameter or not traits.has_batch(call.step)
    has_models = any(output.model is not None for output in call.outputs)
    is_mapped = keeps_apart or loops or has_models or call.mapped > 0
    return call._replace(depth=call.depth + 1, mapped=call.mapped + is_mapped, loops=loops)


def _batch(operands: Sequence[Array], axes: Sequence[int | None], *, call: Call) -> Any:
    outputs = bind(deepened(call, axes, False), in_front(operands, axes))
    return outputs, [0] * len(outputs)


step_p.def_impl(_run_now)
step_p.def_abstract_eval(lambda *operands, call: avals.output_avals(call, operands))
batching.primitive_batchers[step_p] = _batch
mlir.register_lowering(step_p, lowering.refuse_platform)
# A cached rule would see stand-ins for its operands, and so not which of them are donated.
mlir.register_lowering(step_p, lowering.lower, platform="cpu", cacheable=False)
