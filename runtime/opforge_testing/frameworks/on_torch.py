"""PyTorch. It exchanges no bfloat16 with NumPy, so those go as bits."""

from typing import Any

import numpy as np
import torch

from opforge_testing.dtypes import dtype_named, is_bfloat16
from opforge_testing.frameworks.base import Array, TapedFramework


class _PyTorch(TapedFramework):
    grad = staticmethod(torch.autograd.grad)

    def from_numpy(self, array: Array) -> Any:
        if is_bfloat16(array.dtype):
            return self.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array.copy()).to(self.device)

    def to_numpy(self, array: Any) -> Array:
        if array.dtype == torch.bfloat16:
            return self.to_numpy(array.detach().view(torch.int16)).view(dtype_named("bfloat16"))
        found: Array = array.numpy(force=True)
        return found


FRAMEWORK = _PyTorch()
