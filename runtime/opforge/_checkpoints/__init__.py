"""`opforge.save` and `opforge.load`: safetensors files. docs/checkpoints.md gives the format."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy

from opforge._checkpoints.reading import read_file, read_index
from opforge._checkpoints.replacing import replacing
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
    with replacing(Path(path)) as partial:
        try:
            safetensors.numpy.save_file(encoder.arrays, partial, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(f"could not write {path}: {error}") from None


def load(path: str | os.PathLike[str], device: str = "cpu") -> dict[Any, Any]:
    """What `save` wrote, or the tensors of any other safetensors file, on the device.

    The `index.json` of a sharded model gives the tensors of all its shards.
    """
    file = Path(path)
    places = read_index(file)
    if places is None:
        return _load_file(file, device)
    shards = {shard: _load_file(shard, device) for shard in dict.fromkeys(places.values())}
    state = {}
    for name, shard in places.items():
        if name not in shards[shard]:
            raise ValueError(f"{path} says that '{name}' is in {shard}, but it isn't")
        state[name] = shards[shard][name]
    for shard, tensors in shards.items():
        for name in (name for name in tensors if name not in places):
            if name in state:
                raise ValueError(f"{path} doesn't list '{name}', which {shard} and another hold")
            state[name] = tensors[name]
    return state


def _load_file(path: Path, device: str) -> dict[Any, Any]:
    metadata, arrays = read_file(path)
    decoder = Decoder(arrays, device)
    if _KEY not in metadata:
        # Other tools note a dropped name there, but alike for a tie, a slice and a user's remark.
        return {name: decoder.tensor(name) for name in arrays}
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
