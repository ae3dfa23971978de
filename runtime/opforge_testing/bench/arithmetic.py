"""Built-in ops and primitives on one framework's arrays, and on Python numbers."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import opforge
from opforge_core._catalogue import BUILTIN_PACK
from opforge_core._tensor.rules import joined
from opforge_testing.bench.natives.base import Native, Natives
from opforge_testing.description import DType, Op, described, is_inexact, real_dtype, working_dtype
from opforge_testing.dtypes import dtype_named, finfo
from opforge_testing.frameworks import UnavailableError

Values = Mapping[str, Any]

_SAME_AS_OP = {
    **{"negate": "negative", "rint": "round", "permute": "permute_dims"},
    **{"bit_and": "bitwise_and", "bit_or": "bitwise_or", "bit_not": "bitwise_invert"},
    **{"shift_left": "bitwise_left_shift", "shift_right": "bitwise_right_shift"},
    **{"broadcast": "broadcast_to", "power_of_two": "exp2"},
}
# The peers have no such numbers, and take no hints.
_WITHOUT_EFFECT = ("doubled", "widened", "rounded", "rarely", "coherent")
_FLOAT_BY_DEFAULT = ("zeros", "ones", "empty", "eye", "linspace", "fftfreq", "rfftfreq")


class Arithmetic:
    """As in a kernel, an integer or a Python number beside a float takes the op's precision."""

    def __init__(self, natives: Natives, compute: DType) -> None:
        self.natives, self.compute = natives, compute
        self.real = real_dtype(compute) if is_inexact(compute) else np.dtype(np.float64)
        self._complex = np.promote_types(working_dtype(compute), np.complex64)

    def dtype_of(self, value: Any) -> DType:
        if self.natives.is_array(value):
            return self.natives.dtype_of(value)
        dtype = np.asarray(value).dtype
        return {"f": self.real, "c": self._complex}.get(dtype.kind, dtype)

    def common_dtype(self, values: list[Any]) -> DType:
        arrays = list(filter(self.natives.is_array, values))
        dtypes = [*map(self.dtype_of, arrays), *map(self.dtype_of, values)]
        rank = {"b": 0, "i": 1, "u": 1, "c": 3}
        return max(dtypes, key=lambda dtype: rank.get(dtype.kind, 2), default=self.compute)

    def array(self, value: Any, dtype: DType | None = None) -> Any:
        return self.natives.as_array(value, self.dtype_of(value) if dtype is None else dtype)

    def spread(self, value: Any, shape: tuple[int, ...], dtype: DType | None = None) -> Any:
        array = self.array(value, dtype)
        return array if tuple(array.shape) == shape else self("broadcast_to", array, shape)

    def held(self, value: Any) -> Any:
        return self("stop_gradient", value) if self.natives.is_array(value) else value

    def __call__(self, name: str, *given: Any, **named: Any) -> Any:
        """A built-in op that the framework has."""
        op = described(f"{BUILTIN_PACK}.{name}")
        values = dict(zip((p.name for p in op.parameters), given, strict=False))
        if not (native := self.natives.find(op)):
            raise UnavailableError(f"{self.natives.title} has no function for `{name}`")
        return self.apply(op, native, op.defaults | values | named)

    def apply(self, op: Op, native: Native, given: Values) -> Any:
        values = {p.name: given.get(p.name) for p in op.parameters}
        shared = [p.name for p in op.tensors if p.role in ("shared", "real", "like")]
        operands = joined(tuple(values[name] for name in shared))
        dtype = self.common_dtype(operands)
        is_small = type(last := (operands or [None])[-1]) is int and last in range(5)
        is_float_power = op.is_power and is_inexact(self.compute) and not is_small
        if not is_inexact(dtype) and (op.promotion == "int_to_float" or is_float_power):
            dtype = self.real
        has_arrays = any(map(self.natives.is_array, joined(tuple(values.values()))))
        if op.tensors and not has_arrays and not op.setting("shape"):
            if (found := self._on_numbers(op, values, shared, dtype)) is not None:
                return found
        keeps_numbers = self.natives.takes_numbers(op) and any(map(self.natives.is_array, operands))
        for p in (p for p in op.tensors if values[p.name] is not None):
            beside = dtype if p.name in shared else None
            if p.form in ("list", "variadic"):
                values[p.name] = [self._operand(x, beside, False) for x in joined(values[p.name])]
            else:
                values[p.name] = self._operand(values[p.name], beside, keeps_numbers)
        if setting := op.setting("dtype"):
            values[setting.name] = self._dtype_argument(op, values[setting.name], values)
        return native(*(values[p.name] for p in op.parameters if p.type not in ("device", "copy")))

    def _operand(self, value: Any, beside: DType | None, keeps_numbers: bool) -> Any:
        if not self.natives.is_array(value) and keeps_numbers:
            # PyTorch refuses a number that the dtype can't hold.
            is_vast = type(value) is float and abs(value) > float(finfo(self.real).max)
            return value * math.inf if is_vast else value
        if beside is None or is_inexact(self.dtype_of(value)):
            return self.array(value)
        is_converted = is_inexact(beside) or not self.natives.is_array(value)
        return self.array(value, real_dtype(beside)) if is_converted else value

    def _dtype_argument(self, op: Op, given: Any, values: Values) -> Any:
        numbers = (values[p.name] for p in op.parameters if p.type == "number")
        if given is None and (op.name in _FLOAT_BY_DEFAULT or float in map(type, numbers)):
            given = self.real
        return None if given is None else self.natives.own_dtype(dtype_named(given))

    def _on_numbers(self, op: Op, values: Values, shared: list[str], dtype: DType) -> Any:
        """Work on parameters alone is Python's, as in code written by hand."""
        if any(p.form in ("list", "variadic") for p in op.tensors) or op.kind == "view":
            return None
        tensors = {p.name: values[p.name] for p in op.tensors if values[p.name] is not None}
        if is_inexact(dtype):
            tensors |= {name: tensors[name] * 1.0 for name in shared if name in tensors}
        found = op.function()(**{**values, **{n: opforge.asarray(x) for n, x in tensors.items()}})
        return [each.item() for each in found] if op.results[1:] else found.item()

    def primitive(self, name: str, operands: list[Any]) -> Any:
        if name in _WITHOUT_EFFECT:
            return operands[0]
        written: dict[str, Callable[..., Any]] = {
            "fma": lambda a, b, c: self("add", self("multiply", a, b), c),
            "fmod": lambda a, b: self.natives.written["fmod"](self.array(a), b),
            "scale": lambda x, k: self("multiply", x, self("exp2", k)),
            "scaled_exp": lambda x, k: self("multiply", self("exp", x), self("exp2", k)),
            "exponent": lambda x: self("floor", self("log2", self("abs", self.held(x)))),
            "index": lambda x, key: self.natives.subscript(x, key, False),
        }
        return (
            written[name](*operands)
            if name in written
            else self(_SAME_AS_OP.get(name, name), *operands)
        )
