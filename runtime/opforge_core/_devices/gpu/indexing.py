"""Gathering and scattering along an axis. Each notes whether an index was out of range."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from opforge_core._devices.gpu import elementwise, walks
from opforge_core._devices.gpu.programs import Programs, Variant
from opforge_core._devices.gpu.sources import Code, Printer, Source, addition, operands_of
from opforge_core._devices.interface import View
from opforge_core._dtypes import kind_of, read_dtype, working_dtype

_ENOUGH_THREADS = 2**16


class _Gather(NamedTuple):
    dtype: str

    def source(self, printer: Printer) -> Source:
        operands = operands_of([self.dtype, "int64", self.dtype])
        return printer.source(f"gather_{self.dtype}", "gather", operands=operands)


class _Scatter(NamedTuple):
    dtype: str
    sum_dtype: str

    def source(self, printer: Printer) -> Source:
        operands = operands_of([self.dtype, "int64", self.sum_dtype])
        value = printer.cast(Code(operands[0].element(), self.dtype), self.sum_dtype)
        return printer.source(
            f"scatter_{self.dtype}",
            "scatter",
            operands=operands,
            value=value,
            adding=addition(self.sum_dtype),
        )


class _Spoil(NamedTuple):
    name: str = "spoil"  # variants are tuples, and two with no field would be equal

    def source(self, printer: Printer) -> Source:
        return printer.source(self.name, "spoil")


def spoil(programs: Programs, result: View, flag: Any) -> None:
    """Fills a result that has no gaps with NaN, if the flag is raised by then."""
    count, threads = math.prod(result.shape) * result.dtype.itemsize // 2, programs.backend.threads
    grid = walks.ceil_div(min(count, _ENOUGH_THREADS), threads), threads
    programs.run(programs.casts, _Spoil(), grid, [result.buffer, flag], [result.offset, count])


def _run(
    programs: Programs, variant: Variant, work: int, views: Sequence[View], table: Sequence[int]
) -> bool:
    """Whether every index was in range."""
    threads, flag = walks.block_size(work, programs.backend.threads), programs.index_flag()
    grid, buffers = (walks.ceil_div(work, threads), threads), [view.buffer for view in views]
    programs.run(programs.casts, variant, grid, [*buffers, flag], table)
    return not programs.met_bad_index(flag)


def _out_of_bounds(axis: int, length: int) -> IndexError:
    return IndexError(f"an index is out of bounds for axis {axis} of length {length}")


def _gather(programs: Programs, x: View, axis: int, views: Sequence[View]) -> None:
    """`views` have the result's shape: x without that axis, the indices and the result."""
    shape = views[-1].shape
    if count := math.prod(shape):
        axes = walks.merged(walks.axes_of(views, reversed(range(len(shape)))), len(views))
        table = [count, x.shape[axis], x.strides[axis], *(view.offset for view in views)]
        if not _run(programs, _Gather(x.dtype.name), count, views, table + walks.words_of(axes)):
            raise _out_of_bounds(axis, x.shape[axis])


def take(programs: Programs, x: View, indices: View, axis: int, result: View) -> None:
    before, after = x.strides[:axis], x.strides[axis + 1 :]
    source = x._replace(shape=result.shape, strides=(*before, *[0] * len(indices.shape), *after))
    steps = (*[0] * len(before), *indices.strides, *[0] * len(after))
    _gather(
        programs, x, axis, [source, indices._replace(shape=result.shape, strides=steps), result]
    )


def take_along_axis(programs: Programs, x: View, indices: View, axis: int, result: View) -> None:
    def spread(view: View, unused: int | None) -> View:
        axes = enumerate(zip(view.shape, view.strides, strict=True))
        strides = tuple(0 if n == 1 or a == unused else stride for a, (n, stride) in axes)
        return view._replace(shape=result.shape, strides=strides)

    _gather(programs, x, axis, [spread(x, axis), spread(indices, None), result])


def scatter_add(
    programs: Programs, x: View, indices: View, values: View, axis: int, result: View
) -> None:
    """As on `cpu`, floats are summed in double precision, if the device has it."""
    wide = {"f": "float64", "c": "complex128"}.get(kind_of(x.dtype), "")
    dtype = read_dtype(wide) if wide in programs.casts.held else working_dtype(x.dtype)
    sums = result
    if dtype != x.dtype:
        strides = tuple(stride // x.dtype.itemsize * dtype.itemsize for stride in result.strides)
        buffer = programs.backend.allocate(math.prod(x.shape) * dtype.itemsize)
        sums = View(buffer, 0, x.shape, strides, dtype)
    elementwise.copy(programs, x, sums)
    if math.prod(indices.shape):
        views = [view._replace(shape=indices.shape) for view in (values, indices, sums)]
        others = (a for a in reversed(range(len(x.shape))) if a != axis)
        axes = walks.merged(walks.axes_of(views, others), len(views))
        lanes, count = math.prod(each.length for each in axes), indices.shape[axis]
        wanted = min(walks.ceil_div(_ENOUGH_THREADS, lanes), x.shape[axis], count, walks.WARP)
        owners = walks.power_of_two(max(wanted, 1))
        table = [lanes, owners, count, x.shape[axis], *(view.offset for view in views)]
        table += [*(view.strides[axis] for view in views), *walks.words_of(axes)]
        if not _run(programs, _Scatter(x.dtype.name, dtype.name), lanes * owners, views, table):
            raise _out_of_bounds(axis, x.shape[axis])
    if sums is not result:
        elementwise.copy(programs, sums, result)
