"""The generator that `nn.init` draws from."""

import numpy as np

_generator: "np.random.Generator | None" = None


def manual_seed(seed: int) -> None:
    """Make the layers that are built from now on start from the same weights in every run."""
    global _generator
    _generator = np.random.default_rng(seed)


def generator() -> "np.random.Generator":
    global _generator
    _generator = _generator or np.random.default_rng()
    return _generator
