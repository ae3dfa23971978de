"""What a framework tells the common layer about its tensors and its traced numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opforge_core._dtypes import DType, is_held
from opforge_core._faces.steps.lengths import Dims, Lengths
from opforge_core._faces.steps.step import Step


class Framework(Lengths):
    """An instance may serve just one call. A tensor has `shape` and `ndim`."""

    tensor_name: str  # for messages, as in "torch.Tensor"
    checks_early = False  # whether no kernel will run, which would check `requires`

    def dtype_of(self, value: object) -> DType | None:
        """None if it is no tensor. A TypeError if opforge lacks its dtype."""
        raise NotImplementedError

    def number_type(self, value: object) -> type | None:
        """bool, int, float or complex, also of a traced number. None if it is no number."""
        if type(value) in (bool, int, float, complex):
            return type(value)
        if isinstance(value, np.generic) and is_held(value.dtype):
            return type(value.item())
        return self.symbol_type(value)

    def is_hidden(self, value: object) -> bool:
        """Whether it is a traced number that, unlike a symbol, answers no question."""
        return False

    def known(self, value: Any, op_name: str, parameter: str) -> Any:
        """A traced number's value now, for which alone the trace then holds; or a TypeError."""
        return kind(value) if (kind := self.symbol_type(value)) else value

    def setting(self, item: Any, role: str) -> Any:
        """An item of a setting, with the framework's own dtypes, devices and tensors converted."""
        return item

    def number(self, value: Any, dtype: DType, compares: bool = False) -> Any:
        """As a 0-d tensor. An op that only `compares` takes an integer beyond the dtype too."""
        raise NotImplementedError

    def expanded(self, tensor: Any, shape: Dims) -> Any:
        raise NotImplementedError

    def moved(self, tensor: Any, source: int, destination: int) -> Any:
        """With one axis moved."""
        raise NotImplementedError

    def apply(self, step: Step, inputs: Sequence[Any]) -> Sequence[Any]:
        """The step's outputs, differentiable."""
        raise NotImplementedError
