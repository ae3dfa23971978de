"""The matrix product."""

import math
from typing import NamedTuple

from opforge_core._devices.gpu import walks
from opforge_core._devices.gpu.programs import Programs
from opforge_core._devices.gpu.sources import Code, Printer, Source, operands_of, value_type
from opforge_core._devices.interface import View
from opforge_core._dtypes import read_dtype, working_dtype

_DEPTH, _RUN = 16, 128  # products in a step, and in a run


class _Product(NamedTuple):
    dtype: str
    side: int  # of a block, in threads

    @property
    def each(self) -> int:
        """The side of a thread's share of the tile."""
        return 2 if self.dtype.startswith("complex") else 4

    def source(self, printer: Printer) -> Source:
        working = working_dtype(read_dtype(self.dtype)).name
        return printer.source(
            f"matmul_{self.dtype}",
            "matmul",
            operands=operands_of([self.dtype] * 3),
            value=value_type(working),
            is_complex=working.startswith("complex"),
            fma="of_fma_f32" if working in ("float32", "complex64") else "of_fma_f64",
            widened=lambda text: printer.cast(Code(text, self.dtype), working),
            narrowed=lambda text: printer.cast(Code(text, working), self.dtype),
            side=self.side,
            each=self.each,
            tile=self.side * self.each,
            depth=_DEPTH,
            run=_RUN,
        )


def _with_axis(view: View, place: int) -> View:
    """One of length 1."""
    shape, strides = list(view.shape), list(view.strides)
    shape.insert(place, 1)
    strides.insert(place, 0)
    return view._replace(shape=tuple(shape), strides=tuple(strides))


def matmul(programs: Programs, left: View, right: View, result: View) -> None:
    if 0 in result.shape:
        return
    if len(right.shape) == 1:
        right, result = _with_axis(right, 1), _with_axis(result, len(result.shape))
    if len(left.shape) == 1:
        left, result = _with_axis(left, 0), _with_axis(result, len(result.shape) - 1)
    views, (*batch, rows, columns) = (left, right, result), result.shape

    def step(view: View, axis: int) -> int:
        return view.strides[axis] if -axis <= len(view.shape) and view.shape[axis] != 1 else 0

    axes = [
        walks.Axis(result.shape[axis], tuple([step(view, axis) for view in views]))
        for axis in range(-3, -3 - len(batch), -1)
    ]
    variant = _Product(result.dtype.name, 1 << (programs.backend.threads.bit_length() - 1) // 2)
    tiles = [walks.ceil_div(length, variant.side * variant.each) for length in (rows, columns)]
    table = [rows, columns, left.shape[-1], *tiles, *(view.offset for view in views)]
    table += [view.strides[axis] for axis in (-2, -1) for view in views]
    table += walks.words_of(walks.merged(axes, len(views)))
    grid = math.prod([*batch, *tiles]), variant.side**2
    programs.run(programs.casts, variant, grid, [view.buffer for view in views], table)
