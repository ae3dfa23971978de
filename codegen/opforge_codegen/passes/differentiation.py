"""`backward: auto`: the chain rule over the declared backward of each op that a kernel calls."""

from collections.abc import Mapping
from typing import TypeAlias

from opforge_codegen.diagnostics import SpecError
from opforge_codegen.ir import graph
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.graph import Call, Constant, Convert, Item, Node, Select, Variable
from opforge_codegen.ir.model import Role
from opforge_codegen.ir.operators import BY_SYMBOL
from opforge_codegen.passes.absence import absent_gradient, drop_absent_terms
from opforge_codegen.passes.library import Scope, expression_for, operand_dtype
from opforge_codegen.passes.lowering import rank_of

Adjoints: TypeAlias = dict[Node, Node]  # a node, and the gradient that reaches it


def differentiate(scope: Scope, dtype: DType) -> dict[str, Node]:
    """Each `auto` argument's gradient, for every dtype of the same category as this one."""
    return _Differentiation(scope, dtype).run()


class _Differentiation:
    def __init__(self, scope: Scope, dtype: DType) -> None:
        self._scope = scope
        self._graph = scope.graph
        self._dtype = dtype
        # Lowering is the type checker: it tells real values from complex ones.
        self._types = scope.builder(dtype)
        for variable, parameter in zip(scope.operands, scope.op.operands, strict=True):
            self._types.parameter(variable, parameter.dtype(dtype).working)
        for variable, result in zip(scope.grads, scope.op.results, strict=True):
            self._types.parameter(variable, result.dtype(dtype).working)
        self._wanted = [v for v in scope.operands if v.name in scope.op.backward.automatic]
        self._expanded: dict[Node, Node] = {}
        self._active: dict[Node, bool] = {}

    def run(self) -> dict[str, Node]:
        scope = self._scope
        body = self._expand(scope.library.body(scope.op, self._dtype.category))
        seeds: Adjoints = {}
        for node, grad in zip(graph.parts(body), scope.grads, strict=True):
            self._contribute(seeds, node, grad)
        found = self._propagate(seeds)
        zero = self._graph.constant(scope.op.backward.where, 0)
        return {variable.name: found.get(variable, zero) for variable in self._wanted}

    def _expand(self, root: Node) -> Node:
        """Put in the kernels of called ops that are `auto` themselves, with their branches."""

        def expand(node: Node) -> Node:
            if isinstance(node, Item) and isinstance(node.operands[0], graph.Group):
                return node.operands[0].operands[node.index]
            if not isinstance(node, Call) or not self._is_wholly_automatic(node):
                return node
            return self._kernel_of(node)

        done = self._expanded
        for node in graph.walk(root, lambda node: node not in done):
            if node not in done:
                self._graph.spend(node.where)
                expanded = expand(self._graph.rebuild(node, [done[o] for o in node.operands]))
                done[node] = done[expanded] = expanded
        return done[root]

    @staticmethod
    def _is_wholly_automatic(call: Call) -> bool:
        names = {p.name for p in call.op.tensors if p.role is not Role.MASK}
        return bool(names) and names == call.op.backward.automatic

    def _kernel_of(self, call: Call) -> Node:
        text = expression_for(call.op, "kernel", self._types.plan_call(call)[1])
        body = self._expand(self._scope.resolve(text, "auto", self._arguments(call), call.op))
        compute = self._types.plan_call(call)[0]
        results = [
            self._widen(part, result.dtype(compute))
            for part, result in zip(graph.parts(body), call.op.results, strict=True)
        ]
        return self._scope.bundle(results)

    def _widen(self, node: Node, dtype: DType) -> Node:
        """The node as the called op sees it: log(x) is another function once x is complex."""
        if not dtype.is_inexact or rank_of(self._types.lower(node)) >= dtype.rank:
            return node
        return self._graph.add(Convert(node.where, (node,), dtype.category))

    def _arguments(self, call: Call) -> dict[str, Node]:
        compute, variant = self._types.plan_call(call)
        arguments = {
            parameter.name: self._widen(node, operand_dtype(call.op, parameter, compute, variant))
            for parameter, node in zip(call.op.parameters, call.operands, strict=True)
        }
        for name in self._scope.library.scope(call.op).exact_parameters:
            if not any(isinstance(node, Variable) for node in graph.walk(arguments[name])):
                arguments[name] = self._graph.add(Convert(call.where, (arguments[name],), "real"))
                self._scope.literal_parameters.add(arguments[name])
        return arguments

    def _is_active(self, root: Node) -> bool:
        """Whether the node is a floating value that depends on a wanted argument."""
        for node in graph.walk(root, lambda node: node not in self._active):
            if node not in self._active:
                depends = node in self._wanted or any(self._active[o] for o in node.operands)
                has_parts = isinstance(node, Call) and len(node.op.results) > 1
                self._active[node] = depends and (has_parts or self._rank(node) >= 2)
        return self._active[root]

    def _rank(self, node: Node) -> int:
        return rank_of(self._types.lower(node))

    def _contribute(self, adjoints: Adjoints, node: Node, gradient: Node) -> None:
        if not self._is_active(node) or (isinstance(gradient, Constant) and gradient.value == 0):
            return
        if self._rank(node) < 3 and self._rank(gradient) == 3:
            gradient = self._graph.add(Convert(gradient.where, (gradient,), "real"))
        if node in adjoints:
            add = BY_SYMBOL["+", 2]
            gradient = self._scope.resolver.operate(add, node.where, adjoints[node], gradient)
        adjoints[node] = gradient

    def _propagate(self, seeds: Mapping[Node, Node]) -> Adjoints:
        """The gradients that reach the wanted arguments."""
        adjoints = dict(seeds)
        roots = self._graph.add(graph.Group(self._scope.op.where, tuple(seeds)))
        for node in reversed(graph.walk(roots, lambda node: not isinstance(node, Select))):
            self._graph.spend(node.where)
            if isinstance(node, Call):
                self._through_call(node, adjoints)
            elif node not in adjoints or isinstance(node, Variable | Item):
                continue
            elif isinstance(node, Select):
                self._through_branches(node, adjoints)
            elif isinstance(node, Convert):
                self._contribute(adjoints, node.operands[0], adjoints[node])
            else:
                raise SpecError(
                    node.where,
                    "a primitive has no derivative for 'auto' to use; call an op instead, or "
                    "write the backward formula",
                )
            if node in self._graph.labels and node in adjoints and adjoints[node].operands:
                self._graph.labels.setdefault(adjoints[node], f"grad_{self._graph.labels[node]}")
        return {variable: adjoints[variable] for variable in self._wanted if variable in adjoints}

    def _through_branches(self, select: Select, adjoints: Adjoints) -> None:
        """Each branch is followed all the way to the arguments, and only then is one chosen.
        Choosing earlier would send a zero back through values that may be NaN."""
        condition, *branches = select.operands
        found = []
        for branch in branches:
            seeds: Adjoints = {}
            self._contribute(seeds, branch, adjoints[select])
            found.append(self._propagate(seeds))
        zero = self._graph.constant(select.where, 0)
        for variable in self._wanted:
            if any(variable in each for each in found):
                choices = (condition, *(each.get(variable, zero) for each in found))
                self._contribute(adjoints, variable, self._graph.add(Select(select.where, choices)))

    def _through_call(self, call: Call, adjoints: Adjoints) -> None:
        op = call.op
        outputs: list[Node] = [call]
        if len(op.results) > 1:
            outputs = [
                self._graph.add(Item(call.where, (call,), i)) for i in range(len(op.results))
            ]
        if not any(output in adjoints for output in outputs):
            return
        compute = self._types.plan_call(call)[0]
        grads = [
            self._widen(adjoints[output], result.dtype(compute).real)
            if output in adjoints
            else absent_gradient(self._scope)
            for output, result in zip(outputs, op.results, strict=True)
        ]
        variables = self._arguments(call)
        variables |= {"grad": self._scope.bundle(grads), "result": self._scope.bundle(outputs)}
        for parameter, operand in zip(op.parameters, call.operands, strict=True):
            if not self._is_active(operand) or not op.backward.covers(parameter.name):
                continue
            if parameter.name in op.backward.automatic:
                gradient = self._derived_formula(call, parameter.name, variables)
            else:
                text = op.backward.formulas[parameter.name]
                gradient = self._scope.resolve(text, "auto", variables, op)
            if not all(output in adjoints for output in outputs):
                gradient = drop_absent_terms(self._scope, gradient)
            self._contribute(adjoints, operand, gradient)

    def _derived_formula(self, call: Call, name: str, variables: Mapping[str, Node]) -> Node:
        """The gradient of an op that is `auto` for only some of its arguments."""
        callee = self._scope.library.scope(call.op)
        formula = differentiate(callee, self._types.plan_call(call)[0])[name]
        copies: dict[Node, Node] = {v: variables[v.name] for v in callee.operands}
        copies |= zip(callee.grads, graph.parts(variables["grad"]), strict=True)
        for node in graph.walk(formula):
            if node not in copies:
                operands = tuple(copies[operand] for operand in node.operands)
                copies[node] = self._graph.add(graph.with_operands(node, operands))
            if node in callee.literal_parameters:
                self._scope.literal_parameters.add(copies[node])
        return copies[formula]
