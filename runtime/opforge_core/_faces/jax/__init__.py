"""The JAX face of a pack: all that its generated `jax` module names.

functions.py makes the pack's functions, and arguments.py and framework.py turn what a user passes
into a step's operands. One primitive runs every step (primitive.py), as calls.py describes it, and
derivatives.py and points.py differentiate that. lowering.py makes it a custom call of XLA's, which
src/xla/ answers with what routines.py plans.
"""

from collections.abc import Callable
from typing import Any

from opforge_core._faces.jax import derivatives as _derivatives  # noqa: F401 (it registers rules)
from opforge_core._faces.jax.functions import fill

__all__ = ["Getter", "fill"]

Getter = Callable[[str], Any]
