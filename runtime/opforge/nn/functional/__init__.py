"""The layers and losses as functions."""

from typing import TYPE_CHECKING

from opforge.nn.functional import (
    _activations,
    _attention,
    _convolution,
    _distances,
    _dropout,
    _embedding,
    _linear,
    _losses,
    _normalisation,
    _pooling,
    _resampling,
    _windows,
)
from opforge.nn.functional._activations import *  # noqa: F403
from opforge.nn.functional._attention import *  # noqa: F403
from opforge.nn.functional._convolution import *  # noqa: F403
from opforge.nn.functional._distances import *  # noqa: F403
from opforge.nn.functional._dropout import *  # noqa: F403
from opforge.nn.functional._embedding import *  # noqa: F403
from opforge.nn.functional._linear import *  # noqa: F403
from opforge.nn.functional._losses import *  # noqa: F403
from opforge.nn.functional._normalisation import *  # noqa: F403
from opforge.nn.functional._pooling import *  # noqa: F403
from opforge.nn.functional._resampling import *  # noqa: F403
from opforge.nn.functional._windows import *  # noqa: F403

if not TYPE_CHECKING:  # mypy would see an empty list, and so no functions
    __all__ = []
    __all__ += _activations.__all__
    __all__ += _attention.__all__
    __all__ += _convolution.__all__
    __all__ += _distances.__all__
    __all__ += _dropout.__all__
    __all__ += _embedding.__all__
    __all__ += _linear.__all__
    __all__ += _losses.__all__
    __all__ += _normalisation.__all__
    __all__ += _pooling.__all__
    __all__ += _resampling.__all__
    __all__ += _windows.__all__
