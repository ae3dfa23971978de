"""External functions that the YAML file of any `GPUBackend` can name."""

from opforge_core._devices.gpu import indexing as _indexing
from opforge_core._devices.gpu import products as _products
from opforge_core._devices.gpu.programs import Programs as _Programs
from opforge_core._devices.interface import View

__all__ = ["matmul", "scatter_add", "take", "take_along_axis"]


def _programs(out: tuple[View]) -> _Programs:
    programs: _Programs = out[0].buffer.backend._schedule.programs
    return programs


def matmul(x1: View, x2: View, *, out: tuple[View]) -> None:
    """In floating and complex dtypes."""
    _products.matmul(_programs(out), x1, x2, *out)


def take(x: View, indices: View, *, axis: int | None, out: tuple[View]) -> None:
    _indexing.take(_programs(out), x, indices, (axis or 0) % len(x.shape), *out)


def take_along_axis(x: View, indices: View, *, axis: int, out: tuple[View]) -> None:
    _indexing.take_along_axis(_programs(out), x, indices, axis % len(x.shape), *out)


def scatter_add(x: View, indices: View, values: View, *, axis: int, out: tuple[View]) -> None:
    _indexing.scatter_add(_programs(out), x, indices, values, axis % len(x.shape), *out)
