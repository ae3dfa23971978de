"""PyTorch's place for `saved_tensors_hooks`."""

from opforge.autograd._modes import saved_tensors_hooks

__all__ = ["saved_tensors_hooks"]
