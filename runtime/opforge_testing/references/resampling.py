"""References for interpolation and sampling on a grid."""

from typing import Any

import mpmath
import numpy as np

from opforge_testing.description import Array
from opforge_testing.oracles.balls import takes_balls
from opforge_testing.oracles.numbers import Number
from opforge_testing.references import folds


@takes_balls
def pick(x: Array, index: Array) -> Any:
    return np.append(x, 0)[np.maximum(index, -1)]


@takes_balls
def blend(x: Array, index: Array, weight: Array) -> Any:
    return folds.sum(pick(x, index) * weight, 0, False)


def pixel_position(
    x: Number, length: Number, align_corners: bool, reflects: bool, confines: bool
) -> Number:
    if reflects:  # a triangle wave
        x = abs(x - 1 - 4 * mpmath.floor((x - 1) / 4) - 2) - 1
    position = (length - 1 + x * (length - 1 if align_corners else length)) / 2
    return min(max(position, 0), length - 1) if confines else position


def pixel_share(position: Number, is_after: bool) -> Number:
    return mpmath.frac(position) if is_after else 1 - mpmath.frac(position)


pixel_position.high_precision = pixel_share.high_precision = True  # type: ignore[attr-defined]


def pixel_index(position: float, line: int, length: int) -> int:
    index = np.rint(float(position))
    return int(line) * length + int(index) if line >= 0 and 0 <= index < length else -1
