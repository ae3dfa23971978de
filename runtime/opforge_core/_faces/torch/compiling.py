"""The entry point that Dynamo puts in its graph whole; the later stages trace through it."""

from typing import Any

import torch

from opforge_core._faces.torch import face
from opforge_core._faces.torch.scalars import NumpyScalar


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call_in_graph(name: str, from_numpy: int, *values: Any) -> tuple[torch.Tensor, ...]:
    """`from_numpy` has a bit for each tensor that stands for a value of NumPy's."""
    given = list(values)
    for place, value in enumerate(values):
        if from_numpy >> place & 1:
            if value.ndim:
                raise TypeError(f"{name}: takes a torch.Tensor or a number, not ndarray")
            given[place] = NumpyScalar(value)
    return face.call_eagerly(name, *given)
