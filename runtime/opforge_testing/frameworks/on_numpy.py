"""NumPy, which has no gradients."""

from typing import Any

import numpy as np

from opforge_testing.frameworks.base import Array, Framework


class _NumPy(Framework):
    def from_numpy(self, array: Array) -> Any:
        return array.copy()

    def to_numpy(self, array: Any) -> Array:
        if not isinstance(array, np.ndarray | np.generic):
            raise TypeError(f"a result is a {type(array).__name__}, not a NumPy array")
        return np.asarray(array)


FRAMEWORK = _NumPy()
