"""The Tensor members that aren't ops: conversions, printing, item assignment and autograd."""

# These are written for Tensor, on which the last lines set them.
# mypy: disable-error-code="misc"

import importlib
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from types import ModuleType
from typing import Any, SupportsIndex

import numpy as np
import numpy.typing as npt

from opforge_core import _C, _copying
from opforge_core._autograd.backward import backward
from opforge_core._autograd.hooks import RemovableHandle
from opforge_core._C import Tensor
from opforge_core._devices import dlpack
from opforge_core._devices.creation import asarray, to_device
from opforge_core._devices.registry import loaded
from opforge_core._dispatch.assignment import set_item
from opforge_core._faces import numpy_protocols
from opforge_core._faces.numpy_operators import NotingLookups
from opforge_core._tensor.printing import values_text

_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class TensorMethods:
    __array_priority__ = 1000  # for the libraries that choose by this whose operator runs

    def numpy(self: Tensor) -> npt.NDArray[Any]:
        """An ndarray on the same memory. Autograd can't see writes through it."""
        if self.requires_grad:
            raise RuntimeError(
                "a tensor that requires grad can't be shared as an array, where its gradient would "
                "be lost; use .detach() first"
            )
        if self.device in loaded:
            raise TypeError(
                f"a tensor on {self.device!r} isn't in host memory; use .to_device('cpu') first"
            )
        return _C.to_array(self)

    def __array__(self: Tensor, dtype: Any = None, copy: bool | None = None) -> npt.NDArray[Any]:
        return np.array(self.numpy(), dtype=dtype, copy=copy)

    @NotingLookups
    def __array_ufunc__(
        self: Tensor, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any
    ) -> Any:
        return numpy_protocols.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(
        self: Tensor, function: Any, types: Collection[type], arguments: Any, options: Any
    ) -> Any:
        return numpy_protocols.call_function(function, types, arguments, options)

    def __dlpack__(
        self: Tensor,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        caller = sys._getframe().f_back
        consumer = caller.f_globals.get("__name__", "") if caller else ""
        return dlpack.export(self, stream, max_version, dl_device, copy, consumer)

    def __dlpack_device__(self: Tensor) -> tuple[int, int]:
        return dlpack.device_of(self)

    @property
    def __cuda_array_interface__(self: Tensor) -> dict[str, Any]:
        return dlpack.cuda_interface(self)

    def __array_namespace__(self: Tensor, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *_API_VERSIONS):
            raise ValueError(f"array API version {api_version!r} is not one of {_API_VERSIONS}")
        return importlib.import_module("opforge")

    def __reduce_ex__(self: Tensor, protocol: SupportsIndex) -> tuple[Any, ...]:
        return _copying.reduce(self)

    def __copy__(self: Tensor) -> Tensor:
        """The values in other memory. A leaf stays one; a computed tensor keeps its history."""
        return _copying.copy(self)

    def __deepcopy__(self: Tensor, memo: dict[int, Any]) -> Tensor:
        return _copying.deep_copy(self, memo)

    def tolist(self: Tensor) -> Any:
        """The values as nested lists of Python numbers."""
        return _C.to_array(self).tolist()

    def item(self: Tensor) -> Any:
        """The only element, as a Python number."""
        if self.size != 1:
            raise ValueError(f"a tensor of shape {self.shape} is not a single value")
        return _C.to_array(self).item()

    def __bool__(self: Tensor) -> bool:
        return bool(self.item())

    def __int__(self: Tensor) -> int:
        return int(self.item())

    def __float__(self: Tensor) -> float:
        return float(self.item())

    def __complex__(self: Tensor) -> complex:
        return complex(self.item())

    def __index__(self: Tensor) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only a 0-d integer tensor can be used as an index")
        return int(self.item())

    def __len__(self: Tensor) -> int:
        if not self.ndim:
            raise TypeError("a 0-d tensor has no length")
        return self.shape[0]

    def __iter__(self: Tensor) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self: Tensor, value: object) -> bool:
        return bool(np.any(_C.to_array(asarray(self.data == value))))

    def __setitem__(self: Tensor, key: object, value: object) -> None:
        set_item(self, key, value)

    def __format__(self: Tensor, specification: str) -> str:
        return format(self.item(), specification) if specification else repr(self)

    def __repr__(self: Tensor) -> str:
        details = [f"dtype={self.dtype}"]
        values = "..."
        if self.device != "meta":
            values = values_text(_C.to_array(self))
        if "..." in values or (not self.size and self.ndim != 1):
            details.insert(0, f"shape={self.shape}")
        if self.device != "cpu":
            details.append(f"device={self.device!r}")
        if self.requires_grad:
            details.append(f"grad_fn={self.grad_fn}" if self.grad_fn else "requires_grad=True")
        return f"Tensor({', '.join([values, *details])})"

    def to_device(self: Tensor, device: str, /, *, stream: None = None) -> Tensor:
        """A differentiable copy on that device, or this tensor if it is there already."""
        if stream is not None:
            raise ValueError(f"no device has streams, so stream must be None, not {stream!r}")
        return to_device(self, device)

    def detach(self: Tensor) -> Tensor:
        """The same memory without history. Writes through it count as writes to this tensor."""
        return self.data

    def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
        """Set `requires_grad`, and return this tensor."""
        self.requires_grad = requires_grad
        return self

    @property
    def is_leaf(self: Tensor) -> bool:
        """Whether no recorded op made this tensor."""
        return self.grad_fn is None

    def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """Call `hook(gradient)` in backward. A tensor that it returns replaces the gradient."""
        return RemovableHandle(self._gradient_hooks(), hook)

    def backward(
        self: Tensor,
        gradient: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Tensor | Sequence[Tensor] | None = None,
    ) -> None:
        """Add this tensor's gradient to the `.grad` of its leaves.

        `gradient` is the upstream one, which only a real scalar can do without.
        """
        backward(self, (gradient,), retain_graph, create_graph, inputs)


for _name, _member in vars(TensorMethods).items():
    _is_attribute = isinstance(_member, property | NotingLookups | int)
    if callable(_member) or (_is_attribute and _name != "__firstlineno__"):
        setattr(Tensor, _name, _member)
