"""opforge's own runtime."""

from typing import Any

import opforge
from opforge_core import _C
from opforge_testing.frameworks.base import Array, TapedFramework


class _Opforge(TapedFramework):
    grad = staticmethod(opforge.autograd.grad)

    def from_numpy(self, array: Array) -> Any:
        return opforge.asarray(array, device=self.device)

    def to_numpy(self, array: Any) -> Array:
        found: Array = _C.to_array(array)
        return found


FRAMEWORK = _Opforge()
