"""Optimisers, with PyTorch's names and updates. A complex parameter is trained as its two parts."""

from opforge.optim._adam import Adam, AdamW
from opforge.optim._optimizer import Optimizer
from opforge.optim._sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]
