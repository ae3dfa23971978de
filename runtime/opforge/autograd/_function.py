"""Ops with a forward and a backward written in Python: the forward call and its record."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from opforge.autograd._context import FunctionCtx
from opforge.autograd._function_backward import FunctionBackward
from opforge.autograd._nesting import tensors_in
from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._dtypes import kind_of
from opforge_core._modes import call_with, no_grad
from opforge_core._tensor.rules import cast

F = TypeVar("F", bound=Callable[..., Any])


class Function:
    """An op of your own: subclass this, write static `forward` and `backward`, and call `apply`.

    Write either `forward(ctx, *args)`, or `forward(*args)` and `setup_context(ctx, inputs,
    output)`. `backward(ctx, *grads)` gets a gradient for each output, and returns a gradient or
    None for each argument.
    """

    forward: ClassVar[Callable[..., Any]]
    setup_context: ClassVar[Callable[..., None]]
    backward: ClassVar[Callable[..., Any]]

    def __init__(self) -> None:
        name = type(self).__name__
        raise TypeError(f"call {name}.apply(...), without making an instance")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and record `backward` as its derivative."""
        if not hasattr(cls, "forward"):
            raise NotImplementedError(f"{cls.__name__} has no forward")
        if kwargs or hasattr(cls, "setup_context"):
            args = _as_positional(cls, args, kwargs)
        tracking = _C.grad_mode.get()
        ctx = FunctionCtx(tuple(tracking and _requires_grad(arg) for arg in args))
        if tracking and any(t.requires_grad for t in _nested_tensors(args)):
            raise TypeError(
                f"{cls.__name__}: a tensor inside a list, tuple or dict would get no gradient; "
                "pass it as an argument of its own, or detach it"
            )
        call = _run_forward(cls, ctx, args)
        _isolate_outputs(call)
        if any(ctx.needs_input_grad):
            _record(cls, ctx, args, call)
        for position, target in call.dirty.items():
            # An ordinary write, which also gives a view's base its new history.
            _C.assign(cls.__name__, target, call.outputs[position])
            call.outputs[position] = target
        return tuple(call.outputs) if call.returns_tuple else call.outputs[0]


def once_differentiable(backward: F) -> F:
    """Marks a Function's backward that autograd can't follow. Higher orders through it raise."""
    wrapped = no_grad()(backward)
    wrapped.once_differentiable = True  # type: ignore[attr-defined]
    return wrapped


@dataclass
class _Call:
    outputs: list[Any]
    returns_tuple: bool
    dirty: dict[int, Tensor]  # by position among the outputs
    constant_outputs: set[int]
    saved: list[Tensor | int | None]  # an int is the output at that position
    intermediates: set[int]  # positions in `saved` of values whose history wasn't recorded


def _requires_grad(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _is_inexact(value: object) -> bool:
    return isinstance(value, Tensor) and kind_of(value.dtype) in "fc"


def _nested_tensors(values: tuple[Any, ...]) -> list[Tensor]:
    return list(tensors_in([value for value in values if not isinstance(value, Tensor)]))


def _as_positional(
    function: type[Function], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    context = () if hasattr(function, "setup_context") else (None,)
    bound = inspect.signature(function.forward).bind(*context, *args, **kwargs)
    bound.apply_defaults()
    if bound.kwargs:
        raise TypeError(f"{function.__name__}: forward can't have keyword-only arguments")
    return bound.args[len(context) :]


def _run_forward(function: type[Function], ctx: FunctionCtx, args: tuple[Any, ...]) -> _Call:
    name = function.__name__
    versions = {i: args[i]._version for i, needs in enumerate(ctx.needs_input_grad) if needs}
    if hasattr(function, "setup_context"):
        result = call_with(_C.grad_mode, False, function.forward, *args)
        call_with(_C.grad_mode, False, function.setup_context, ctx, args, result)
    else:
        result = call_with(_C.grad_mode, False, function.forward, ctx, *args)
    outputs = result if isinstance(result, tuple) else (result,)
    to_save, dirty, constants = ctx._to_save, ctx._dirty, set(map(id, ctx._non_differentiable))
    ctx._to_save = ctx._dirty = ctx._non_differentiable = ()

    inputs = set(map(id, args))
    positions = {id(output): i for i, output in reversed(list(enumerate(outputs)))}
    if not all(id(tensor) in inputs and id(tensor) in positions for tensor in dirty):
        raise RuntimeError(f"{name}: a tensor marked dirty must be an input, and be returned")
    for i, version in versions.items():
        if args[i]._version != version and all(t._storage is not args[i]._storage for t in dirty):
            raise RuntimeError(
                f"{name}: forward wrote to its input {i}, which requires grad; declare that with "
                "ctx.mark_dirty, or write to a copy"
            )
    if versions and any(
        _is_inexact(t) and id(t) not in constants for t in _nested_tensors(outputs)
    ):
        raise TypeError(
            f"{name}: a tensor returned inside a list or dict would pass no gradient back; return "
            "one flat tuple"
        )

    unchanged = inputs - set(map(id, dirty))
    saved = [t if t is None or id(t) in unchanged else positions.get(id(t), t) for t in to_save]
    accounted_for = inputs | constants
    return _Call(
        outputs=[output.data if isinstance(output, Tensor) else output for output in outputs],
        returns_tuple=isinstance(result, tuple),
        dirty={positions[id(tensor)]: tensor for tensor in dirty},
        constant_outputs={i for i, output in enumerate(outputs) if id(output) in constants},
        saved=saved,
        intermediates={
            i for i, t in enumerate(saved) if _is_inexact(t) and id(t) not in accounted_for
        },
    )


def _storage_holders(tensor: Tensor) -> int:
    return sys.getrefcount(tensor._storage)


def _isolate_outputs(call: _Call) -> None:
    """Copies each output whose memory something else holds.

    A write through one of the two would change the other's values and not its history.
    """
    alone = _storage_holders(_C.empty((), bool, "meta"))
    for position, output in enumerate(call.outputs):
        if isinstance(output, Tensor) and _storage_holders(output) > alone:
            call.outputs[position] = cast(output, output.dtype)


def _record(function: type[Function], ctx: FunctionCtx, args: tuple[Any, ...], call: _Call) -> None:
    name = function.__name__
    slots = [
        position
        for position, output in enumerate(call.outputs)
        if _is_inexact(output) and position not in call.constant_outputs
    ]
    if not slots:
        return
    inputs = tuple(arg for arg in args if isinstance(arg, Tensor))
    count = len(inputs)
    saved = [call.outputs[value] if isinstance(value, int) else value for value in call.saved]
    distinct = {id(tensor): tensor for tensor in saved if tensor is not None}
    places = {key: place for place, key in enumerate(distinct)}
    anchor = _C.empty((), float, "meta")
    _C.record(name, lambda *_: (None,) * count, inputs, (anchor,), ())
    backward = FunctionBackward(
        name=name,
        formula=getattr(function, "backward", None),
        ctx=ctx,
        is_tensor=[isinstance(arg, Tensor) for arg in args],
        outputs=[
            (t.shape, t.dtype, t.device) if isinstance(t, Tensor) else None for t in call.outputs
        ],
        slots=slots,
        saved=[places.get(id(tensor)) for tensor in saved],
        intermediates={places[id(saved[i])] for i in call.intermediates},
        anchor=anchor,
    )
    outputs = tuple(call.outputs[position] for position in slots)
    _C.record(name, backward, inputs, outputs, tuple(distinct.values()))
