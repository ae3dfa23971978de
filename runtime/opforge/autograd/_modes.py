"""The switches that change what a recorded op keeps."""

from collections.abc import Callable
from typing import Any

from opforge_core import _C
from opforge_core._autograd.hooks import describe
from opforge_core._C import Tensor
from opforge_core._modes import Mode


class saved_tensors_hooks(Mode):
    """Within this, the graph keeps `pack(value)` in place of each value saved for backward.

    `pack` gets the value detached, and may return anything. Backward calls `unpack` on that, also
    after the block has ended, for a tensor of the same shape, dtype and device. The innermost pair
    applies. Writing to a saved value is an error in backward, as it is without hooks.
    """

    def __init__(self, pack: Callable[[Tensor], Any], unpack: Callable[[Any], Tensor]) -> None:
        for name, hook in (("pack", pack), ("unpack", unpack)):
            if not callable(hook):
                raise TypeError(f"the {name} hook must be callable, not {describe(hook)}")
        super().__init__(_C.saved_hooks, (pack, unpack))


class detect_anomaly(Mode):
    """Within this, the first NaN gradient raises an error that names its op and forward line.

    The line is known only if the forward pass ran within it too.
    """

    def __init__(self, check_nan: bool = True) -> None:
        super().__init__(_C.anomaly_mode, bool(check_nan))
