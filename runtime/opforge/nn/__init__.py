"""Modules, layers and losses, with PyTorch's names."""

from typing import TYPE_CHECKING

from opforge.nn import _layers
from opforge.nn import functional as functional
from opforge.nn import init as init
from opforge.nn import utils as utils
from opforge.nn._containers import ModuleDict as ModuleDict
from opforge.nn._containers import ModuleList as ModuleList
from opforge.nn._containers import Sequential as Sequential
from opforge.nn._layers import *  # noqa: F403
from opforge.nn._module import Module as Module
from opforge.nn._parameter import Parameter as Parameter
from opforge.nn.functional import cross_entropy as cross_entropy
from opforge.nn.functional import mse_loss as mse_loss

# A type checker can't read a computed list, and would hide the layers. It goes by the imports.
if not TYPE_CHECKING:
    __all__ = ["Module", "ModuleDict", "ModuleList", "Parameter", "Sequential", *_layers.__all__]
    __all__ += ["cross_entropy", "functional", "init", "mse_loss", "utils"]
