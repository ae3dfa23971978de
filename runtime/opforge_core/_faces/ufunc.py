"""The NumPy face of a pack: which loops each ufunc has, and which one a call gets."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from opforge_core import _C
from opforge_core._constants import FOREIGN_DTYPE_NAMES
from opforge_core._dtypes import is_foreign, is_held, result_type
from opforge_core._faces.promotion import DType, Given, Promotion

Ufunc = np.ufunc

_INT64, _UINT64 = np.dtype(np.int64), np.dtype(np.uint64)


class _Loop(NamedTuple):
    """src/loops/ufunc.c reads it by position."""

    dtypes: tuple[DType, ...]  # inputs, then outputs, in the kernel's order
    kernel: _C.Kernel | None
    by_order: bool = False

    @property
    def is_foreign(self) -> bool:
        return any(map(is_foreign, self.dtypes))


def lazy_ufuncs(module_name: str) -> tuple[Callable[[str], np.ufunc], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for a pack's numpy module, so that only used ops are loaded."""
    namespace = vars(sys.modules[module_name])
    pack = sys.modules[namespace["__package__"]]

    def find(name: str) -> np.ufunc:
        if name in namespace["__all__"]:
            if (own := getattr(pack, name).__name__) != name:  # an alias
                return find(own)
            # Pickle needs the one object, even if two threads get here together.
            found: np.ufunc = namespace.setdefault(name, _make(getattr(pack, name), module_name))
            return found
        message = f"module {module_name!r} has no attribute {name!r}"
        if name in getattr(pack, "__all__", ()):
            message += (
                "; only elementwise ops have a ufunc, and none with settings, `requires`, or an "
                "argument that may be None"
            )
        raise AttributeError(message)

    return find, lambda: sorted({*namespace, *namespace["__all__"]})


def _make(op: _C.Op, module_name: str) -> np.ufunc:
    table = _LoopTable(op)
    name, doc, outputs = op.__name__, op.__doc__ or "", op._definition.result_count
    ufunc = _C.make_ufunc(name, doc, table.order, outputs, table.numpy_loops, table.choose, [])
    # Before NumPy 2.2 a ufunc takes no attributes, and pickle searches the loaded modules for it.
    with suppress(AttributeError):
        ufunc.__module__ = module_name
        ufunc.__qualname__ = op.__name__  # type: ignore[misc]
    return ufunc


def _is_foreign(scalar_type: type) -> bool:
    return issubclass(scalar_type, np.generic) and is_foreign(np.dtype(scalar_type))


class _LoopTable:
    def __init__(self, op: _C.Op) -> None:
        self._name = op.__name__
        self._promotion = Promotion(op.__name__, op._definition)
        self._inputs = len(self._promotion.operands)
        # For each of the kernel's inputs, its place among the ufunc's.
        self.order = bytes(map(op._definition.parameters.index, self._promotion.operands))
        names = self._promotion.signatures.names
        self._loops = [*self._loops_in(n for n in names if n not in FOREIGN_DTYPE_NAMES)]
        self._loops += self._loops_by_order()
        self.numpy_loops = tuple(loop for loop in self._loops if not loop.is_foreign)
        self._unlisted = FOREIGN_DTYPE_NAMES.intersection(names)  # until a call has one of them
        self._added: set[_Loop] = set()

    def _loops_in(self, names: Iterable[str]) -> Iterator[_Loop]:
        promotion = self._promotion
        for signature in filter(None, map(promotion.signatures.find, names)):
            # NumPy takes a loop that matches exactly without asking, so promotion must agree.
            with suppress(TypeError):
                if promotion.signature(signature.operands) is signature:
                    yield _Loop((*signature.operands, *signature.results), signature.kernels[0])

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
        if loop.is_foreign and loop not in self._added:
            _C.add_ufunc_loop(ufunc, loop)
            self._added.add(loop)
        return loop.dtypes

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
            yield natural.operands
        for dtype in (one for one in fixed if one is not None):
            # As in abs(z, dtype=float32), which computes in complex64.
            compute = result_type(dtype, 1j) if promoted.kind == "c" and is_held(dtype) else dtype
            if signature := promotion.signatures.find(compute.name):
                yield signature.operands
