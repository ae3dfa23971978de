"""Numbers as 0-d tensors, with the same bits whether they are known or a compiler traces them."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from opforge_core._dtypes import converted, is_foreign, is_held
from opforge_core._faces.promotion import DType
from opforge_core._faces.torch import internals
from opforge_core._faces.torch.lengths import SYMBOLIC
from opforge_core._faces.torch.memory import to_torch

_WIDEST = {bool: torch.bool, int: torch.int64, float: torch.float64}


class NumpyScalar(NamedTuple):
    """Dynamo hands one over as a tensor."""

    tensor: Tensor


def python_type(value: object) -> type | None:
    """None if it is no number. As in PyTorch, a NumPy scalar counts as a Python one."""
    if type(value) in (bool, int, float, complex):
        return type(value)
    if isinstance(value, np.generic) and is_held(value.dtype):
        return type(value.item())
    if isinstance(value, NumpyScalar):
        dtype = value.tensor.dtype
        if dtype.is_complex or dtype.is_floating_point:
            return complex if dtype.is_complex else float
        return bool if dtype == torch.bool else int
    return SYMBOLIC.get(type(value))


def is_traced(value: object) -> bool:
    return type(value) in SYMBOLIC or isinstance(value, NumpyScalar)


def known(value: Any) -> Any:
    """Its value now. A compiler then keeps the graph for that value alone."""
    return SYMBOLIC[type(value)](value) if type(value) in SYMBOLIC else value


def as_tensor(value: Any, dtype: DType, device: torch.device, compares: bool = False) -> Tensor:
    """An op that only `compares` takes an integer beyond the dtype too."""
    if isinstance(value, NumpyScalar):
        return _from_numpy_scalar(value.tensor.to(device), dtype, compares)
    if isinstance(value, np.generic):
        value = value.item()
    if dtype.kind in "iu" and python_type(value) is int and not _fits(value, dtype):
        if not (compares and (is_traced(value) or -(2**63) <= value < 2**64)):
            raise OverflowError(f"Python integer {known(value)} is out of bounds for {dtype}")
        dtype = np.dtype(np.int64 if is_traced(value) or value < 2**63 else np.uint64)
    if type(value) in SYMBOLIC:
        # Only in arithmetic does PyTorch keep a number symbolic.
        one = torch.ones((), dtype=_WIDEST[SYMBOLIC[type(value)]], device=device)
        return _rounded(one * (known(value) if one.dtype == torch.bool else value), dtype)
    if is_foreign(dtype):
        value = converted(np.array(float(value)), dtype).item()
    elif dtype.kind in "fc":
        # PyTorch would refuse a number that overflows, or an integer beyond 64 bits.
        with np.errstate(all="ignore"):
            value = dtype.type(value).item()
    return torch.scalar_tensor(value, dtype=to_torch(dtype), device=device)


def _fits(value: Any, dtype: DType) -> bool:
    limits = np.iinfo(dtype)
    if is_traced(value) and limits.bits == 64:  # a guard on its top would bound a dynamic length
        return dtype.kind == "i" or bool(value >= 0)
    return bool(limits.min <= value <= limits.max)


def _from_numpy_scalar(tensor: Tensor, dtype: DType, compares: bool) -> Tensor:
    if dtype.kind not in "iu":
        return _rounded(tensor, dtype)
    if compares:
        return tensor
    result = tensor.to(to_torch(dtype))
    is_kept = result.double() == tensor.double()
    return internals.asserted(result, is_kept, f"a NumPy integer is out of bounds for {dtype}")


def _rounded(tensor: Tensor, dtype: DType) -> Tensor:
    target = to_torch(dtype)
    if target not in (torch.float16, torch.bfloat16):
        return tensor.to(target)
    # PyTorch goes by way of float32. Rounding to odd there keeps it from rounding twice.
    exact = tensor.double()
    near = exact.float()
    bits = near.view(torch.int32) - (near.double().abs() > exact.abs()).int()
    return (bits | (near.double() != exact).int()).view(torch.float32).to(target)
