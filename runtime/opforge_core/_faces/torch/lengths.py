"""PyTorch's symbolic lengths and numbers, for the common layer's shape rules."""

import torch

from opforge_core._faces.steps.lengths import Dims, Lengths

SYMBOLIC: dict[type, type] = {torch.SymBool: bool, torch.SymInt: int, torch.SymFloat: float}


class TorchLengths(Lengths):
    def broadcast(self, *shapes: Dims) -> Dims:
        if all(type(length) is int for shape in shapes for length in shape):
            return super().broadcast(*shapes)
        try:
            return tuple(torch.broadcast_shapes(*shapes))  # type: ignore[no-untyped-call]
        except RuntimeError as error:
            raise ValueError(str(error)) from None

    def symbol_type(self, value: object) -> type | None:
        return SYMBOLIC.get(type(value))


class DynamicLengths(TorchLengths):
    """For a fake kernel."""

    def unknown(self) -> int:
        return torch.library.get_ctx().new_dynamic_size()  # type: ignore[return-value]

    def renewed(self, length: int) -> int:
        """A new one, if it depends on values."""
        from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

        return self.unknown() if has_free_unbacked_symbols(length) else length


LENGTHS = TorchLengths()
