"""Giving PyTorch's dispatcher an operator: its kernel, and fake, autograd and vmap rules."""

# mypy: allow-untyped-calls

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from opforge_core._faces.operators import find_operator, find_step
from opforge_core._faces.steps.calls import WholeForward
from opforge_core._faces.steps.elementwise import Forward
from opforge_core._faces.steps.step import OpStep, Step
from opforge_core._faces.torch import (
    autograd,
    batching,
    cuda,
    face,
    internals,
    library,
    memory,
    writing,
)

Pack = Callable[[Sequence[Any]], object]
Unpacked = tuple[Step, Sequence[Tensor]]

# PyTorch withdraws an operator when its Library is collected.
_libraries: dict[str, torch.library.Library] = {}
_defined: set[str] = set()


def register_elementwise(name: str, operands: Sequence[str], results: int) -> None:
    """Define `name`, as in shrink::soft_threshold, with a tensor for each operand."""
    if results > 1:
        _register_loop(name, operands, f"({', '.join(['Tensor'] * results)})", tuple)
    else:
        _register_loop(name, operands, "(Tensor)", lambda outputs: outputs[0])


def register_fused(name: str, operands: Sequence[str]) -> None:
    """It returns a list, since the dtype decides how much is saved for backward."""
    _register_loop(name, operands, "Tensor[]", list)


def register_whole(name: str) -> None:
    if name not in _defined:  # else the module was reloaded
        _define(name, "(Tensor[] inputs, str form) -> Tensor[]", partial(_whole_step, name), list)


def _register_loop(name: str, operands: Sequence[str], returns: str, pack: Pack) -> None:
    if name not in _defined:
        arguments = ", ".join(f"Tensor {operand}" for operand in operands)
        home, short_name = _define(
            name, f"({arguments}) -> {returns}", partial(_loop_step, name), pack
        )
        for key in ("AutocastCPU", "AutocastCUDA"):
            home.impl(short_name, partial(_autocast, name), key)


def _loop_step(name: str, *tensors: Tensor) -> Unpacked:
    operator = find_operator(name)
    try:
        dtypes = tuple([memory.from_torch(tensor.dtype) for tensor in tensors])
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    return operator.step(dtypes), tensors


def _whole_step(name: str, inputs: Sequence[Tensor], form: str) -> Unpacked:
    step = find_operator(name).step_named(form)
    assert isinstance(step, WholeForward)
    given, expected = [each.dtype for each in inputs], [*map(memory.to_torch, step.inputs)]
    if given != expected:
        raise TypeError(f"{name}: this call was traced for the dtypes {expected}, not {given}")
    return step, inputs


def _autocast(name: str, *tensors: Tensor) -> object:
    operator = find_operator(name)
    roles = (parameter.role for parameter in operator.operands if not parameter.convert)
    if face.widens(operator, list(zip(roles, tensors, strict=False))):
        tensors = tuple(map(face.widened, tensors))
    with internals.without_autocast("cuda" if cuda.device_of(tensors) else "cpu"):
        return library.overload(name)(*tensors)


def _note_build(step: Step) -> None:
    """Keeps torch.compile's caches on disk from serving a graph made for another build."""
    own = find_step("/".join(step.key.split("/")[:2]))
    assert isinstance(own, OpStep)
    internals.add_to_cache_key(
        own.name if isinstance(own, WholeForward) else own.key,
        lambda: hashlib.sha256(repr(own.traced_facts()).encode()).hexdigest(),
    )


def _trace(step: Step, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    _note_build(step)
    return memory.allocate(step, inputs)


def _declare(name: str, schema: str) -> tuple[torch.library.Library, str]:
    namespace, _, short_name = library.name_in_torch(name).partition("::")
    if namespace not in _libraries:
        _libraries[namespace] = torch.library.Library(namespace, "FRAGMENT")
    _libraries[namespace].define(short_name + schema, tags=(torch.Tag.pt2_compliant_tag,))
    _defined.add(name)
    return _libraries[namespace], short_name


def _define(
    name: str, schema: str, unpack: Callable[..., Unpacked], pack: Pack
) -> tuple[torch.library.Library, str]:
    """`unpack` reads the operator's arguments, and `pack` makes its return value."""

    def run(action: Callable[[Step, Sequence[Tensor]], Sequence[Tensor]], *args: Any) -> object:
        step, inputs = unpack(*args)
        library.check_devices(name, inputs)
        return pack(action(step, inputs))

    def differentiate(keys: Any, *args: Any) -> object:
        step, inputs = unpack(*args)
        if not autograd.needs_derivative(inputs):
            return internals.below_autograd(library.overload(name), keys, *args)
        _check_differentiable(name, step, inputs)
        return pack(autograd.OpforgeStep.apply(step, *inputs))

    def batch(_: Any, in_dims: tuple[Any, ...], *args: Any) -> tuple[object, object]:
        axes = next((each for each in in_dims if isinstance(each, list)), in_dims)
        results = batching.batch(library.dispatch, *unpack(*args), axes)
        return pack(results), pack([0] * len(results))

    home, short_name = _declare(name, schema)
    # For every device, so that the refusal of the others is ours, and clear.
    home.impl(short_name, partial(run, cuda.compute), "CompositeExplicitAutograd")
    # torch.library.register_autograd would let forward mode through, as zeros.
    home.impl(short_name, differentiate, "Autograd", with_keyset=True)
    torch.library.register_fake(library.name_in_torch(name), partial(run, _trace), lib=home)
    torch.library.register_vmap(library.name_in_torch(name), batch, lib=home)
    return home, short_name


def _check_differentiable(name: str, step: Step, inputs: Sequence[Tensor]) -> None:
    if internals.is_transformed(inputs):
        raise NotImplementedError(
            f"torch.func cannot differentiate the raw operator {name}; "
            "call the function of that name in the pack's torch module"
        )
    if internals.has_tangent(inputs) and internals.is_called_by_inductor():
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


def _define_write(name: str) -> None:
    """The operator for an elementwise op with `out=`, which a compiler can keep in place."""

    def step_of(key: str) -> Forward:
        step = find_step(key)
        assert isinstance(step, Forward)
        return step

    def run(key: str, inputs: list[Tensor], outs: list[Tensor]) -> None:
        library.check_devices(step_of(key).name, [*inputs, *outs])
        if gpu := cuda.device_of([*inputs, *outs]):
            cuda.write(step_of(key), inputs, outs, gpu)
        else:
            writing.write_memory(step_of(key), inputs, outs)

    def differentiate(keys: Any, key: str, inputs: list[Tensor], outs: list[Tensor]) -> None:
        # Inductor traces a mutating operator twice, and fails if that adds nodes to its graph.
        with internals.unrecorded():
            needs_derivative = autograd.needs_derivative([*inputs, *outs])
        if needs_derivative:
            _check_differentiable(name, step_of(key), inputs)
            writing.write_with_history(step_of(key), inputs, outs)
        else:
            internals.below_autograd(library.overload(name), keys, key, inputs, outs)

    home, short_name = _declare(name, "(str key, Tensor[] inputs, Tensor(a!)[] outs) -> ()")
    home.impl(short_name, run, "CompositeExplicitAutograd")
    home.impl(short_name, differentiate, "Autograd", with_keyset=True)
    torch.library.register_fake(name, lambda key, *_: _note_build(step_of(key)), lib=home)


_define(
    "opforge::derivative",
    "(str key, Tensor[] inputs) -> Tensor[]",
    lambda key, inputs: (find_step(key), inputs),
    list,
)
_define_write("opforge::write")
