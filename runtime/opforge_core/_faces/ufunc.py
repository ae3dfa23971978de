"""The NumPy face of a pack: what each of its ops becomes there, and under what name."""

import pkgutil
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._catalogue import BUILTIN_PACK, InPlace
from opforge_core._dispatch.fused import tables_of
from opforge_core._faces.array_functions import array_function
from opforge_core._faces.promotion import is_scalar
from opforge_core._faces.ufunc_callbacks import BlockCallbacks, run_checked, run_in_order
from opforge_core._faces.ufunc_loops import BlockTable, CallbackTable, LoopTable
from opforge_core._tables import Function

Ufunc = np.ufunc

# As in `__mul__`. pandas reads these as well as NumPy's names.
_OPERATOR_NAMES = {"add", "sub", "mul", "matmul", "div", "truediv", "floordiv", "mod", "divmod"}
_OPERATOR_NAMES |= {"pow", "lshift", "rshift", "xor", "eq", "ne", "lt", "le", "gt", "ge"}
_UFUNC_KINDS = ("elementwise", "fused")


def lazy_ufuncs(module_name: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for a pack's numpy module, so that only used ops are loaded."""
    module = sys.modules[module_name]
    face = _Face(module)
    namespace = vars(module)
    return partial(face.find, module, face.pack), lambda: sorted(
        {*namespace, *namespace["__all__"]}
    )


class _Mirror(ModuleType):
    """A namespace of the pack, as an attribute of its numpy module."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Before protocol 4, a function's pickle holds that of its namespace."""
        return pkgutil.resolve_name, (":".join(self.__name__.rsplit(".", 1)),)


class _Face:
    def __init__(self, module: ModuleType) -> None:
        self._module_name = module.__name__
        self.pack = sys.modules[module.__name__.rpartition(".")[0]]
        self._prefix = f"{self.pack.__name__.rpartition('.')[2]}:"
        self._made: dict[object, Any] = {}  # by op or by namespace

    def find(self, mirror: ModuleType, source: ModuleType, name: str) -> Any:
        """`source` is the pack or one of its namespaces, and `mirror` stands for it here."""
        missing = f"module {mirror.__name__!r} has no attribute {name!r}"
        found = None if name.startswith("_") else vars(source).get(name.removeprefix(self._prefix))
        if isinstance(found, InPlace):
            raise AttributeError(f"{missing}; on arrays, call {name[:-1]} with out=")
        if isinstance(found, _C.Op):
            if obstacle := _obstacle(found):
                raise AttributeError(f"{missing}; {obstacle}")
            make: Callable[[Any], Any] = self._function
        elif self._is_namespace(found):
            make = self._mirror
        else:
            raise AttributeError(missing + self._whereabouts(name))
        if found not in self._made:
            # Pickle needs the one object, even if two threads get here together.
            self._made.setdefault(found, make(found))
        if name.isidentifier():
            setattr(mirror, name, self._made[found])
        return self._made[found]

    def _is_namespace(self, value: object) -> bool:
        return isinstance(value, ModuleType) and vars(value).get("_pack") is self.pack._pack

    def _whereabouts(self, name: str) -> str:
        for namespace, value in [*vars(self.pack).items()]:
            if self._is_namespace(value) and name in value.__all__:
                return f"; it is in the namespace {namespace}"
        return ""

    def _mirror(self, source: ModuleType) -> ModuleType:
        mirror = _Mirror(f"{self._module_name}.{source.__name__.rpartition('.')[2]}")
        vars(mirror)["__getattr__"] = partial(self.find, mirror, source)
        return mirror

    def _function(self, op: _C.Op) -> Any:
        path = f"{op.__module__}.{op.__name__}".removeprefix(f"{self.pack.__name__}.")
        if op._definition.facts.kind in _UFUNC_KINDS:
            is_taken = self.pack.__name__ != BUILTIN_PACK and _is_well_known(path)
            function: Any = _ufunc(op, self._prefix + path if is_taken else path)
        else:
            function = array_function(op)
        # Before NumPy 2.2 a ufunc takes no attributes, and pickle searches the loaded modules.
        with suppress(AttributeError):
            function.__module__, function.__qualname__ = self._module_name, path
        return function


def _is_well_known(name: str) -> bool:
    """pandas, Dask and NumPy itself go by a ufunc's `__name__`, and may run their own op for it."""
    return name in dir(np) or name in _OPERATOR_NAMES


def _obstacle(op: _C.Op) -> str | None:
    """Why an op of a kind that should be a ufunc can't be one."""
    kind, parameters = op._definition.facts.kind, op._definition.parameters
    if kind not in _UFUNC_KINDS:
        return None
    if all(parameter.convert for parameter in parameters):
        return "a ufunc needs an array argument, and this op has none"
    for parameter in parameters:
        if parameter.flag_of >= 0:
            optional = parameters[parameter.flag_of].name
            return f"a ufunc can't leave out an input, and '{optional}' may be None"
        if kind == "elementwise" and parameter.convert and not is_scalar(parameter):
            return f"a ufunc takes only arrays and numbers, and '{parameter.name}' is a setting"
    return None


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
