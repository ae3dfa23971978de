"""The entry point that Dynamo puts in its graph whole; the later stages trace through it."""

import torch

from opforge_core._faces.torch import face


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call_in_graph(name: str, *values: object) -> tuple[torch.Tensor, ...]:
    return face.call_eagerly(name, *values)
