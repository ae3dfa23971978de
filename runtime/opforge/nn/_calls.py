"""Calling a module: `forward`, within its forward and backward hooks."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from opforge.nn._backward_hooks import BackwardHooks
from opforge.nn._members import Members
from opforge_core._autograd.hooks import RemovableHandle

Hook = Callable[..., Any]


@dataclass(frozen=True)
class _ForwardHook:
    function: Hook
    with_kwargs: bool
    always_call: bool = False

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"a hook must be callable, not a {type(self.function).__name__}")

    def __call__(self, module: object, args: Any, kwargs: Any, *result: object) -> Any:
        if self.with_kwargs:
            return self.function(module, args, kwargs, *result)
        return self.function(module, args, *result)


class Calls:
    """The part of Module that runs. Hooks run in the order of registration, unless prepended."""

    forward: Callable[..., Any]

    def __init__(self) -> None:
        self._forward_pre_hooks: dict[object, _ForwardHook] = {}
        self._forward_hooks: dict[object, _ForwardHook] = {}
        self._backward_pre_hooks: dict[object, Hook] = {}
        self._backward_hooks: dict[object, Hook] = {}

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. It may return new args.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and may return both anew.
        """
        return RemovableHandle(self._forward_pre_hooks, _ForwardHook(hook, with_kwargs), prepend)

    def register_forward_hook(
        self,
        hook: Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after `forward`. It may return a new output.

        With `with_kwargs` it is `hook(module, args, kwargs, output)`. With `always_call` it also
        runs if the call raises.
        """
        entry = _ForwardHook(hook, with_kwargs, always_call)
        return RemovableHandle(self._forward_hooks, entry, prepend)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_output)` as backward arrives. It may return new ones."""
        return RemovableHandle(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` as backward leaves the module.

        It may return a new `grad_input`, which has an entry for each positional argument.
        """
        return RemovableHandle(self._backward_hooks, hook, prepend)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        watches_backward = self._backward_pre_hooks or self._backward_hooks
        if not (watches_backward or self._forward_pre_hooks or self._forward_hooks):
            return self.forward(*args, **kwargs)
        backward = BackwardHooks(
            cast(Members, self), self._backward_pre_hooks, self._backward_hooks
        )
        result, called = None, set()
        try:
            for hook in list(self._forward_pre_hooks.values()):
                args, kwargs = _changed_arguments(hook, hook(self, args, kwargs), args, kwargs)
            args = backward.watch_inputs(args)
            result = self.forward(*args, **kwargs)
            for key, hook in list(self._forward_hooks.items()):
                called.add(key)
                replacement = hook(self, args, kwargs, result)
                result = result if replacement is None else replacement
            return backward.watch_outputs(result)
        except Exception:
            for key, hook in list(self._forward_hooks.items()):
                if hook.always_call and key not in called:
                    result = self._call_after_error(hook, args, kwargs, result)
            raise

    def _call_after_error(self, hook: _ForwardHook, args: Any, kwargs: Any, result: Any) -> Any:
        try:
            replacement = hook(self, args, kwargs, result)
        except Exception as error:
            warnings.warn(f"an always_call hook raised {error!r} after another error", stacklevel=3)
            return result
        return result if replacement is None else replacement


def _changed_arguments(hook: _ForwardHook, answer: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    if answer is None:
        return args, kwargs
    if not hook.with_kwargs:
        return answer if isinstance(answer, tuple) else (answer,), kwargs
    if not isinstance(answer, tuple) or len(answer) != 2:
        raise RuntimeError(
            f"a forward pre-hook with kwargs must return None or (args, kwargs), not {answer!r}"
        )
    return answer[0], answer[1]
