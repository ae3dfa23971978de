"""A pack's functions on JAX's arrays."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import jax

from opforge_core import _C
from opforge_core._devices.support import accepted_names
from opforge_core._dtypes import read_dtype
from opforge_core._faces import calling
from opforge_core._faces.jax import routines
from opforge_core._faces.jax.arguments import read_arguments, stored
from opforge_core._faces.jax.avals import is_symbolic
from opforge_core._faces.jax.framework import Jax
from opforge_core._faces.jax.lowering import TARGET
from opforge_core._faces.membership import Face
from opforge_core._faces.operators import Operator, find_step, operator_of
from opforge_core._faces.steps.forms import leaves


def fill(module_name: str) -> None:
    """Give a pack's `jax` module its functions, each at first use."""
    _register_handler()
    # The pack may be a new build of one that was loaded before, so forget what was planned.
    find_step.cache_clear()
    _C.xla_handler(routines.plan)
    _JaxFace(module_name)


@cache
def _register_handler() -> None:
    jax.ffi.register_ffi_target(TARGET, _C.xla_handler(routines.plan), platform="cpu")
    jax.ffi.register_ffi_target_as_batch_partitionable(TARGET)


def _refuse_symbolic_shapes(op: _C.Op, values: Sequence[Any]) -> None:
    if any(isinstance(each, jax.Array) and is_symbolic(each.shape) for each in leaves(values)):
        raise NotImplementedError(
            f"{op.__name__}: only elementwise ops and those with a signature take symbolic "
            "shapes; export it for fixed ones"
        )


def _read_key(op: _C.Op, name: str, key: Any) -> Any:
    """A key that was drawn while tracing would be the same in every run of the program."""
    if key is None:
        raise TypeError(
            f"{op.__name__}: JAX has no global generator, so pass {name}=jax.random.key(seed), "
            "and split it for each call"
        )
    is_typed = isinstance(key, jax.Array) and jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key)
    return jax.random.key_data(key) if is_typed else key


def _is_for_want_of_x64(operator: Operator, error: TypeError) -> bool:
    """Whether the op refused a dtype that JAX keeps in place of one that it takes."""
    dtypes = map(read_dtype, accepted_names(operator.op._definition))
    return any(error.args == operator.promotion.refusal(stored(each)).args for each in dtypes)


class _JaxFace(Face):
    def __init__(self, module_name: str) -> None:
        super().__init__(module_name)
        self.name = "jax"  # even where the pack uses that name itself, and the module has another

    def function(self, op: _C.Op) -> Callable[..., Any]:
        operator, definition = operator_of(op, self.pack.__name__), op._definition

        def function(*arguments: Any, **keywords: Any) -> Any:
            values, out = op._bind(*arguments, **keywords)
            if out is not None:
                raise TypeError(f"{op.__name__}: JAX's arrays can't be written into, so drop out=")
            pairs = zip(definition.parameters, values, strict=True)
            given = read_arguments(
                op, [_read_key(op, p.name, v) if p.is_key else v for p, v in pairs]
            )
            if not operator.has_loop:
                _refuse_symbolic_shapes(op, given)
            try:
                results = calling.call(Jax(op, given), operator, given)
            except TypeError as error:
                if _is_for_want_of_x64(operator, error):
                    error.args = (f"{error}; {routines.X64_ADVICE}",)
                raise
            if definition.result_tuple:
                return definition.result_tuple(*results)
            return results if definition.length else results[0]

        parameters = [*inspect.signature(op).parameters.values()]
        signature = inspect.Signature(parameters[: len(parameters) - definition.has_out])
        function.__signature__ = signature  # type: ignore[attr-defined]
        function.__name__, function.__doc__ = op.__name__, op.__doc__
        function.__module__, function.__qualname__ = self.module.__name__, self.path(op)
        return function
