"""The derivatives of a fold's stage, from each of its outputs to each of its inputs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from opforge_codegen.ir import dtypes, graph
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.graph import Call, Convert, Node, Select, is_number
from opforge_codegen.ir.kernel import Kernel, Stage
from opforge_codegen.ir.model import BUILTIN_PACK, Backward, Kind, Parameter, Result, Role
from opforge_codegen.passes.differentiation import differentiate
from opforge_codegen.passes.fold_adjoints.expressions import Expressions, Mask
from opforge_codegen.passes.library import Scope
from opforge_codegen.passes.linearity import is_linear

Values = Mapping[Node, Node]  # whole tensors, for a stage's inputs and for any other of its nodes


@dataclass(frozen=True)
class _Input(Parameter):
    fixed: DType = dtypes.BOOL

    def dtype(self, compute: DType) -> DType:
        return self.fixed


@dataclass(frozen=True)
class _Output(Result):
    fixed: DType = dtypes.BOOL

    def dtype(self, compute: DType) -> DType:
        return self.fixed


@dataclass(frozen=True)
class Pullback:
    """One input's gradient, as an expression in one output's `grad`."""

    make: Expressions
    root: Node
    grad: Node
    variables: Mapping[Node, Node]  # what the stage's inputs and outputs are called in `root`

    @property
    def is_identity(self) -> bool:
        return self.root is self.grad

    def of(self, grad: Node, values: Values) -> Node:
        if is_number(grad, 0):
            return grad
        root = self._without_factor if is_number(grad, 1) else self.root
        return self._on(root, values, {self.grad: grad})

    def support(self, values: Values) -> Mask:
        """Where the output depends on the input through the branches taken."""
        mask = self._support
        return mask if isinstance(mask, bool) else self._on(mask, values, {})

    def _on(self, root: Node, values: Values, more: Values) -> Node:
        named = {name: values[node] for node, name in self.variables.items() if node in values}
        return self.make.substituted(root, {**named, **more})

    @cached_property
    def _terms(self) -> list[Node]:
        """The nodes that depend on `grad`, each after its operands."""
        found = {self.grad: None}
        for node in graph.walk(self.root):
            if not found.keys().isdisjoint(node.operands):
                found[node] = None
        return list(found)

    @cached_property
    def _without_factor(self) -> Node:
        match self.root:
            case Call(op=op, operands=[first, second]) if op.operator == "*":
                if self.grad in (first, second):
                    return second if first is self.grad else first
        return self.root

    @cached_property
    def _support(self) -> Mask:
        make, masks = self.make, dict[Node, Mask]()
        for node in self._terms:
            given = [masks.get(each, not is_number(each, 0)) for each in node.operands]
            if isinstance(node, Select) and node.operands[0] not in masks:
                test, (_, then, otherwise) = node.operands[0], given
                sides = make.all_of(test, then), make.all_of(make.operate("not", test), otherwise)
                masks[node] = then if then is otherwise else make.any_of(*sides)
            elif isinstance(node, Convert) or (isinstance(node, Call) and node.op.operator == "+"):
                masks[node] = make.any_of(*given)
            else:
                masks[node] = True
        return masks.get(self.root, True)

    @cached_property
    def is_complex_linear(self) -> bool:
        """Whether it multiplies `grad` by a number, as the derivative of an analytic function."""
        return all(
            isinstance(node, Select)
            or (isinstance(node, Convert) and node.name == "complex")
            or (isinstance(node, Call) and node.op.operator in ("+", "-", "*", "/"))
            for node in self._terms[1:]
        )


class StageDerivatives:
    """The stage is seen as an elementwise op for each output, within the graph of the fold."""

    def __init__(
        self,
        scope: Scope,
        dtype: DType,
        stage: Stage,
        types: Mapping[Node, DType],
        outputs: Sequence[DType],
        wanted: Collection[Node],
    ) -> None:
        self._scope = scope
        self._dtype = dtype
        self._make = Expressions(scope)
        self._outputs = outputs
        self._inputs = {node: scope.variable(f"input:{i}") for i, node in enumerate(stage.inputs)}
        self._parameters = tuple(
            _Input(variable.name, Role.SHARED, fixed=types[node])
            for node, variable in self._inputs.items()
        )
        self._wanted = {self._inputs[n].name: n for n in wanted if types[n].is_inexact}
        self._results = [self._make.substituted(node, self._inputs) for node in stage.results]
        self._variables = dict(zip(stage.results, self._results, strict=True)) | self._inputs
        self._found: dict[int, dict[Node, Pullback]] = {}

    def of(self, output: int) -> dict[Node, Pullback]:
        """By input; those that get no gradient from this output are left out."""
        if output not in self._found:
            is_active = self._outputs[output].is_inexact and self._wanted
            self._found[output] = self._derive(output) if is_active else {}
        return self._found[output]

    def _derive(self, output: int) -> dict[Node, Pullback]:
        fold = self._scope.op
        op = replace(
            fold,
            kind=Kind.ELEMENTWISE,
            parameters=self._parameters,
            results=(_Output("result", fixed=self._outputs[output]),),
            expressions={},
            backward=Backward({}, frozenset(self._wanted), fold.backward.where),
        )
        scope = self._scope.beside(op)
        kernel = Kernel(tuple(scope.operands), (), (self._results[output],), scope.graph.labels)
        scope.variants[self._dtype.category] = kernel
        roots = self._without_copies(scope, differentiate(scope, self._dtype))
        return {
            self._wanted[name]: Pullback(self._make, root, scope.grads[0], self._variables)
            for name, root in roots.items()
            if not is_number(root, 0)
        }

    def _without_copies(self, scope: Scope, roots: dict[str, Node]) -> dict[str, Node]:
        """A backward formula conjugates real numbers too, which on whole tensors costs a pass."""
        types, op = scope.builder(self._dtype), scope.op
        for variable, parameter in zip(scope.operands, op.parameters, strict=True):
            types.parameter(variable, parameter.dtype(self._dtype))
        types.parameter(scope.grads[0], op.results[0].dtype(self._dtype))
        done = {node: node for node in graph.walk_all(self._results)}
        for node in graph.walk_all(roots.values(), lambda node: node not in done):
            if node not in done:
                done[node] = scope.graph.rebuild(node, [done[each] for each in node.operands])
                match done[node]:
                    case Call(op=add, operands=[Call(operands=[grad, _]) as term, twin]):
                        # Of a square: the gradient, which a reduction has made small, is doubled.
                        is_double = add.operator == "+" and term is twin
                        if is_double and term.op.operator == "*" and grad in scope.grads:
                            doubled = self._make.operate("+", grad, grad)
                            done[node] = scope.graph.rebuild(term, [doubled, term.operands[1]])
                match node:
                    case Call(op=callee, operands=[only]) if callee.pack == BUILTIN_PACK:
                        names = frozenset(callee.positions)
                        if types.lower(node) is types.lower(only):
                            if is_linear(scope.library, callee, names):
                                done[node] = done[only]
        return {name: done[root] for name, root in roots.items()}
