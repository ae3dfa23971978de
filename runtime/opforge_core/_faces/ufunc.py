"""The NumPy face of a pack: what each of its ops becomes there, and under what name."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._catalogue import BUILTIN_PACK
from opforge_core._dispatch.fused import tables_of
from opforge_core._faces.array_functions import array_function
from opforge_core._faces.membership import Face
from opforge_core._faces.operators import operator_of
from opforge_core._faces.ufunc_callbacks import BlockCallbacks, run_checked, run_in_order
from opforge_core._faces.ufunc_loops import BlockTable, CallbackTable, LoopTable
from opforge_core._tables import Function

Ufunc = np.ufunc

# As in `__mul__`. pandas reads these as well as NumPy's names.
_OPERATOR_NAMES = {"add", "sub", "mul", "matmul", "div", "truediv", "floordiv", "mod", "divmod"}
_OPERATOR_NAMES |= {"pow", "lshift", "rshift", "xor", "eq", "ne", "lt", "le", "gt", "ge"}


def lazy_ufuncs(module_name: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for a pack's numpy module, so that only used ops are loaded."""
    namespace = vars(_NumpyFace(module_name).module)
    return namespace["__getattr__"], namespace["__dir__"]


class _NumpyFace(Face):
    def __init__(self, module_name: str) -> None:
        super().__init__(module_name)
        self._prefix = f"{self.pack.__name__.rpartition('.')[2]}:"

    def find(self, module: ModuleType, name: str) -> Any:
        """Pickle may ask for a ufunc by its `__name__`."""
        return super().find(module, name.removeprefix(self._prefix))

    def lacks_in_place(self, name: str) -> str:
        return f"on arrays, call {name} with out="

    def function(self, op: _C.Op) -> Any:
        path = self.path(op)
        if _is_ufunc(op):
            is_taken = self.pack.__name__ != BUILTIN_PACK and _is_well_known(path)
            function: Any = _ufunc(op, self._prefix + path if is_taken else path)
            if op._definition.facts.kind == "elementwise":
                _C.explain_keywords(function, partial(_refuse_inputs_by_name, op))
        else:
            function = array_function(op)
        # Before NumPy 2.2 a ufunc takes no attributes, and pickle searches the loaded modules.
        with suppress(AttributeError):
            function.__module__, function.__qualname__ = self.module.__name__, path
        return function


def _refuse_inputs_by_name(op: _C.Op, keywords: tuple[str, ...]) -> None:
    """NumPy would say only that there are too few positional arguments."""
    names = [parameter.name for parameter in op._definition.parameters]
    if given := [keyword for keyword in keywords if keyword in names]:
        raise TypeError(
            f"{op.__name__}: a ufunc takes '{given[0]}' by position, not by keyword; "
            f"write {op.__name__}({', '.join(names)})"
        )


def _is_well_known(name: str) -> bool:
    """pandas, Dask and NumPy itself go by a ufunc's `__name__`, and may run their own op for it."""
    return name in dir(np) or name in _OPERATOR_NAMES


def _is_ufunc(op: _C.Op) -> bool:
    """A ufunc needs an array, takes only arrays and numbers, and can't leave out an input."""
    definition = op._definition
    return (
        operator_of(op, definition.facts.pack).has_loop
        and any(not parameter.convert for parameter in definition.parameters)
        and all(parameter.flag_of < 0 for parameter in definition.parameters)
    )


def _ufunc(op: _C.Op, name: str) -> np.ufunc:
    definition, doc = op._definition, op.__doc__ or ""
    outputs = definition.result_count

    def with_callback(
        table: CallbackTable,
        run: Function,
        signature: str | None = None,
        complete: Function | None = None,
    ) -> np.ufunc:
        ufunc = _C.make_callback_ufunc(
            name,
            doc,
            table.order,
            outputs,
            table.choose,
            signature,
            partial(run_in_order, run),
            complete,
        )
        for loop in table.numpy_loops:
            table.add(ufunc, loop)
        return ufunc

    if definition.facts.kind == "fused":
        blocks = BlockCallbacks(op, tables_of(definition))
        table = BlockTable(op.__name__, definition, blocks.inputs)
        return with_callback(table, blocks.run, blocks.signature, blocks.complete)
    kernels = LoopTable(op.__name__, definition)
    plain = _C.make_ufunc(
        name, doc, kernels.order, outputs, kernels.choose, kernels.numpy_loops, []
    )
    if definition.requires is None:
        return plain
    run = partial(run_checked, plain, definition.parameters, definition.requires)
    return with_callback(CallbackTable(op.__name__, definition), run)
