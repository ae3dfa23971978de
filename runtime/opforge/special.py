"""Special functions, with SciPy's names, argument order and special values."""

from opforge_ops.special import *  # noqa: F403
from opforge_ops.special import __all__ as __all__
