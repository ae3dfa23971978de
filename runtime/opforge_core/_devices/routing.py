"""Whether a plug-in runs a call; and if it doesn't, the error or the fallback to `cpu`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import dtypes_on
from opforge_core._devices.interface import UnsupportedError
from opforge_core._devices.portable import PORTABLE
from opforge_core._devices.registry import ADVICE, falls_back, loaded
from opforge_core._tensor.creation import is_untyped, to_device

if TYPE_CHECKING:
    from opforge_core._tables import Definition, Signature


def must_fall_back(
    definition: "Definition", signature: "Signature", device: str, operands: Iterable[Tensor]
) -> bool:
    plugin, facts = loaded[device], definition.facts
    foreign = [tensor.dtype for tensor in operands if tensor.dtype not in plugin.dtypes]
    if not foreign and ((facts.pack, facts.name) in PORTABLE or plugin.runs(definition, signature)):
        return False
    if not falls_back.get():
        _refuse(definition, device, (foreign or [signature.dtype])[0].name)
    return facts.kind not in ("view", "composite")  # which need no kernel of their own


def _refuse(definition: "Definition", device: str, dtype: str) -> NoReturn:
    names = {
        each: [d.name for d in dtypes_on(definition, each)] for each in (*loaded, "cpu", "numpy")
    }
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


def on_cpu(
    name: str, call: Callable[..., Any], values: Mapping[str, Any], device: str, out: Any
) -> Any:
    """`call` takes the values by name. The copies have gradients, so backward runs there too."""
    results = _moved(call(**{key: _moved(value, "cpu") for key, value in values.items()}), device)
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


def _unset_dtype(definition: "Definition", values: Sequence[Any]) -> str | None:
    """The op's dtype parameter, if neither it nor an array has chosen the call's dtype."""
    from opforge_core._tables import ROLES  # which imports this module

    pairs = [(ROLES[p.role], p.name, v) for p, v in zip(definition.parameters, values, strict=True)]
    if any(role in ("shared", "real") and not is_untyped(value) for role, _, value in pairs):
        return None
    return next((name for role, name, value in pairs if role == "dtype" and value is None), None)


def divert_from_plugin(
    op: _C.Op,
    signature: "Signature",
    device: str,
    operands: Sequence[Tensor],
    values: Sequence[Any],
    out: Any,
) -> Any:
    """None if the plug-in runs the call."""
    definition = op._definition
    default = loaded[device].default_for(signature.dtype)
    if default != signature.dtype and (name := _unset_dtype(definition, values)):
        given = {p.name: value for p, value in zip(definition.parameters, values, strict=True)}
        return op(**given | {name: default}, **({} if out is None else {"out": out}))
    if not must_fall_back(definition, signature, device, operands):
        return None
    named = {
        p.name: "cpu" if p.name in definition.facts.device_parameters else value
        for p, value in zip(definition.parameters, values, strict=True)
    }
    return on_cpu(op.__name__, op, named, device, out)
