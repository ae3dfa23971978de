"""An op at one dtype, and its derivatives of every order, each as an elementwise function.

The op and its first derivatives run fused kernels. A later step is the vector-Jacobian product of
the one before, which opforge's own autograd takes from the backward formulas.
"""

from collections.abc import Callable, Mapping, Sequence
from contextvars import Context
from dataclasses import dataclass
from functools import partial

from opforge_core import _C
from opforge_core._autograd.absence import absent_gradient
from opforge_core._C import Tensor
from opforge_core._dtypes import kind_of
from opforge_core._faces.promotion import is_scalar
from opforge_core._faces.steps.lengths import PLAIN, Dims, Lengths
from opforge_core._faces.steps.step import OpStep, Pullback, Step, bits, conform, located
from opforge_core._tables import Gradient, Signature

# None stands for zeros.
Formula = Callable[[Sequence[Tensor]], Sequence[Tensor | None]]


class ElementwiseStep(Step):
    kernel: _C.Kernel | None  # that `run` launches, once `requires` is checked

    def shapes(self, given: Sequence[Dims], lengths: Lengths = PLAIN) -> list[Dims]:
        with located(self.op_name.rpartition(":")[2]):
            return [lengths.broadcast(*given)] * len(self.outputs)

    def _is_one_of_several_results(self, source: int) -> bool:
        raise NotImplementedError

    def _pullback(
        self,
        wanted: int,
        unused: int,
        sources: Sequence[int],
        kernel: _C.Kernel | None,
        formula: Callable[[Mapping[int, Tensor]], Sequence[Tensor | None]],
    ) -> Pullback:
        """`formula` takes the tensors by source."""
        targets = bits(wanted)
        values = (*self.inputs, *self.outputs)
        dtypes = [(*self.outputs, *values, *values)[source] for source in sources]
        dtypes += [self.inputs[target] for target in targets]
        if kernel:
            dtypes = list(kernel.dtypes)  # half precision computes in float32
        read = {s: dtype for s, dtype in zip(sources, dtypes, strict=False) if not unused >> s & 1}
        step = _Derivative(
            f"{self.key}/{wanted}-{unused}:{','.join(map(str, read))}",
            tuple(read.values()),
            tuple(dtypes[len(sources) :]),
            sum((self.parameters << len(self.outputs) >> s & 1) << i for i, s in enumerate(read)),
            kernel if len(read) == len(sources) else None,  # it can't drop a term
            lambda tensors: formula(dict(zip(read, tensors, strict=True))),
            sum(self._is_one_of_several_results(source) << i for i, source in enumerate(read)),
        )
        return Pullback(targets, tuple(read), step)


class Forward(OpStep, ElementwiseStep):
    def __init__(self, name: str, op: _C.Op, signature: Signature, by_order: bool) -> None:
        tensors = sum(not is_scalar(parameter) for parameter in op._definition.parameters)
        parameters = (1 << len(signature.operands)) - (1 << tensors)
        key = f"{name}/{signature.dtype}{' by order' if by_order else ''}"
        super().__init__(key, signature.operands, signature.results, parameters)
        self.name = name
        self._op = op
        self._signature = signature
        self._by_order = by_order
        self.kernel = None if by_order else signature.kernels[0]

    def traced_facts(self) -> object:
        gradients = filter(None, (*self._signature.gradients, self._signature.joint))
        flows = [
            (each.targets, each.sources, each.kernel and each.kernel.dtypes) for each in gradients
        ]
        return self.inputs, self.outputs, self.parameters, self._op._definition.promotion, flows

    def run(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        definition = self._op._definition
        if definition.requires and not any(inputs[i].ndim for i in bits(self.parameters)):
            numbers = (inputs[i].item() for i in bits(self.parameters))
            definition.requires([p.convert and next(numbers) for p in definition.parameters], ())
        if self._by_order:  # no kernel takes these integers as they are, but the dispatcher does
            results = self._op(*inputs)
            for output, result in zip(outputs, results if outputs[1:] else [results], strict=True):
                _C.copy_into(output, result)
        elif self.kernel:
            self.kernel(*inputs, *outputs)
        else:
            _C.copy_into(outputs[0], inputs[0])

    def _is_one_of_several_results(self, source: int) -> bool:
        count = len(self.outputs)
        return count > 1 and 0 <= source - count - len(self.inputs) < count

    def _derive(self, wanted: int, unused: int) -> tuple[Pullback, ...]:
        joint, single = self._signature.joint, self._signature.gradients
        chosen = []
        if joint and not joint.targets & ~wanted:
            chosen.append(joint)
            wanted &= ~joint.targets
        chosen += filter(None, (single[index] for index in bits(wanted)))
        used = set(bits(~unused % (1 << len(self.outputs))))
        return tuple(
            self._pullback(
                one.targets, unused, one.sources, one.kernel, partial(self._apply_formulas, one)
            )
            if one.kernel or one.formula
            else Pullback(bits(one.targets), tuple(one.sources), None)
            for one in chosen
            if not used.isdisjoint(one.sources)
        )

    def _apply_formulas(
        self, gradient: Gradient, given: Mapping[int, Tensor]
    ) -> list[Tensor | None]:
        """A joint gradient has no formula of its own, so each target's is used."""
        if not gradient.kernel:  # it isn't implemented, and its formula says so
            assert gradient.formula
            return [gradient.formula(*given.values())]
        model = next(iter(given.values()))
        by_source = {
            source: given[source]
            if source in given
            else absent_gradient(model.shape, dtype, model.device)
            for source, dtype in zip(gradient.sources, gradient.kernel.dtypes, strict=False)
        }
        values = len(self.inputs) + len(self.outputs)
        results = []
        for target in bits(gradient.targets):
            single = self._signature.gradients[target]
            assert single and single.formula
            # A source that the joint kernel lacks is one whose value the formula doesn't read.
            sources = (s if s in by_source else s - values for s in single.sources)
            result = single.formula(*(by_source.get(s, model) for s in sources))
            results.append(result if isinstance(result, Tensor) else None)  # 0, or absent
        return results


@dataclass(eq=False)
class _Derivative(ElementwiseStep):
    kernel: _C.Kernel | None
    formula: Formula
    results_read: int  # a bit for each input that is one of the op's several results

    def run(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        if self.kernel:
            self.kernel(*inputs, *outputs)
        else:
            # The caller's opforge grad mode and hooks are not meant for this graph.
            Context().run(self._run_formula, inputs, outputs)

    def _run_formula(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        for output, result in zip(outputs, self._evaluate(inputs, outputs[0].shape), strict=True):
            found = _C.empty((), bool, output.device, True) if result is None else result
            _C.copy_into(output, found)

    def _evaluate(
        self, inputs: Sequence[Tensor], shape: tuple[int, ...]
    ) -> Sequence[Tensor | None]:
        leaves = []
        for i, (tensor, dtype) in enumerate(zip(inputs, self.inputs, strict=True)):
            # A parameter stays one number, which the formula may pass to another op.
            is_parameter = bool(self.parameters >> i & 1)
            leaf = _C.empty(tensor.shape if is_parameter else shape, dtype, tensor.device)
            leaves.append(_C.copy_into(leaf, tensor))
            leaf.requires_grad = kind_of(dtype) in "fc" and not is_parameter
        return self.formula(leaves)

    def _is_one_of_several_results(self, source: int) -> bool:
        return source >= len(self.outputs) and bool(
            self.results_read >> source - len(self.outputs) & 1
        )

    def _derive(self, wanted: int, unused: int) -> tuple[Pullback, ...]:
        wanted &= sum(1 << i for i, dtype in enumerate(self.inputs) if kind_of(dtype) in "fc")
        wanted &= ~self.parameters
        if wanted & self.results_read:
            wanted &= ~Context().run(self._unreached, wanted & self.results_read, unused)
        return (self._pullback_to(wanted, unused),) if wanted else ()

    def _pullback_to(self, wanted: int, unused: int) -> Pullback:
        sources = range(len(self.outputs) + len(self.inputs))
        formula = partial(self._differentiate, bits(wanted))
        return self._pullback(wanted, unused, sources, None, formula)

    def _unreached(self, results: int, unused: int) -> int:
        """Those that only dropped terms read. Zeros sent to one would make it count as used."""
        targets, _, trial = self._pullback_to(results, unused)
        assert isinstance(trial, _Derivative)
        found = trial._evaluate([_C.empty((), bool, "cpu", True)] * len(trial.inputs), ())
        return sum(1 << i for i, grad in zip(targets, found, strict=True) if grad is None)

    def _differentiate(
        self, targets: tuple[int, ...], given: Mapping[int, Tensor]
    ) -> Sequence[Tensor | None]:
        inputs = [given[len(self.outputs) + i] for i in range(len(self.inputs))]
        roots = [
            (conform(result, given[i]), given[i])
            for i, result in enumerate(self.formula(inputs))
            if i in given and result is not None and result.requires_grad
        ]
        if not roots:
            return [None] * len(targets)
        results, grads = zip(*roots, strict=True)
        return tuple(_C.run_backward(results, grads, tuple(inputs[i] for i in targets), True))
