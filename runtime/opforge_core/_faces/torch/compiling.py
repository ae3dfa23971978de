"""The entry point that Dynamo puts in its graph whole; the later stages trace through it."""

from typing import Any

import torch

from opforge_core._faces.operators import find_operator
from opforge_core._faces.torch import face, internals
from opforge_core._faces.torch.scalars import NumpyScalar


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call_in_graph(
    name: str, from_numpy: int, keywords: tuple[str, ...], *values: Any
) -> tuple[torch.Tensor, ...]:
    """The last values are the keywords'. `from_numpy` has a bit for each that is NumPy's."""
    if not torch.compiler.is_compiling():
        internals.DualLevels.may_be_hidden = True
    given = list(values)
    for place, value in enumerate(values):
        if from_numpy >> place & 1:
            if value.ndim:
                raise TypeError(f"{name}: takes a torch.Tensor or a number, not ndarray")
            given[place] = NumpyScalar(value)
    count = len(given) - len(keywords)
    named = dict(zip(keywords, given[count:], strict=True))
    return face.call_eagerly(find_operator(name), given[:count], named)
