"""The tensors that a module trains."""

from typing import Self

from opforge_core import Tensor
from opforge_core._devices.creation import asarray


class Parameter(Tensor):
    """A leaf on the memory of `data`. Setting it as a module's attribute registers it there."""

    def __new__(cls, data: object = (), requires_grad: bool = True) -> Self:
        parameter = super().__new__(cls, asarray(() if data is None else data))
        parameter.requires_grad = requires_grad
        return parameter

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"
