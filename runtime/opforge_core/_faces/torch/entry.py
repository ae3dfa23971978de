"""What a pack's public functions call: straight to face.py, or by way of Dynamo's graph."""

import numpy as np
import torch

from opforge_core._faces.torch.face import call_eagerly


def call(name: str, *values: object) -> tuple[torch.Tensor, ...]:
    if torch.compiler.is_dynamo_compiling():
        # Dynamo carries out the import as it traces. Done earlier, it would load Dynamo, which
        # takes as long as PyTorch itself, for users who never compile.
        from opforge_core._faces.torch.compiling import call_in_graph

        from_numpy, given = 0, list(values)
        for place, value in enumerate(values):
            if isinstance(value, (np.ndarray, np.generic)):
                from_numpy += 1 << place
                given[place] = torch.as_tensor(value)
        return call_in_graph(name, from_numpy, *given)  # type: ignore[no-any-return]
    return call_eagerly(name, *values)
