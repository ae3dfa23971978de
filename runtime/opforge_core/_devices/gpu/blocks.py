"""The loop of an op with a signature, in one launch; and another for each gradient that is summed.

Such a gradient is deterministic: each team adds its own blocks in order, and `sum` adds the teams.
A few very long blocks are split among several teams each, with a launch for each pass.
"""

import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from opforge_core._devices.gpu import walks
from opforge_core._devices.gpu.folds import LARGEST_STATE, folding_width
from opforge_core._devices.gpu.programs import Programs
from opforge_core._devices.gpu.sources import (
    Code,
    Printer,
    Source,
    addition,
    operands_of,
    stored_type,
    value_type,
)
from opforge_core._devices.gpu.walks import ceil_div
from opforge_core._devices.interface import View
from opforge_core._devices.libraries import Loop, Names, OpLibrary

_MOST_BLOCKS, _MOST_LONE_THREADS = 2048, 2**18
_MOST_SPARE_BYTES = 2**27  # for all the teams' scratch and sums, unless one team needs more
_ELEMENTS_PER_THREAD = 4
_SHORTEST_SHARED_PASS = walks.WARP
_SHORTEST_PART, _FEWEST_PARTS = 2**15, 8  # fewer wouldn't pay for their launches
_ENOUGH_PARTS = 512  # of all the blocks together


class Blocks(NamedTuple):
    loop: Loop
    stored: Names
    has_team: bool
    is_split: bool = False

    @property
    def width(self) -> int:
        loop = self.loop
        dtypes = [self.stored[number] for number, own in loop.grouped if not own]
        return folding_width(dtypes or ["float32"], loop.weight, loop.state_bytes)

    def source(self, printer: Printer) -> Source:
        loop, operands, count = self.loop, operands_of(self.stored), len(self.loop.inputs)
        printer.texts += loop.sources
        loads, stores = [], []
        for x, dtype in zip(operands, loop.inputs, strict=False):
            loads.append((x, value_type(dtype), printer.cast(Code("element", x.dtype), dtype)))
        for x, dtype in zip(operands[count:], loop.outputs, strict=True):
            writing = printer.cast(Code("value", dtype), x.dtype)
            stores.append((x, stored_type(dtype), loop.is_gradient and addition(dtype), writing))
        return printer.source(
            loop.name.replace(".", "_"),
            "blocks",
            operands=operands,
            addresses=[f"blocks[{x.number}]" for x in operands],
            loads=loads,
            stores=stores,
            has_team=self.has_team,
            is_split=self.is_split,
            width=self.width,
            widths={number: own or self.width for number, own in loop.grouped},
            is_gradient=loop.is_gradient,
            loop_words=len(loop.words),
            state_words=ceil_div(loop.state_bytes, 4),
            declarations=loop.declarations,
            body=loop.body,
        )


def is_possible(loop: Loop) -> bool:
    return loop.state_bytes <= LARGEST_STATE


class BlockPlan:
    """For the calls of a loop that have these dimensions and parameters."""

    def __init__(
        self,
        programs: Programs,
        library: OpLibrary,
        loop: Loop,
        batch: Sequence[int],
        integers: Sequence[int],
        reals: Sequence[float],
    ) -> None:
        self._programs, self._library, self.loop, self._batch = programs, library, loop, batch
        self._rows = math.prod(batch)

        def counted(factor: int, *places: int) -> int:
            return factor * math.prod(integers[place] for place in places)

        self._scratch_bytes, self._words = 0, list[Any]()
        for kind, first, *rest in loop.words:
            if kind == "integer":
                self._words.append(integers[first])
            elif kind == "real":
                self._words += struct.unpack("q", struct.pack("d", reals[first]))
            elif kind == "scratch":
                self._words.append(self._scratch_bytes)
                self._scratch_bytes += ceil_div(first * counted(*rest), 16) * 16
            else:
                self._words.append((first, len(batch) + rest[0]))  # an operand's stride
        longest = max((counted(*each) for each in loop.passes), default=0)
        wanted = walks.block_size(ceil_div(longest, _ELEMENTS_PER_THREAD), programs.backend.threads)
        is_shared = programs.backend.shares_blocks and longest >= _SHORTEST_SHARED_PASS
        self._lanes = wanted if is_shared else 1
        parts = min(longest // _SHORTEST_PART, _ENOUGH_PARTS // max(self._rows, 1), self._lanes)
        self._parts = parts if loop.stages and parts >= _FEWEST_PARTS else 1

    def teams(self, sum_bytes: int) -> int:
        """Given the bytes of one team's sums."""
        affordable = _MOST_SPARE_BYTES // max(self._scratch_bytes + sum_bytes, 1)
        most = _MOST_BLOCKS if self._lanes > 1 else _MOST_LONE_THREADS
        return max(1, min(self._rows, most, affordable))

    def run(
        self, views: Sequence[View], stored: Names, teams: int, sum_bytes: Sequence[int]
    ) -> bool:
        """Whether an index was out of range.

        Each view has the batch's axes and then its core ones. Where `sum_bytes` isn't 0, it is the
        first team's sum, and the other teams' follow.
        """
        programs, loop, lanes = self._programs, self.loop, self._lanes
        axes = walks.axes_of(views, reversed(range(len(self._batch))))
        summed = sum(1 << i for i, nbytes in enumerate(sum_bytes) if nbytes)
        parts = self._parts if teams == self._rows else 1
        totals_bytes = ceil_div(parts * loop.state_bytes, 16) * 16 * (parts > 1)
        scratch_bytes = self._scratch_bytes + loop.stages * totals_bytes
        scratch = programs.backend.allocate(teams * scratch_bytes)
        start = [views[w[0]].strides[w[1]] if isinstance(w, tuple) else w for w in self._words]
        start += [self._rows, teams, scratch_bytes, summed, parts]
        rest = [self._scratch_bytes, totals_bytes, *(view.offset for view in views), *sum_bytes]
        rest += walks.words_of(walks.merged(axes, len(views)))
        threads = lanes if lanes > 1 else walks.block_size(teams, programs.backend.threads)
        flag = programs.index_flag() if loop.checks_indices else scratch
        grid = ceil_div(teams * parts * lanes, threads), threads
        buffers = [*(view.buffer for view in views), scratch, flag]
        variant, last = Blocks(loop, stored, lanes > 1, parts > 1), loop.stages + 1
        for stage in range(not summed, last + 1) if parts > 1 else [0]:
            programs.run(
                self._library, variant, grid, buffers, [*start, stage, stage == last, *rest]
            )
        return loop.checks_indices and programs.met_bad_index(flag)
