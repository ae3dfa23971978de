"""A composite's `key` parameter, which its kernel sees as one int64."""

from typing import Any

import numpy as np

from opforge_core._C import Tensor
from opforge_core._catalogue import core_op
from opforge_core._generators import default_generator
from opforge_core._tables import Function
from opforge_core._tensor.lists import TensorList

_INT64 = np.dtype(np.int64)


def _device_of(arguments: tuple[Any, ...]) -> str | None:
    for each in arguments:
        if isinstance(each, Tensor | TensorList):
            return str(each.device)
    return None


def run_with_key(body: Function, place: int, device_place: int | None, *arguments: Any) -> Any:
    """The device is that of the tensor arguments, or else the setting at `device_place`."""
    key = arguments[place]
    if key is None:
        device = _device_of(arguments) if device_place is None else arguments[device_place]
        drawn = 0 if device == "meta" else default_generator.next_key()
        key = core_op("full")((), drawn, _INT64, device)
    elif key.shape == (2,):
        key = key[0] << 32 | key[1] & 0xFFFFFFFF
    elif key.shape:
        raise ValueError(f"a key is one integer, or two of 32 bits; this has the shape {key.shape}")
    else:
        key = key | 0  # a copy for backward, since the caller may count on in place
    return body(*arguments[:place], key, *arguments[place + 1 :])
