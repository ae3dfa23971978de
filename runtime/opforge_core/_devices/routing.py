"""Whether a plug-in runs a call; and if it doesn't, the error or the fallback to `cpu`."""

from collections.abc import Sequence
from typing import Any, NoReturn

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import call_with_values
from opforge_core._constants import ROLES
from opforge_core._devices.creation import is_untyped, to_device
from opforge_core._devices.interface import UnsupportedError
from opforge_core._devices.portable import PORTABLE
from opforge_core._devices.registry import ADVICE, falls_back, loaded
from opforge_core._devices.support import accepted_names
from opforge_core._tables import Definition, Signature
from opforge_core._tensor.layouts import arrays_in


def _must_fall_back(
    definition: Definition, signature: Signature, device: str, operands: Sequence[Tensor]
) -> bool:
    plugin, facts = loaded[device], definition.facts
    foreign = [tensor.dtype for tensor in operands if tensor.dtype not in plugin.dtypes]
    # Each op that the formula of one with a signature calls answers for itself.
    has_form = facts.portable or facts.function in PORTABLE
    is_portable = facts.kind == "fused" or (has_form and facts.name[0] == "_")
    is_on_host = facts.kind == "composite" and not operands
    if not foreign and (is_portable or plugin.runs(definition, signature)):
        return is_on_host
    if not falls_back.get():
        _refuse(definition, device, (foreign or [signature.dtype])[0].name)
    return is_on_host or facts.kind not in ("view", "composite", "fused")  # which have no kernel


def _refuse(definition: Definition, device: str, dtype: str) -> NoReturn:
    names = {each: accepted_names(definition, each) for each in (*loaded, "cpu", "numpy")}
    own = f"supports it only in {', '.join(names[device])}" if names[device] else "lacks this op"
    others = ", ".join(repr(each) for each in names if each != device and dtype in names[each])
    raise UnsupportedError(
        f"{definition.facts.name.lstrip('_')}: not supported in {dtype} on {device!r}, which "
        f"{own}. It is supported on {others or repr('cpu')}. {ADVICE}"
    )


def _moved(value: Any, device: str) -> Any:
    if isinstance(value, Tensor):
        return to_device(value, device)
    if isinstance(value, tuple | list) and any(isinstance(item, Tensor) for item in value):
        return getattr(value, "_make", tuple)(_moved(item, device) for item in value)
    return value


def _on_cpu(op: _C.Op, values: Sequence[Any], device: str, out: Any) -> Any:
    """The copies have gradients, so backward runs there too."""
    name, definition = op.__name__, op._definition
    moved = [
        "cpu" if parameter.name in definition.facts.device_parameters else _moved(value, "cpu")
        for parameter, value in zip(definition.parameters, values, strict=True)
    ]
    results = _moved(call_with_values(op, moved), device)
    if out is None:
        return results
    several = results if isinstance(results, tuple) else (results,)
    outs = out if isinstance(out, tuple) else (out,)
    if len(outs) != len(several) or not all(isinstance(each, Tensor) for each in outs):
        raise TypeError(f"{name}: out must be {len(several)} tensor(s)")
    for target, result in zip(outs, several, strict=True):
        if target.shape != result.shape:
            raise ValueError(f"{name}: out has shape {target.shape}, not {result.shape}")
        _C.check_write(name, target, result)
    for target, result in zip(outs, several, strict=True):
        _C.assign(name, target, result)
    return type(results)(*outs) if outs[1:] else outs[0]


def _unset_dtype(definition: Definition, values: Sequence[Any]) -> int | None:
    """Where the op's dtype parameter is, if neither it nor an array has chosen the call's dtype."""
    pairs = [(ROLES[p.role], value) for p, value in zip(definition.parameters, values, strict=True)]
    typed = (value for role, value in pairs if role in ("shared", "real", "like"))
    if not all(value is None or is_untyped(value) for value in typed):
        return None
    return next((i for i, (role, v) in enumerate(pairs) if role == "dtype" and v is None), None)


def _check_indices(settings: Sequence[Any], device: str) -> None:
    """A view by arrays of indices is really a copy, which only NumPy makes."""
    keys = (setting for setting in settings if isinstance(setting, tuple))
    if any(map(arrays_in, keys)) and not falls_back.get():
        raise UnsupportedError(
            f"indexing with integer or bool tensors is not supported on {device!r}. It is "
            f"supported on 'cpu', 'numpy'. {ADVICE}"
        )


def divert_from_plugin(
    op: _C.Op,
    signature: Signature,
    device: str,
    operands: Sequence[Tensor],
    settings: Sequence[Any],
    values: Sequence[Any],
    out: Any,
) -> Any:
    """None if the plug-in runs the call."""
    definition = op._definition
    default = loaded[device].default_for(signature.dtype)
    if default != signature.dtype and (at := _unset_dtype(definition, values)) is not None:
        given = (*values[:at], default, *values[at + 1 :])
        return call_with_values(op, given, **({} if out is None else {"out": out}))
    if _must_fall_back(definition, signature, device, operands):
        return _on_cpu(op, values, device, out)
    if definition.facts.kind == "view":
        _check_indices(settings, device)
    return None
