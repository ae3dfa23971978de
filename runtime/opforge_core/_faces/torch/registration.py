"""Giving PyTorch's dispatcher an operator: its kernel, and fake, autograd and vmap rules."""

# mypy: allow-untyped-calls

import sys
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from opforge_core._faces.steps.elementwise import OpStep, Step
from opforge_core._faces.torch import autograd, caches, library, memory

Pack = Callable[[Sequence[Tensor]], object]

# PyTorch withdraws an operator when its Library is collected.
_libraries: dict[str, torch.library.Library] = {}


def register(package: str | None, name: str, operands: str, *, results: int) -> None:
    """Define `name`, as in shrink::soft_threshold, with a tensor for each operand."""
    returns = f"({', '.join(['Tensor'] * results)})"
    pack: Pack = tuple if results > 1 else lambda outputs: outputs[0]
    _register(library.Operator, package, name, operands, returns, pack)


def register_fused(package: str | None, name: str, operands: str) -> None:
    """It returns a list, since the dtype decides how much is saved for backward."""
    _register(library.FusedOperator, package, name, operands, "Tensor[]", list)


def _register(
    kind: type[library.Operator],
    package: str | None,
    name: str,
    operands: str,
    returns: str,
    pack: Pack,
) -> None:
    op = getattr(sys.modules[str(package)], name.partition("::")[2])
    is_new = name not in library.operators
    library.operators[name] = kind(name, op)
    library.find_step.cache_clear()
    if is_new:  # else the module was reloaded
        arguments = ", ".join(f"Tensor {operand}" for operand in operands.split())
        _define(
            name,
            f"({arguments}) -> {returns}",
            lambda *tensors: (library.operators[name].step_for(tensors), tensors),
            pack,
        )
        short_name = library.name_in_torch(name).partition("::")[2]
        _libraries[name].impl(short_name, partial(_autocast, name), "AutocastCPU")


def _autocast(name: str, *tensors: Tensor) -> object:
    operator = library.operators[name]
    if operator.widens(tuple(tensor.dtype for tensor in tensors)):
        tensors = tuple(map(library.widened, tensors))
    with torch._C._ExcludeDispatchKeyGuard(library.AUTOCAST):
        return operator.overload(*tensors)


def _trace(step: Step, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    if isinstance(step, OpStep):
        caches.add_to_key(step)
    return memory.allocate(step, inputs)


def _is_called_by_inductor() -> bool:
    frames = islice(traceback.walk_stack(sys._getframe()), 5)
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    return any(name.startswith("torch._inductor.runtime.compile_tasks.") for name in modules)


def _define(
    name: str,
    schema: str,
    unpack: Callable[..., tuple[Step, Sequence[Tensor]]],
    pack: Pack,
) -> None:
    """`unpack` reads the operator's arguments, and `pack` makes its return value."""

    def run(action: Callable[[Step, Sequence[Tensor]], Sequence[Tensor]], *args: Any) -> object:
        step, inputs = unpack(*args)
        library.check_devices(name, inputs)
        return pack(action(step, inputs))

    def differentiate(*args: Any) -> object:
        step, inputs = unpack(*args)
        if not autograd.needs_derivative(inputs):
            with torch._C._AutoDispatchBelowAutograd():
                return pack(library.dispatch(step, inputs))
        if torch._C._are_functorch_transforms_active():
            raise NotImplementedError(
                f"torch.func cannot differentiate the raw operator {name}; "
                "call the function of that name in the pack's torch module"
            )
        if autograd.has_tangent(inputs) and _is_called_by_inductor():
            raise NotImplementedError(
                f"{name}: Inductor's kernels would drop part of the tangent of a dual tensor made "
                "outside torch.compile; make it inside the compiled function, or use torch.func.jvp"
            )
        parameters = [each for i, each in enumerate(inputs) if step.parameters >> i & 1]
        if isinstance(step, OpStep) and autograd.needs_derivative(parameters):
            raise TypeError(
                f"{name}: a parameter has no derivative, but this one requires grad or has a "
                "tangent; detach it, or list it under the op's args"
            )
        return pack(autograd.OpforgeStep.apply(step, *inputs))

    def batch(_: Any, in_dims: tuple[Any, ...], *args: Any) -> tuple[object, object]:
        axes = in_dims[-1] if isinstance(in_dims[-1], list) else in_dims
        results = library.batch(library.dispatch, *unpack(*args), axes)
        return pack(results), pack([0] * len(results))  # type: ignore[list-item]

    full_name = library.name_in_torch(name)
    namespace, _, short_name = full_name.partition("::")
    home = _libraries[name] = torch.library.Library(namespace, "FRAGMENT")
    home.define(short_name + schema, tags=(torch.Tag.pt2_compliant_tag,))
    # For every device, so that the refusal of the others is ours, and clear.
    home.impl(short_name, partial(run, memory.compute), "CompositeExplicitAutograd")
    # torch.library.register_autograd would let forward mode through, as zeros.
    home.impl(short_name, differentiate, "Autograd")
    torch.library.register_fake(full_name, partial(run, _trace), lib=home)
    torch.library.register_vmap(full_name, batch, lib=home)


_define(
    "opforge::derivative",
    "(str key, Tensor[] inputs) -> Tensor[]",
    lambda key, inputs: (library.find_step(key), inputs),
    list,
)
