"""A pack's functions on CuPy's arrays."""

from collections.abc import Callable
from typing import Any

from opforge_core import _C
from opforge_core._faces import calling
from opforge_core._faces.membership import Face
from opforge_core._faces.operators import operator_of


class CupyFace(Face):
    def lacks_in_place(self, name: str) -> str:
        return f"call {name} with out="

    def function(self, op: _C.Op) -> Callable[..., Any]:
        # Listing the ops needs no CuPy.
        from opforge_core._faces.cupy.framework import Cupy
        from opforge_core._faces.cupy.views import view

        operator, definition = operator_of(op, self.pack.__name__), op._definition

        def function(*arguments: Any, **keywords: Any) -> Any:
            values, out = op._bind(*arguments, **keywords)
            framework = Cupy(op.__name__, out)
            results = view(framework, operator, values) if definition.facts.kind == "view" else ()
            results = results or calling.call(framework, operator, values)
            if out is not None:
                results = framework.write(results)
            if definition.result_tuple:
                return definition.result_tuple(*results)
            return results if definition.length else results[0]

        function.__wrapped__ = op  # type: ignore[attr-defined]
        function.__name__, function.__doc__ = op.__name__, op.__doc__
        function.__module__, function.__qualname__ = self.module.__name__, self.path(op)
        return function
