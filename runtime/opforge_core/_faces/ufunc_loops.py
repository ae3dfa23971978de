"""Which loops an op's ufunc has, and which one a call gets."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from opforge_core import _C
from opforge_core._constants import FOREIGN_DTYPE_NAMES, ROLES
from opforge_core._dtypes import is_foreign, is_held, result_type
from opforge_core._faces.promotion import DType, Given, Promotion, is_scalar
from opforge_core._tables import Definition, Parameter, Signature

_INT64, _UINT64, _FLOAT64 = np.dtype(np.int64), np.dtype(np.uint64), np.dtype(np.float64)
_SETTING_DTYPES: dict[tuple[type, ...], DType] = {
    (float,): _FLOAT64,
    (int,): _INT64,
    (bool,): np.dtype(bool),
}


class _Loop(NamedTuple):
    """src/loops/ufunc.c reads it by position."""

    dtypes: tuple[DType, ...]  # inputs, then outputs, in the kernel's order
    kernel: _C.Kernel | None
    by_order: bool = False

    @property
    def is_foreign(self) -> bool:
        return any(map(is_foreign, self.dtypes))


def _is_foreign(scalar_type: type) -> bool:
    return issubclass(scalar_type, np.generic) and is_foreign(np.dtype(scalar_type))


class LoopTable:
    """For a ufunc whose loops are the op's kernels."""

    def __init__(self, name: str, definition: Definition) -> None:
        self._name = name
        self._promotion = Promotion(name, definition)
        self._inputs = len(self._promotion.operands)
        # For each of the kernel's inputs, its place among the ufunc's.
        self.order = bytes(map(definition.parameters.index, self._promotion.operands))
        names = self._promotion.signatures.names
        self._loops = [*self._loops_in(n for n in names if n not in FOREIGN_DTYPE_NAMES)]
        self._loops += self._loops_by_order()
        self.numpy_loops = tuple(loop for loop in self._loops if not loop.is_foreign)
        self._unlisted = FOREIGN_DTYPE_NAMES.intersection(names)  # until a call has one of them
        self._added: set[_Loop] = set()
        self._lock = threading.Lock()  # NumPy refuses a loop that it has already

    def _loops_in(self, names: Iterable[str]) -> Iterator[_Loop]:
        promotion = self._promotion
        for signature in filter(None, map(promotion.signatures.find, names)):
            # NumPy takes a loop that matches exactly without asking, so promotion must agree.
            with suppress(TypeError):
                operands = self._operands(signature)
                if promotion.signature(operands) is signature:
                    yield _Loop(
                        (*operands, *signature.results), next(iter(signature.kernels), None)
                    )

    def _operands(self, signature: Signature) -> tuple[DType, ...]:
        return signature.operands

    def _loops_by_order(self) -> Iterator[_Loop]:
        signs = self._promotion.signatures.find("int8")
        if signs and self._inputs == 2 and self._promotion.orders_integers(signs.operands):
            for pair in (_INT64, _UINT64), (_UINT64, _INT64):
                yield _Loop((*pair, *signs.results), signs.kernels[0], by_order=True)

    def choose(self, ufunc: np.ufunc, classes: tuple[Any, ...]) -> tuple[DType, ...]:
        """The dtypes of the loop for these DType classes, which the ufunc gets if it lacks it."""
        met = {np.dtype(self._read(one)).name for one in classes if one is not None}
        self._loops += self._loops_in(met & self._unlisted)
        self._unlisted -= met
        loop = self._find(classes)
        if loop not in self.numpy_loops:
            with self._lock:
                if loop not in self._added:
                    self.add(ufunc, loop)
                    self._added.add(loop)
        return loop.dtypes

    def add(self, ufunc: np.ufunc, loop: _Loop) -> None:
        _C.add_ufunc_loop(ufunc, loop)

    def _find(self, classes: tuple[Any, ...]) -> _Loop:
        """Outputs are None unless `dtype=` fixes them."""
        inputs, outputs = [classes[place] for place in self.order], classes[self._inputs :]
        # A reduction leaves its first input, the running value, open.
        given = [self._read(classes[1] if one is None else one) for one in inputs]
        fixed = [None if one is None else np.dtype(self._read(one)) for one in outputs]
        for operands in self._candidates(given, fixed):
            for loop in self._loops:
                results = zip(fixed, loop.dtypes[self._inputs :], strict=True)
                if loop.dtypes[: self._inputs] == operands and all(
                    wanted is None or wanted == result for wanted, result in results
                ):
                    return loop
        names = ", ".join(np.dtype(one).name for one in given)
        asked = "".join({f" giving {one}" for one in fixed if one is not None})
        raise TypeError(f"{self._name}: there is no loop for inputs ({names}){asked}")

    def _read(self, dtype_class: Any) -> Given:
        scalar_type = dtype_class.type
        if scalar_type in (int, float, complex):
            return scalar_type  # type: ignore[no-any-return]
        if not issubclass(scalar_type, np.number | np.bool_) and not _is_foreign(scalar_type):
            raise self._promotion.refusal(scalar_type.__name__.rstrip("_"))
        return np.dtype(scalar_type)  # type: ignore[no-any-return]

    def _candidates(
        self, given: list[Given], fixed: list[DType | None]
    ) -> Iterator[tuple[DType, ...]]:
        """Input dtypes to compute in, best first."""
        promotion = self._promotion
        promoted = promotion.promote(given)
        if promotion.orders_integers(given):
            if promoted.kind == "f":
                yield tuple(_UINT64 if one == _UINT64 else _INT64 for one in given)
                return
            if promoted != _UINT64 and any(one is int for one in given):
                yield (_INT64,) * self._inputs  # the Python integer may not fit the array's dtype
        try:
            natural = promotion.signature(given)
        except TypeError:
            if all(one is None for one in fixed):
                raise
        else:
            yield self._operands(natural)
        for dtype in (one for one in fixed if one is not None):
            # As in abs(z, dtype=float32), which computes in complex64.
            compute = result_type(dtype, 1j) if promoted.kind == "c" and is_held(dtype) else dtype
            if signature := promotion.signatures.find(compute.name):
                yield self._operands(signature)


class CallbackTable(LoopTable):
    """For a ufunc whose loops call Python. Its `float` parameters arrive unrounded."""

    def _operands(self, signature: Signature) -> tuple[DType, ...]:
        pairs = zip(self._promotion.operands, signature.operands, strict=True)
        return tuple(_FLOAT64 if is_scalar(p) and one.kind == "f" else one for p, one in pairs)

    def _find(self, classes: tuple[Any, ...]) -> _Loop:
        """NumPy 2.0 would cut a Python float down to an `int` parameter without a word."""
        loop = super()._find(classes)
        for parameter, place, dtype in zip(
            self._promotion.operands, self.order, loop.dtypes, strict=False
        ):
            given = classes[place] and self._read(classes[place])
            if (
                is_scalar(parameter)
                and isinstance(given, type)
                and not np.can_cast(given, dtype, "same_kind")
            ):
                raise TypeError(
                    f"{self._name}: '{parameter.name}' is taken as {dtype}, not {given.__name__}"
                )
        return loop

    def add(self, ufunc: np.ufunc, loop: _Loop) -> None:
        inputs = [loop.dtypes[self.order.index(place)] for place in range(self._inputs)]
        _C.add_callback_loop(ufunc, (*inputs, *loop.dtypes[self._inputs :]))


class BlockTable(CallbackTable):
    """For an op with a signature, whose parameters are settings until they become inputs here."""

    def __init__(self, name: str, definition: Definition, inputs: Iterable[Parameter]) -> None:
        scalar = ROLES.index("scalar")
        parameters = [p._replace(role=scalar) if p.convert else p for p in inputs]
        self._settings = tuple(_SETTING_DTYPES[p.unchanged] for p in parameters if p.convert)
        super().__init__(name, definition._replace(parameters=tuple(parameters)))

    def _operands(self, signature: Signature) -> tuple[DType, ...]:
        return signature.operands + self._settings

    def _find(self, classes: tuple[Any, ...]) -> _Loop:
        """A uint64 index stays one, since a cast would make a huge index a valid negative one."""
        loop = super()._find(classes)
        dtypes = list(loop.dtypes)
        for i, (parameter, place) in enumerate(
            zip(self._promotion.operands, self.order, strict=True)
        ):
            is_integer = ROLES[parameter.role] in ("int", "scalar") and dtypes[i] == _INT64
            if is_integer and self._read(classes[place]) == _UINT64:
                dtypes[i] = _UINT64
        return loop._replace(dtypes=tuple(dtypes))
