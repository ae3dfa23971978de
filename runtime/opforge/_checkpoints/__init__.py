"""`opforge.save` and `opforge.load`: safetensors files. docs/checkpoints.md gives the format."""

import json
import os
import secrets
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from opforge._checkpoints.structure import Decoder, Encoder

_KEY = "opforge"
_FORMAT = 1


def save(state: Mapping[Any, Any], path: str | os.PathLike[str]) -> None:
    """Write a dict of tensors and JSON-like values, nested as you like. No pickle is involved.

    The file is replaced whole or not at all.
    """
    if not isinstance(state, Mapping):
        raise TypeError(f"save takes a dict, such as a state_dict(); not a {type(state).__name__}")
    encoder = Encoder()
    description = {"format": _FORMAT, "state": encoder.encode(state, ())}
    # "format" and the ties are in the form that PyTorch's tools read.
    metadata = {**encoder.ties, "format": "pt", _KEY: json.dumps(description, allow_nan=False)}
    with _replacing(Path(path)) as partial:
        try:
            safetensors.numpy.save_file(encoder.arrays, partial, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(f"could not write {path}: {error}") from None


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    target = path.resolve()  # a link stays one
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        partial.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        mode = stat.S_IMODE((target if target.exists() else partial).stat().st_mode)
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.chmod(mode)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], device: str = "cpu") -> dict[Any, Any]:
    """What `save` wrote, or the tensors of any other safetensors file, on the device."""
    metadata, arrays = _read(path)
    decoder = Decoder(arrays, device)
    if _KEY not in metadata:
        tensors = {name: decoder.tensor(name) for name in arrays}
        is_tie = (name for name, kept in metadata.items() if kept in arrays and name != "format")
        return {name: tensors[metadata[name]] for name in is_tie} | tensors
    try:
        description = json.loads(metadata[_KEY])
        if (version := description["format"]) == _FORMAT:
            state: dict[Any, Any] = decoder.decode(description["state"])
            decoder.require_all_used()
            return state
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise ValueError(
            f"{path} is damaged: its metadata and tensors disagree ({error!r})"
        ) from None
    raise ValueError(
        f"{path} has checkpoint format {version!r}, but this opforge reads format {_FORMAT}; "
        "upgrade opforge"
    )


def _read(path: str | os.PathLike[str]) -> tuple[dict[str, str], dict[str, Any]]:
    with open(path, "rb") as file:
        start = file.read(9)
    try:
        with safetensors.safe_open(path, "numpy") as opened:
            names = opened.offset_keys()
            kinds = {name: opened.get_slice(name).get_dtype() for name in names}
            if unknown := [
                name for name in names if kinds[name].startswith(("BF", "F8_", "F6_", "F4"))
            ]:
                raise ValueError(
                    f"{path}: '{unknown[0]}' is {kinds[unknown[0]]}, which opforge has no dtype "
                    "for; convert it to float32 before saving"
                )
            return opened.metadata() or {}, {n: np.asarray(opened.get_tensor(n)) for n in names}
    except safetensors.SafetensorError as error:
        problem = "is truncated or damaged" if start[8:] == b"{" else "is not a safetensors file"
        if start.startswith((b"PK", b"\x80")) and start[8:] != b"{":
            problem += "; it looks like a pickle or torch.save, which opforge never reads"
        raise ValueError(f"{path} {problem} ({error})") from None
