"""What the names in calls.yaml stand for, at each size. Floats are float32 unless named."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from . import data

Shape = tuple[int, ...]


@dataclass(frozen=True)
class _Size:
    rows: int
    columns: int
    matrices: Shape = ()
    points: Shape = ()
    image: Shape = ()
    is_channels_last: bool = False


_SIZES = {
    "tiny": _Size(2, 4, (2, 2), (2, 4), (1, 2, 2, 2)),
    "medium": _Size(256, 256),
    "large": _Size(1024, 1024, (256, 256), (512, 64), (4, 32, 56, 56)),
    "2048 x 2048": _Size(2048, 2048),
    # For the scaling group. The cost of each call should be linear in the length that grows.
    "once": _Size(256, 1024, (100, 16, 16), (256, 32), (1, 32, 56, 56)),
    "tenfold": _Size(2560, 1024, (1000, 16, 16), (256, 320), (10, 32, 56, 56)),
    "200 pieces": _Size(200, 512),
    "2000 pieces": _Size(2000, 512),
    "N x 3": _Size(100_000, 3, (5000, 3, 3), (1000, 3), (4, 3, 128, 128), is_channels_last=True),
}
USUAL_SIZES = ("tiny", "large", "N x 3")


def _normal(random: data.Random, *shape: int) -> Any:
    return random.standard_normal(shape, np.float32)


def _matrices(size: _Size, random: data.Random) -> Any:
    """Far from singular, and with determinants near 1."""
    order = size.matrices[-1]
    return np.eye(order, dtype=np.float32) + _normal(random, *size.matrices) / (4 * order)


def _positive_definite(size: _Size, random: data.Random) -> Any:
    factor = _matrices(size, random)
    return factor @ factor.mT


def _image(size: _Size, random: data.Random) -> Any:
    batch, channels, *plane = size.image
    if size.is_channels_last:
        return np.moveaxis(_normal(random, batch, *plane, channels), -1, 1)
    return _normal(random, *size.image)


def _with_one_zero(size: _Size, random: data.Random) -> Any:
    values = _normal(random, size.rows * size.columns)
    values[len(values) // 2] = 0
    return values


def _write_rows(target: Any, source: Any) -> Any:
    for index in range(source.shape[0]):
        target[index] = 2 * source[index]
    return target


_Maker = Callable[[_Size, data.Random], Any]
_MAKERS: dict[str, _Maker] = {
    "R": lambda s, _: s.rows,
    "C": lambda s, _: s.columns,
    "N": lambda s, _: s.rows * s.columns,
    "CHANNELS": lambda s, _: s.image[1],
    "SIDE": lambda s, _: s.image[2],
    **dict.fromkeys("xy", lambda s, r: _normal(r, s.rows, s.columns)),
    **dict.fromkeys("vw", lambda s, r: _normal(r, s.rows * s.columns)),
    "one_zero": _with_one_zero,
    "write_rows": lambda *_: _write_rows,
    "x16": lambda s, r: _normal(r, s.rows, s.columns).astype(np.float16),
    "x64": lambda s, r: r.normal(size=(s.rows, s.columns)),
    "z": lambda s, r: _normal(r, s.rows, 2 * s.columns).view(np.complex64),
    "near_one": lambda s, r: 1 + _normal(r, s.rows, s.columns) / (s.rows + s.columns),
    "integers": lambda s, r: r.integers(0, 1000, (s.rows, s.columns)),
    "ascending": lambda s, r: np.sort(_normal(r, s.rows)),
    "row": lambda s, r: _normal(r, s.columns),
    "column": lambda s, r: _normal(r, s.rows),
    "mask": lambda s, r: r.random((s.rows, s.columns)) < 0.5,
    "rows": lambda s, r: r.integers(0, s.rows, s.rows),
    "shuffled": lambda s, r: r.permutation(s.rows),
    "labels": lambda s, r: r.integers(0, s.columns, s.rows),
    "counts": lambda s, r: r.integers(0, 4, s.rows),
    "bags": lambda s, r: r.integers(0, s.rows, (s.rows // 2, 8)),
    "places": lambda s, r: r.integers(0, s.columns, (s.rows, s.columns)),
    "orders": lambda s, r: r.random((s.rows, s.columns)).argsort(),
    **dict.fromkeys("ab", _matrices),
    "a16": lambda s, r: _matrices(s, r).astype(np.float16),
    "definite": _positive_definite,
    **dict.fromkeys("pq", lambda s, r: _normal(r, *s.points)),
    "image": _image,
    "signal": lambda s, r: _image(s, r).reshape(*s.image[:2], -1),
    "patches": lambda s, r: _normal(r, s.image[0], 4 * s.image[1], s.image[2] ** 2 // 4),
    "filters": lambda s, r: _normal(r, s.image[1], s.image[1], 3, 3),
    "depthwise": lambda s, r: _normal(r, s.image[1], 1, 3, 3),
    "gains": lambda s, r: _normal(r, s.image[1]),
    "grid": lambda s, r: r.uniform(-1, 1, (s.image[0], *s.image[2:], 2)).astype(np.float32),
    "heads": lambda s, r: _normal(r, 1, 2, *s.points),
    "activations": lambda _, r: _normal(r, 64, 8, 768),
    "weights": lambda _, r: _normal(r, 768, 3072),
    "table": lambda _, r: _normal(r, 50257, 768),
}


@lru_cache(32)
def operand(size: str, kind: str, name: str) -> Any:
    random = np.random.default_rng(list(name.encode()))
    made = _MAKERS[name](_SIZES[size], random)
    return data.changed(made, kind, random) if name in tuple("xyvw") else made
