"""Modules, layers and losses, with PyTorch's names."""

from typing import TYPE_CHECKING

from opforge.nn import _layers, functional, init, utils
from opforge.nn._containers import ModuleDict, ModuleList, Sequential
from opforge.nn._layers import *  # noqa: F403
from opforge.nn._module import Module
from opforge.nn._parameter import Parameter
from opforge.nn.functional import cross_entropy, mse_loss

__all__ = [
    "Module",
    "ModuleDict",
    "ModuleList",
    "Parameter",
    "Sequential",
    "cross_entropy",
    "functional",
    "init",
    "mse_loss",
    "utils",
]
if not TYPE_CHECKING:
    __all__ += _layers.__all__
