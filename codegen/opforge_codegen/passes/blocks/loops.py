"""A `for` or `while` in a kernel with a signature.

One whose body acts on each element of one shape stays a Loop, which is elementwise work like any
other. The rest become a Repeat, whose steps are for a whole block.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from opforge_codegen.diagnostics import SpecError
from opforge_codegen.ir import blocks, dtypes, graph, lengths, loops
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.graph import Constant, Item, Local, Loop, Node
from opforge_codegen.ir.lengths import Shape
from opforge_codegen.passes import invariance
from opforge_codegen.passes.blocks.arrays import Arrays, acts_on_each_element
from opforge_codegen.passes.loop_lowering import changed_type, check_condition

if TYPE_CHECKING:
    from opforge_codegen.passes.blocks.expansion import Expansion


_NO_INDEX = -(2**62)  # far enough from wrapping to be added to


class _Layout(NamedTuple):
    shape: Shape
    dtype: DType


class _Trial(NamedTuple):
    """The body, expanded for one guess at the variables' layouts."""

    variables: tuple[Local, ...]
    following: tuple[Node, ...]
    seen: dict[Node, list[Shape]]  # by each step of the text that isn't elementwise


def new_variable(arrays: Arrays, model: Local, shape: Shape, dtype: DType) -> Local:
    variable = arrays.graph.add(Local(model.where, (), model.name))
    arrays.declare(variable, shape, dtype)
    return variable


def closed(arrays: Arrays, loop: Loop) -> Loop:
    """All that is the same at each step of an open loop moves outside."""
    varying = _varying(loop)
    earlier = {node for node in graph.walk_all(loop.roots) if node not in varying}
    made = loops.closed(arrays.graph, loop, earlier)
    for variable, node in made.outside:
        if not variable.is_static:
            arrays.declare(variable, arrays.shape(node), arrays.dtype(node))
    return made


def _varying(loop: Loop) -> set[Node]:
    found: set[Node] = {loop.count, *loop.variables}
    for node in graph.walk_all(loop.roots):
        if not found.isdisjoint(node.operands):
            found.add(node)
    return found


def expanded_loop(expansion: "Expansion", loop: Loop, operands: Sequence[Node]) -> Node:
    """A tuple of the variables' last values."""
    return _LoopExpansion(expansion, loop, operands).items()


class _LoopExpansion:
    def __init__(self, expansion: "Expansion", loop: Loop, operands: Sequence[Node]) -> None:
        self._expansion = expansion
        self._arrays = arrays = expansion.arrays
        self._loop = loop
        carried = len(loop.body)
        self._given = dict[Node, Node](zip(loop.variables, operands, strict=True))
        self._is_weak = list(map(arrays.graph.is_static, operands[:carried]))
        self._starts = list(map(expansion.number, operands[:carried]))
        self._count = arrays.graph.add(graph.StepCount(loop.where, (), loop.count.name))
        arrays.declare(self._count, (), dtypes.INT64)

    def items(self) -> Node:
        arrays, loop = self._arrays, self._loop
        layouts, trial = self._settled()
        body = tuple(map(arrays.cast, trial.following, (each.dtype for each in layouts)))
        made = replace(loop, count=self._count, variables=trial.variables, body=body)
        shapes = [layout.shape for layout in layouts]
        steps = (node for node in _varying(made) if node.operands)
        is_elementwise = all(map(acts_on_each_element, steps))
        if shapes[0] and not is_elementwise:
            raise SpecError(
                loop.where,
                f"this loop reduces or indexes, so it must end for the whole block at once, but "
                f"its condition has the shape {shapes[0]}; use any(...) or all(...)",
            )
        if shapes[0] or (is_elementwise and len(set(shapes[1:])) == 1):
            made = self._on_each_element(made, layouts)
        else:
            made = self._on_blocks(made, layouts)
        items: list[Node] = [
            arrays.graph.add(Item(loop.where, (made,), i)) for i in range(len(body))
        ]
        if loop.gives_up and not made.gives_up:
            items = [self._undefined_if(items[0], item) for item in items]
        return arrays.graph.add(graph.Group(loop.where, tuple(items)))

    def _on_each_element(self, loop: Loop, layouts: Sequence[_Layout]) -> Loop:
        arrays = self._arrays
        shape = arrays.common_shape(loop.variables, loop.where)
        starts = [
            arrays.broadcast(arrays.cast(start, layout.dtype), shape)
            for start, layout in zip(self._starts[1:], layouts[1:], strict=True)
        ]
        return closed(arrays, replace(loop, operands=(self._starts[0], *starts)))

    def _on_blocks(self, loop: Loop, layouts: Sequence[_Layout]) -> Loop:
        arrays = self._arrays

        def fitted(nodes: Sequence[Node]) -> tuple[Node, ...]:
            pairs = zip(nodes, layouts, strict=True)
            return tuple(arrays.broadcast(arrays.cast(n, to.dtype), to.shape) for n, to in pairs)

        repeat = blocks.Repeat(
            loop.where,
            fitted(self._starts),
            loop.count,
            loop.variables,
            fitted(loop.body),
            loop.limit,
            gives_up=False,
            shapes=tuple(layout.shape for layout in layouts),
        )
        return closed(arrays, repeat)

    def _undefined_if(self, is_stuck: Node, item: Node) -> Node:
        """A float is multiplied by NaN, so that its gradient is NaN too. An int64 becomes an
        index that no axis has, and NaN where it meets a float."""
        arrays, where, dtype = self._arrays, self._loop.where, self._arrays.dtype(item)
        if dtype.is_inexact:
            nan = arrays.graph.constant(where, math.nan)
            undefined = arrays.scope.resolver.apply("*", item, nan, where=where)
        else:
            marks = {dtypes.BOOL: True, dtypes.INT64: _NO_INDEX}
            mark = arrays.graph.constant(where, marks.get(dtype, -1))
            undefined = arrays.cast(arrays.typed(mark), dtype)
        chosen = arrays.scope.resolver.select(where, is_stuck, undefined, item)
        if dtype is dtypes.INT64:
            arrays.undefined.add(chosen)
        return chosen

    def _settled(self) -> tuple[list[_Layout], _Trial]:
        """A variable's shape may grow, and a Python number takes the dtype of its next value."""
        arrays = self._arrays
        layouts = [_Layout(arrays.shape(start), arrays.dtype(start)) for start in self._starts]
        check_condition(self._loop, layouts[0].dtype)
        for position in self._products(layouts):
            floating = [*layouts]
            floating[position] = layouts[position]._replace(dtype=arrays.precision)
            with suppress(SpecError):  # the body needs an integer
                self._tried(floating)
                layouts = floating
        first = trial = self._tried(layouts)
        while (wider := list(map(self._widened, count(), layouts, trial.following))) != layouts:
            layouts = wider
            trial = self._tried(layouts)
            self._check_broadcasts(first, trial)
        for position, layout in enumerate(layouts):
            self._check_kept(position, layout, trial.following[position])
        return layouts, trial

    def _products(self, layouts: Sequence[_Layout]) -> list[int]:
        """The Python integers that the body multiplies, such as a factorial. They would wrap."""
        loop = self._loop
        multiplied = {
            node
            for position, root in enumerate(loop.body)
            for product in graph.walk(root)
            if graph.symbol_of(product) in ("*", "**")
            for node in graph.walk(product)
            if node is loop.variables[position]
        }
        return [
            position
            for position, layout in enumerate(layouts)
            if self._arrays.gives_only_floats and self._is_weak[position]
            if layout.dtype.category == "int" and loop.variables[position] in multiplied
        ]

    def _tried(self, layouts: Sequence[_Layout]) -> _Trial:
        arrays, loop, expansion = self._arrays, self._loop, self._expansion
        pairs = zip(loop.variables, layouts, strict=False)
        carried = {model: new_variable(arrays, model, *layout) for model, layout in pairs}
        given = self._given | carried | {loop.count: self._count}
        nodes = graph.walk_all(loop.body)
        copies = dict(zip(nodes, loops.substituted(arrays.graph, nodes, given), strict=True))
        following = tuple(expansion.number(expansion.visit(copies[root])) for root in loop.body)
        check_condition(loop, arrays.dtype(following[0]))
        seen = {
            node: [
                arrays.shape(part)
                for operand in copies[node].operands
                for part in graph.parts(expansion.visit(operand))
            ]
            for node in nodes
            if _sees_shapes(node) and expansion.has_visited(copies[node])
        }
        return _Trial(tuple(carried.values()), following, seen)

    def _widened(self, position: int, layout: _Layout, following: Node) -> _Layout:
        arrays = self._arrays
        shape = lengths.broadcast([layout.shape, arrays.shape(following)])
        if shape is None:
            raise self._changed_shape(position, layout, following)
        is_wider = self._is_weak[position] and arrays.rank(following) > layout.dtype.rank
        return _Layout(shape, arrays.dtype(following) if is_wider else layout.dtype)

    def _check_kept(self, position: int, layout: _Layout, following: Node) -> None:
        arrays = self._arrays
        if position and arrays.shape(following) != layout.shape:
            raise self._changed_shape(position, layout, following)
        rank, found = arrays.rank(following), arrays.dtype(following)
        may_be_lower = self._is_weak[position] or isinstance(following, Constant)
        if rank > layout.dtype.rank or (rank < layout.dtype.rank and not may_be_lower):
            variable = self._loop.variables[position]
            raise changed_type(variable, layout.dtype.category, found.category)

    def _changed_shape(self, position: int, layout: _Layout, following: Node) -> SpecError:
        variable = self._loop.variables[position]
        name = f"'{variable.name}'" if position else "the condition"
        return SpecError(
            variable.where,
            f"{name} has the shape {layout.shape} before a step, but "
            f"{self._arrays.shape(following)} after it; a loop variable keeps its shape",
        )

    def _check_broadcasts(self, first: _Trial, trial: _Trial) -> None:
        """`sum(v)` would count the copies of a `v` that was broadcast before the first step."""
        arrays = self._arrays
        for node, shapes in trial.seen.items():
            if first.seen.get(node, shapes) != shapes:
                read, sides = graph.walk(node), (first.variables, trial.variables)
                name, before, after = next(
                    (model.name, arrays.shape(old), arrays.shape(new))
                    for model, old, new in zip(self._loop.variables, *sides, strict=False)
                    if model in read and arrays.shape(old) != arrays.shape(new)
                )
                raise SpecError(
                    node.where,
                    f"'{name}' has the shape {before} at the first step and {after} later, which "
                    f"changes what this does; before the loop, multiply it by ones({after})",
                )


def _sees_shapes(node: Node) -> bool:
    is_plain = isinstance(node, graph.Group | graph.Item | graph.Operation) or not node.operands
    return not is_plain and not invariance.acts_on_each_element(node)
