"""What a plug-in implements, and what it is handed. `opforge.backends` exports these."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import numpy.typing as npt

if TYPE_CHECKING:
    from pathlib import Path

    from opforge_core._devices.gpu.schedule import Schedule

DType = np.dtype[Any]


class DeviceError(RuntimeError):
    """A plug-in's device can't be used at all."""


class UnsupportedError(TypeError, NotImplementedError):
    """A device lacks an op, or lacks it in a dtype."""


class View(NamedTuple):
    """Elements within a buffer. The offset and strides are in bytes; a stride may be 0 or less."""

    buffer: Any
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DType


@dataclass(frozen=True, eq=False)
class Library:
    """The kernels of one op, to be compiled together. Each library is one object, fit to be a key.

    `source` is C that follows the registration's primitives.h. For each kernel it defines
    `of_element_<name>`, which takes each input by value and then a pointer for each output.
    """

    source: str
    signatures: Mapping[str, tuple[tuple[DType, ...], tuple[DType, ...]]]  # inputs and outputs


class Kernel(NamedTuple):
    """A function of single elements, in C within its library, and on ndarrays."""

    name: str
    inputs: tuple[DType, ...]
    outputs: tuple[DType, ...]
    library: Library
    on_arrays: Callable[..., Any]


class Backend(ABC):
    """One device. Calls may come from any thread, and must take effect in the order made."""

    registration: ModuleType  # the package that `opforge generate` made from the plug-in's YAML
    dlpack_device = (12, 0)  # its type and number in DLPack; 12 is for types that DLPack lacks

    def lacking_dtypes(self) -> Collection[str]:
        """Those of the YAML's dtypes that this hardware turns out not to have."""
        return ()

    @abstractmethod
    def allocate(self, nbytes: int) -> Any:
        """A buffer, which frees its memory when it is dropped. `nbytes` may be 0."""

    @abstractmethod
    def upload(self, buffer: Any, offset: int, data: npt.NDArray[np.uint8]) -> None:
        """Copy the bytes into the buffer. `data` may change as soon as this returns."""

    @abstractmethod
    def download(self, buffer: Any, offset: int, data: npt.NDArray[np.uint8]) -> None:
        """Fill `data` from the buffer."""

    @abstractmethod
    def launch(self, kernel: Kernel, views: Sequence[View]) -> None:
        """Run the kernel on each element of its inputs and then outputs.

        All have the kernel's dtypes and one shape, with at least one axis and one element. An
        output is either apart from an input, or the very same elements.
        """


class GPUBackend(Backend):
    """A device that runs blocks of threads. It gets opforge's own kernels, and only compiles them.

    A buffer must be aligned to 16 bytes, and have the backend as its attribute `backend`.
    """

    prelude: str  # C that defines what primitives.h and the schedule's header ask for
    threads = 256  # the most in a block: a power of two, from 32 to 256
    shares_blocks = True  # whether threads should share one block of an op with a signature
    compiles_together = False  # whether one program of many kernels is much quicker than many

    @abstractmethod
    def compile(
        self, header: str, source: str, names: Sequence[str], folder: "Path | None"
    ) -> Mapping[str, Any]:
        """The named kernels of the source, which follows the header. A name stands for all of its
        kernel's code. `folder` is a pack's, where it may have been compiled ahead of time."""

    @abstractmethod
    def enqueue(
        self,
        kernel: Any,
        blocks: int,
        threads: int,
        buffers: Sequence[Any],
        table: npt.NDArray[np.int64],
    ) -> None:
        """Start a kernel, whose parameters are the buffers and then the table."""

    @classmethod
    def usual_kernels(cls, op: str, package: "Path | None" = None) -> tuple[str, Mapping[str, str]]:
        """For compiling ahead of time: the header, and the source of each kernel by its name.

        The op is a built-in one, or that of the pack in this folder. No hardware is needed.
        """
        from opforge_core._devices.gpu.schedule import usual_kernels  # slow to import

        return usual_kernels(cls, op, package)

    @cached_property
    def _schedule(self) -> "Schedule":
        from opforge_core._devices.gpu.schedule import Schedule  # slow to import

        return Schedule(self)

    def launch(self, kernel: Kernel, views: Sequence[View]) -> None:
        self._schedule.launch(kernel, views)
