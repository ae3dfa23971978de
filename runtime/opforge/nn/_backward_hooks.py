"""Full backward hooks: a graph node on a call's outputs, and one on its positional inputs."""

import copy
import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from opforge.nn._members import Members
from opforge_core import _C, Tensor
from opforge_core._autograd.hooks import describe
from opforge_core._catalogue import builtin_op
from opforge_core._tensor.rules import cast

Gradients = tuple[Tensor | None, ...]
Hooks = Mapping[object, Callable[..., Any]]


def _is_tracked(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _fields(value: Any) -> dict[Any, Any] | None:
    """What a container holds; None for anything else."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def _leaves(value: object) -> Iterator[Any]:
    fields = _fields(value)
    if fields is None:
        yield value
    for item in (fields or {}).values():
        yield from _leaves(item)


def _attributes(module: Members) -> Iterator[Any]:
    """Its own and its descendants', and what those hold directly."""
    for each in module.modules():
        for value in vars(each).values():
            yield value
            yield from (_fields(value) or {}).values()


def _rebuilt(value: Any, leaves: Iterator[Any]) -> Any:
    """The same containers around other leaves. One in which nothing changes is kept."""
    if (fields := _fields(value)) is None:
        return next(leaves)
    items = {key: _rebuilt(item, leaves) for key, item in fields.items()}
    if all(items[key] is item for key, item in fields.items()):
        return value
    if isinstance(value, tuple):
        return getattr(value, "_make", type(value))(items.values())
    duplicate = copy.copy(value)
    for key, item in items.items():
        if isinstance(value, dict | list):
            duplicate[key] = item
        else:
            object.__setattr__(duplicate, key, item)
    return duplicate


class BackwardHooks:
    """For one call, with the hooks that the module had when it began."""

    def __init__(self, module: Members, pre_hooks: Hooks, hooks: Hooks) -> None:
        is_recording = _C.grad_mode.get()
        self._module = module
        self._pre_hooks = list(pre_hooks.values()) if is_recording else []
        self._hooks = list(hooks.values()) if is_recording else []
        self._input_count = 0
        self._has_input_node = False
        self._input_storages: list[object] = []
        self._grad_output: Gradients | None = None

    def watch_inputs(self, args: Sequence[Any]) -> Any:
        """Views, so that the caller sees what the module writes into them."""
        if not self._pre_hooks and not self._hooks:
            return args
        self._input_count, self._has_input_node = len(args), any(map(_is_tracked, args))
        self._input_storages = [x._storage for x in _leaves(args) if isinstance(x, Tensor)]
        return tuple(_through_node(args, lambda x: x[...], self._leave, fills_gaps=True))

    def watch_outputs(self, result: Any) -> Any:
        """Copies, so that the hooks see all of a gradient after a write to part of one.

        Where a write would show in an input, another output or the module, it takes a view.
        """
        if not self._pre_hooks and not self._hooks:
            return result
        leaves = list(_leaves(result))
        others = (*leaves, *_attributes(self._module))
        users = Counter(x._storage for x in others if isinstance(x, Tensor))
        users.update(self._input_storages)
        self._input_storages = []
        # A tuple has an entry for each item, as in PyTorch. Anything else has one for each leaf.
        items = result if isinstance(result, tuple) else leaves
        places = [
            i if isinstance(item, Tensor) else None
            for i, item in enumerate(items)
            for _ in _leaves(item)
        ]
        count = len(items)

        def stand_in(x: Tensor) -> Tensor:
            return x[...] if users[x._storage] > 1 else cast(x, x.dtype)

        def enter(grads: Gradients) -> Gradients:
            by_place = dict(zip(places, grads, strict=True))
            changed = self._enter(tuple(by_place.get(i) for i in range(count)))
            return tuple(g if i is None else changed[i] for i, g in zip(places, grads, strict=True))

        return _rebuilt(result, iter(_through_node(leaves, stand_in, enter)))

    def _enter(self, grad_output: Gradients) -> Gradients:
        for hook in self._pre_hooks:
            grad_output = _replaced(grad_output, hook(self._module, grad_output), "pre-hook")
        self._grad_output = grad_output
        if not self._has_input_node and any(
            grad is not None for grad in self._leave((None,) * self._input_count)
        ):
            raise RuntimeError("a backward hook gave a gradient, but no input requires one")
        return grad_output

    def _leave(self, grad_input: Gradients) -> Gradients:
        grad_output, self._grad_output = self._grad_output, None
        # Backward may reach the inputs through an inner value, without passing the outputs.
        if grad_output is None:
            return grad_input
        for hook in self._hooks:
            grad_input = _replaced(grad_input, hook(self._module, grad_input, grad_output), "hook")
        return grad_input


def _replaced(grads: Gradients, answer: Any, what: str) -> Gradients:
    if answer is None:
        return grads
    if not isinstance(answer, tuple | list) or len(answer) != len(grads):
        raise RuntimeError(
            f"a backward {what} must return None or a tuple of {len(grads)} gradients"
        )
    for old, new in zip(grads, answer, strict=True):
        if old is not None and new is not None and getattr(new, "shape", None) != old.shape:
            raise RuntimeError(f"a backward {what} gave {describe(new)} for {describe(old)}")
    return tuple(answer)


def _through_node(
    values: Sequence[Any],
    stand_in: Callable[[Tensor], Tensor],
    change: Callable[[Gradients], Gradients],
    fills_gaps: bool = False,
) -> list[Any]:
    """The values with stand-ins whose gradients pass through `change`, which sees one per value."""
    places, count = [i for i, value in enumerate(values) if _is_tracked(value)], len(values)
    tensors = {i: value for i, value in enumerate(values) if isinstance(value, Tensor)}
    forms = {i: (x.shape, x.dtype, x.device) for i, x in tensors.items() if fills_gaps}
    found = [stand_in(value) if _is_tracked(value) else value for value in values]

    def backward(node: _C.Node, grads: Gradients, needed: Sequence[bool]) -> Gradients:
        by_place = dict(zip(places, grads, strict=True))
        gaps = (place for place in forms if by_place.get(place) is None)
        by_place |= {place: builtin_op("zeros")(*forms[place]) for place in gaps}
        changed = change(tuple(map(by_place.get, range(count))))
        return tuple(changed[place] for place in places)

    if places:
        inputs, outputs = (tuple(each[i] for i in places) for each in (values, found))
        _C.record("module hook", backward, inputs, outputs, ())
    return found
