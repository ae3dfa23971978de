"""Reductions in at most two launches, and scans in the tree that `cpu` uses.

A row is all that folds together, and is a team's work: from one thread to a block. A long row is
cut into parts, each with a team of its own.
"""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from opforge_core._devices.gpu import walks
from opforge_core._devices.gpu.programs import Programs
from opforge_core._devices.gpu.sources import (
    Code,
    Printer,
    Source,
    group_width,
    itemsize,
    operands_of,
    stored_type,
)
from opforge_core._devices.gpu.walks import WARP, Axis, ceil_div, power_of_two
from opforge_core._devices.interface import View
from opforge_core._devices.libraries import Entry, Names, OpLibrary

Dims = tuple[int, ...]

_REDUCTION_WORDS = 12  # that its table starts with
LARGEST_STATE = 96  # bytes, so that a block's fit in the least shared memory that OpenCL allows
_MOST_GROUP_BYTES = 64  # of states, which are in registers
_ENOUGH_BLOCKS = 2048  # to fill a large GPU twice over
_FEWEST_GROUPS, _MOST_GROUPS = 4, 255  # for a thread. Its tree holds that many small states.


def folding_width(dtypes: Sequence[str], weight: int, state_bytes: int) -> int:
    """Of a group whose elements each become a state."""
    width = group_width(dtypes, weight)
    while width > 1 and width * state_bytes > _MOST_GROUP_BYTES:
        width //= 2
    return min(width, 8)


class Fold(NamedTuple):
    kind: str
    element: Entry | None
    combine: Entry
    finish: Entry | None
    tensors: Names
    scalars: Names
    results: Names

    @property
    def state_bytes(self) -> int:
        """With room for any padding."""
        sizes = list(map(itemsize, self.combine.outputs))
        return max(4, len(sizes) * max(sizes))

    @property
    def _stages(self) -> list[Entry]:
        return list(filter(None, (self.element, self.combine, self.finish)))

    @property
    def is_possible(self) -> bool:
        return self.state_bytes <= LARGEST_STATE and not any(s.may_defer for s in self._stages)

    @property
    def width(self) -> int:
        weight = sum(stage.weight for stage in self._stages) + self.combine.weight
        dtypes = self.tensors + self.results * (self.kind == "scan")
        return folding_width(dtypes, weight, self.state_bytes)

    def source(self, printer: Printer) -> Source:
        operands, width = operands_of(self.tensors + self.scalars + self.results), self.width
        first_scalar, first_result = len(self.tensors), len(self.tensors + self.scalars)
        is_scan, results = self.kind == "scan", operands[first_result:]

        def state(name: str) -> list[Code]:
            return [Code(f"{name}.part{i}", dtype) for i, dtype in enumerate(self.combine.outputs)]

        tensors = [Code(f"group{i}.at[i]", dtype) for i, dtype in operands[:first_scalar]]
        scalars = [Code(f"single{i}", dtype) for i, dtype in operands[first_scalar:first_result]]
        if self.element:
            given = [*tensors, *scalars, Code("position + i * position_step", "int64")]
            making = printer.call(self.element, given[: len(self.element.inputs)], state("own[i]"))
        else:
            making = printer.assignment(state("own[i]"), tensors)
        targets = [
            Code(f"group{x.number}.at[i]" if is_scan else x.element(), x.dtype) for x in results
        ]
        total = state("own[i]" if is_scan else "total")
        if self.finish:
            given = [*total, *([] if is_scan else [Code("count", "int64")]), *scalars]
            finishing = printer.call(self.finish, given[: len(self.finish.inputs)], targets)
        else:
            finishing = printer.assignment(targets, total[:1])
        # Neighbouring runs within a group, as the start of each and their length.
        runs = [(i, n) for n in (1, 2, 4) if n < width for i in range(0, width, 2 * n)]
        fold = SimpleNamespace(
            width=width,
            tensors=operands[:first_scalar],
            scalars=operands[first_scalar:first_result],
            results=results,
            part_types=list(map(stored_type, self.combine.outputs)),
            making=making,
            combining=printer.call(self.combine, state("left") + state("right"), state("left")),
            finishing=finishing,
            pairs=[(i, i + n) for i, n in runs],
            pairs_up=[(i + n - 1, i + 2 * n - 1) for i, n in runs],
            pairs_down=[((n & (n - 1)) - 1, n - 1) for n in range(1, width)],
        )
        label = self.combine.name.replace("_combine", "")
        return printer.source(label, self.kind, fold=fold, operands=operands)


class _Teams(NamedTuple):
    lanes: int  # in each
    is_across: bool  # neighbouring threads take neighbouring rows


class Folding:
    """One call. Its views have one shape, where a reduction's results repeat along the row."""

    def __init__(
        self, programs: Programs, library: OpLibrary, fold: Fold, views: Sequence[View], axes: Dims
    ) -> None:
        self._programs, self._library, self._fold, self._views = programs, library, fold, views
        self._axes, self._width = axes, fold.width
        others = (axis for axis in range(len(views[0].shape)) if axis not in axes)
        self._kept = walks.merged(
            sorted(walks.axes_of(views, others), key=walks.nearness), len(views)
        )
        self._rows = math.prod(axis.length for axis in self._kept)

    def run(self) -> None:
        if self._fold.kind == "scan":
            self._scan(walks.axes_of(self._views, self._axes)[0], None)
        else:
            self._reduce(self._folded_axes(), None)

    def _folded_axes(self) -> list[Axis]:
        """With a cursor for each tensor, and then one for the position."""
        fold, found = self._fold, []
        taken = len(fold.element.inputs) if fold.element else 0
        position = int(taken > len(fold.tensors + fold.scalars))  # 0 lets more axes merge
        for length, strides in walks.axes_of(self._views[: len(fold.tensors)], self._axes[::-1]):
            found.append(Axis(length, (*strides, position)))
            position *= length
        return walks.merged(sorted(found, key=walks.nearness), len(fold.tensors) + 1)

    def _teams(self, inner: Axis, wanted: int, is_nested: bool) -> _Teams:
        """Neighbouring threads should read neighbouring memory."""
        is_across = not is_nested and 0 < walks.nearness(self._kept[0]) < walks.nearness(inner)
        side_by_side = min(power_of_two(self._rows), WARP) if is_across else 1
        most = max(2, self._programs.backend.threads // side_by_side)
        return _Teams(min(power_of_two(wanted), most), is_across)

    def _states(self, parts: int) -> Any:
        return self._programs.backend.allocate(self._rows * parts * self._fold.state_bytes)

    def _launch(
        self, teams: _Teams, parts: int, states: Any, totals: Any, words: Dims, rest: Dims
    ) -> None:
        """`words` go before the views' offsets in the table, and `rest` after them."""
        programs, buffers = self._programs, [view.buffer for view in self._views]
        threads = walks.block_size(self._rows * teams.lanes, programs.backend.threads)
        grid = ceil_div(self._rows * teams.lanes, threads) * parts, threads
        table = [self._rows, parts, *teams, states is not None, *words]
        table += [*(view.offset for view in self._views), *rest]
        buffers += [buffers[0] if each is None else each for each in (states, totals)]
        programs.run(self._library, self._fold, grid, buffers, table)

    def _reduce(self, folded: Sequence[Axis], states: Any) -> None:
        """Of the tensors, or else of the states that the first launch left."""
        views, inner, tensors = self._views, folded[0], len(self._fold.tensors)
        grouped = walks.in_groups(folded, self._width)
        groups = math.prod(axis.length for axis in grouped)
        teams = self._teams(inner, ceil_div(groups, _FEWEST_GROUPS), states is not None)
        blocks = ceil_div(self._rows * teams.lanes, self._programs.backend.threads)
        each = ceil_div(groups, teams.lanes * ceil_div(_ENOUGH_BLOCKS, blocks))
        part_groups = teams.lanes * min(max(each, 4 * _FEWEST_GROUPS), _MOST_GROUPS)
        part_groups = part_groups if states is None else groups
        parts = ceil_div(groups, part_groups)
        totals = self._states(parts) if parts > 1 else None

        wide = walks.wide_mask(views[:tensors], inner, [*folded[1:], *self._kept], self._width)
        count = math.prod(views[0].shape[axis] for axis in self._axes)
        steps = *inner.strides[:tensors], *[0] * (len(views) - tensors)
        rest = *steps, *walks.words_of(self._kept)
        folded_walk = _REDUCTION_WORDS + len(views) + len(rest)
        words = inner.length, wide, groups, part_groups, count, inner.strides[-1], folded_walk
        self._launch(teams, parts, states, totals, words, (*rest, *walks.words_of(grouped)))
        if parts > 1:
            self._reduce([Axis(parts, (0,) * (tensors + 1))], totals)

    def _scan(self, axis: Axis, states: Any) -> None:
        """Of the tensors into the results, or else of some states in place."""
        teams = self._teams(axis, ceil_div(axis.length, self._width), states is not None)
        span = teams.lanes * self._width
        parts, whole_parts = ceil_div(axis.length, span), axis.length // span
        wide = walks.wide_mask(self._views, axis, self._kept, self._width)
        words, rest = (axis.length, wide, whole_parts), (*axis.strides, *walks.words_of(self._kept))
        totals = self._states(whole_parts) if parts > 1 else None
        if parts > 1:
            self._launch(teams, whole_parts, states, totals, (*words, True), rest)
        if whole_parts > 1:
            self._scan(Axis(whole_parts, (0,) * len(self._views)), totals)
        self._launch(teams, parts, states, totals, (*words, False), rest)
