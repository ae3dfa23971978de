"""The arrays of a safetensors file, and the shards that an index names."""

import errno
import json
import os
from io import BufferedReader
from pathlib import Path

import numpy as np
import safetensors

from opforge._checkpoints.replacing import require_regular_file
from opforge._checkpoints.structure import Array
from opforge_core._dtypes import read_dtype

_DTYPES = {
    "BF16": "bfloat16",
    "BOOL": "?",
    "C64": "<c8",
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
}
_Header = tuple[dict[str, str], dict[str, tuple[str, list[int]]]]


def read_index(path: Path) -> dict[str, Path] | None:
    """The shard of each tensor, or None if the file is not the index of a sharded model."""
    require_regular_file(path)
    with path.open("rb") as file:
        start = file.read(8)  # of a safetensors file: a length, whose high bytes are 0
        if b"\0" in start or start.lstrip()[:1] not in (b"{", b"") or len(start) < 8:
            return None
        try:
            places = json.loads(start + file.read())["weight_map"]
            shards = {name: Path(shard) for name, shard in places.items()}
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise ValueError(
                f"{path} is not a safetensors file, nor an index with a 'weight_map' from tensors "
                f"to their files ({error!r})"
            ) from None
    for shard in shards.values():
        if shard.is_absolute() or ".." in shard.parts:
            raise ValueError(f"{path} names the shard {shard}, which is outside its folder")
    return {name: path.parent / shard for name, shard in shards.items()}


def read_file(path: Path) -> tuple[dict[str, str], dict[str, Array]]:
    """The metadata and the arrays. NumPy holds them, as safetensors panics if memory is short."""
    require_regular_file(path)
    while True:
        with path.open("rb") as file:
            start = file.read(9)
            metadata, layouts = _read_header(path, start)
            # safetensors opens the path anew, and a save may have replaced the file by then.
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                # It has checked that the tensors follow the header, in this order, with no gaps.
                file.seek(8 + int.from_bytes(start[:8], "little"))
                return metadata, {n: _read_array(file, *layout) for n, layout in layouts.items()}


def _read_header(path: Path, start: bytes) -> _Header:
    try:
        with safetensors.safe_open(path, "numpy") as opened:
            parts = {name: opened.get_slice(name) for name in opened.offset_keys()}
            metadata = opened.metadata() or {}
    except OSError as error:
        if f"(os error {errno.ENOMEM})" in str(error):  # all that safetensors 0.7 says
            raise MemoryError(f"not enough memory to open {path}") from None
        raise
    except safetensors.SafetensorError as error:
        problem = "is truncated or damaged" if start[8:] == b"{" else "is not a safetensors file"
        if start.startswith((b"PK", b"\x80")) and start[8:] != b"{":
            problem += "; it looks like a pickle or torch.save, which opforge never reads"
        raise ValueError(f"{path} {problem} ({error})") from None
    for name, part in parts.items():
        if part.get_dtype() not in _DTYPES:
            raise ValueError(
                f"{path}: '{name}' is {part.get_dtype()}, which opforge has no dtype for; convert "
                "it to float32 before saving"
            )
    return metadata, {n: (_DTYPES[part.get_dtype()], part.get_shape()) for n, part in parts.items()}


def _read_array(file: BufferedReader, dtype: str, shape: list[int]) -> Array:
    array = np.empty(shape, read_dtype(dtype))
    if file.readinto(array.reshape(-1).view(np.uint8).data) != array.nbytes:
        raise ValueError(f"{file.name} was truncated while it was being read")
    return array
