"""Differentiation, with PyTorch's names. A complex gradient is `grad * conj(f'(z))`."""

from opforge_core._backward import backward, grad

__all__ = ["backward", "grad"]
