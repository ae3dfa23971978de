"""What a plug-in implements, and what it is handed. `opforge.backends` exports these."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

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
