"""Sorting random bits, which gives a random order."""

from typing import Any

import numpy as np
import numpy.typing as npt


def ranking(bits: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """A stable argsort. A plain sort is several times quicker, so each index rides in the low bits
    of its element, and the few neighbours that only those bits tell apart are put right after."""
    width = max(bits.size - 1, 0).bit_length()
    mask = (1 << width) - 1
    packed = bits & ~mask
    packed |= np.arange(bits.size)
    packed.sort()
    order: npt.NDArray[Any] = packed & mask
    packed >>= width
    if (close := np.flatnonzero(packed[1:] == packed[:-1])).size:
        places = np.union1d(close, close + 1)
        order[places] = order[places][np.argsort(bits[order[places]], kind="stable")]
    return order
