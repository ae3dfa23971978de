"""From an expression on whole tensors to the nodes of a block.

Composites, views and ops with a signature are put in, and so is an op's `fused` form if it has
one. What stays is elementwise work, folds, and the nodes of ir/blocks.py.
"""

from collections.abc import Mapping, Sequence

from opforge_codegen import limits
from opforge_codegen.diagnostics import SpecError
from opforge_codegen.ir import blocks, dtypes, graph, lengths
from opforge_codegen.ir.dtypes import Rank
from opforge_codegen.ir.graph import Call, Constant, Group, Node, Select
from opforge_codegen.ir.lengths import Length
from opforge_codegen.ir.model import Kind, Op, Role, Text
from opforge_codegen.passes.blocks import layouts
from opforge_codegen.passes.blocks.arrays import Arrays
from opforge_codegen.passes.blocks.callees import called_with_signature
from opforge_codegen.passes.blocks.folds import called_fold
from opforge_codegen.passes.blocks.indexing import indexed
from opforge_codegen.passes.blocks.loops import expanded_loop
from opforge_codegen.passes.blocks.statics import Statics, UnfusableError, checked_axes
from opforge_codegen.passes.casts import cast_of
from opforge_codegen.passes.kernels import expression_for


class Expansion:
    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self._scope = arrays.scope
        self._graph = arrays.graph
        self._dimensions = arrays.dimensions
        self.statics = Statics(arrays)
        self._done: dict[Node, Node] = {}
        self._callers: list[Op] = [arrays.scope.op]
        self._inlining: set[Text] = set()

    def of_text(self, text: Text, key: str, variables: Mapping[str, Node], owner: Op) -> Node:
        self._done |= {node: node for each in variables.values() for node in graph.parts(each)}
        return self.visit(self._scope.resolve(text, key, variables, owner, on_blocks=True))

    def of_callee(self, call: Call, text: Text, variables: Mapping[str, Node]) -> Node:
        """A mistake in another pack's text is reported at the call."""
        op = call.op
        if text in self._inlining or len(self._callers) > limits.CALL_DEPTH:
            chain = " -> ".join(each.name for each in (*self._callers, op))
            raise SpecError(call.where, f"kernels inline each other without end: {chain}")
        self._callers.append(op)
        self._inlining.add(text)
        try:
            return self.of_text(text, "auto", variables, op)
        except SpecError as error:
            if op.pack == self._callers[-2].pack:
                raise
            if isinstance(error, UnfusableError):
                raise UnfusableError(call.where, op) from None
            lead = f"{op.name}: " if op.is_public else ""
            raise SpecError(call.where, lead + error.message) from None
        finally:
            self._callers.pop()
            self._inlining.remove(text)

    def number(self, node: Node) -> Node:
        """A dimension or parameter as a value of the kernel. A literal stays weak."""
        if isinstance(node, Constant) and isinstance(node.value, int | float | complex):
            return node
        is_static = self._graph.is_static(node)
        if isinstance(node, Group) or (is_static and self._dimensions.rank(node) is None):
            raise SpecError(node.where, "expected a number or an array here")
        return self.arrays.typed(node)

    def has_visited(self, node: Node) -> bool:
        """A branch that constants rule out is never expanded."""
        return node in self._done

    def visit(self, node: Node) -> Node:
        if node not in self._done:
            self._graph.spend(node.where)
            found = self._done[node] = self._expanded(node)
            for part in (found, *graph.parts(found)):
                self._done.setdefault(part, part)
            if node in self._graph.labels and found.operands:
                self._graph.labels.setdefault(found, self._graph.labels[node])
        return self._done[node]

    def _expanded(self, node: Node) -> Node:
        if isinstance(node, Select):
            return self._choice(node)
        if isinstance(node, graph.Convert) and node.name == "integer":
            return self._bound(node)
        if isinstance(node, graph.Variable | graph.Convert | blocks.Shaped | blocks.Inlined):
            return node  # a caller has expanded it
        operands = tuple(map(self.visit, node.operands))
        match node:
            case Constant(value=tuple() as items):
                return self.statics.node(items, node.where)
            case Constant() | graph.Setting() | graph.Limit() | Group() | graph.Slice():
                return self._graph.rebuild(node, operands)
            case graph.Query():
                return self.statics.query(node, *operands)
            case graph.ShapeCall():
                return self.statics.shape_call(node, operands)
            case graph.Operation():
                return self._operation(node, operands)
            case graph.Loop():
                return expanded_loop(self, node, operands)
            case graph.Item(index=index):
                return operands[0].operands[index]
            case graph.Subscript():
                return self._subscript(node, *operands)
            case graph.Unpacked(index=index, count=count):
                if self.arrays.shape(operands[0])[:1] != (count,):
                    shape = self.arrays.shape(operands[0])
                    raise SpecError(
                        node.where, f"cannot unpack the shape {shape} into {count} names"
                    )
                key = [self._graph.constant(node.where, index)]
                return indexed(self.arrays, operands[0], key, node.where)
            case graph.Primitive():
                return layouts.primitive(self, node, operands)
            case Call():
                return self._call(graph.with_operands(node, operands))
        raise SpecError(node.where, "this can't go in a kernel with a signature")

    def _bound(self, node: Node) -> Node:
        """Of a range."""
        bound = self.visit(node.operands[0])
        if self.arrays.rank(self.number(bound)) > Rank.INT:
            raise SpecError(node.where, 'range takes integers; use astype(..., "int64")')
        return bound if self._graph.is_static(bound) else self.arrays.cast(bound, dtypes.INT64)

    def _choice(self, node: Select) -> Node:
        condition = self.visit(node.operands[0])
        if isinstance(condition, Constant | Group):
            holds = condition.value if isinstance(condition, Constant) else condition.operands
            return self.visit(node.operands[1 if holds else 2])
        branches = [self.visit(branch) for branch in node.operands[1:]]
        if self._graph.are_static((condition, *branches)):
            return self._scope.resolver.select(node.where, condition, *branches)
        condition = self.number(condition)
        chosen = self._scope.resolver.select(node.where, condition, *self._beside(branches))
        self._check(chosen)
        return chosen

    def _check(self, node: Node) -> None:
        self.arrays.shape(node)
        self.arrays.rank(node)

    def _beside(self, nodes: Sequence[Node]) -> list[Node]:
        """An integer beside a float takes the float's precision."""
        arrays, nodes = self.arrays, list(map(self.number, nodes))
        if not (common := arrays.common_dtype(nodes)).is_inexact:
            return nodes
        return [
            arrays.cast(n, common.real)
            if arrays.rank(n) == Rank.INT and not isinstance(n, Constant)
            else n
            for n in nodes
        ]

    def _operation(self, node: graph.Operation, operands: tuple[Node, ...]) -> Node:
        are_numbers = all(self._dimensions.rank(operand) is not None for operand in operands)
        are_constant = all(isinstance(operand, Constant) for operand in operands)
        if node.operator.symbol in ("/", "**") and are_numbers and not are_constant:
            # As ops, since Python raises where they give an infinity.
            operands = tuple(self.arrays.cast(each, self.arrays.precision) for each in operands)
        if self._graph.are_static(operands):
            return self.statics.operation(node, operands)
        return self.visit(self._scope.resolver.operate(node.operator, node.where, *operands))

    def _subscript(self, node: Node, container: Node, key: Node) -> Node:
        if isinstance(container, Group) or self._graph.is_static(container):
            raise SpecError(node.where, "a computed index needs an array; make one with stack()")
        return indexed(self.arrays, container, graph.parts(key), node.where)

    def _call(self, call: Node) -> Node:
        """Of several results, a tuple."""
        assert isinstance(call, Call)
        op = call.op
        if op.operator == "[]":
            return self._subscript(call, *call.operands)
        if op.kind is Kind.ELEMENTWISE:
            return self._elementwise(call)
        given = self._arguments(call)
        if op.kind in (Kind.REDUCTION, Kind.SCAN) and "fused" not in op.expressions:
            return called_fold(self, call, given)
        if op.kind is Kind.FUSED:
            return called_with_signature(self, call, given)
        key = "fused" if "fused" in op.expressions else "kernel"
        if key not in op.expressions or "length" in op.expressions:
            raise UnfusableError(call.where, op)
        return self.of_callee(call, expression_for(op, key, "default"), given)

    def _elementwise(self, call: Call) -> Node:
        op, arrays = call.op, self.arrays
        if op.settings:
            return self._with_settings(call)
        operands = list(map(self.number, call.operands))
        shared = [i for i, p in enumerate(op.parameters) if p.carries_gradient]
        if any(result.rule != "bool" for result in op.results):
            for i, node in zip(shared, self._beside([operands[i] for i in shared]), strict=True):
                operands[i] = node
            compute = arrays.compute_dtype(call, dict(zip(op.positions, operands, strict=True)))
            if not compute.is_inexact and self._is_power_of_integers(call, operands):
                compute = arrays.precision
            if compute.is_inexact and all(arrays.rank(operands[i]) < Rank.REAL for i in shared):
                for i in shared:
                    operands[i] = arrays.cast(operands[i], compute)
        for parameter in op.scalars:
            operands[op.positions[parameter.name]] = self.as_parameter(call, parameter.name)
        made = self._scope.resolver.call(op, call.where, operands, {})
        self._check(graph.parts(made)[0])
        return made

    def _is_power_of_integers(self, call: Call, operands: Sequence[Node]) -> bool:
        """One that may be a fraction or overflow. A square or cube can still be an index."""
        is_small = isinstance(power := operands[-1], Constant) and power.value in range(5)
        return call.op.operator == "**" and self.arrays.gives_only_floats and not is_small

    def as_parameter(self, call: Call, name: str) -> Node:
        node = call.operands[call.op.positions[name]]
        if any(isinstance(each, graph.Variable | blocks.Shaped) for each in graph.walk(node)):
            raise SpecError(call.where, f"'{name}' of {call.op.name} can't be a tensor")
        return self.number(node) if call.op.kind is Kind.ELEMENTWISE else node

    def _with_settings(self, call: Call) -> Node:
        if any(parameter.type == "shape" for parameter in call.op.settings):
            return self._created(call)
        if not (cast := cast_of(self._scope, call)):
            raise UnfusableError(call.where, call.op)
        converted = self.arrays.cast(self.number(cast[0]), cast[1])
        self._check(converted)
        return converted

    def _created(self, call: Call) -> Node:
        """As by `ones(n)`, which has the op's own precision."""
        op, arrays, given = call.op, self.arrays, self._arguments(call)
        settings = {p.type: self.statics.value(given[p.name]) for p in op.settings}
        dtype = arrays.compute_dtype(call, given) if op.tensors else arrays.precision
        dtype = dtypes.BY_NAME[name].working if (name := settings.get("dtype")) else dtype
        operands = {p.name: given[p.name] for p in op.operands}
        value = self.number(
            self.of_callee(call, expression_for(op, "kernel", dtype.category), operands)
        )
        own, shape = arrays.shape(value), settings["shape"]
        if not all(isinstance(n, Length) or (type(n) is int and n >= 0) for n in shape):
            raise SpecError(call.where, f"{shape} is no shape")
        for length in shape:
            problem = f"the shape of {op.name} can't be negative"
            self._dimensions.imply(self._dimensions.at_least(length, 0), problem, call.where)
        if lengths.broadcast([own, shape]) != shape:
            raise SpecError(call.where, f"cannot broadcast the shape {own} to {shape}")
        return arrays.broadcast(arrays.cast(value, op.results[0].dtype(dtype).working), shape)

    def _arguments(self, call: Call) -> dict[str, Node]:
        """As the dispatcher would hand them to the op's body."""
        op, arrays = call.op, self.arrays
        given = dict(zip(op.positions, call.operands, strict=True))
        tensors = [p for p in op.tensors if not p.is_list and not graph.is_none(given[p.name])]
        given |= {p.name: self.number(given[p.name]) for p in tensors}
        forced = (given[p.name] for p in op.settings if p.type == "dtype")
        if (name := next(map(self.statics.value, forced), None)) and name not in dtypes.BY_NAME:
            raise SpecError(call.where, f"{name!r} is no dtype")
        if not name and (models := [given[p.name] for p in tensors if p.role is Role.LIKE]):
            name = arrays.common_dtype(models).name
            chosen = self._graph.constant(call.where, name)
            given |= {p.name: chosen for p in op.settings if p.type == "dtype"}
        for parameter in (p for p in tensors if p.role is not Role.LIKE):
            compute = dtypes.BY_NAME[name].working if name else arrays.compute_dtype(call, given)
            node, wanted = given[parameter.name], parameter.dtype(compute)
            if arrays.rank(node) > wanted.rank:
                raise SpecError(call.where, f"'{parameter.name}' of {op.name} must be {wanted}")
            given[parameter.name] = arrays.cast(node, wanted)
        shaped = (given[p.name] for p in tensors if p.role is not Role.INT)
        rank = max((len(arrays.shape(node)) for node in shaped), default=0)
        for parameter in (p for p in op.settings if not graph.is_none(given[p.name])):
            if parameter.type in ("axis", "axes", "ints", "shape"):
                value = self.statics.value(given[parameter.name])
                if parameter.type in ("axis", "axes"):
                    value = checked_axes(value, rank, call.where)
                value = value if isinstance(value, tuple) else (value,)
                value = value[0] if parameter.type == "axis" else value
                given[parameter.name] = self.statics.node(value, call.where)
        return given
