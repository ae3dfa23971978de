"""What the functions do to their operands: give them a device, and enough precision."""

from opforge_core import Tensor
from opforge_core._devices.creation import make_operand
from opforge_core._dtypes import is_half, result_type, working_dtype
from opforge_core._tensor.rules import as_dtype


def beside(model: Tensor, function: str, name: str, value: object) -> Tensor:
    return value if isinstance(value, Tensor) else make_operand(function, name, value, model.device)


def with_axes(x: Tensor, ndim: int) -> Tensor:
    """With leading axes of length 1. The gradient of an index would be a copy."""
    return x if x.ndim == ndim else x.reshape((*(1,) * (ndim - x.ndim), *x.shape))


def widened(x: Tensor) -> Tensor:
    """Half precision holds a layer's result and its gradient, but often not the steps between."""
    return as_dtype(x, working_dtype(x.dtype))


def narrowed(result: Tensor, *operands: Tensor) -> Tensor:
    """The result of widened operands, in the dtype that they would have given."""
    if result.dtype.char != "f" or operands[0].dtype.char == "f":
        return result
    dtype = result_type(*(x.dtype for x in operands))
    return result.astype(dtype) if is_half(dtype) else result


def as_pytorch_lays(result: Tensor, rank: int) -> Tensor:
    """Only a batch of planes stays channels-last, so `view` takes whatever it takes in PyTorch."""
    return result if (result.ndim, rank) == (4, 2) else result.contiguous()
