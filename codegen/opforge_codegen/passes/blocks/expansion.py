"""From an expression on whole tensors to the nodes of a block.

Composites, views and ops with a signature are put in, and so is an op's `fused` form if it has
one. What stays is elementwise work, folds, and the nodes of ir/blocks.py.
"""

from collections.abc import Mapping, Sequence

from opforge_codegen import limits
from opforge_codegen.diagnostics import Location, SpecError
from opforge_codegen.ir import blocks, dtypes, graph, lengths
from opforge_codegen.ir.blocks import Pick
from opforge_codegen.ir.graph import Call, Constant, Group, Node, Select
from opforge_codegen.ir.lengths import Shape, Size
from opforge_codegen.ir.model import CoreShape, Kind, Op, Role, Text
from opforge_codegen.passes.blocks import shape_functions
from opforge_codegen.passes.blocks.arrays import Arrays
from opforge_codegen.passes.blocks.indexing import indexed
from opforge_codegen.passes.blocks.statics import Statics
from opforge_codegen.passes.casts import cast_of
from opforge_codegen.passes.kernels import expression_for


class Expansion:
    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self._scope = arrays.scope
        self._graph = arrays.graph
        self._dimensions = arrays.dimensions
        self._statics = Statics(arrays)
        self._done: dict[Node, Node] = {}
        self._callers: list[Op] = [arrays.scope.op]

    def of_text(self, text: Text, key: str, variables: Mapping[str, Node], owner: Op) -> Node:
        self._done |= {node: node for each in variables.values() for node in graph.parts(each)}
        return self._visit(self._scope.resolve(text, key, variables, owner, on_blocks=True))

    def of_callee(self, call: Call, text: Text, variables: Mapping[str, Node]) -> Node:
        """A mistake in another pack's text is reported at the call."""
        op = call.op
        if op in self._callers[1:] or len(self._callers) > limits.CALL_DEPTH:
            chain = " -> ".join(each.name for each in (*self._callers, op))
            raise SpecError(call.where, f"kernels inline each other without end: {chain}")
        self._callers.append(op)
        try:
            return self.of_text(text, "auto", variables, op)
        except SpecError as error:
            if op.pack == self._callers[-2].pack:
                raise
            raise SpecError(call.where, f"{op.name}: {error.message}") from None
        finally:
            self._callers.pop()

    def number(self, node: Node) -> Node:
        """A dimension or parameter as a value of the kernel. A literal stays weak."""
        if isinstance(node, Constant) and isinstance(node.value, int | float | complex):
            return node
        is_static = self._graph.is_static(node)
        if isinstance(node, Group) or (is_static and self._dimensions.rank(node) is None):
            raise SpecError(node.where, "expected a number or an array here")
        return self.arrays.typed(node)

    def _visit(self, node: Node) -> Node:
        if node not in self._done:
            self._graph.spend(node.where)
            found = self._done[node] = self._expanded(node)
            self._done.setdefault(found, found)
            if node in self._graph.labels and found.operands:
                self._graph.labels.setdefault(found, self._graph.labels[node])
        return self._done[node]

    def _expanded(self, node: Node) -> Node:
        if isinstance(node, Select):
            return self._choice(node)
        if isinstance(node, graph.Variable | graph.Convert | blocks.Shaped | blocks.Inlined):
            return node  # a caller has expanded it
        operands = tuple(map(self._visit, node.operands))
        match node:
            case Constant(value=tuple() as items):
                return self._statics.node(items, node.where)
            case Constant() | graph.Setting() | graph.Limit() | Group() | graph.Slice():
                return self._graph.rebuild(node, operands)
            case graph.Query():
                return self._statics.query(node, *operands)
            case graph.ShapeCall():
                return self._statics.shape_call(node, operands)
            case graph.Operation():
                return self._operation(node, operands)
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
                return self._primitive(node, operands)
            case Call():
                return self._call(graph.with_operands(node, operands))
        raise SpecError(node.where, "this can't go in a kernel with a signature")

    def _choice(self, node: Select) -> Node:
        condition = self._visit(node.operands[0])
        if isinstance(condition, Constant):
            return self._visit(node.operands[1 if condition.value else 2])
        branches = [self._visit(branch) for branch in node.operands[1:]]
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
            if arrays.rank(n) == 1 and not isinstance(n, Constant)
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
            return self._statics.operation(node, operands)
        return self._visit(self._scope.resolver.operate(node.operator, node.where, *operands))

    def _subscript(self, node: Node, container: Node, key: Node) -> Node:
        if isinstance(container, Group) or self._graph.is_static(container):
            raise SpecError(node.where, "a computed index needs an array; make one with stack()")
        return indexed(self.arrays, container, graph.parts(key), node.where)

    def _primitive(self, node: graph.Primitive, operands: tuple[Node, ...]) -> Node:
        arrays, where, value = self.arrays, node.where, self._statics.value
        if node.name == "arange":
            length = self._dimensions.size(operands[0])
            shape = (max(length, 0) if isinstance(length, int) else length,)
            return self._graph.add(blocks.Arange(where, (), shape))
        if node.name in ("concat", "stack"):
            return self._joined(node, graph.parts(operands[0]), value(operands[1]))
        if node.name == "index":
            return indexed(arrays, operands[0], graph.parts(operands[1]), where)
        if node.name not in ("permute", "broadcast", "reshape"):
            raise SpecError(where, f"prim.{node.name} can't go here; put it in an elementwise op")
        array, setting = operands[0], value(operands[1])
        source = arrays.shape(array)
        if node.name == "permute" and sorted(setting) == list(range(len(source))):
            picks = [Pick(setting.index(axis)) for axis in range(len(source))]
            return arrays.view(array, tuple(source[axis] for axis in setting), picks)
        if node.name == "broadcast" and lengths.broadcast([source, setting]) == setting:
            return arrays.broadcast(array, setting)
        if node.name == "reshape" and (found := arrays.reshaped(array, setting)):
            return found
        limit = "; only axes of length 1 can come or go" if node.name == "reshape" else ""
        raise SpecError(where, f"cannot {node.name} the shape {source} to {setting}{limit}")

    def _joined(self, node: graph.Primitive, parts: Sequence[Node], axis: int) -> Node:
        arrays, where = self.arrays, node.where
        parts = [self.number(part) for part in parts if part.head() != "None"]
        if not parts:
            raise SpecError(where, "there is nothing to join")
        common = arrays.common_dtype(parts)
        parts, rank = [arrays.cast(part, common) for part in parts], len(arrays.shape(parts[0]))
        axis = self._axes(axis, rank + (node.name == "stack"), where)[0]
        if node.name == "stack":
            key = self._statics.node((*[slice(None)] * axis, None), where).operands
            parts = [indexed(arrays, part, key, where) for part in parts]
        shapes = list(map(arrays.shape, parts))
        if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
            raise SpecError(where, f"cannot join the shapes {', '.join(map(str, shapes))}")
        total: Size = 0
        for shape in shapes:
            problem = f"a part that is joined on line {where.resolve()[0] + 1} must not be cut off"
            self._dimensions.imply(self._dimensions.at_least(shape[axis], 0), problem, where)
            total = total + shape[axis]
        shape = (*shapes[0][:axis], total, *shapes[0][axis + 1 :])
        return self._graph.add(blocks.Concat(where, tuple(parts), shape, axis))

    def _axes(self, given: object, rank: int, where: Location) -> tuple[int, ...]:
        try:
            return shape_functions.axes(given, rank)
        except ValueError as error:
            raise SpecError(where, str(error)) from None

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
            return self._fold(call, given)
        if op.kind is Kind.FUSED:
            return self._with_signature(call, given)
        key = "fused" if "fused" in op.expressions else "kernel"
        if key not in op.expressions or "length" in op.expressions:
            raise SpecError(call.where, f"{op.name} can't go in a kernel with a signature")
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
            if compute.is_inexact and all(arrays.rank(operands[i]) < 2 for i in shared):
                for i in shared:
                    operands[i] = arrays.cast(operands[i], compute)
        for parameter in op.scalars:
            operands[op.positions[parameter.name]] = self._as_parameter(call, parameter.name)
        made = self._scope.resolver.call(op, call.where, operands, {})
        self._check(graph.parts(made)[0])
        return made

    def _as_parameter(self, call: Call, name: str) -> Node:
        node = call.operands[call.op.positions[name]]
        if any(isinstance(each, graph.Variable | blocks.Shaped) for each in graph.walk(node)):
            raise SpecError(call.where, f"'{name}' of {call.op.name} can't be a tensor")
        return self.number(node) if call.op.kind is Kind.ELEMENTWISE else node

    def _with_settings(self, call: Call) -> Node:
        if not (cast := cast_of(self._scope, call)):
            raise SpecError(call.where, f"{call.op.name} can't go in a kernel with a signature")
        converted = self.arrays.cast(self.number(cast[0]), cast[1])
        self._check(converted)
        return converted

    def _arguments(self, call: Call) -> dict[str, Node]:
        """As the dispatcher would hand them to the op's body."""
        op, arrays = call.op, self.arrays
        given = dict(zip(op.positions, call.operands, strict=True))
        tensors = [p for p in op.tensors if not p.is_list and given[p.name].head() != "None"]
        given |= {p.name: self.number(given[p.name]) for p in tensors}
        forced = (given[p.name] for p in op.settings if p.type == "dtype")
        if (name := next(map(self._statics.value, forced), None)) and name not in dtypes.BY_NAME:
            raise SpecError(call.where, f"{name!r} is no dtype")
        for parameter in tensors:
            compute = dtypes.BY_NAME[name].working if name else arrays.compute_dtype(call, given)
            node, wanted = given[parameter.name], parameter.dtype(compute)
            if arrays.rank(node) > wanted.rank and parameter.role is not Role.LIKE:
                raise SpecError(call.where, f"'{parameter.name}' of {op.name} must be {wanted}")
            given[parameter.name] = arrays.cast(node, wanted)
        shaped = (given[p.name] for p in tensors if p.role is not Role.INT)
        rank = max((len(arrays.shape(node)) for node in shaped), default=0)
        for parameter in (p for p in op.settings if given[p.name].head() != "None"):
            if parameter.type in ("axis", "axes", "ints", "shape"):
                value = self._statics.value(given[parameter.name])
                if parameter.type in ("axis", "axes"):
                    value = self._axes(value, rank, call.where)
                value = value if isinstance(value, tuple) else (value,)
                value = value[0] if parameter.type == "axis" else value
                given[parameter.name] = self._statics.node(value, call.where)
        return given

    def _fold(self, call: Call, given: dict[str, Node]) -> Node:
        op, arrays, where = call.op, self.arrays, call.where
        domain = arrays.common_shape([given[p.name] for p in op.tensors], where)
        given |= {p.name: arrays.broadcast(given[p.name], domain) for p in op.tensors}
        given |= {p.name: self._as_parameter(call, p.name) for p in op.scalars}
        settings = {p.name: self._statics.value(given[p.name]) for p in op.settings}
        flags = [settings.get(name, False) for name in ("keepdims", "include_initial")]
        if not all(isinstance(flag, bool) for flag in flags) or flags[1]:
            raise SpecError(where, "here keepdims is True or False, and include_initial False")
        axes = settings["axis"]
        fixed: dict[str, object] = {"axis": axes or 0}
        if op.kind is Kind.REDUCTION:
            axes = tuple(range(len(domain))) if axes is None else tuple(sorted(axes))
            fixed = {"axis": axes, "keepdims": True}
            if "start" not in op.expressions:
                problem = f"{op.name} needs at least one element"
                for axis in axes:
                    self._dimensions.imply(
                        self._dimensions.at_least(domain[axis], 1), problem, where
                    )
        elif axes is None and len(domain) != 1:
            raise SpecError(where, f"{op.name} needs an axis for {len(domain)} core dimensions")
        fixed |= {p.name: None for p in op.settings if p.type == "dtype"}
        given |= {name: self._graph.constant(where, value) for name, value in fixed.items()}
        made = self._scope.resolver.call(op, where, list(given.values()), {})
        if op.kind is Kind.SCAN or flags[0]:
            return made
        shape = tuple(n for axis, n in enumerate(domain) if axis not in axes)
        return self._scope.bundle(
            [arrays.reshaped(each, shape) or each for each in graph.parts(made)]
        )

    def bound_dimensions(self, call: Call, given: Mapping[str, Node]) -> dict[str, Node]:
        """What the callee's dimensions are in the caller's terms."""
        op, core = call.op, call.op.core
        assert core
        sizes = {
            p.name: self._dimensions.size(given[p.name])
            for p in op.settings
            if p.name in core.names
        }
        for parameter, names in zip(op.tensors, core.arguments, strict=True):
            shape = self.arrays.shape(given[parameter.name])
            if not _matches(names, shape, sizes):
                wanted = tuple(sizes.get(n, n) if isinstance(n, str) else n for n in names)
                raise SpecError(
                    call.where,
                    f"'{parameter.name}' of {op.name} must have the shape {wanted}, not {shape}",
                )
        if missing := [name for name in core.names if name not in sizes]:
            raise SpecError(
                call.where, f"no argument of {op.name} gives its dimension {missing[0]}"
            )
        return {name: self._dimensions.node(size) for name, size in sizes.items()}

    def _with_signature(self, call: Call, given: dict[str, Node]) -> Node:
        op, arrays = call.op, self.arrays
        assert op.core
        if op.core.takes_axis and self._statics.value(given["axis"]) not in (0, -1):
            raise SpecError(call.where, f"here {op.name} takes one row, so its axis is 0 or -1")
        variables = given | self.bound_dimensions(call, given)
        for text in op.requires:
            problem = f"{op.name} requires {' '.join(text.value.split())}"
            self._dimensions.imply(self.of_callee(call, text, variables), problem, call.where)
        compute = arrays.compute_dtype(call, given)
        body = self.of_callee(call, expression_for(op, "kernel", compute.category), variables)
        results = [
            arrays.cast(self.number(part), result.dtype(compute).working)
            for part, result in zip(graph.parts(body), op.results, strict=False)
        ]
        if all(p.name in op.backward.automatic for p in op.tensors if p.carries_gradient):
            return self._scope.bundle(results)
        if len(results) > 1:
            raise SpecError(
                call.where, f"{op.name} has several results, so it needs 'auto' to go here"
            )
        if op.core.takes_axis:
            given["axis"] = self._graph.constant(call.where, -1)
        made = self._scope.resolver.call(op, call.where, list(given.values()), {})
        return self._graph.add(blocks.Inlined(call.where, (made, results[0])))


def _matches(names: CoreShape, shape: Shape, sizes: dict[str, Size]) -> bool:
    if len(names) != len(shape):
        return False
    pairs = zip(names, shape, strict=True)
    return all(
        n == (name if isinstance(name, int) else sizes.setdefault(name, n)) for name, n in pairs
    )
