"""The CuPy face of a pack: all that its generated `cupy` module names."""

from collections.abc import Callable
from typing import Any

from opforge_core._faces.cupy.functions import CupyFace as fill

__all__ = ["Getter", "fill"]

Getter = Callable[[str], Any]
