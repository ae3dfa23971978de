"""Tensor, the dispatcher and autograd, beneath every pack. Import `opforge` rather than this."""

from opforge_core import _former_modules, _members  # noqa: F401 (for their effects)
from opforge_core._C import Tensor

__all__ = ["Tensor"]
