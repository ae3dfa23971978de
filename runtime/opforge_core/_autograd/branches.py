"""Keeping the branch not taken out of derivatives, where the generator can't.

Which elements a branch leaves unused behind a reduction, a view or an external op is known only
at run time. So the formula runs on a tape, and liveness is traced back from each result. Calls with
dead elements are then made again from inputs that pass a selection. Every path between a dead
element and the rest then passes one, in both directions, and so too in the derivative's own graph.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from opforge_core import _C
from opforge_core._autograd.liveness import (
    Mask,
    Need,
    TapedCall,
    has_dead_branch,
    needs,
    passed,
    union,
)
from opforge_core._C import Tensor
from opforge_core._modes import call_with


def guarded(formula: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(formula)
    def run(*arguments: Any) -> Any:
        # The outermost formula sees the calls of those within it.
        if not _C.grad_mode.get() or _C.tape.get() is not None:
            return formula(*arguments)
        tape: list[Any] = []
        value = call_with(_C.tape, tape, formula, *arguments)
        if not has_dead_branch(tape):
            return value
        calls = list(map(TapedCall.from_tape, tape))
        if isinstance(value, tuple):
            return tuple(_without_dead_paths(result, calls) for result in value)
        return _without_dead_paths(value, calls)

    return run


def _without_dead_paths(root: Any, calls: Sequence[TapedCall]) -> Any:
    if not isinstance(root, Tensor):
        return root
    live: dict[int, Mask] = {id(root): True}
    unmade = {id(root): root}  # in the end, the formula's own arguments
    route: list[tuple[TapedCall, int, list[Need]]] = []
    for call in reversed(calls):
        for index, result in enumerate(call.results):
            if unmade.pop(id(result), None) is not None:
                route.append((call, index, needs(call, index, live[id(result)])))
                for need in route[-1][2]:
                    if (tensor := call.values[need.position]).requires_grad:
                        unmade[id(tensor)] = tensor
                        live[id(tensor)] = union(live.get(id(tensor), False), need.mask, tensor)

    remade: dict[int, Tensor] = {}
    for call, index, found in reversed(route):
        if live[id(call.results[index])] is False:
            continue
        values = list(call.values)
        for need in found:
            tensor = call.values[need.position]
            if need.mask is False and tensor.requires_grad:
                tensor = tensor.detach()
            values[need.position] = passed(remade.get(id(tensor), tensor), need)
        if any(new is not old for new, old in zip(values, call.values, strict=True)):
            remade[id(call.results[index])] = call.run(values)[index]
    unused = tuple(tensor for key, tensor in unmade.items() if live[key] is False)
    return _with_zero_gradients(remade.get(id(root), root), unused)


def _with_zero_gradients(result: Tensor, unused: tuple[Tensor, ...]) -> Tensor:
    """Whether a result depends on an argument at all must not turn on the values."""
    if not unused:
        return result
    layouts = [(tensor.shape, tensor.dtype, tensor.device) for tensor in unused]

    def backward(node: _C.Node, grads: Any, needed: Any) -> tuple[Tensor, ...]:
        return (grads[0], *(_C.empty(*layout, True) for layout in layouts))

    linked = _C.copy_into(_C.empty(result.shape, result.dtype, result.device), result.detach())
    _C.record("branch", backward, (result, *unused), (linked,), ())
    return linked
