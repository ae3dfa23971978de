"""The built-in ops in JAX, whose names mostly follow the same standard."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
from jax import lax

from opforge_testing.bench.natives.base import Native, Natives, State
from opforge_testing.bench.natives.selections_of_jax import SELECTIONS
from opforge_testing.bench.natives.windows_of_jax import WINDOWS
from opforge_testing.description import DType, Op


def _polygamma(n: Any, x: Any) -> Any:
    whole = jnp.asarray(n).astype(int)
    return jnp.where((whole == n) & (whole >= 0), jax.scipy.special.polygamma(whole, x), jnp.nan)


_WRITTEN: dict[str, Native] = {
    **SELECTIONS,
    "astype": lambda x, dtype: jnp.asarray(x).astype(dtype),
    "complex": lambda real, imag: real + 1j * imag,
    "eye": lambda rows, columns, k, dtype: jnp.eye(rows, columns, k, dtype),
    "permute_dims": jnp.transpose,
    "repeat": lambda x, repeats, axis: jnp.repeat(x, np.asarray(repeats), axis),
    "gelu": lambda x: jax.nn.gelu(x, approximate=False),
    "polygamma": _polygamma,
    "polar": lambda size, angle: size * jnp.exp(1j * angle),
    "rsqrt": lax.rsqrt,
    "stop_gradient": lax.stop_gradient,
    "take": lambda x, indices, axis: jnp.take(x, indices, axis or 0),
    **WINDOWS,
    "fmod": jnp.fmod,
    "running_maximum": lambda x: lax.cummax(x, x.ndim - 1),
    "running_minimum": lambda x: lax.cummin(x, x.ndim - 1),
    "running_logaddexp": lambda x: lax.cumlogsumexp(x, x.ndim - 1),
}


class _Jax(Natives):
    title = "JAX"
    written = _WRITTEN
    has_loops = True

    def __init__(self) -> None:
        self._axis_names: list[int] = []  # of the batches that are being mapped

    def named(self, namespace: str, name: str) -> Native | None:
        modules = [getattr(jnp, namespace, None), jnp, jax.nn, jax.scipy.special]
        return next((getattr(m, name) for m in modules if m and hasattr(m, name)), None)

    def takes_numbers(self, op: Op) -> bool:
        return op.kind == "elementwise" or op.name == "clip"

    def is_array(self, value: Any) -> bool:
        return isinstance(value, jax.Array)

    def dtype_of(self, array: Any) -> DType:
        dtype: DType = array.dtype
        return dtype

    def own_dtype(self, dtype: DType) -> Any:
        return jax.dtypes.canonicalize_dtype(dtype)

    def as_array(self, value: Any, dtype: DType) -> Any:
        return jnp.asarray(value, self.own_dtype(dtype))

    def subscript(self, array: Any, key: Any, clamps: bool) -> Any:
        return array[key]  # which always clamps

    def mapped(self, function: Native, axes: Sequence[int | None]) -> Native:
        def on_batch(*arrays: Any) -> Any:
            self._axis_names.append(name := len(self._axis_names))
            try:
                return jax.vmap(function, tuple(axes), axis_name=name)(*arrays)
            finally:
                self._axis_names.pop()

        return on_batch

    def is_any(self, condition: Any) -> bool:
        return bool(lax.pmax(jnp.any(condition).astype(np.int32), tuple(self._axis_names)))

    def slope(self, function: Native, x: Any) -> Any:
        return jax.jvp(function, (x,), (jnp.ones_like(x),))[1]

    def repeat(
        self, step: Callable[[Any, State], State], state: State, steps: range, may_stop: bool
    ) -> State:
        state = _settled(state, lambda state: step(jnp.asarray(steps.start), state))

        def advance(count: Any, state: State) -> State:
            return _like(step(count, state), state)

        if not may_stop:
            return list(lax.fori_loop(steps.start, steps.stop, advance, state))
        _, state = lax.while_loop(
            lambda carry: jnp.any(carry[1][0]) & (carry[0] < steps.stop),
            lambda carry: (carry[0] + 1, advance(*carry)),
            (steps.start, state),
        )
        return state

    def scan(self, combine: Callable[[State, State], State], elements: State) -> State:
        def advance(state: State, element: State) -> tuple[State, State]:
            state = _like(combine(state, element), state)
            return state, state

        leading = [jnp.moveaxis(part, -1, 0) for part in elements]
        first = _settled([part[0] for part in leading], lambda state: combine(state, state))
        _, later = lax.scan(advance, first, [part[1:] for part in leading])
        pairs = zip(first, later, strict=True)
        return [jnp.moveaxis(jnp.concatenate([a[None], b]), 0, -1) for a, b in pairs]


def _like(values: State, models: State) -> State:
    pairs = zip(values, models, strict=True)
    return [jnp.broadcast_to(jnp.asarray(x, model.dtype), model.shape) for x, model in pairs]


def _settled(state: State, step: Callable[[State], State]) -> State:
    """With the shapes and dtypes that it comes to have, which a loop's variables must keep."""
    for _ in state:
        pairs = zip(jax.eval_shape(list, state), jax.eval_shape(step, state), strict=True)
        models = [jax.eval_shape(lambda a, b: jnp.where(True, a, b), *pair) for pair in pairs]
        before, state = jax.eval_shape(list, state), _like(state, models)
        if before == jax.eval_shape(list, state):
            break
    return state


NATIVES = _Jax()
