"""Modules, layers and losses, with PyTorch's names."""

from opforge.nn import functional, init
from opforge.nn._containers import ModuleList, Sequential
from opforge.nn._layers import GELU, Embedding, LayerNorm, Linear, ReLU
from opforge.nn._module import Module
from opforge.nn._parameter import Parameter
from opforge.nn.functional import cross_entropy, mse_loss

__all__ = [
    "GELU",
    "Embedding",
    "LayerNorm",
    "Linear",
    "Module",
    "ModuleList",
    "Parameter",
    "ReLU",
    "Sequential",
    "cross_entropy",
    "functional",
    "init",
    "mse_loss",
]
