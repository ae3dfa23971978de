"""A fold's gradients: back through `finish`, along the axis, and through `element`."""

from collections.abc import Callable, Collection, Mapping, Sequence

from opforge_codegen.ir import graph
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.graph import Node, is_number
from opforge_codegen.ir.kernel import FoldKernel
from opforge_codegen.ir.model import Kind, Op
from opforge_codegen.passes.fold_adjoints.expressions import Expressions
from opforge_codegen.passes.fold_adjoints.recurrences import (
    Cotangent,
    Edges,
    Recurrences,
    pulled_back,
)
from opforge_codegen.passes.fold_adjoints.stages import StageDerivatives, Values
from opforge_codegen.passes.library import Scope


class FoldAdjoint:
    """For every dtype of the same category as this one.

    `types` has those of the stages' inputs. `states_op` gives the reduction or the scan that has
    the parts of the state as its results. Only the results at `outputs` have a gradient.
    """

    def __init__(
        self,
        scope: Scope,
        dtype: DType,
        kernel: FoldKernel,
        types: Mapping[Node, DType],
        states_op: Callable[[Kind], Op],
        outputs: Collection[int],
    ) -> None:
        op, fold = scope.op, kernel.fold
        self._scope = scope
        self._kernel = kernel
        self._states_op = states_op
        self._make = make = Expressions(scope)
        self._types = [types[part] for part in kernel.state]
        self._tensors: list[Node] = list(scope.operands[: len(op.tensors)])
        shapes = make.group(map(make.shape_of, self._tensors))
        self._shape = make.named("shape", make.helper("shape", shapes))
        self._axis = next(setting for setting in scope.settings if setting.name == "axis")
        self._wanted = {
            p.name: load
            for p, load in zip(op.tensors, kernel.loads, strict=True)
            if p.name in op.backward.automatic
        }

        def derivatives(key: str, of: Sequence[DType], by: Collection[Node]) -> StageDerivatives:
            return StageDerivatives(scope, dtype, kernel.stages[key], types, of, by)

        finish = derivatives("finish", [r.dtype(dtype).working for r in op.results], kernel.state)
        combine = derivatives("combine", self._types, (*fold.left, *fold.right))
        self._element = derivatives("element", self._types, self._wanted.values())
        self._finish = {output: finish.of(output) for output in outputs}
        # The parts that a gradient reaches.
        self.parts = [
            i
            for i, part in enumerate(kernel.state)
            if any(part in f for f in self._finish.values())
        ]
        for part in self.parts:  # the list grows
            found = combine.of(part)
            self.parts += [i for i, v in enumerate(fold.left) if v in found and i not in self.parts]
        self._left, self._right = (
            {
                part: {i: combine.of(part)[v] for i, v in enumerate(side) if v in combine.of(part)}
                for part in self.parts
            }
            for side in (fold.left, fold.right)
        )

    def gradients(self, known: Values) -> dict[str, Node]:
        """By argument. `known` has the variables of the results that can stand for their nodes."""
        if self._scope.op.kind is Kind.SCAN:
            axis = self._make.named("along", self._make.helper("axis", self._axis))
            return self._along(self._tensors, self._scope.grads, known, self._shape, axis)
        if self._only_adds(self._left) and self._only_adds(self._right):
            return self._of_sum(known)
        return self._of_reduction(known)

    @staticmethod
    def _only_adds(edges: Edges) -> bool:
        return all([*found] == [part] and found[part].is_identity for part, found in edges.items())

    def _of_sum(self, known: Values) -> dict[str, Node]:
        """Each element's state has the gradient of the total."""
        keywords = {"axis": self._axis, "keepdims": self._make.constant(True)}
        states = self._states(Kind.REDUCTION, self._tensors, keywords)
        seeds = self._seeds(self._scope.grads, states, known)
        return self._through_element(seeds, self._inputs(self._tensors, self._shape, self._axis))

    def _of_reduction(self, known: Values) -> dict[str, Node]:
        make, layout = self._make, (self._shape, self._axis)
        found = self._along(
            [make.helper("as_matrix", tensor, *layout) for tensor in self._tensors],
            [make.helper("as_column", grad) for grad in self._scope.grads],
            {node: make.helper("as_column", result) for node, result in known.items()},
            make.named("matrix", make.helper("matrix_shape", *layout)),
            make.constant(1),
        )
        return {
            name: matrix
            if is_number(matrix, 0)
            else make.helper("from_matrix", matrix, self._scope.variable(name), *layout)
            for name, matrix in found.items()
        }

    def _along(
        self, tensors: list[Node], grads: Sequence[Node], known: Values, shape: Node, axis: Node
    ) -> dict[str, Node]:
        make, kernel, fold = self._make, self._kernel, self._kernel.fold
        states = self._states(Kind.SCAN, tensors, {"axis": axis})
        if self._scope.op.kind is Kind.SCAN:
            states = [known.get(*pair) for pair in zip(kernel.state, states, strict=True)]
            seeds = self._seeds(grads, states, known)
        else:
            seeds = self._seeds(grads, [make.helper("last", state) for state in states], known)
            seeds = {part: self._at_end(seed, shape) for part, seed in seeds.items()}
        inputs, steps = self._inputs(tensors, shape, axis), dict[Node, Node]()
        for left, right, state, part in zip(
            fold.left, fold.right, states, fold.operands, strict=True
        ):
            steps[left] = make.helper("before_steps", state, axis)
            element = make.spread(make.substituted(part, inputs), shape)
            steps[right] = make.helper("after_steps", element, axis)
        recurrences = Recurrences(make, shape, axis, self._types, steps)
        solved = recurrences.states(seeds, self._left)
        elements = {i: recurrences.element(solved, self._right, i) for i in range(len(states))}
        return self._through_element(elements, inputs)

    def _at_end(self, seed: Cotangent, shape: Node) -> Cotangent:
        make = self._make
        value = make.helper("at_end", seed.value, shape)
        pullbacks = (each for found in self._left.values() for each in found.values())
        if seed.live is True and all(pullback.support({}) is True for pullback in pullbacks):
            return Cotangent(value, True)
        count = make.helper("at_end", make.masked(make.constant(1), seed.live), shape)
        return Cotangent(value, make.operate("!=", count, make.zero))

    def _states(self, kind: Kind, tensors: list[Node], keywords: dict[str, Node]) -> list[Node]:
        scope = self._scope
        operands = [*tensors, *scope.operands[len(tensors) :]]
        keywords |= {p.name: node for p, node in zip(scope.op.operands, operands, strict=True)}
        call = scope.resolver.call(self._states_op(kind), scope.op.backward.where, (), keywords)
        return list(graph.parts(call))

    def _scalars(self) -> dict[Node, Node]:
        return {scalar: scalar for scalar in self._scope.operands[len(self._tensors) :]}

    def _inputs(self, tensors: list[Node], shape: Node, axes: Node) -> Values:
        kernel = self._kernel
        position: Values = {kernel.index: self._make.helper("positions", shape, axes)}
        return {**dict(zip(kernel.loads, tensors, strict=True)), **position, **self._scalars()}

    def _seeds(
        self, grads: Sequence[Node], states: list[Node], known: Values
    ) -> dict[int, Cotangent]:
        make, kernel = self._make, self._kernel
        values = self._scalars() | dict(zip(kernel.state, states, strict=True)) | dict(known)
        if self._scope.op.kind is Kind.REDUCTION:
            count = make.helper("count", self._shape, self._axis)
            values[kernel.extent] = make.named("count", count)
        seeds = {}
        for index, part in enumerate(kernel.state):
            found = self._finish.items()
            if terms := [(f[part], Cotangent(grads[i], True)) for i, f in found if part in f]:
                seeds[index] = pulled_back(make, terms, values)
        return seeds

    def _through_element(self, parts: Mapping[int, Cotangent], inputs: Values) -> dict[str, Node]:
        found = [(self._element.of(i), c) for i, c in parts.items() if not is_number(c.value, 0)]
        return {
            name: pulled_back(self._make, [(f[x], c) for f, c in found if x in f], inputs).value
            for name, x in self._wanted.items()
        }
