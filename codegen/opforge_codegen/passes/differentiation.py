"""`backward: auto`: the chain rule over the declared backward of each op that a kernel calls.

Each value has one cotangent, with the region in which it is live. Outside that it may hold
anything, even NaN, and it is masked only where it joins one that is live elsewhere. So a branch
not taken adds nothing, and the derivative's size is linear in the kernel's.

A loop's derivative visits its steps in reverse. There a cotangent is a variable, and its region
is a second one.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from opforge_codegen.diagnostics import SpecError
from opforge_codegen.ir import graph, loops
from opforge_codegen.ir.dtypes import BOOL, DType, Rank
from opforge_codegen.ir.graph import (
    Call,
    Convert,
    Item,
    Liveness,
    Local,
    Loop,
    Node,
    Select,
    Variable,
)
from opforge_codegen.ir.model import Kind, Op, Role, Text
from opforge_codegen.ir.regions import Branch, Region, by_child, enclosing, union
from opforge_codegen.passes.absence import absent_gradient, drop_absent_terms
from opforge_codegen.passes.casts import with_elementwise_calls
from opforge_codegen.passes.conditions import Conditions
from opforge_codegen.passes.implicit import residual_gradient
from opforge_codegen.passes.integer_products import IntegerProducts
from opforge_codegen.passes.kernels import expression_for
from opforge_codegen.passes.library import Scope, operand_dtype
from opforge_codegen.passes.lowering import rank_of


class Cotangent(NamedTuple):
    value: Node
    region: Region


def differentiate(scope: Scope, dtype: DType) -> dict[str, Node]:
    """Each `auto` argument's gradient, for every dtype of the same category as this one."""
    if "solves" in scope.op.expressions:
        return _differentiate_implicitly(scope, dtype)
    return Differentiation(scope, dtype).run(scope.grads)


def _differentiate_implicitly(scope: Scope, dtype: DType) -> dict[str, Node]:
    (residual,), (result,) = scope.residual(dtype.category).results, scope.results

    def to_result(seed: Node) -> Node:
        return Differentiation(scope, dtype, [result]).pull_back([(residual, seed)])[result.name]

    seed = residual_gradient(scope, dtype, to_result)
    return Differentiation(scope, dtype).pull_back([(residual, seed)])


def differentiate_by_result(scope: Scope, dtype: DType) -> dict[str, Node]:
    """The same as a sum with a term for each result, so that any of them can drop out."""
    if len(scope.grads) == 1:
        return differentiate(scope, dtype)
    each = [Differentiation(scope, dtype).run([grad]) for grad in scope.grads]
    return {name: sum_of(scope, [found[name] for found in each]) for name in each[0]}


def _sources(node: Node) -> Iterable[Node]:
    """The operands that a gradient of the node would go on to."""
    if not isinstance(node, Call) or node.op.kind is not Kind.ELEMENTWISE:
        return node.operands
    backward, pairs = node.op.backward, zip(node.op.positions, node.operands, strict=True)
    return [o for name, o in pairs if backward.covers(name) or name in backward.unimplemented]


def sum_of(scope: Scope, terms: list[Node]) -> Node:
    terms = [term for term in terms if not graph.is_number(term, 0)] or terms[:1]
    return reduce(partial(scope.resolver.apply, "+"), terms)


class Differentiation:
    def __init__(
        self, scope: Scope, dtype: DType, wanted: Iterable[Variable] | None = None
    ) -> None:
        """By default the gradients that are `wanted` are those of the `auto` arguments."""
        self._scope = scope
        self._graph = scope.graph
        self._dtype = dtype
        # Lowering is the type checker: it tells real values from complex ones.
        self._types = scope.builder(dtype)
        for variable, parameter in zip(scope.operands, scope.op.operands, strict=True):
            self._types.parameter(variable, parameter.dtype(dtype).working)
        for variable, result in zip(scope.grads + scope.results, scope.op.results * 2, strict=True):
            self._types.parameter(variable, result.dtype(dtype).working)
        automatic = (v for v in scope.operands if v.name in scope.op.backward.automatic)
        self._wanted = list(automatic if wanted is None else wanted)
        self._expanded: dict[Node, Node] = {}
        self._products = IntegerProducts(scope.graph, scope.op)
        self._active: dict[Node, bool] = {}
        self._everywhere = Region()
        self._conditions = Conditions(scope.resolver)
        self._zero = scope.graph.constant(scope.op.backward.where, 0)
        self._arrived: dict[Node, dict[Region, Node]] = {}

    def run(self, grads: Collection[Node]) -> dict[str, Node]:
        scope = self._scope
        pairs = zip(scope.kernel(self._dtype.category).results, scope.grads, strict=True)
        return self.pull_back([(node, grad) for node, grad in pairs if grad in grads])

    def pull_back(self, seeds: list[tuple[Node, Node]]) -> dict[str, Node]:
        """From these nodes, each with its gradient."""
        self._sweep([(node, Cotangent(gradient, self._everywhere)) for node, gradient in seeds])
        return {
            variable.name: self._masked(self._total(self._arrived[variable]), self._everywhere)
            if variable in self._arrived
            else self._zero
            for variable in self._wanted
        }

    def _sweep(self, seeds: list[tuple[Node, Cotangent]]) -> None:
        roots = [self._expand(node) for node, _ in seeds]
        for root, (_, cotangent) in zip(roots, seeds, strict=True):
            self._contribute(root, *cotangent)
        for node in reversed(graph.walk_all(roots)):
            self._graph.spend(node.where)
            self._propagate(node)

    def _resolve(self, text: Text, variables: Mapping[str, Node], owner: Op) -> Node:
        root = self._scope.resolve(text, "auto", variables, owner)
        return self._products.as_floats(
            with_elementwise_calls(self._scope, root, variables.values())
        )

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
        is_implicit = "solves" in call.op.expressions
        return bool(names) and names == call.op.backward.automatic and not is_implicit

    def _kernel_of(self, call: Call) -> Node:
        text = expression_for(call.op, "kernel", self._types.plan_call(call)[1])
        body = self._expand(self._resolve(text, self._arguments(call), call.op))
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
                depends = node in self._wanted or any(map(self._active.get, _sources(node)))
                self._active[node] = depends and (
                    graph.has_parts(node) or self._rank(node) >= Rank.REAL
                )
        return self._active[root]

    def _rank(self, node: Node) -> int:
        return rank_of(self._types.lower(node))

    def _contribute(self, node: Node, gradient: Node, region: Region) -> None:
        if not self._is_active(node) or graph.is_number(gradient, 0):
            return
        if self._rank(node) < Rank.COMPLEX and self._rank(gradient) == Rank.COMPLEX:
            gradient = self._graph.add(Convert(gradient.where, (gradient,), "real"))
        arrived = self._arrived.setdefault(node, {})
        arrived[region] = sum_of(self._scope, [arrived.get(region, self._zero), gradient])

    def _cotangent(self, node: Node) -> Cotangent:
        total = self._total(self._arrived[node]).value
        if node in self._graph.labels and total.operands:
            self._graph.labels.setdefault(total, f"grad_{self._graph.labels[node]}")
        return Cotangent(total, union(self._arrived[node]))

    def _total(self, terms: Mapping[Region, Node]) -> Cotangent:
        """Their sum, which is right throughout the region that encloses them."""
        top = enclosing(terms)
        totals = {
            child: self._total({region: terms[region] for region in group})
            for child, group in by_child(top, terms).items()
        }
        found = [terms.get(top, self._zero)]
        for child, total in totals.items():
            if not isinstance(child, Branch) or child.opposite not in totals:
                found.append(self._masked(total, top))
            elif child.holds:
                branches = (self._masked(totals[side], side) for side in (child, child.opposite))
                found.append(self._select(child.condition, *branches))
        return Cotangent(sum_of(self._scope, found), top)

    def _masked(self, cotangent: Cotangent, larger: Region) -> Node:
        """With zeros in the rest of the larger region."""
        value, region = cotangent
        if region is larger:
            return value
        condition, holds = self._conditions.test(region, larger)
        return self._select(condition, *((value, self._zero) if holds else (self._zero, value)))

    def _select(self, condition: Node, then: Node, otherwise: Node) -> Node:
        if then is otherwise:
            return then
        return self._graph.add(Select(condition.where, (condition, then, otherwise)))

    def _propagate(self, node: Node) -> None:
        if isinstance(node, Call):
            self._through_call(node)
        elif isinstance(node, Loop):
            self._through_loop(node)
        elif node in self._arrived and not isinstance(node, Variable | Item):
            gradient, region = self._cotangent(node)
            if isinstance(node, Select):
                condition, then, otherwise = node.operands
                self._contribute(then, gradient, region.branch(condition, True))
                self._contribute(otherwise, gradient, region.branch(condition, False))
            elif isinstance(node, Convert):
                self._contribute(node.operands[0], gradient, region)
            else:
                raise SpecError(
                    node.where,
                    "a primitive has no derivative for 'auto' to use; call an op instead, or "
                    "write the backward formula",
                )

    def _through_call(self, call: Call) -> None:
        outputs: list[Node] = [call]
        if (count := len(call.op.results)) > 1:
            outputs = [self._graph.add(Item(call.where, (call,), i)) for i in range(count)]
        # Results that are live in different regions pass separately, each with the others absent.
        groups: dict[Region, dict[Node, Node]] = {}
        for output in filter(self._arrived.__contains__, outputs):
            gradient, region = self._cotangent(output)
            groups.setdefault(region, {})[output] = gradient
        for region, present in groups.items():
            self._apply_backward(call, outputs, present, region)

    def _apply_backward(
        self, call: Call, outputs: list[Node], present: Mapping[Node, Node], region: Region
    ) -> None:
        op, compute = call.op, self._types.plan_call(call)[0]
        grads = [
            self._widen(present[output], result.dtype(compute).real)
            if output in present
            else absent_gradient(self._scope)
            for output, result in zip(outputs, op.results, strict=True)
        ]
        variables = self._arguments(call)
        variables |= {"grad": self._scope.bundle(grads), "result": self._scope.bundle(outputs)}
        for parameter, operand in zip(op.parameters, call.operands, strict=True):
            if not self._is_active(operand):
                continue
            if parameter.name in op.backward.unimplemented:
                raise SpecError(
                    call.where,
                    f"'auto' needs the gradient of {op.name} for '{parameter.name}', which is not "
                    "implemented; hold that argument with stop_gradient, or write the backward",
                )
            if not op.backward.covers(parameter.name):
                continue
            if parameter.name in op.backward.automatic:
                gradient = self._derived_formula(call, parameter.name, variables)
            else:
                text = op.backward.formulas[parameter.name]
                gradient = self._resolve(text, variables, op)
            if len(present) < len(outputs):
                gradient = drop_absent_terms(self._scope, gradient)
            self._contribute(operand, gradient, region)

    def _derived_formula(self, call: Call, name: str, variables: Mapping[str, Node]) -> Node:
        """The gradient of an op that is `auto` for only some of its arguments, or that `solves`."""
        callee = self._scope.library.scope(call.op)
        formula = differentiate_by_result(callee, self._types.plan_call(call)[0])[name]
        copies: dict[Node, Node] = {v: variables[v.name] for v in callee.operands}
        copies |= zip(callee.grads, graph.parts(variables["grad"]), strict=True)
        copies |= zip(callee.results, graph.parts(variables["result"]), strict=True)
        for node in graph.walk(formula):
            if node not in copies:
                operands = tuple(copies[operand] for operand in node.operands)
                copies[node] = loops.adopted(self._graph, node, operands)
            if node in callee.literal_parameters:
                self._scope.literal_parameters.add(copies[node])
        return copies[formula]

    def _through_loop(self, loop: Loop) -> None:
        items = [self._graph.add(Item(loop.where, (loop,), i)) for i in range(len(loop.body))]
        pairs = zip(loop.variables, items, strict=False)
        given = {v: self._cotangent(item) for v, item in pairs if item in self._arrived}
        if not given:
            return
        region = union(each.region for each in given.values())
        always_live = {variable for variable in given if given[variable].region is region}
        step = _Step(self, loop, given, always_live)
        if not step.keeps_live(always_live):
            step = _Step(self, loop, given, always_live := set())

        starts: dict[Local, Node] = {}
        for variable, gradient in step.gradients.items():
            starts[gradient] = given[variable].value if variable in given else self._zero
        for variable, flag in step.flags.items():
            starts[flag] = self._is_in(
                given[variable].region if variable in given else None, region
            )
        own = len(loop.body)
        reverse = replace(
            loop,
            operands=(*loop.operands[:own], *starts.values(), *loop.operands[own:]),
            variables=(*loop.variables[:own], *starts, *loop.variables[own:]),
            undo=step.following(),
        )
        reverse = loops.closed(self._graph, loops.opened(self._graph, reverse), set(loop.operands))
        self._graph.labels.setdefault(reverse, "reverse")
        last = {
            v: self._graph.add(Item(loop.where, (reverse,), i)) for i, v in enumerate(starts, own)
        }
        for variable, operand in zip(loop.variables, loop.operands, strict=True):
            if variable in step.gradients:
                is_flagged = variable in step.flags
                live = region.branch(last[step.flags[variable]], True) if is_flagged else region
                self._contribute(operand, last[step.gradients[variable]], live)

    def _on_the_way(
        self, loop: Loop, seeded: Collection[Local], rank: Callable[[Node], int]
    ) -> list[Local]:
        """The variables that lie between a wanted argument and a result that has a gradient."""
        inexact = [variable for variable in loop.variables if rank(variable) >= Rank.REAL]
        reads: dict[Local, set[Local]] = {variable: set() for variable in loop.variables}
        for variable, following in zip(loop.variables, loop.body, strict=False):
            if variable in inexact:
                nodes = graph.walk(following, lambda n: graph.has_parts(n) or rank(n) >= Rank.REAL)
                reads[variable] = set(inexact).intersection(nodes)
        pairs = zip(loop.variables, loop.operands, strict=True)
        active = {variable for variable, operand in pairs if self._is_active(operand)}
        while more := {v for v in reads.keys() - active if reads[v] & active}:
            active |= more
        needed = set(seeded)
        while more := set().union(*(reads[variable] for variable in needed)) - needed:
            needed |= more
        return [variable for variable in inexact if variable in active & needed]

    def _is_in(self, region: Region | None, larger: Region) -> Node:
        """As a condition. None is nowhere."""
        if region is None or region is larger:
            return self._graph.constant(self._zero.where, region is larger)
        return self._conditions.as_node(self._conditions.test(region, larger))


class _Step(Differentiation):
    """The derivative of one step of a loop.

    `gradients` has a new variable for each of the loop's that gets one, and `flags` one more for
    those whose gradient isn't `always_live`.
    """

    def __init__(
        self, outer: Differentiation, loop: Loop, seeded: Collection[Local], always_live: set[Local]
    ) -> None:
        super().__init__(outer._scope, outer._dtype, ())
        self._types = outer._types.body_of(loop)
        integers = [v for v in (loop.count, *loop.variables) if self._rank(v) < Rank.REAL]
        self._products = outer._products.within(integers)
        self._next = dict(zip(loop.variables, loop.body, strict=False))
        self._wanted = list(outer._on_the_way(loop, seeded, self._rank))
        self.gradients: dict[Local, Local] = {}
        self.flags: dict[Local, Local] = {}
        for variable, operand in zip(loop.variables, loop.operands, strict=True):
            if variable in self._wanted:
                is_complex = self._rank(variable) == Rank.COMPLEX
                dtype = self._dtype.complex if is_complex else self._dtype.real
                self.gradients[variable] = self._variable(Local, "grad", variable, dtype.working)
                # An argument's total is 0 where it isn't live, and goes no further.
                is_final = variable not in self._next and type(operand) is Variable
                if variable not in always_live and not is_final:
                    self.flags[variable] = self._variable(Liveness, "live", variable, BOOL)
        carried = [variable for variable in self.gradients if variable in self._next]
        self._sweep([(self._next[variable], self._seed(variable)) for variable in carried])

    def _variable(self, kind: type[Local], prefix: str, of: Local, dtype: DType) -> Local:
        variable = self._graph.add(kind(of.where, (), f"{prefix}_{of.name}"))
        self._types.parameter(variable, dtype)
        return variable

    def _seed(self, variable: Local) -> Cotangent:
        flag, everywhere = self.flags.get(variable), self._everywhere
        region = everywhere.branch(flag, True) if flag else everywhere
        return Cotangent(self.gradients[variable], region)

    def _region_of(self, variable: Local) -> Region | None:
        return union(self._arrived[variable]) if variable in self._arrived else None

    def keeps_live(self, variables: Iterable[Local]) -> bool:
        wanted = filter(self.gradients.__contains__, variables)
        return all(self._region_of(variable) is self._everywhere for variable in wanted)

    def following(self) -> tuple[Node, ...]:
        """The next `gradients` and `flags`. That of an outside value is a sum over the steps."""
        found = []
        for variable, gradient in self.gradients.items():
            total: Node = self._zero
            if variable in self._arrived:
                total = self._masked(self._total(self._arrived[variable]), self._everywhere)
            found.append(
                total if variable in self._next else sum_of(self._scope, [gradient, total])
            )
        for variable, flag in self.flags.items():
            is_live = self._is_in(self._region_of(variable), self._everywhere)
            if variable not in self._next:
                is_live = self._scope.resolver.apply("or", flag, is_live)
            found.append(is_live)
        return tuple(found)
