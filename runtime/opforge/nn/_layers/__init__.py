"""Layers. Their weights are of the device's default float dtype, and start as in PyTorch."""

from typing import TYPE_CHECKING

from opforge.nn._layers import (
    activations,
    convolution,
    distances,
    dropout,
    embedding,
    linear,
    losses,
    normalisation,
    pooling,
    resampling,
    shapes,
    windows,
)
from opforge.nn._layers.activations import *  # noqa: F403
from opforge.nn._layers.convolution import *  # noqa: F403
from opforge.nn._layers.distances import *  # noqa: F403
from opforge.nn._layers.dropout import *  # noqa: F403
from opforge.nn._layers.embedding import *  # noqa: F403
from opforge.nn._layers.linear import *  # noqa: F403
from opforge.nn._layers.losses import *  # noqa: F403
from opforge.nn._layers.normalisation import *  # noqa: F403
from opforge.nn._layers.pooling import *  # noqa: F403
from opforge.nn._layers.resampling import *  # noqa: F403
from opforge.nn._layers.shapes import *  # noqa: F403
from opforge.nn._layers.windows import *  # noqa: F403

if not TYPE_CHECKING:  # mypy would see an empty list, and so no layers
    __all__ = []
    __all__ += activations.__all__
    __all__ += convolution.__all__
    __all__ += distances.__all__
    __all__ += dropout.__all__
    __all__ += embedding.__all__
    __all__ += linear.__all__
    __all__ += losses.__all__
    __all__ += normalisation.__all__
    __all__ += pooling.__all__
    __all__ += resampling.__all__
    __all__ += shapes.__all__
    __all__ += windows.__all__
