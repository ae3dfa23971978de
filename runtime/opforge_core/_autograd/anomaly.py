"""Under detect_anomaly: where each node came from, and the first NaN gradient."""

import inspect
import linecache

import numpy as np

from opforge_core import _C
from opforge_core._C import Tensor

_FRAMES_SHOWN = 6


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] in ("opforge", "opforge_core") or "._ops." in module


def capture_origin() -> str:
    lines: list[str] = []
    frame = inspect.currentframe()
    while frame and len(lines) < _FRAMES_SHOWN:
        if not _is_ours(frame.f_globals.get("__name__", "")):
            file, number = frame.f_code.co_filename, frame.f_lineno
            source = linecache.getline(file, number).strip()
            lines.append(f'  File "{file}", line {number}, in {frame.f_code.co_name}\n    {source}')
        frame = frame.f_back
    return "\n".join(reversed(lines))


def check_for_nan(node: _C.Node, gradients: tuple[Tensor | None, ...]) -> None:
    for position, gradient in enumerate(gradients):
        if gradient is None or gradient.device == "meta":
            continue
        if np.isnan(_C.to_array(gradient)).any():
            origin = "Run the forward pass under detect_anomaly() too, to see its line."
            if node._origin is not None:
                origin = f"Its forward call (most recent call last):\n{node._origin}"
            raise RuntimeError(
                f"the backward of {node.name()} gave a NaN gradient for its input {position}. "
                f"{origin}"
            )
