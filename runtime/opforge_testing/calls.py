"""One call of the op under test, and running it on a device."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

import opforge
from opforge_core import _C
from opforge_core._devices.registry import BUILTIN_DEVICES
from opforge_testing.description import Array, DType, Op, is_inexact, working_dtype
from opforge_testing.dtypes import is_bfloat16, kind_of
from opforge_testing.findings import Mismatch

# How an op or a reference says that it doesn't take these arguments.
REFUSALS = (ValueError, IndexError, ArithmeticError)
_SHOWN = 48  # elements of an array
_is_normwise: dict[tuple[Op, str], bool] = {}  # the values play no part in it


@dataclass(frozen=True, eq=False)
class Call:
    op: Op
    compute: DType
    arrays: Mapping[str, Array]
    settings: Mapping[str, Any]  # the parameters that the call gives
    is_prepared: bool = False  # the arrays have a structure that a change could spoil
    is_ordinary: bool = True  # the values are near 1 in size
    is_optional: bool = False  # the harness made it up, so the op may refuse it

    @cached_property
    def is_pointwise(self) -> bool:
        """Whether each element of the arrays is a call of its own."""
        shapes = {array.shape for array in self.arrays.values()}
        return self.op.kind == "elementwise" and not self.op.setting("shape") and len(shapes) == 1

    @cached_property
    def working(self) -> DType:
        """The coarsest real dtype that intermediates are rounded to."""
        is_narrow = self.compute == np.float16 and self.op.kind == "external"
        return self.compute if is_narrow else working_dtype(self.compute)

    @cached_property
    def is_normwise(self) -> bool:
        """Whether an external function mixes its elements, and so their errors."""
        if not self.op.calls_external:
            return False
        forms = [(name, array.dtype.str, array.shape) for name, array in self.arrays.items()]
        if (key := (self.op, repr((forms, self.settings)))) not in _is_normwise:
            _is_normwise[key] = self._mixes_elements()
        return _is_normwise[key]

    def _mixes_elements(self) -> bool:
        arrays = {name: np.ones_like(array) for name, array in self.arrays.items()}
        moved = {name: array.copy() for name, array in arrays.items()}
        for array in moved.values():
            array.flat[:1] = 0.75
        try:
            with np.errstate(all="ignore"):
                before, after = (self.with_arrays(each).run("numpy")[0] for each in (arrays, moved))
        except REFUSALS:
            return True
        is_alike = all(array.shape == before.shape == after.shape for array in arrays.values())
        return not is_alike or not identical(before, after).ravel()[1:].all()

    @cached_property
    def is_taken(self) -> bool:
        """By this form of the op: another axis may give another count of results."""
        if not self.is_optional:
            return True
        try:
            with np.errstate(all="ignore"):
                return len(self.run("cpu")) == len(self.op.results)
        except (*REFUSALS, TypeError):
            return False

    @cached_property
    def has_nan(self) -> bool:
        return any(is_inexact(a.dtype) and np.isnan(a).any() for a in self.arrays.values())

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The settings, and the defaults of the others."""
        return self.op.defaults | dict(self.settings)

    @cached_property
    def result_dtypes(self) -> list[DType]:
        return self.op.result_dtypes(self.compute)

    @cached_property
    def digest(self) -> bytes:
        """Of all that the op is given."""
        forms = [(name, array.dtype.str, array.shape) for name, array in self.arrays.items()]
        found = hashlib.sha256(repr((self.compute.str, self.settings, forms)).encode())
        for array in self.arrays.values():
            found.update(array.tobytes())
        return found.digest()

    @property
    def size(self) -> int:
        return max((array.size for array in self.arrays.values()), default=0)

    def with_arrays(self, arrays: Mapping[str, Array]) -> "Call":
        flags = self.is_prepared, self.is_ordinary, self.is_optional
        return Call(self.op, self.compute, {**self.arrays, **arrays}, self.settings, *flags)

    def at(self, rows: Any) -> "Call":
        """Some of the points of a pointwise call."""
        return self.with_arrays({name: a.ravel()[rows] for name, a in self.arrays.items()})

    def tensors(self, device: str, needing_grad: Sequence[str] = ()) -> dict[str, Any]:
        """They have the arrays' strides, and on the host their memory."""
        return {
            name: _placed(array, device).requires_grad_(name in needing_grad)
            for name, array in self.arrays.items()
        }

    def invoke(self, device: str, tensors: Mapping[str, Any], **extra: Any) -> list[Any]:
        if name := _device_parameter(self.op):
            extra[name] = device
        return self.apply(self.op.function(), tensors, **extra)

    def apply(self, function: Any, tensors: Mapping[str, Any], **extra: Any) -> list[Any]:
        """The function is the op, or stands for it in a face."""
        keywords, positional = {**tensors, **self.settings, **extra}, []
        if not self.op.declared_parameters:
            return self.op.listed(function(**keywords))
        keywords = self.op.regrouped(keywords)
        if any(parameter.form == "variadic" for parameter in self.op.declared):
            for parameter in self.op.declared:
                if parameter.form == "variadic":
                    positional += keywords.pop(parameter.name)
                    break
                positional.append(keywords.pop(parameter.name))
        return self.op.listed(function(*positional, **keywords))

    def run(self, device: str) -> list[Array]:
        return [_C.to_array(result) for result in self.invoke(device, self.tensors(device))]

    def converted(self) -> dict[str, Array]:
        """The arrays as the kernel gets them."""
        with np.errstate(all="ignore"):
            return {
                p.name: self.arrays[p.name].astype(p.dtype(self.compute)) for p in self.op.tensors
            }

    def describe(self, index: tuple[int, ...] | None = None, is_brief: bool = False) -> str:
        """As Python. With an index into the result, an elementwise call shows only that element."""
        arrays = list(self.arrays.values())
        if index is not None and self.op.kind == "elementwise" and not self.op.setting("shape"):
            arrays = [array[index] for array in np.broadcast_arrays(*arrays)]
        pairs = zip(self.arrays, arrays, strict=True)
        shown = [f"{name}={_as_python(array, is_brief)}" for name, array in pairs]
        shown += [f"{name}={value!r}" for name, value in self.settings.items()]
        return f"{self.op.name}({', '.join(shown)})"

    def mismatch(
        self,
        what: str,
        device: str,
        index: tuple[int, ...] | None,
        expected: object,
        actual: object,
        note: str = "",
        subject: str | None = None,
    ) -> Mismatch:
        position = f" at {list(index)}" if index and self.op.kind != "elementwise" else ""
        return Mismatch(
            subject or what,
            f"{self.op.name}: wrong {what}{position} on {device}\n"
            f"  input:    {self.describe(index)}\n"
            f"  expected: {show(expected)}\n"
            f"  actual:   {show(actual)}" + (f"\n  {note}" if note else ""),
        )

    def result_name(self, number: int) -> str:
        return f"result {number}" if len(self.op.results) > 1 else "result"


@cache
def _device_parameter(op: Op) -> str | None:
    return parameter.name if (parameter := op.setting("device")) else None


def as_tensor(array: Array, device: str) -> opforge.Tensor:
    """`asarray` takes longer to find out what it was given than most calls do."""
    if device in BUILTIN_DEVICES:
        return _C.from_array(np.asarray(array), device)
    return opforge.asarray(array, device=device)


def _placed(array: Array, device: str) -> opforge.Tensor:
    if device in BUILTIN_DEVICES or not array.size:
        return as_tensor(array, device)
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    below, span = -sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches))
    memory = np.zeros(span // array.itemsize + 1, array.dtype)
    raw = memory.view(np.uint8).data
    np.ndarray(array.shape, array.dtype, raw, below, array.strides)[...] = array
    return _C.strided(opforge.asarray(memory, device=device), array.shape, array.strides, below)


def _as_python(array: Array, is_brief: bool) -> str:
    if is_bfloat16(array.dtype):
        return f"np.array({show(array, is_brief)}, opforge.bfloat16)"
    return f"np.{array.dtype.name}({show(array, is_brief)})"


def show(value: object, is_brief: bool = False) -> str:
    """With the fewest digits that give the same value in its dtype."""
    if not isinstance(value, np.ndarray | np.generic):
        return str(value)
    if value.size > (4 if is_brief else _SHOWN):
        return f"<shape {value.shape}: {show(value.ravel()[:2])[1:-1]}, ...>"
    if value.ndim:
        return f"[{', '.join(show(item) for item in np.asarray(value))}]"
    if value.dtype.kind == "c":
        return f"complex({show(value.real)}, {show(value.imag)})"
    return str(np.asarray(value)[()]).replace("nan", "np.nan").replace("inf", "np.inf")


def indices(mask: Any) -> list[tuple[int, ...]]:
    return [tuple(index) for index in np.argwhere(mask).tolist()] if mask.any() else []


def parts(array: Array) -> list[Array]:
    return [array.real, array.imag] if array.dtype.kind == "c" else [array]


def identical(a: Array, b: Array) -> Array:
    """Bit for bit, but for the sign and payload of a NaN."""
    if kind_of(a.dtype) not in "fc":
        return np.asarray(a == b)
    same = [
        (x == y) & (np.signbit(x) == np.signbit(y)) | np.isnan(x) & np.isnan(y)
        for x, y in zip(parts(a), parts(b), strict=True)
    ]
    return np.asarray(np.all(same, axis=0))


def content(array: Array) -> tuple[Any, ...]:
    """Equal for arrays with the same bits."""
    return array.shape, array.dtype, array.tobytes()


def require_form(call: Call, what: str, device: str, expected: tuple[Any, ...], found: Any) -> None:
    """`expected` is a shape and a dtype."""
    actual = tuple(found.shape), found.dtype
    if actual != expected:
        raise call.mismatch(f"shape or dtype of {what}", device, None, expected, actual)


def require_identical(
    call: Call, what: str, device: str, expected: Sequence[Array], actual: Sequence[Array]
) -> None:
    for wanted, found in zip(expected, actual, strict=True):
        require_form(call, what, device, (wanted.shape, wanted.dtype), found)
        if wanted.tobytes() == found.tobytes():
            continue
        for index in indices(~identical(wanted, found)):
            raise call.mismatch(what, device, index, wanted[index], found[index])
