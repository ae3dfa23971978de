"""Which elements of a call's arguments the live elements of one of its results depend on."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import Context
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._catalogue import call_with_values, core_op
from opforge_core._dtypes import kind_of, limits_of, working_dtype
from opforge_core._modes import call_with
from opforge_core._tables import Parameter
from opforge_core._tensor.lists import Counts, regrouped

Flags: TypeAlias = NDArray[np.bool_]
Mask: TypeAlias = bool | Flags  # an array only if it has both values


class TapedCall(NamedTuple):
    """A call that recorded a node. The items of a list argument are spliced into `values`."""

    op: Callable[..., Any]  # or a function of tensors, as for a move to another device
    values: tuple[Any, ...]
    results: tuple[Tensor, ...]
    counts: Counts  # for each parameter

    @classmethod
    def from_tape(cls, entry: tuple[Any, tuple[Any, ...], tuple[Tensor, ...]]) -> "TapedCall":
        """As src/dispatch/dispatch.c puts it there."""
        op, given, results = entry
        if not isinstance(op, _C.Op):
            return cls(op, given, results, [None] * len(given))
        pairs = list(zip(op._definition.parameters, given, strict=True))
        values = tuple(item for p, value in pairs for item in (value if p.is_list else [value]))
        return cls(op, values, results, [len(value) if p.is_list else None for p, value in pairs])

    @property
    def kind(self) -> str:
        return self.op._definition.facts.kind if isinstance(self.op, _C.Op) else "external"

    def run(self, values: Sequence[Any]) -> tuple[Tensor, ...]:
        op, given = self.op, regrouped(values, self.counts)
        results = call_with_values(op, given) if isinstance(op, _C.Op) else op(*given)
        return results if isinstance(results, tuple) else (results,)

    def _parameters(self) -> list[Parameter]:
        """For each of `values`."""
        assert isinstance(self.op, _C.Op)
        pairs = zip(self.op._definition.parameters, self.counts, strict=True)
        return [parameter for parameter, count in pairs for _ in range(count or 1)]

    def tensors(self) -> dict[int, Tensor]:
        """The tensor arguments, by position."""
        parameters = self._parameters() if isinstance(self.op, _C.Op) else None
        return {
            position: value
            for position, value in enumerate(self.values)
            if isinstance(value, Tensor) and not (parameters and parameters[position].convert)
        }

    def setting(self, name: str, ndim: int) -> Any:
        pairs = zip(self._parameters(), self.values, strict=True)
        found = (p.convert(value, ndim) for p, value in pairs if p.name == name and p.convert)
        return next(found, None)


class Need(NamedTuple):
    position: int
    mask: Mask  # it broadcasts with the argument
    filler: Tensor | int | None  # harmless in place of the dead elements; None if they all are


def passed(tensor: Tensor, need: Need) -> Tensor:
    """The argument, through a selection that stops whatever comes from its dead elements."""
    if need.mask is True or need.filler is None:
        return tensor
    condition = _C.from_array(np.array(need.mask), tensor.device)
    result: Tensor = core_op("where")(condition, tensor, need.filler)
    return result


def union(earlier: Mask, mask: Mask, tensor: Tensor) -> Mask:
    """In the shape of the tensor."""
    if not isinstance(mask, bool):
        spread = np.broadcast_to(mask, np.broadcast_shapes(mask.shape, tensor.shape))
        padded = (1,) * (spread.ndim - tensor.ndim) + tensor.shape
        repeated = tuple(axis for axis, length in enumerate(padded) if length == 1)
        mask = np.reshape(spread.any(repeated), tensor.shape)
    return _simplified(earlier | mask)


def _simplified(mask: Any) -> Mask:
    if isinstance(mask, bool):
        return mask
    count = np.count_nonzero(mask)
    return True if count == mask.size else mask if count else False


def _taken(condition: Any) -> Flags:
    return _C.to_array(condition) if isinstance(condition, Tensor) else np.asarray(condition)


def has_dead_branch(tape: Sequence[Any]) -> bool:
    """Whether a selection leaves out any element that has a history. It spares most calls."""
    where = core_op("where")
    for op, values, results in tape:
        if op is where and results[0].device != "meta":
            taken = _simplified(_taken(values[0]))
            if taken is not True and getattr(values[1], "requires_grad", False):
                return True
            if taken is not False and getattr(values[2], "requires_grad", False):
                return True
    return False


def needs(call: TapedCall, index: int, live: Mask) -> list[Need]:
    """For each floating argument. `live` has the shape of the result at `index`."""
    tensors = {i: tensor for i, tensor in call.tensors().items() if kind_of(tensor.dtype) in "fc"}
    if call.op is core_op("where") and live is not False:
        taken = _taken(call.values[0])
        return [Need(i, _simplified(live & (taken if i == 1 else ~taken)), None) for i in tensors]
    if isinstance(live, bool):
        return [Need(i, live, None) for i in tensors]
    if call.kind in ("view", "external"):
        # The caller's hooks and anomaly mode are not meant for these graphs.
        return Context().run(_probed_needs, call, index, live, tensors)
    mask = live if call.kind == "elementwise" else _unfolded(call, live)
    return [Need(i, mask, 1) for i in tensors]


def _unfolded(call: TapedCall, live: Flags) -> Mask:
    ndim = max(tensor.ndim for tensor in call.tensors().values())
    axis = call.setting("axis", ndim)
    if call.kind == "reduction":
        return live if live.ndim == ndim else np.expand_dims(live, axis)
    axis, first = axis or 0, int(call.setting("include_initial", ndim) or 0)
    before_live = np.flip(np.logical_or.accumulate(np.flip(live, axis), axis), axis)
    return _simplified(np.delete(before_live, np.s_[:first], axis))


def _probed_needs(
    call: TapedCall, index: int, live: Flags, tensors: dict[int, Tensor]
) -> list[Need]:
    """The op's own backward shows what depends on what.

    At the given values a singular dead element would pass for live. So ordinary values are tried
    first, and believed if the live results stay the same with them in the dead places.
    """
    given = {i: tensor.detach() for i, tensor in tensors.items()}
    if call.kind == "external":
        with suppress(Exception):  # the op may refuse these values, in any way
            ordinary = {i: _ordinary(tensor) for i, tensor in given.items()}
            found = _probe(call, index, live, ordinary)
            trial = _run_with(call, {n.position: passed(given[n.position], n) for n in found})
            if _agree(trial[index], call.results[index], live):
                return found
    with suppress(Exception):  # an error of the op's backward belongs to the backward pass
        return _probe(call, index, live, given)
    return [Need(i, True, None) for i in tensors]


def _probe(call: TapedCall, index: int, live: Flags, inputs: dict[int, Tensor]) -> list[Need]:
    """NaN sent back from the live elements marks all that they depend on."""
    leaves = {i: tensor.detach().requires_grad_() for i, tensor in inputs.items()}
    result = _run_with(call, leaves)[index]
    if result.shape != live.shape:
        raise ValueError("the result's shape depends on the values")
    marks = np.where(live, complex(np.nan, np.nan) if result.dtype.kind == "c" else np.nan, 0)
    seed = _C.from_array(marks.astype(result.dtype), result.device)
    grads = call_with(
        _C.grad_mode, False, _C.run_backward, (result,), (seed,), tuple(leaves.values()), False
    )
    return [
        Need(i, grad is None or _simplified(np.isnan(_C.to_array(grad))), inputs[i])
        for i, grad in zip(inputs, grads, strict=True)
    ]


def _run_with(call: TapedCall, changes: dict[int, Tensor]) -> tuple[Tensor, ...]:
    return call.run([changes.get(i, value) for i, value in enumerate(call.values)])


def _ordinary(model: Tensor) -> Tensor:
    """Distinct positive numbers, which as square matrices are far from singular."""
    values = np.random.default_rng(0).uniform(0.5, 1, model.shape)
    if model.ndim > 1 and model.shape[-1] == model.shape[-2]:
        values += model.shape[-1] * np.eye(model.shape[-1])
    return _C.from_array(values.astype(model.dtype), model.device)


def _agree(trial: Tensor, result: Tensor, live: Flags) -> bool:
    if trial.shape != result.shape:
        return False
    found, wanted = (_C.to_array(tensor.detach())[live] for tensor in (trial, result))
    wide = working_dtype(result.dtype)
    rounding = 16 * limits_of(result.dtype).eps  # another layout may sum in another order
    return bool(
        np.allclose(found.astype(wide), wanted.astype(wide), rtol=rounding, atol=0, equal_nan=True)
    )
