"""Dispatch for open ops, which take or give a number of tensors that only the call fixes.

It follows src/dispatch/dispatch.c, on the flat sequence of the call's tensors.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from inspect import BoundArguments
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import DTYPES, builtin_op, signature_of
from opforge_core._devices import routing
from opforge_core._devices.registry import loaded
from opforge_core._dispatch import kinds
from opforge_core._dispatch.folds import Function, Settings, Tensors
from opforge_core._tensor.creation import make_operand
from opforge_core._tensor.lists import Counts, regrouped
from opforge_core._tensor.rules import as_dtype, cast, saturated_int64, working_dtype

if TYPE_CHECKING:
    from opforge_core._tables import Definition, Signature

_PYTHON_SCALARS = (bool, int, float, complex)
_KINDS_BY_ROLE = {
    "mask": ("b", "bool"),
    "int": ("iu", "of an integer dtype"),
    "real": ("biuf", "real"),
}


class Argument(NamedTuple):
    name: str
    role: str
    form: str


@dataclass
class _Call:
    signature: "Signature"
    device: str
    operands: Tensors
    owners: list[int]  # for each operand, the argument that it belongs to
    counts: Counts
    values: tuple[Any, ...]


class OpenOp:
    def __init__(
        self,
        name: str,
        definition: "Definition",
        arguments: Sequence[Argument],
        settings: Settings,
        body: Function,
        length: Function | None,
        function: str | None,
    ) -> None:
        self._name = name
        self._definition = definition
        self._arguments = arguments
        self._settings = settings
        self._body = body
        self._length = length
        self._function = function
        self._by_dtype = {signature.dtype: signature for signature in definition.signatures}
        self._converters: dict[str, Any] = {p.name: p.convert for p in definition.parameters}
        self._named = {type_name: name for name, type_name in settings}
        # A copying op under this op's name brings the whole out= contract, errors included.
        self._deliver = _C.Op(name, lambda: builtin_op("astype")._definition)
        variadic = next((each.name for each in arguments if each.form == "variadic"), None)
        self.signature = signature_of(definition, variadic)

    def __call__(self, /, *positional: Any, **keywords: Any) -> Any:
        try:
            bound = self.signature.bind(*positional, **keywords)
        except TypeError as error:
            raise TypeError(f"{self._name}() {error}") from None
        bound.apply_defaults()
        call, out = self._resolve(bound.arguments), bound.arguments.get("out")
        if call is None:
            return ()
        if call.device in loaded and routing.must_fall_back(
            self._definition, call.signature, call.device, call.operands
        ):
            return self._fall_back(bound, call.device)
        if out is not None and _C.grad_mode.get() and any(t.requires_grad for t in call.operands):
            # What backward saves must survive the write.
            call.operands = tuple(cast(tensor, tensor.dtype) for tensor in call.operands)
        run = self._run_external if self._function else self._run_composite
        results = kinds.naming_errors(self._name, run, call)
        if self._length:
            return results
        return results[0] if out is None else self._deliver(results[0], results[0].dtype, out=out)

    def _fall_back(self, bound: BoundArguments, device: str) -> Any:
        def call(**moved: Any) -> Any:
            bound.arguments.update(moved)
            return self(*bound.args, **bound.kwargs)

        out = bound.arguments.pop("out", None)
        values = bound.arguments | dict.fromkeys(self._definition.facts.device_parameters, "cpu")
        return routing.on_cpu(self._name, call, values, device, out)

    def _resolve(self, given: dict[str, Any]) -> _Call | None:
        """None where an op that gives a tensor for each one that it takes was given none."""
        groups = [self._items(argument, given[argument.name]) for argument in self._arguments]
        owners = [owner for owner, items in enumerate(groups) for _ in items]
        if not owners:
            return None
        pairs = [
            (a, item) for a, items in zip(self._arguments, groups, strict=True) for item in items
        ]
        device = self._find_device([item for _, item in pairs], given)
        pairs = [(argument, self._operand(argument, item, device)) for argument, item in pairs]
        ndim = max((getattr(item, "ndim", 0) for a, item in pairs if a.role != "int"), default=0)
        values = {name: self._converters[name](given[name], ndim) for name, _ in self._settings}
        signature = self._find_signature(pairs, values)
        resolved = {"dtype": signature.dtype, "device": device}
        operands = tuple(
            builtin_op("full")((), item, signature.operands[owner], device)
            if type(item) in _PYTHON_SCALARS
            else item
            for (_, item), owner in zip(pairs, owners, strict=True)
        )
        counts = [
            len(items) if argument.form in ("list", "variadic") or not items else None
            for argument, items in zip(self._arguments, groups, strict=True)
        ]
        settings = tuple(resolved.get(kind, values[name]) for name, kind in self._settings)
        return _Call(signature, device, operands, owners, counts, settings)

    def _items(self, argument: Argument, value: Any) -> Sequence[Any]:
        if argument.form in ("single", "optional"):
            return [] if value is None and argument.form == "optional" else [value]
        if not isinstance(value, tuple | list) and not getattr(value, "ndim", 0):
            raise TypeError(
                f"{self._name}: argument '{argument.name}' must be a list or tuple of tensors, "
                f"not {type(value).__name__}"
            )
        if not len(value) and not (self._length and len(self._arguments) == 1):
            raise ValueError(f"{self._name}: argument '{argument.name}' needs at least one tensor")
        return list(value)

    def _find_device(self, items: list[Any], given: dict[str, Any]) -> str:
        found = list(dict.fromkeys(item.device for item in items if isinstance(item, Tensor)))
        if len(found) > 1:
            raise ValueError(
                f"{self._name}: got tensors on devices {found[0]!r} and {found[1]!r}; move one "
                "with to_device"
            )
        chosen = given.get(self._named.get("device", ""))
        return (found or ["cpu"])[0] if chosen is None else _C.empty((), bool, chosen).device

    def _operand(self, argument: Argument, item: Any, device: str) -> Any:
        """A tensor on the device, or a Python number that has yet to get the call's dtype."""
        is_weak = type(item) in _PYTHON_SCALARS and argument.role != "like" and not self._length
        is_ready = isinstance(item, Tensor) and (item.device == device or argument.role == "like")
        if not is_weak and not is_ready:
            item = make_operand(self._name, argument.name, item, device)
        dtype = np.dtype(type(item)) if is_weak else item.dtype
        letters, expected = _KINDS_BY_ROLE.get(argument.role, ("biufc", ""))
        if dtype.kind not in letters:
            raise TypeError(
                f"{self._name}: argument '{argument.name}' must be {expected}, not {dtype}"
            )
        return saturated_int64(item) if argument.role == "int" and dtype == np.uint64 else item

    def _find_signature(
        self, pairs: list[tuple[Argument, Any]], values: dict[str, Any]
    ) -> "Signature":
        shared = [getattr(x, "dtype", x) for a, x in pairs if a.role in ("shared", "real")]
        shared += [values[name] for name, kind in self._settings if kind == "number"]
        shared = [each for each in shared if each is not None]
        models = [tensor.dtype for argument, tensor in pairs if argument.role == "like"]
        forced = values.get(self._named.get("dtype", ""))
        given = np.result_type(*(models or shared or [float])) if forced is None else forced
        promotion = self._definition.promotion if forced is None else {}
        signature = self._by_dtype.get(promotion.get(given, given))
        if signature is None:
            supported = ", ".join(d.name for d in DTYPES if promotion.get(d, d) in self._by_dtype)
            raise TypeError(
                f"{self._name}: dtype {given} is not supported; it supports {supported}"
            )
        if signature.dtype.kind not in "bc" and np.result_type(*shared, bool).kind == "c":
            raise TypeError(
                f"{self._name}: casting to {signature.dtype} would drop the imaginary part; take "
                "real() or abs() first"
            )
        return signature

    def _flat_signature(self, call: _Call, results: int = 1) -> "Signature":
        return call.signature._replace(
            operands=tuple(call.signature.operands[owner] for owner in call.owners),
            results=call.signature.results * results,
        )

    def _run_composite(self, call: _Call) -> Tensors:
        if self._length:
            inputs = (*regrouped(call.operands, call.counts), *call.values)
            return tuple(self._body(*inputs, i) for i in range(self._length(*inputs)))
        is_read = [self._arguments[owner].role != "like" for owner in call.owners]

        def chosen(items: Sequence[Any]) -> tuple[Any, ...]:
            return tuple(item for item, read in zip(items, is_read, strict=True) if read)

        def body(*converted: Tensor) -> Any:
            rest = iter(converted)
            flat = (
                next(rest) if read else t for t, read in zip(call.operands, is_read, strict=True)
            )
            result = self._body(*regrouped(flat, call.counts), *call.values)
            is_alias = any(result._storage is t._storage for t in call.operands)
            return cast(result, result.dtype) if is_alias else result

        signature = self._flat_signature(call)
        signature = signature._replace(operands=chosen(signature.operands))
        return kinds.composite(body, signature, call.device, chosen(call.operands), ())

    def _run_external(self, call: _Call) -> Tensors:
        inputs = (*regrouped(call.operands, call.counts), *call.values)
        positions = [(i,) for i in range(self._length(*inputs))] if self._length else [()]
        shapes = [self._body(*inputs, *position) for position in positions]

        keywords = kinds.keywords_of(self._settings, call.values, call.signature)

        def compute(callee: Function, arguments: Sequence[Any], **more: Any) -> Any:
            found = callee(*regrouped(arguments, call.counts), **keywords, **more)
            return found if self._length else [found]

        assert self._function is not None
        facts, signature = self._definition.facts, self._flat_signature(call, len(shapes))
        results = kinds.external(
            facts, self._function, compute, shapes, signature, call.device, call.operands
        )
        if _C.grad_mode.get() and not self._length:
            _record(self._name, call, results[0])
            if results[0].requires_grad and (tape := _C.tape.get()) is not None:
                tape.append((partial(self._run_again, call), call.operands, results))
        return results

    def _run_again(self, call: _Call, *operands: Tensor) -> Tensors:
        return self._run_external(replace(call, operands=operands))


def _record(name: str, call: _Call, result: Tensor) -> None:
    """Sources are numbered as in _definition.Gradient, with the one result as a last argument."""
    signature, values, counts = call.signature, call.values, (*call.counts, None)
    tracked = [
        (tensor, owner, index - call.owners.index(owner))
        for index, (tensor, owner) in enumerate(zip(call.operands, call.owners, strict=True))
        if tensor.requires_grad and signature.gradients[owner]
    ]
    if not tracked:
        return
    gradients: Any = signature.gradients
    places = [(owner, position) for _, owner, position in tracked]
    sources = {source - 1 for owner in dict(places) for source in gradients[owner].sources}
    tensors, owners = (*call.operands, result), (*call.owners, len(counts) - 1)
    saved = tuple(t for t, owner in zip(tensors, owners, strict=True) if owner in sources)
    outlines = [_C.empty(tensor.shape, tensor.dtype, "meta") for tensor in tensors]
    dtypes = [working_dtype(dtype) for dtype in (*signature.operands, *signature.results)]

    def backward(node: _C.Node, grads: Any, needed: Sequence[bool]) -> tuple[Tensor | None, ...]:
        kept = iter(node._unpack_saved())
        flat = (
            as_dtype(next(kept), dtypes[owner]) if owner in sources else outline
            for outline, owner in zip(outlines, owners, strict=True)
        )
        available = [as_dtype(grads[0], dtypes[-1]), *regrouped(flat, counts) * 2]

        def gradient(owner: int, position: int) -> Tensor | None:
            read = (available[source] for source in gradients[owner].sources)
            found = gradients[owner].formula(*read, *values, *[position] * bool(counts[owner]))
            return found if isinstance(found, Tensor) else None

        return tuple(
            gradient(*p) if wanted else None for p, wanted in zip(places, needed, strict=True)
        )

    _C.record(name, backward, tuple(tensor for tensor, _, _ in tracked), (result,), saved)
