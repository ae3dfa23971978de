"""Elementwise kernels and casts, in one launch."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from opforge_core._devices.gpu import walks
from opforge_core._devices.gpu.programs import Programs
from opforge_core._devices.gpu.sources import (
    WIDEST_LOAD,
    Code,
    Printer,
    Source,
    group_width,
    operands_of,
)
from opforge_core._devices.gpu.walks import Axis
from opforge_core._devices.interface import Kernel, View
from opforge_core._devices.libraries import Entry, Names, OpLibrary, name_of
from opforge_core._dtypes import converted

_MOST_BLOCKS = 8192  # so that work on parameters alone, which a thread does once, is spread thin


class Elementwise(NamedTuple):
    entry: Entry
    stored: Names

    @property
    def width(self) -> int:
        arrays = (dtype for i, dtype in enumerate(self.stored) if i not in self.entry.singles)
        return group_width(arrays, self.entry.weight)

    def source(self, printer: Printer) -> Source:
        entry, operands = self.entry, operands_of(self.stored)
        count = len(entry.inputs)
        codes = [
            Code(f"single{i}" if i in entry.singles else f"group{i}.at[i]", dtype)
            for i, dtype in operands
        ]
        deferring = "stored &= ~(1 << i);" if entry.may_defer else ""
        return printer.source(
            entry.name,
            "elementwise",
            computing=printer.call(entry, codes[:count], codes[count:], deferring),
            operands=operands,
            inputs=operands[:count],
            outputs=operands[count:],
            singles=[operands[i] for i in entry.singles],
            width=self.width,
            may_defer=entry.may_defer,
        )


class _Moves(NamedTuple):
    def source(self, printer: Printer) -> Source:
        return printer.source("moves", "moves")


def launch(programs: Programs, kernel: Kernel, views: Sequence[View]) -> None:
    library = kernel.library
    assert isinstance(library, OpLibrary)
    if (places := _launch(programs, library, library.entries[kernel.name], views)) is not None:
        _redo_on_host(programs, kernel, views, places)


def copy(programs: Programs, source: View, target: View) -> None:
    if math.prod(target.shape):
        entry = programs.casts.entries[f"{source.dtype.name}_to_{target.dtype.name}"]
        _launch(programs, programs.casts, entry, [source, target])


class _Plan(NamedTuple):
    variant: Elementwise
    inner: Axis
    grouped: Sequence[Axis]
    groups: int
    wide: int
    words: Sequence[int]  # those after the offsets


@lru_cache(maxsize=1024)
def _planned(entry: Entry, views: tuple[View, ...]) -> _Plan:
    """It costs more than a launch does. The views have no buffers, and offsets below 16."""
    if any(any(views[i].strides) for i in entry.singles):
        entry = entry._replace(singles=())
    variant = Elementwise(entry, tuple([name_of(view.dtype) for view in views]))
    unordered = walks.axes_of(views, range(len(views[0].shape)))
    inner, *outer = walks.merged(sorted(unordered, key=lambda a: abs(a.strides[-1])), len(views))
    grouped = walks.in_groups([inner, *outer], variant.width)
    groups = math.prod(axis.length for axis in grouped)
    wide = walks.wide_mask(views, inner, outer, variant.width)
    return _Plan(variant, inner, grouped, groups, wide, [*inner.strides, *walks.words_of(grouped)])


def _launch(
    programs: Programs, library: OpLibrary, entry: Entry, views: Sequence[View]
) -> npt.NDArray[np.int64] | None:
    """The places of the elements that it deferred, if there are any."""
    layouts = tuple([View(None, view.offset % WIDEST_LOAD, *view[2:]) for view in views])
    variant, inner, grouped, groups, wide, words = _planned(entry, layouts)
    table = [groups, inner.length, wide, *[view.offset for view in views], *words]
    threads = walks.block_size(groups, programs.backend.threads)
    grid = min(walks.ceil_div(groups, threads), _MOST_BLOCKS), threads
    buffers = [view.buffer for view in views]
    if not entry.may_defer:
        programs.run(library, variant, grid, buffers, table)
        return None
    masks, flag = programs.backend.allocate(2 * groups), programs.lowered_flag()
    programs.run(library, variant, grid, [*buffers, masks, flag], table)
    if not programs.is_raised(flag):
        return None
    return _places(programs.downloaded(masks, groups, np.uint16), grouped, inner, variant.width)


def _places(
    masks: npt.NDArray[np.uint16], grouped: Sequence[Axis], inner: Axis, width: int
) -> npt.NDArray[np.int64]:
    """For each view, the offsets from its start of the elements whose bits are set."""
    groups = np.flatnonzero(masks)
    which, bits = np.nonzero(masks[groups, None] >> np.arange(width) & 1)
    rest, places = groups[which], np.outer(inner.strides, bits)
    for axis in grouped:
        rest, along = np.divmod(rest, axis.length)
        places += np.outer(axis.strides[:-1], along)
    return places


def _redo_on_host(
    programs: Programs, kernel: Kernel, views: Sequence[View], places: npt.NDArray[np.int64]
) -> None:
    """The kernel wrote nothing for these elements, so their inputs stand even if it is in place."""
    count, inputs, threads = places.shape[1], len(kernel.inputs), programs.backend.threads

    def move(source: Any, target: Any, size: int, *offsets: npt.NDArray[np.int64]) -> None:
        buffers = source, target, programs.uploaded(np.stack(offsets, -1))
        grid = walks.ceil_div(count, threads), threads
        programs.run(programs.casts, _Moves(), grid, buffers, [count, size])

    arrays = []
    for view, own in zip(views[:inputs], places, strict=False):
        size = view.dtype.itemsize
        packed = programs.backend.allocate(count * size)
        move(view.buffer, packed, size, view.offset + own, np.arange(count) * size)
        arrays.append(programs.downloaded(packed, count, view.dtype))
    results = kernel.on_arrays(*arrays)
    results = results if kernel.outputs[1:] else [results]
    for view, own, result in zip(views[inputs:], places[inputs:], results, strict=True):
        size = view.dtype.itemsize
        packed = programs.uploaded(converted(result, view.dtype))
        move(packed, view.buffer, size, np.arange(count) * size, view.offset + own)
