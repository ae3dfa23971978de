"""What the checks of one op share. They run one after another, each through all the dtypes."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from opforge_testing.description import DType, Op

T = TypeVar("T")


def for_each_dtype(function: Callable[[Op, DType], T]) -> Callable[[Op, DType], T]:
    """Keeps the function's results until it is asked about another op, in any of its forms."""
    kept: dict[tuple[Op, DType], T] = {}

    @wraps(function)
    def keeping(op: Op, dtype: DType) -> T:
        if (op, dtype) not in kept:
            if any((other.pack, other.name) != (op.pack, op.name) for other, _ in kept):
                kept.clear()
            kept[op, dtype] = function(op, dtype)
        return kept[op, dtype]

    return keeping
