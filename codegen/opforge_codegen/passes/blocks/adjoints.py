"""`backward: auto` for a kernel with core dimensions.

Broadcast and sum are each other's adjoints. A view's is a view where its index inverts, and else
a Place; a Gather's is a Scatter.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial

from opforge_codegen.diagnostics import SpecError
from opforge_codegen.ir import blocks, graph, lengths
from opforge_codegen.ir.blocks import Pick
from opforge_codegen.ir.dtypes import Rank
from opforge_codegen.ir.graph import Call, Item, Local, Node
from opforge_codegen.ir.lengths import Shape, Size
from opforge_codegen.ir.model import Kind, Op, Role, Text
from opforge_codegen.ir.regions import Region, union
from opforge_codegen.passes.absence import absent_gradient
from opforge_codegen.passes.blocks.arrays import acts_on_each_element, fold_axes
from opforge_codegen.passes.blocks.callees import bound_dimensions
from opforge_codegen.passes.blocks.expansion import Expansion
from opforge_codegen.passes.blocks.loop_adjoints import Flagged, is_computed, reversed_loop
from opforge_codegen.passes.blocks.stacking import one_block_of, stacked
from opforge_codegen.passes.casts import with_elementwise_calls
from opforge_codegen.passes.differentiation import Cotangent, Differentiation, sum_of
from opforge_codegen.passes.integer_products import IntegerProducts

Adjoint = Callable[[Node], Node]


class NoFusedGradientError(Exception):
    """The kernel must be differentiated op by op. The argument says what is in the way."""


def differentiate_block(expansion: Expansion, results: Sequence[Node]) -> dict[str, Node]:
    return _BlockDifferentiation(expansion).of(results)


class _BlockDifferentiation(Differentiation):
    def __init__(self, expansion: Expansion, wanted: Collection[Local] | None = None) -> None:
        self._expansion = expansion
        self._arrays = arrays = expansion.arrays
        super().__init__(arrays.scope, arrays.working, wanted)
        self._types = arrays.types
        self._domain: Shape = ()  # of the node whose operands are getting their gradients
        self._placed: dict[Node, list[Node]] = {}

    def of(self, results: Sequence[Node]) -> dict[str, Node]:
        grads = (Flagged(grad, None) for grad in self._scope.grads)
        self._sweep_from(list(zip(results, grads, strict=True)))
        return {
            v.name: self._summed(v, self._zero) if v in self._arrived else self._zero
            for v in self._wanted
        }

    def _sweep_from(self, seeds: Sequence[tuple[Node, Flagged]]) -> None:
        roots = [self._expand(node) for node, _ in seeds]
        for root, (_, flagged) in zip(roots, seeds, strict=True):
            self._arrive(root, flagged)
        for node in reversed(graph.walk_all(roots)):
            self._graph.spend(node.where)
            self._propagate(node)

    def _arrive(self, node: Node, flagged: Flagged) -> None:
        gradient, is_live = flagged
        self._domain, everywhere = self._arrays.shape(node), self._everywhere
        self._contribute(
            node, gradient, everywhere.branch(is_live, True) if is_live else everywhere
        )

    def _summed(self, variable: Node, earlier: Node) -> Node:
        """Its whole gradient, with 0 where it isn't live, added to an earlier one."""
        dense = self._masked(self._total(self._arrived[variable]), self._everywhere)
        return self._with_placed(variable, sum_of(self._scope, [earlier, dense]))

    def _flag(self, region: Region) -> Node | None:
        return None if region is self._everywhere else self._is_in(region, self._everywhere)

    def _through_repeat(self, loop: blocks.Repeat) -> None:
        seeds = {}
        for place, variable in enumerate(loop.variables[: len(loop.body)]):
            if (item := self._graph.add(Item(loop.where, (loop,), place))) in self._arrived:
                gradient, region = self._cotangent(item)
                seeds[variable] = Flagged(gradient, self._flag(region))
        if wanted := self._on_the_way(loop, seeds, self._rank):
            found = reversed_loop(self._arrays, loop, wanted, seeds, self._through_step)
            for variable, operand in zip(loop.variables, loop.operands, strict=True):
                if variable in found:
                    self._arrive(operand, found[variable])

    def _through_step(
        self,
        seeds: Sequence[tuple[Node, Flagged]],
        wanted: Collection[Local],
        sums: Mapping[Local, Node],
    ) -> dict[Local, Flagged]:
        step = _BlockDifferentiation(self._expansion, wanted)
        step._sweep_from(seeds)
        return {
            v: Flagged(
                step._summed(v, sums.get(v, step._zero)), step._flag(union(step._arrived[v]))
            )
            for v in wanted
            if v in step._arrived
        }

    @staticmethod
    def _is_wholly_automatic(call: Call) -> bool:
        return call.op.kind is Kind.ELEMENTWISE and Differentiation._is_wholly_automatic(call)

    def _resolve(self, text: Text, variables: Mapping[str, Node], owner: Op) -> Node:
        """An elementwise op's text multiplies integers as floats, though the kernel doesn't."""
        given = [part for each in variables.values() for part in graph.parts(each)]
        absent = absent_gradient(self._scope)  # of a result that the kernel doesn't use
        whole = [node for node in given if node is not absent and self._rank(node) < Rank.REAL]
        labels = [variables[p.name] for p in owner.tensors if p.role is Role.INT]
        products = IntegerProducts(self._graph, owner).within(whole, labels)
        products.carry_over(given, given)
        root = self._scope.resolve(text, "auto", variables, owner)
        return products.as_floats(with_elementwise_calls(self._scope, root, variables.values()))

    def _with_placed(self, node: Node, dense: Node) -> Node:
        if node not in self._placed:
            return dense
        arrays, terms = self._arrays, self._placed[node]
        shape, dtype = arrays.shape(node), arrays.dtype(node)
        if dense is not self._zero:
            terms = [arrays.broadcast(arrays.cast(dense, dtype), shape), *terms]
        return self._graph.add(blocks.Accumulate(node.where, tuple(terms), shape))

    def _cotangent(self, node: Node) -> Cotangent:
        dense, region = super()._cotangent(node)
        return Cotangent(self._with_placed(node, dense), region)

    def _contribute(self, node: Node, gradient: Node, region: Region) -> None:
        arrays, domain = self._arrays, self._domain
        if not self._is_active(node) or gradient is self._zero:
            return
        if (shape := arrays.shape(node)) == domain:
            super()._contribute(node, gradient, region)
            return
        stays = lengths.broadcast([self._test_shape(region), shape]) == shape
        adjoint = partial(arrays.summed_to, domain=domain, shape=shape)
        self._send(node, Cotangent(gradient, region), adjoint, stays)

    def _test_shape(self, region: Region) -> Shape:
        if region is self._everywhere:
            return ()
        return self._arrays.shape(self._conditions.test(region).condition)

    def _send(self, node: Node, cotangent: Cotangent, adjoint: Adjoint, stays: bool) -> None:
        """Unless the region `stays` as it is, its mask passes through the adjoint too."""
        arrays, (gradient, region) = self._arrays, cotangent
        if not self._is_active(node):
            return
        if arrays.rank(gradient) == Rank.COMPLEX and arrays.rank(node) < Rank.COMPLEX:
            gradient = self._graph.add(graph.Convert(gradient.where, (gradient,), "real"))
        gradient = arrays.cast(gradient, arrays.dtype(node))
        term = adjoint(gradient)
        is_placed = isinstance(term, blocks.Place | blocks.Scatter)
        if is_placed or not stays:
            term = adjoint(self._masked(Cotangent(gradient, region), self._everywhere))
        if not stays:
            region = self._moved(region, adjoint) if is_computed(node) else self._everywhere
        if is_placed:
            self._placed.setdefault(node, []).append(term)
            self._arrived.setdefault(node, {}).setdefault(region, self._zero)
        else:
            super()._contribute(node, term, region)

    def _moved(self, region: Region, adjoint: Adjoint) -> Region:
        live = adjoint(self._conditions.as_node(self._conditions.test(region)))
        if isinstance(live, blocks.Place | blocks.Scatter):
            live = self._graph.add(blocks.Accumulate(live.where, (live,), live.shape))
        return self._everywhere.branch(live, True)

    def _propagate(self, node: Node) -> None:
        if isinstance(node, graph.Group) or self._graph.is_static(node):
            return
        self._domain = self._arrays.shape(node)
        if acts_on_each_element(node):
            super()._propagate(node)
        elif isinstance(node, blocks.Repeat):
            self._through_repeat(node)
        elif isinstance(node, Call) and node.op.kind is not Kind.FUSED:
            self._through_fold(node)
        elif node in self._arrived and isinstance(node, blocks.Inlined):
            self._through_inlined(node)
        elif node in self._arrived and isinstance(node, blocks.Shaped):
            cotangent = self._cotangent(node)
            stays = self._test_shape(cotangent.region) == ()
            for operand, adjoint in self._adjoints(node):
                self._send(operand, cotangent, adjoint, stays)

    def _adjoints(self, node: blocks.Shaped) -> list[tuple[Node, Adjoint]]:
        arrays, (source, *indices) = self._arrays, node.operands

        def scattered(value: Node) -> Node:
            operands = (arrays.broadcast(value, node.shape), *indices)
            kind = blocks.WindowScatter if isinstance(node, blocks.WindowGather) else blocks.Scatter
            return self._graph.add(kind(node.where, operands, arrays.shape(source)))

        def part(value: Node, shape: Shape, axis: int, start: Size) -> Node:
            picks = [Pick(each, start if each == axis else 0) for each in range(len(shape))]
            return arrays.view(arrays.broadcast(value, node.shape), shape, picks)

        if isinstance(node, blocks.View):
            return [(source, partial(self._unviewed, node))]
        if isinstance(node, blocks.Total):
            return [(source, partial(arrays.broadcast, shape=arrays.shape(source)))]
        if isinstance(node, blocks.Gather):
            return [(source, scattered)]
        assert isinstance(node, blocks.Concat)
        found: list[tuple[Node, Adjoint]] = []
        start: Size = 0
        for operand in node.operands:
            shape = arrays.shape(operand)
            found.append((operand, partial(part, shape=shape, axis=node.axis, start=start)))
            start = start + shape[node.axis]
        return found

    def _unviewed(self, view: blocks.View, value: Node) -> Node:
        arrays, source = self._arrays, self._arrays.shape(view.operands[0])
        read = {pick.axis: axis for axis, pick in enumerate(view.picks)}
        kept = tuple(n if axis in read else 1 for axis, n in enumerate(view.shape))
        value = arrays.summed_to(value, view.shape, kept)
        for pick, length in zip(view.picks, source, strict=True):
            count = 1 if pick.axis is None else kept[pick.axis]
            if count != length or (pick.start, pick.step) not in ((0, 1), (length - 1, -1)):
                return self._graph.add(blocks.Place(view.where, (value,), source, view.picks))
        inverse = [
            view.picks[read[axis]]._replace(axis=read[axis]) if axis in read else Pick(None)
            for axis in range(len(kept))
        ]
        return arrays.view(value, source, inverse)

    def _through_fold(self, call: Call) -> None:
        arrays, outputs = self._arrays, list[Node]([call])
        if (count := len(call.op.results)) > 1:
            outputs = [self._graph.add(Item(call.where, (call,), i)) for i in range(count)]
        shape = arrays.shape(call)
        for output in filter(self._arrived.__contains__, outputs):
            gradient, region = self._cotangent(output)
            if call.op.kind is Kind.SCAN and self._test_shape(region):
                gradient = self._masked(Cotangent(gradient, region), self._everywhere)
                rows = tuple(1 if a in fold_axes(call) else n for a, n in enumerate(shape))
                region = self._moved(region, partial(arrays.summed_to, domain=shape, shape=rows))
            grads = [
                arrays.broadcast(
                    arrays.cast(gradient if each is output else self._zero, arrays.dtype(each)),
                    shape,
                )
                for each in outputs
            ]
            values = {"grad": self._scope.bundle(grads), "result": self._scope.bundle(outputs)}
            given = dict(zip(call.op.positions, call.operands, strict=True))
            for name, term in self._formula_terms(call, given | values):
                self._domain = arrays.shape(given[name])
                self._contribute(given[name], term, region)

    def _through_inlined(self, node: blocks.Inlined) -> None:
        """Its formulas see one block, and are then taken over any stack of them."""
        arrays, call = self._arrays, node.operands[0]
        assert isinstance(call, Call) and call.op.core
        (gradient, region), shape = self._cotangent(node), arrays.shape(node)
        stack = shape[: len(shape) - len(call.op.core.results[0])]
        if is_partly_live := bool(self._test_shape(region)):
            gradient = self._masked(Cotangent(gradient, region), self._everywhere)
        gradient = arrays.broadcast(arrays.cast(gradient, arrays.dtype(node)), shape)
        given = dict(zip(call.op.positions, call.operands, strict=True))
        wholes = {p.name: given[p.name] for p in call.op.tensors}
        one, stacks = one_block_of(arrays, stack, wholes | {"grad": gradient, "result": node})
        variables = given | one | bound_dimensions(self._expansion, call, given | one)

        def in_any_element(rank: int, is_live: Node) -> Node:
            found = arrays.summed_to(is_live, shape, stack + (1,) * (len(shape) - len(stack)))
            return arrays.reshaped(found, stack + (1,) * rank) or found

        for name, term in self._formula_terms(call, variables):
            core = arrays.shape(one[name])
            if stack:
                (term,) = stacked(arrays, stack, [arrays.broadcast(term, core)], stacks)
            adjoint = partial(in_any_element, len(core) if stack else 0)
            live = self._moved(region, adjoint) if is_partly_live else region
            self._domain = arrays.shape(given[name])
            self._contribute(given[name], term, live)

    def _formula_terms(
        self, call: Call, variables: Mapping[str, Node]
    ) -> Iterator[tuple[str, Node]]:
        """The gradient of each argument that needs one, by the callee's written backward."""
        op = call.op
        for name, operand in zip(op.positions, call.operands, strict=True):
            if name in op.backward.unimplemented and self._is_active(operand):
                raise NoFusedGradientError(f"{op.name}, which has no gradient for '{name}'")
            if not op.backward.covers(name) or not self._is_active(operand):
                continue
            if name in op.backward.automatic:
                raise NoFusedGradientError(f"{op.name}, whose own backward is auto")
            text = op.backward.formulas[name]
            try:
                term = self._expansion.of_callee(call, text, variables)
            except SpecError as error:  # any mistake in it is reported with its own op
                raise NoFusedGradientError(f"the backward of {op.name} ({error.message})") from None
            yield name, self._expansion.number(term)
