"""Ops with a signature: fused loops for `cpu`, and formulas that run op by op for the rest."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from opforge_codegen.diagnostics import SpecError
from opforge_codegen.identifiers import Names
from opforge_codegen.ir import blocks, graph, lengths
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.formula import Formula
from opforge_codegen.ir.graph import Call, Named, Node, Variable
from opforge_codegen.ir.kernel import Kernel
from opforge_codegen.ir.model import Kind, Text
from opforge_codegen.passes import requirements
from opforge_codegen.passes.blocks import scheduling
from opforge_codegen.passes.blocks.adjoints import NoFusedGradientError, differentiate_block
from opforge_codegen.passes.blocks.arrays import Arrays, tensor_operands
from opforge_codegen.passes.blocks.batching import batched
from opforge_codegen.passes.blocks.bounds import with_failure
from opforge_codegen.passes.blocks.dimensions import Dimensions
from opforge_codegen.passes.blocks.expansion import Expansion
from opforge_codegen.passes.blocks.folds import imply_elements
from opforge_codegen.passes.blocks.guards import guards_of
from opforge_codegen.passes.blocks.loop_gates import gated_blocks
from opforge_codegen.passes.blocks.loop_scheduling import schedule_with_loops
from opforge_codegen.passes.formulas import make_formula
from opforge_codegen.passes.inherited_requirements import inherited_requirements
from opforge_codegen.passes.kernels import expression_for
from opforge_codegen.passes.library import Scope
from opforge_codegen.passes.planning.plan import (
    FusedPlan,
    Gradient,
    OpPlan,
    Signature,
)

_MOST_SAVED = 8  # numbers for each block


def plan(scope: Scope) -> OpPlan:
    op, stated = scope.op, requirements.stated_requirements(scope)
    planner = _Planner(scope, Dimensions(scope, stated))
    signatures = []
    for dtype in op.dtypes:
        with scope.library.diagnostics.catching(op.name):
            signatures.append(replace(planner.signature(dtype.working), dtype=dtype))
    dimensions, variables = planner.dimensions, scope.python_values

    def python(name: str, parameters: Sequence[Named], *groups: Sequence[Node]) -> Formula:
        tuples = tuple(scope.graph.add(graph.Group(op.where, tuple(each))) for each in groups)
        root = scope.bundle(tuples)
        return make_formula(scope, name, parameters, root)

    given = [each for each in variables if each.name not in dimensions.defined]
    defined = [dimensions.defined[v.name] for v in variables if v.name in dimensions.defined]
    fused = FusedPlan(
        python("dimensions", given, defined) if defined else None,
        requirements.checked(scope, "assumes", list(dimensions.implied.values())),
        python("uniforms", variables, *dimensions.uniforms),
        planner.written,
        planner.obstacle,
    )
    checks = requirements.checked(scope, "requires", [*stated, *dict.fromkeys(planner.inherited)])
    return OpPlan(op, tuple(signatures), planner.kernels, requires=checks, fused=fused)


class _Planner:
    def __init__(self, scope: Scope, dimensions: Dimensions) -> None:
        self._scope = scope
        self._op = scope.op
        self.dimensions = dimensions
        self.kernels: dict[str, Kernel] = {}
        self.written: dict[str, Kernel] = {}
        self.inherited: list[requirements.Requirement] = []
        self.obstacle: str | None = None
        self._python = scope.python_values
        self._variables: dict[str, Node] = {v.name: v for v in (*scope.operands, *self._python)}
        self._formulas: dict[tuple[str, Node], Formula] = {}
        self._formula_names = Names(["dimensions", "assumes", "uniforms", "requires"])
        self.signature = cache(self._signature)

    def _with_draws(self, read: Callable[[Text, str, Mapping[str, Node]], Node]) -> dict[str, Node]:
        """The variables that the op's texts see, with those that it draws."""
        drawn = {name: read(text, "kernel", self._variables) for name, text in self._op.draws}
        return self._variables | drawn

    def _signature(self, dtype: DType) -> Signature:
        scope, op = self._scope, self._op
        expansion = Expansion(arrays := Arrays(scope, self.dimensions, dtype))
        text = expression_for(op, "kernel", dtype.category)
        resolve = partial(scope.resolve, on_blocks=True)
        as_written = resolve(text, "kernel", self._with_draws(resolve))
        self.written[dtype.category] = self._kernel(scope.operands, graph.parts(as_written))
        variables = self._with_draws(partial(expansion.of_text, owner=op))
        body = expansion.of_text(text, "kernel", variables, op)
        results = [
            self._fitted(expansion, node, variable, text, "the result")
            for node, variable in zip(
                scope.result_parts(body, "kernel"), scope.results, strict=True
            )
        ]
        self.kernels[dtype.category] = self._kernel(scope.operands, results)
        imply_elements(arrays, results)
        results, failure = with_failure(arrays, results)
        gated = gated_blocks(arrays, [*results, *filter(None, [failure])])
        results, failure = list(gated[: len(results)]), failure and gated[-1]
        formula = self._formula(
            arrays, "kernel", scope.operands, [*results, *filter(None, [failure])]
        )

        written, derived = self._gradients(expansion, results) if dtype.is_inexact else ({}, {})
        self.inherited += inherited_requirements(scope, [*results, *written.values()])
        if dtype.category == op.op_by_op:
            covered = (p.name for p in op.tensors if op.backward.covers(p.name))
            unfused = tuple(self._op_by_op(arrays, name, written) for name in covered)
            return Signature(dtype, gradients=unfused, formula=formula)
        gradients = {p.name: g for p in op.tensors if (g := (written | derived).get(p.name))}
        fused = scheduling.without_inlined(arrays, [*results, *filter(None, [failure])])
        backward = scheduling.without_inlined(arrays, list(gradients.values()))
        saved = self._saved(arrays, fused[: len(results)], backward)
        lean = dict(zip(gradients, scheduling.replaced(arrays, backward, saved), strict=True))
        outputs = [*zip(fused, (r.name for r in op.results), strict=False)]
        outputs += [(node, variable.name) for node, variable in saved.items()]
        inputs: dict[Node, str] = {operand: operand.name for operand in scope.operands}
        loop = schedule_with_loops(arrays, op.name, inputs, outputs, fused[-1] if failure else None)

        def gradient(*targets: str) -> Gradient:
            roots = [lean[target] for target in targets]
            candidates = (*scope.grads, *scope.operands, *scope.results, *saved.values())
            read = _among(candidates, roots)
            named = [(root, f"for:{target}") for root, target in zip(roots, targets, strict=True)]
            name = f"{op.name}_grad_{targets[0]}" if len(targets) == 1 else f"{op.name}_grads"
            broadcasts = len(op.tensors) > 1
            own = schedule_with_loops(
                arrays, name, {v: v.name for v in read}, named, may_be_summed=broadcasts
            )
            # Op by op, nothing is saved but the arguments and results themselves.
            needed = _among(candidates, [*roots, *(gradients[target] for target in targets)])
            formula = None if targets[1:] else self._written_formula(arrays, targets[0], written)
            sources = tuple(variable.name for variable in needed)
            return Gradient(targets, sources, self._kernel(read, roots), None, formula, own)

        joint = gradient(*gradients) if len(gradients) > 1 else None
        single = tuple(
            gradient(p.name) if p.name in gradients else self._op_by_op(arrays, p.name, written)
            for p in op.tensors
            if dtype.is_inexact and op.backward.covers(p.name)
        )
        return Signature(dtype, (), single, joint, (), loop, formula)

    def _written_formula(
        self, arrays: Arrays, target: str, written: Mapping[str, Node]
    ) -> Formula | None:
        if target not in written:
            return None
        everything = (*self._scope.grads, *self._scope.operands, *self._scope.results)
        return self._formula(arrays, f"grad_{target}", everything, [written[target]])

    def _op_by_op(self, arrays: Arrays, target: str, written: Mapping[str, Node]) -> Gradient:
        """Without a written formula, the runtime differentiates the kernel's."""
        read = [*self._scope.grads, *self._scope.operands]
        roots = [written[target]] if target in written else []
        if roots:
            read = _among([*read, *self._scope.results], roots)
        formula = self._written_formula(arrays, target, written)
        sources = tuple(variable.name for variable in read)
        return Gradient((target,), sources, self._kernel(read, roots), None, formula)

    def _kernel(self, tensors: Sequence[Named], results: Sequence[Node]) -> Kernel:
        assert self._op.core
        arguments, labels = (*tensors, *self._python), self._scope.graph.labels
        return Kernel(arguments, self._op.core.names, tuple(results), labels)

    def _fitted(
        self, expansion: Expansion, node: Node, model: Variable, text: Text, what: str
    ) -> Node:
        arrays, node = expansion.arrays, expansion.number(node)
        shape, dtype, found = arrays.shape(model), arrays.dtype(model), arrays.shape(node)
        is_gradient = model not in self._scope.results
        if found != shape and not (is_gradient and lengths.broadcast([found, shape]) == shape):
            hint = "; if their lengths are equal, say so under 'requires'"
            raise SpecError(
                text.where,
                f"{what} has the shape {found}, but the signature says {shape}"
                f"{hint if len(found) == len(shape) else ''}",
            )
        if is_gradient and arrays.rank(node) > dtype.rank:
            node = arrays.graph.add(graph.Convert(node.where, (node,), "real"))
        arrays.types.lower_as(node, dtype, what, text.where)
        return arrays.broadcast(arrays.cast(node, dtype), shape)

    def _gradients(
        self, expansion: Expansion, results: Sequence[Node]
    ) -> tuple[dict[str, Node], dict[str, Node]]:
        scope, op = self._scope, self._op
        outputs = {"grad": scope.bundle(scope.grads), "result": scope.bundle(scope.results)}
        variables, written = self._with_draws(partial(expansion.of_text, owner=op)), {}
        for name, text in op.backward.formulas.items():
            node = expansion.of_text(text, "backward", variables | outputs, op)
            is_zero = isinstance(node, graph.Constant) and node.value == 0
            if not is_zero and not _among(scope.grads, [node]):
                raise SpecError(
                    text.where,
                    f"the gradient of {name} doesn't use 'grad'; multiply the derivative by it",
                )
            what = f"the gradient of {name}"
            node = self._fitted(expansion, node, scope.variable(name), text, what)
            imply_elements(expansion.arrays, [node])
            (written[name],) = gated_blocks(expansion.arrays, [node])
        implied = dict(self.dimensions.implied)
        try:
            derived = differentiate_block(expansion, results) if op.backward.automatic else {}
        except NoFusedGradientError as error:
            derived, self.obstacle, self.dimensions.implied = {}, str(error), implied
        imply_elements(expansion.arrays, list(derived.values()), set(graph.walk_all(results)))
        auto = Text("auto", op.backward.where)
        return written, {
            name: self._fitted(expansion, node, scope.variable(name), auto, "the gradient")
            for name, node in derived.items()
        }

    def _saved(
        self, arrays: Arrays, forward: Sequence[Node], backward: Sequence[Node]
    ) -> Mapping[Node, Variable]:
        """A single number from a reduction over computed values, such as a sum of exponentials.

        One over an argument as it is, such as its maximum, is as cheap to find again. One that
        the forward call may skip can't be saved.
        """

        def is_worth_saving(node: Node) -> bool:
            call = node.operands[0] if isinstance(node, graph.Item) else node
            if not isinstance(call, Call) or call.op.kind is not Kind.REDUCTION:
                return False
            if node is call and len(call.op.results) > 1:
                return False
            read = graph.walk_all(tensor_operands(call))
            is_plain = all(isinstance(each, Variable | blocks.View) for each in read)
            return (
                not is_plain
                and blocks.fixed_size(arrays.shape(node)) == 1
                and not _is_small(arrays, call)
            )

        candidates = {
            n for n, guard in guards_of(forward).items() if not guard and is_worth_saving(n)
        }
        used = graph.walk_all(backward, lambda node: node not in candidates)
        saved: dict[Node, Variable] = {}
        for node in [node for node in used if node in candidates][:_MOST_SAVED]:
            call = node.operands[0] if isinstance(node, graph.Item) else node
            assert isinstance(call, Call)
            shape, dtype = arrays.shape(node), arrays.dtype(node)
            name = f"saved:{call.op.name.strip('_')}:{len(saved) + 1}"
            saved[node] = variable = self._scope.variable(name)
            arrays.declare(variable, shape, dtype)
        return saved

    def _formula(
        self, arrays: Arrays, name: str, tensors: Sequence[Named], roots: Sequence[Node]
    ) -> Formula:
        """It gives a tuple."""
        scope = self._scope
        root = scope.graph.add(graph.Group(self._op.where, tuple(batched(arrays, roots))))
        if (name, root) not in self._formulas:
            parameters, fresh = [*tensors, *self._python], self._formula_names.fresh(name)
            self._formulas[name, root] = make_formula(scope, fresh, parameters, root)
        return self._formulas[name, root]


def _is_small(arrays: Arrays, call: Call) -> bool:
    return blocks.fixed_size(arrays.shape(tensor_operands(call)[0])) is not None


def _among(variables: Sequence[Variable], roots: Sequence[Node]) -> list[Variable]:
    reached = set(graph.walk_all(roots))
    return [variable for variable in variables if variable in reached]
