"""The NumPy face of a pack: what each of its ops becomes there, and under what name."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from opforge_core import _C
from opforge_core._faces.ufunc_callbacks import BlockCallbacks, run_checked, run_in_order
from opforge_core._faces.ufunc_loops import BlockTable, CallbackTable, LoopTable
from opforge_core._tables import Function

Ufunc = np.ufunc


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
                "; only elementwise ops and those with a signature have a ufunc, and none with "
                "settings or an argument that may be None"
            )
        raise AttributeError(message)

    return find, lambda: sorted({*namespace, *namespace["__all__"]})


def _make(op: _C.Op, module_name: str) -> np.ufunc:
    ufunc = _ufunc(op, op.__name__)
    # Before NumPy 2.2 a ufunc takes no attributes, and pickle searches the loaded modules for it.
    with suppress(AttributeError):
        ufunc.__module__ = module_name
        ufunc.__qualname__ = op.__name__  # type: ignore[misc]
    return ufunc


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
        assert isinstance(definition.run, partial)
        blocks = BlockCallbacks(op, definition.run.args[0])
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
