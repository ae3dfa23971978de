"""What a pack's public functions call: straight to face.py, or by way of Dynamo's graph."""

from typing import Any

import numpy as np
import torch


def call_traced(name: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    # Dynamo carries out the import as it traces. Done earlier, it would load Dynamo, which
    # takes as long as PyTorch itself, for users who never compile.
    from opforge_core._faces.torch.compiling import call_in_graph

    from_numpy, given = 0, [*args, *keywords.values()]
    for place, value in enumerate(given):
        if isinstance(value, (np.ndarray, np.generic)):
            from_numpy += 1 << place
            given[place] = torch.as_tensor(value)
        elif isinstance(value, np.dtype):
            given[place] = value.name
    return call_in_graph(name, from_numpy, tuple(keywords), *given)
