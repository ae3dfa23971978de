"""A whole call of an op, and its derivatives, as steps: for the kinds that have no single loop.

The inputs are the tensor arguments, with lists spliced and absent ones left out; a 0-d tensor for
each placeholder in the settings; and, if those might decide a shape, a model of each output.
"""

import hashlib
from collections.abc import Sequence
from contextvars import Context
from functools import cache, partial
from importlib import resources
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._autograd.absence import Absent, absent_gradient
from opforge_core._autograd.backward import conform_gradient
from opforge_core._C import Tensor
from opforge_core._catalogue import BUILTIN_PACK
from opforge_core._constants import ROLES
from opforge_core._devices.creation import to_device
from opforge_core._dtypes import kind_of, working_dtype
from opforge_core._faces.steps.derivatives import BlockDerivative, pulled_back
from opforge_core._faces.steps.forms import Form, Placeholder, leaves, mapped
from opforge_core._faces.steps.inference import infer, stand_in
from opforge_core._faces.steps.lengths import PLAIN, Dims, Lengths
from opforge_core._faces.steps.step import BlockStep, OpStep, Pullback, bits, mask, stale_graph
from opforge_core._modes import call_with
from opforge_core._tables import Gradient, Signature
from opforge_core._tensor.lists import TensorList, regrouped
from opforge_core._tensor.rules import as_dtype, saturated_int64

# These differentiate through the calls that they make, or by kernels that only they can launch.
_RUN_AGAIN = ("composite", "elementwise", "fused")


class WholeForward(OpStep, BlockStep):
    def __init__(self, name: str, op: _C.Op, form: Form, text: str) -> None:
        definition = op._definition
        self.name, self.form, self.text = name, form, text
        self._op, self._kind = op, definition.facts.kind
        signature = definition.signatures.find(form.dtype.name)
        names = [parameter.name for parameter in definition.parameters if parameter.convert]
        if signature is None or names != list(form.settings):
            raise stale_graph(name)
        self._signature: Signature = signature
        self._arguments = [p for p in definition.parameters if not p.convert]
        # For each tensor, the argument that it belongs to and its place there.
        self._owners = [
            (argument, place)
            for argument, count in enumerate(form.counts)
            for place in range(1 if count is None else count)
        ]
        placeholders = [
            h for h in leaves(tuple(form.settings.values())) if isinstance(h, Placeholder)
        ]
        self._has_placeholders = bool(placeholders)
        others = [np.dtype(placeholder.dtype) for placeholder in placeholders]
        others += [np.dtype(bool)] * (len(form.outputs) if form.has_models else 0)
        parameters = (1 << len(others)) - 1 << len(form.inputs)
        super().__init__(f"{name}/{text}", (*form.inputs, *others), form.outputs, parameters)
        self.ranks = (*[form.rank] * len(form.inputs), *[None] * len(others))
        self.is_direct = self._kind in ("elementwise", "scan")
        self.shape_needs_values = definition.facts.shape_needs_values

    def traced_facts(self) -> object:
        """A graph holds what the shape rules gave, and a composite's rest on any op of its pack."""
        return _source_digest(self._op._definition.facts.pack)

    def _values(self, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> tuple[Any, ...]:
        arguments, rest = iter(regrouped(tensors, self.form.counts)), iter(numbers)
        settings = self.form.settings
        if self._has_placeholders:
            filled = partial(
                mapped, lambda item: next(rest) if isinstance(item, Placeholder) else item
            )
            settings = {name: filled(value) for name, value in settings.items()}
        parameters = self._op._definition.parameters
        return tuple([settings[p.name] if p.convert else next(arguments) for p in parameters])

    def _bound(self, inputs: Sequence[Tensor]) -> tuple[Any, ...]:
        count = len(self._owners)
        models = len(self.outputs) if self.form.has_models else 0
        numbers = [each.item() for each in inputs[count : len(self.inputs) - models]]
        return self._values(inputs[:count], numbers)

    def shapes(self, given: Sequence[Dims], lengths: Lengths = PLAIN) -> list[Dims]:
        if self.form.has_models:
            return list(given[len(given) - len(self.outputs) :])
        count = len(self._owners)
        tensors = list(map(stand_in, given[:count], self.inputs))
        # A loop's parameter decides no shape, and on `meta` it needs no value.
        dtypes = self._signature.operands[len(self._arguments) :]
        numbers = [_C.empty((), dtype, "meta") for dtype in dtypes]
        results = infer(self._op, self._values(tensors, numbers), lengths)
        self._check(results)
        return [result.shape for result in results]

    def _check(self, results: Sequence[Tensor]) -> None:
        if len(results) != len(self.outputs):
            raise ValueError(
                f"{self.name}: gives {len(results)} results here, but was traced with "
                f"{len(self.outputs)}"
            )
        if tuple([result.dtype for result in results]) != self.outputs:
            raise stale_graph(self.name)

    def _results(self, inputs: Sequence[Tensor], out: object = None) -> Sequence[Tensor]:
        found = self._op._apply(self._bound(inputs), out)
        return (found,) if isinstance(found, Tensor) else found

    def compute(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        # The caller's opforge grad mode and hooks are not meant for this call.
        results = Context().run(self._results, inputs)
        self._check(results)
        if self.form.has_models:
            self._check_shapes(results, inputs[len(inputs) - len(results) :])
        return results

    def _check_shapes(self, results: Sequence[Tensor], models: Sequence[Tensor]) -> None:
        for result, model in zip(results, models, strict=True):
            if result.shape != model.shape:
                raise ValueError(
                    f"{self.name}: a result has shape {result.shape}, but was traced with "
                    f"{model.shape}; a parameter that decides a shape must not be traced"
                )

    def run(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        if self.is_direct and self.outputs == self._signature.results:
            Context().run(self._results, inputs, tuple(outputs))
            return
        results = self.compute(inputs)
        self._check_shapes(results, outputs)
        for output, result in zip(outputs, results, strict=True):
            _C.copy_into(output, result)

    def _derive(self, wanted: int, unused: int) -> tuple[Pullback, ...]:
        outputs, inputs = len(self.outputs), len(self.inputs)
        used = [i for i in range(outputs) if not unused >> i & 1 and _is_inexact(self.outputs[i])]
        targets = tuple(i for i in bits(wanted & ~self.parameters) if self._reaches(i, used))
        if not targets:
            return ()
        values, results = self._read(targets, used)
        # Zeros sent to one of several results would make it count as used. So higher orders
        # compute those again, in opforge's own graph.
        if repeats := bool(results and outputs > 1):
            values = set(range(len(self._owners)))
        values |= set(bits(self.parameters))
        unread = inputs + outputs
        sources = [outputs + i + (0 if i in values else unread) for i in range(inputs)]
        varying = [i in values and not self.parameters >> i & 1 for i in range(inputs)]
        sources += used
        varying += [True] * len(used)
        if self._kind not in _RUN_AGAIN:
            first = outputs + inputs
            sources += [first + i + (0 if i in results else unread) for i in range(outputs)]
            varying += [i in results and not repeats for i in range(outputs)]
        dtypes = [*self.outputs, *self.inputs] * 2 + [*self.outputs]
        output_ranks = [self._output_rank()] * outputs
        ranks = [*output_ranks, *self.ranks] * 2 + output_ranks
        step = BlockDerivative(
            f"{self.key}/{wanted}-{unused}:{','.join(map(str, sources))}",
            tuple(dtypes[source] for source in sources),
            tuple(self.inputs[target] for target in targets),
            mask([not each for each in varying]),
            tuple(ranks[source] for source in sources),
            targets,
            partial(self._gradients, targets, used, repeats),
        )
        step.is_direct = False
        return (Pullback(targets, tuple(sources), step),)

    def _output_rank(self) -> int | None:
        rank, settings = self.form.rank, self.form.settings
        if rank is None or self._kind != "reduction" or settings["keepdims"]:
            return rank
        return rank - len(settings["axis"])

    def _reaches(self, tensor: int, used: list[int]) -> bool:
        """Whether a gradient of these outputs gives one to this input."""
        argument = self._owners[tensor][0]
        if not used or not _is_inexact(self.inputs[tensor]):
            return False
        if self._kind in ("composite", "fused"):
            return ROLES[self._arguments[argument].role] != "like"
        gradient = self._signature.gradients[argument]
        read = [s for s in gradient.sources if s < len(self.outputs)] if gradient else []
        return gradient is not None and (not read or not set(read).isdisjoint(used))

    def _read(self, targets: tuple[int, ...], used: list[int]) -> tuple[set[int], set[int]]:
        """The tensor arguments and the results whose values these gradients need."""
        if self._kind in _RUN_AGAIN:
            return set(range(len(self._owners))), set()
        gradients = [self._signature.gradients[self._owners[i][0]] for i in targets]
        gradients.append(self._joint(targets, used))
        read = {s - len(self.outputs) for each in gradients if each for s in each.sources}
        first = len(self._signature.operands)
        return (
            {i for i, (argument, _) in enumerate(self._owners) if argument in read},
            {i for i in range(len(self.outputs)) if first + i in read},
        )

    def _joint(self, targets: tuple[int, ...], used: list[int]) -> Gradient | None:
        """The formula for several arguments at once, if it gives only what is wanted."""
        joint = self._signature.joint
        if joint is None or joint.targets & ~sum({1 << self._owners[i][0] for i in targets}):
            return None
        return joint if all(s in used for s in joint.sources if s < len(self.outputs)) else None

    def _gradients(
        self,
        targets: tuple[int, ...],
        used: list[int],
        repeats: bool,
        given: Sequence[Tensor],
        _: Sequence[Tensor],
    ) -> Sequence[Tensor | None]:
        inputs, rest = given[: len(self.inputs)], given[len(self.inputs) :]
        grads, results = dict(zip(used, rest, strict=False)), rest[len(used) :]
        if self._kind in _RUN_AGAIN:
            return pulled_back(self._results, inputs, targets, grads)
        if repeats and _C.grad_mode.get():
            results = self._results(inputs)
        formulas = _Formulas(self._op, self._bound(inputs), grads, results)
        found: dict[int, Any] = {}
        if not _C.grad_mode.get() and (joint := self._joint(targets, used)):
            found = dict(zip(bits(joint.targets), formulas.evaluate(joint), strict=True))
        gradients: list[Tensor | None] = []
        for target in targets:
            (argument, place), model = self._owners[target], inputs[target]
            own = self._signature.gradients[argument]
            assert own
            position = [place] if self._arguments[argument].is_list else []
            value = found[argument] if argument in found else formulas.evaluate(own, *position)
            if not isinstance(value, Tensor) or isinstance(value, Absent):  # it is 0
                value = None
            elif (value.shape, value.dtype) != (model.shape, model.dtype):
                value = conform_gradient(
                    value, model.shape, model.dtype, model.device, self._op.__name__
                )
            gradients.append(value)
        return gradients


class _Formulas:
    """Gives an op's backward formulas what src/autograd/derivative.c would."""

    def __init__(
        self,
        op: _C.Op,
        values: tuple[Any, ...],
        grads: dict[int, Tensor],
        results: Sequence[Tensor],
    ) -> None:
        self._signature, self._settings = call_with(_C.grad_mode, False, op._resolve, values)
        self._widens = op._definition.facts.kind != "view"
        pairs = list(zip(op._definition.parameters, values, strict=True))
        self._operands = [value for p, value in pairs if not p.convert]
        device = next(iter(grads.values())).device
        self._operands += [
            to_device(_C.from_array(np.array(value), "cpu"), device)
            for p, value in pairs
            if ROLES[p.role] == "scalar"
        ]
        self._grads, self._results = grads, results
        self._seen: dict[int, Any] = {}

    def evaluate(self, gradient: Gradient, *position: int) -> Any:
        for source in set(gradient.sources) - self._seen.keys():
            self._seen[source] = self._source(source)
        sources = [self._seen[source] for source in gradient.sources]
        if gradient.formula is None:
            return sources[0]
        return gradient.formula(*sources, *self._settings, *position)

    def _source(self, source: int) -> Any:
        count, values = len(self._results), [*self._operands, *self._results]
        if source in self._grads:
            return self._as_computed(self._grads[source], self._grads[source].dtype)
        if source < count:
            result = self._results[source]
            return absent_gradient(result.shape, working_dtype(result.dtype), result.device)
        is_shape, index = divmod(source - count, len(values))
        dtype = (*self._signature.operands, *self._signature.results)[index]

        def seen(tensor: Tensor) -> Tensor:
            if is_shape:
                return _C.empty(tensor.shape, tensor.dtype, "meta")
            return self._as_computed(tensor, dtype)

        value = values[index]
        if isinstance(value, tuple):
            return TensorList(map(seen, value))
        return None if value is None else seen(value)

    def _as_computed(self, tensor: Tensor, dtype: np.dtype[Any]) -> Tensor:
        if tensor.dtype == np.uint64 and dtype == np.int64:
            return saturated_int64(tensor)
        return as_dtype(tensor, working_dtype(dtype) if self._widens else dtype)


def _is_inexact(dtype: np.dtype[Any]) -> bool:
    return kind_of(dtype) in "fc"


@cache
def _source_digest(pack: str) -> str:
    digest = hashlib.sha256()
    for name in sorted({pack, BUILTIN_PACK}):
        files = resources.files(f"{name}._ops").iterdir()
        for file in sorted(files, key=lambda file: file.name):
            if file.name.endswith(".py"):
                digest.update(file.read_bytes())
    return digest.hexdigest()
