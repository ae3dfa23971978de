"""The array API standard's Fourier transform extension."""

from opforge_ops.fft import *  # noqa: F403
from opforge_ops.fft import __all__ as __all__
