"""Nested state as JSON beside a flat table of arrays, and back.

None, bools, ints, strings, finite floats and lists stand for themselves. Anything else is an object
whose first key names its kind.
"""

import math
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from opforge_core import _C, Tensor
from opforge_core._devices.creation import asarray

Array = npt.NDArray[Any]
_DEEPEST = 64


class Encoder:
    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.ties: dict[str, str] = {}  # from a name that isn't stored to the one that is
        self._names: dict[object, tuple[str, Tensor]] = {}

    def encode(self, value: Any, path: tuple[Any, ...]) -> Any:
        where = ".".join(map(str, path))
        if len(path) > _DEEPEST:
            raise ValueError(
                f"cannot save state that contains itself, or nests over {_DEEPEST} deep"
            )
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, Tensor | np.ndarray):
            return self._encode_array(value, where)
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": str(value)}
        if isinstance(value, complex):
            return {"complex": self.encode([value.real, value.imag], path)}
        if isinstance(value, list | tuple):
            items = [self.encode(item, (*path, i)) for i, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, Mapping):
            pairs = [[self.encode(k, path), self.encode(v, (*path, k))] for k, v in value.items()]
            versions = getattr(value, "_metadata", None)
            extra = {} if versions is None else {"metadata": self.encode(dict(versions), path)}
            return {"dict": pairs, **extra}
        raise TypeError(
            f"cannot save the {type(value).__name__} at '{where}': a checkpoint holds tensors, "
            "arrays, numbers, strings, None, lists, tuples and dicts"
        )

    def _encode_array(self, value: Tensor | Array, where: str) -> dict[str, Any]:
        tensor = asarray(value).data
        if tensor.device == "meta":
            raise ValueError(f"cannot save '{where}': a meta tensor has no values")
        name = where
        while name in self.arrays or name in self.ties or name == "__metadata__":
            name += "'"
        elements = id(tensor._storage), tensor._offset, tensor.shape, tensor.strides, tensor.dtype
        stored, _ = self._names.setdefault(elements, (name, tensor))  # kept alive, for its id
        is_paired = tensor.dtype == np.complex128
        if stored != name:
            self.ties[name] = stored
        else:
            array = np.asarray(_C.to_array(tensor.to_device("cpu")), order="C")
            self.arrays[name] = np.stack([array.real, array.imag], -1) if is_paired else array
        kind = "tensor" if isinstance(value, Tensor) else "array"
        return {kind: stored, **({"dtype": "complex128"} if is_paired else {})}


class Decoder:
    def __init__(self, arrays: Mapping[str, Array], device: str) -> None:
        self._arrays = arrays
        self._device = _C.empty((), bool, device).device
        self._tensors: dict[str, Tensor] = {}
        self._unused = set(arrays)

    def _array(self, name: str, dtype: str | None) -> Array:
        self._unused.discard(name)
        array = self._arrays[name]
        if dtype is None:
            return array
        if (dtype, array.dtype.name, array.shape[-1:]) != ("complex128", "float64", (2,)):
            raise ValueError(f"'{name}' does not hold {dtype} pairs")
        return array.view(np.complex128)[..., 0]

    def tensor(self, name: str, dtype: str | None = None) -> Tensor:
        if name not in self._tensors:
            self._tensors[name] = asarray(self._array(name, dtype), device=self._device)
        return self._tensors[name]

    def require_all_used(self) -> None:
        if self._unused:
            raise ValueError(f"nothing refers to {sorted(self._unused)}")

    def decode(self, value: Any) -> Any:
        match value:
            case list():
                return list(map(self.decode, value))
            case {"tensor": name}:
                return self.tensor(name, value.get("dtype"))
            case {"array": name}:
                return self._array(name, value.get("dtype"))
            case {"float": text}:
                return float(text)
            case {"complex": parts}:
                return complex(*self.decode(parts))
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs, "metadata": versions}:
                state = OrderedDict(self.decode(pairs))
                vars(state)["_metadata"] = self.decode(versions)
                return state
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case dict():
                raise ValueError(f"unknown kind of value {list(value)[:1]}")
        return value
