"""CuPy, which has no gradients."""

from typing import Any

import cupy

from opforge_testing.frameworks.base import Array, Framework


class _CuPy(Framework):
    def from_numpy(self, array: Array) -> Any:
        return cupy.asarray(array)

    def to_numpy(self, array: Any) -> Array:
        if not isinstance(array, cupy.ndarray):
            raise TypeError(f"a result is a {type(array).__name__}, not a CuPy array")
        found: Array = array.get()
        return found

    def holds(self, dtype: Any) -> bool:
        try:
            cupy.empty(0, dtype)
        except (TypeError, ValueError):  # bfloat16, before CuPy 14
            return False
        return True


FRAMEWORK = _CuPy()
