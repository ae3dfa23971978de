"""The base class of layers and models."""

import os
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from opforge._checkpoints import save
from opforge.nn._calls import Calls
from opforge.nn._state import State
from opforge_core import Tensor
from opforge_core._constants import DTYPE_NAMES
from opforge_core._devices.creation import asarray
from opforge_core._dtypes import kind_of, read_dtype, result_type


class Module(State, Calls):
    """Subclass it, assign parameters and modules in `__init__`, and write `forward`."""

    def __init__(self) -> None:
        State.__init__(self)
        Calls.__init__(self)
        self.training = True

    def _missing_forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    forward: Any = _missing_forward

    def train(self, mode: bool = True) -> Self:
        """Set `training` on this module and all below it."""
        if not isinstance(mode, bool):
            raise ValueError(f"the training mode must be True or False, not {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.parameters():
            clear_gradient(parameter, set_to_none)

    def to(
        self, device: str | Tensor | npt.DTypeLike | None = None, dtype: npt.DTypeLike | None = None
    ) -> Self:
        """Move the parameters, their gradients and the buffers, and cast the floating ones.

        The first argument may be a device, a dtype, or a tensor that has both. A real dtype gives
        complex tensors its precision. Each stays the same object, so ties and optimisers hold.
        """
        place: Any = device
        if isinstance(device, Tensor):
            place, dtype = device.device, device.dtype
        elif not isinstance(device, str | None) or device in DTYPE_NAMES:
            place, dtype = None, read_dtype(place)
        if dtype is not None and kind_of(read_dtype(dtype)) not in "fc":
            raise TypeError(f"Module.to takes a floating or complex dtype, not {read_dtype(dtype)}")

        def moved(tensor: Tensor) -> Tensor:
            kind = kind_of(tensor.dtype)
            wanted = None if dtype is None or kind not in "fc" else read_dtype(dtype)
            if wanted is not None and kind == "c":
                wanted = result_type(wanted, np.complex64)
            return asarray(tensor.data, wanted, device=place)

        # All are converted before any is replaced, so that a failure changes nothing.
        tensors = [*self.parameters(), *self.buffers()]
        converted = [(moved(t), None if t.grad is None else moved(t.grad)) for t in tensors]
        for tensor, (data, grad) in zip(tensors, converted, strict=True):
            if tensor.is_leaf:
                tensor.data, tensor.grad = data, grad
                continue
            for buffers in (module._buffers for module in self.modules()):
                buffers.update({name: data for name, held in buffers.items() if held is tensor})
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `state_dict()` with `opforge.save`."""
        save(self.state_dict(), path)


def clear_gradient(tensor: Tensor, set_to_none: bool) -> None:
    if set_to_none or tensor.grad is None:
        tensor.grad = None
        return
    if tensor.grad.requires_grad:
        tensor.grad = tensor.grad.data
    tensor.grad[...] = 0
