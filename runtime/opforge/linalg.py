"""The array API standard's linear algebra extension."""

from opforge_ops.linalg import *  # noqa: F403
from opforge_ops.linalg import __all__ as __all__
