"""Carrying the gradient of a fold's state from the end of the axis to its start.

Parts that feed each other are solved together, after those that they are fed by. A gradient has a
mask beside it, which is carried in the same way, so that a branch not taken adds nothing.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.graph import Node, is_number
from opforge_codegen.passes.fold_adjoints.expressions import Expressions, Mask
from opforge_codegen.passes.fold_adjoints.stages import Pullback, Values

Edges = Mapping[int, Mapping[int, Pullback]]  # by the part of the output, then that of the input


class Cotangent(NamedTuple):
    value: Node  # 0 where it isn't live
    live: Mask


def pulled_back(
    make: Expressions, terms: Sequence[tuple[Pullback, Cotangent]], values: Values
) -> Cotangent:
    """The sum of what these outputs send to one input."""
    sent = [
        make.masked(pullback.of(grad, values), pullback.is_identity or live)
        for pullback, (grad, live) in terms
    ]
    masks = [make.all_of(pullback.support(values), live) for pullback, (_, live) in terms]
    return Cotangent(make.total(sent), make.any_of(*masks))


def _groups(edges: Edges) -> Iterator[list[int]]:
    """The strongly connected components, each after those with an edge into it."""
    reached = {part: {part} for part in edges}
    for _ in edges:
        for found in reached.values():
            found.update(*[edges[part] for part in found])
    for part in sorted(edges, key=lambda part: -len(reached[part])):
        group = sorted(other for other in edges if reached[other] == reached[part])
        if part == group[0]:
            yield group


class Recurrences:
    """`values` has the states before each step, and the elements after it."""

    def __init__(
        self, make: Expressions, shape: Node, axis: Node, types: Sequence[DType], values: Values
    ) -> None:
        self._make = make
        self._shape = shape
        self._axis = axis
        self._steps = make.named("steps", make.helper("steps", shape, axis))
        self._types = types
        self._values = values

    def states(self, seeds: Mapping[int, Cotangent], edges: Edges) -> dict[int, Cotangent]:
        """`seeds` come from `finish`, and `edges` lead from `combine` to its left side."""
        make, solved = self._make, dict[int, Cotangent]()
        for group in _groups(edges):
            terms = []
            for part in group:
                later = self._through_step(solved, edges, part)
                seed = seeds.get(part, Cotangent(make.zero, False))
                value = make.total([seed.value, self._to_left(later.value)])
                live = later.live if isinstance(later.live, bool) else self._to_left(later.live)
                terms.append(Cotangent(value, make.any_of(seed.live, live)))
            masks = self._masks(group, edges, [term.live for term in terms])
            values = self._gradients(group, edges, [term.value for term in terms], masks)
            solved |= zip(group, map(Cotangent, values, masks), strict=True)
        return solved

    def element(self, states: Mapping[int, Cotangent], edges: Edges, part: int) -> Cotangent:
        """`edges` lead to the right side. The first element is the first state."""
        make = self._make
        own, later = states.get(part), self._through_step(states, edges, part)
        if own and later == self._after_steps(own):
            return own
        value = self._join(own.value if own else make.zero, later.value)
        first = own.live if own else False
        if isinstance(later.live, bool) and isinstance(first, bool):
            return Cotangent(value, first or later.live)
        head, rest = (make.constant(m) if isinstance(m, bool) else m for m in (first, later.live))
        return Cotangent(value, self._join(head, rest))

    def _join(self, whole: Node, rest: Node) -> Node:
        make, axis, steps = self._make, self._axis, self._make.spread(rest, self._steps)
        if is_number(whole, 0):
            return rest if is_number(rest, 0) else make.helper("to_right", steps, self._shape, axis)
        return make.helper("join", make.helper("first", self._spread(whole), axis), steps, axis)

    def _to_left(self, steps: Node) -> Node:
        if is_number(steps, 0):
            return steps
        steps = self._make.spread(steps, self._steps)
        return self._make.helper("to_left", steps, self._shape, self._axis)

    def _mask_after_steps(self, mask: Mask) -> Mask:
        if isinstance(mask, bool):
            return mask
        return self._make.helper("after_steps", self._spread(mask), self._axis)

    def _after_steps(self, cotangent: Cotangent) -> Cotangent:
        value = self._make.helper("after_steps", cotangent.value, self._axis)
        return Cotangent(value, self._mask_after_steps(cotangent.live))

    def _spread(self, node: Node) -> Node:
        return self._make.spread(node, self._shape)

    def _through_step(self, states: Mapping[int, Cotangent], edges: Edges, part: int) -> Cotangent:
        terms = [(edges[i][part], self._after_steps(states[i])) for i in states if part in edges[i]]
        return pulled_back(self._make, terms, self._values)

    def _masks(self, group: list[int], edges: Edges, terms: list[Mask]) -> list[Mask]:
        """The paths that lead to each position are counted."""
        make, one = self._make, self._make.constant(1)
        supports = {
            (row, column): edges[output][part].support(self._values)
            for row, part in enumerate(group)
            for column, output in enumerate(group)
            if part in edges[output]
        }
        if not supports or all(term is True for term in terms):
            return terms
        if True in terms and all(support is True for support in supports.values()):
            return [True] * len(group)
        counts = self._solve(
            lambda row, column: make.masked(one, supports.get((row, column), False)),
            [make.masked(one, term) for term in terms],
        )
        return [make.operate("!=", count, make.zero) for count in counts]

    def _gradients(
        self, group: list[int], edges: Edges, terms: list[Node], masks: list[Mask]
    ) -> list[Node]:
        make, own = self._make, edges[group[0]].get(group[0])
        is_scalar = len(group) == 1 and (not own or own.is_complex_linear)
        unknowns: list[tuple[int, str | None]] = [
            (index, half)
            for index, part in enumerate(group)
            for half in (
                (None,) if is_scalar or self._types[part].category == "real" else ("real", "imag")
            )
        ]

        def half_of(node: Node, half: str | None) -> Node:
            return make.helper(half, node) if half and not is_number(node, 0) else node

        def slope(row: int, column: int) -> Node:
            (index, half), (source, unit) = unknowns[row], unknowns[column]
            if (pullback := edges[group[source]].get(group[index])) is None:
                return make.zero
            value = pullback.of(make.constant(1j if unit == "imag" else 1), self._values)
            live = pullback.is_identity or self._mask_after_steps(masks[source])
            return make.masked(half_of(value, half), live)

        found = iter(self._solve(slope, [half_of(terms[index], half) for index, half in unknowns]))
        return [
            make.helper("complex", next(found), next(found)) if half else next(found)
            for _, half in unknowns
            if half != "imag"
        ]

    def _solve(self, slope: Callable[[int, int], Node], terms: list[Node]) -> list[Node]:
        make, axis, places = self._make, self._axis, range(len(terms))
        terms = list(map(self._spread, terms))
        if len(terms) == 1:
            if is_number(only := slope(0, 0), 0):
                return terms
            if is_number(only, 1):
                return [make.helper("add_back", terms[0], axis)]
            return [make.helper("carry_back", self._to_left(only), terms[0], axis)]

        def matrix(rows: list[list[Node]]) -> Node:
            return make.helper(
                "matrix", make.group(make.helper("row", make.group(r)) for r in rows)
            )

        a = matrix([[self._spread(self._to_left(slope(r, c))) for c in places] for r in places])
        column = make.helper("carry_matrices_back", a, matrix([[term] for term in terms]), axis)
        return [make.helper("entry", column, make.constant(place)) for place in places]
