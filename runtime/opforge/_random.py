"""Random tensors, in PyTorch's call forms. Each call takes one key from a generator."""

import math
import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt

import opforge_ops as ops
from opforge_core import _C, Tensor
from opforge_core._catalogue import builtin_op
from opforge_core._devices.creation import asarray
from opforge_core._devices.interface import UnsupportedError
from opforge_core._dtypes import DType, kind_of, limits_of, working_dtype
from opforge_core._generators import Generator, as_int64, default_generator

Size = int | tuple[int, ...] | list[int]

_SEQUENCES = (tuple, list)
_limits = cache(limits_of)  # the real dtype, eps, and more


def manual_seed(seed: int) -> Generator:
    """Seed the default generator, and return it. Layers, `nn.init` and dropout draw from it too."""
    return default_generator.manual_seed(seed)


def initial_seed() -> int:
    """The default generator's seed."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The default generator's state: 16 bytes, which `save` can hold."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Put the default generator back to where `get_rng_state` gave this."""
    default_generator.set_state(new_state)


def _integer(function: str, name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{function}: '{name}' takes ints, not {value!r}")
    return operator.index(value)


class _Draw:
    """One call. Its arguments are checked first, so a mistake leaves the generator as it was."""

    def __init__(
        self,
        function: str,
        size: Any,
        dtype: npt.DTypeLike | None,
        device: str | None,
        generator: Generator | None,
        requires_grad: bool,
    ) -> None:
        lengths = size if isinstance(size, _SEQUENCES) else (size,)
        self.shape = tuple(
            [n if type(n) is int else _integer(function, "size", n) for n in lengths]
        )
        if self.shape and min(self.shape) < 0:
            raise ValueError(f"{function}: the size {self.shape} has a negative length")
        if generator is not None and not isinstance(generator, Generator):
            kind = f"{type(generator).__module__}.{type(generator).__name__}"
            raise TypeError(f"{function}: 'generator' must be an opforge.Generator, not {kind}")
        model = (
            ops.zeros((), None, device) if dtype is None else _C.empty((), dtype, device or "cpu")
        )
        self.dtype, self.device, self.count = model.dtype, model.device, math.prod(self.shape)
        self._function, self._generator = function, generator or default_generator
        self._requires_grad = requires_grad
        if requires_grad:
            self.require("fc", "floating or complex, to require grad")

    def require(self, kinds: str, wanted: str) -> None:
        if kind_of(self.dtype) not in kinds:
            raise TypeError(f"{self._function}: the dtype must be {wanted}, not {self.dtype}")

    def result(self, row: Callable[[Tensor], Tensor]) -> Tensor:
        """`row` makes the elements from a key, on the key's device."""
        key = np.array(0 if self.device == "meta" else self._generator.next_key(), np.int64)

        def made_on(device: str) -> Tensor:
            made = row(_placed(key, device))
            if made.dtype != self.dtype or made.device != device:
                made = asarray(made, self.dtype, device=device)
            return made if made.shape == self.shape else ops.reshape(made, self.shape).data

        try:
            made = made_on(self.device)
        except UnsupportedError:  # a plug-in that lacks an op or the dtype gets the same bits
            made = made_on("cpu").to_device(self.device)
        return made if self._requires_grad is False else made.requires_grad_(self._requires_grad)

    def floats(self, op: str, setting: float) -> Tensor:
        """The parts of a complex number have neighbouring positions."""
        number = np.array(setting, _limits(working_dtype(self.dtype))[0])

        def row(key: Tensor) -> Tensor:
            if kind_of(self.dtype) != "c":
                return _row(op, key, self.count, number)
            parts = _row(op, key, 2 * self.count, number)
            return ops.complex(parts[::2], parts[1::2])

        return self.result(row)


def _placed(number: npt.NDArray[Any], device: str) -> Tensor:
    return _C.from_array(number, device) if device == "cpu" else asarray(number, device=device)


def _row(op: str, key: Tensor, count: int, *operands: npt.NDArray[Any]) -> Tensor:
    made: Tensor = builtin_op(op)(key, *[_placed(x, key.device) for x in operands], count)
    return made


def _size(function: str, lengths: tuple[Size, ...], size: Size | None) -> Any:
    if bool(lengths) == (size is not None):
        raise TypeError(f"{function}: give the size once, as in {function}(2, 3) or {function}(())")
    return size if not lengths else lengths if lengths[1:] else lengths[0]


def rand(
    *lengths: Size,
    size: Size | None = None,
    generator: Generator | None = None,
    dtype: npt.DTypeLike | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Uniform numbers from 0 to below 1, in each part of a complex one."""
    draw = _Draw("rand", _size("rand", lengths, size), dtype, device, generator, requires_grad)
    draw.require("fc", "floating or complex")
    return draw.floats("_rand", _limits(draw.dtype)[1] / 2)


def randn(
    *lengths: Size,
    size: Size | None = None,
    generator: Generator | None = None,
    dtype: npt.DTypeLike | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Normal numbers of mean 0 and variance 1, which the parts of a complex one share."""
    draw = _Draw("randn", _size("randn", lengths, size), dtype, device, generator, requires_grad)
    draw.require("fc", "floating or complex")
    op = "_randn" if _limits(working_dtype(draw.dtype))[0].itemsize == 8 else "_narrow_randn"
    return draw.floats(op, math.sqrt(0.5) if kind_of(draw.dtype) == "c" else 1.0)


def _like(
    input: Tensor, dtype: npt.DTypeLike | None, device: str | None, function: str
) -> dict[str, Any]:
    if not isinstance(input, Tensor):
        raise TypeError(f"{function}: 'input' must be a Tensor, not {type(input).__name__}")
    dtype = input.dtype if dtype is None else dtype
    return {"size": input.shape, "dtype": dtype, "device": device or input.device}


def rand_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    dtype: npt.DTypeLike | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`rand` with the input's shape, dtype and device."""
    form = _like(input, dtype, device, "rand_like")
    return rand(generator=generator, requires_grad=requires_grad, **form)


def randn_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    dtype: npt.DTypeLike | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`randn` with the input's shape, dtype and device."""
    form = _like(input, dtype, device, "randn_like")
    return randn(generator=generator, requires_grad=requires_grad, **form)


def _require_held(function: str, first: int, last: int, dtype: DType) -> None:
    if (kind := kind_of(dtype)) in "iu":
        lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    else:
        highest = 1 if kind == "b" else int(2 / _limits(dtype)[1])
        lowest = 0 if kind == "b" else -highest
    if first < lowest or last > highest:
        raise ValueError(
            f"{function}: {dtype} holds every integer only from {lowest} to {highest}, "
            f"and not from {first} to {last}"
        )


def randint(
    low: int | None = None,
    high: int | Size | None = None,
    size: Size | None = None,
    *,
    generator: Generator | None = None,
    dtype: npt.DTypeLike | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Equally likely integers from `low` to below `high`. `randint(high, size)` starts at 0."""
    if size is None and isinstance(high, tuple | list):
        high, size = None, high
    if high is None:
        low, high = None, low
    if high is None or size is None:
        raise TypeError(
            "randint: write randint(high, size) or randint(low, high, size), where size is a tuple"
        )
    first, end = (
        _integer("randint", "low", 0 if low is None else low),
        _integer("randint", "high", high),
    )
    if first >= end:
        raise ValueError(f"randint: low must be less than high, but they are {first} and {end}")
    dtype = np.int64 if dtype is None else dtype
    draw = _Draw("randint", size, dtype, device, generator, requires_grad)
    draw.require("biuf", "real")
    _require_held("randint", first, end - 1, draw.dtype)
    ends = [np.array(as_int64(each), np.int64) for each in (first, end - first)]
    op = "_narrow_randint" if end - first <= 2**32 else "_randint"
    return draw.result(lambda key: _row(op, key, draw.count, *ends))


def randperm(
    n: int,
    *,
    generator: Generator | None = None,
    dtype: npt.DTypeLike | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """The integers from 0 to below n, in a random order."""
    n, dtype = _integer("randperm", "n", n), np.int64 if dtype is None else dtype
    draw = _Draw("randperm", n, dtype, device, generator, requires_grad)
    draw.require("iuf", "an integer or floating one")
    _require_held("randperm", 0, n - 1, draw.dtype)
    return draw.result(lambda key: builtin_op("_ranking")(_row("_random_row", key, n)))
