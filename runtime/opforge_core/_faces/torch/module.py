"""A pack's `torch` module. Its generated source says only what the raw operators' schemas need."""

import sys
from collections import namedtuple
from collections.abc import Callable
from types import ModuleType
from typing import Any, overload

from torch import Tensor
from torch.compiler import is_dynamo_compiling

from opforge_core import _C
from opforge_core._catalogue import InPlace, find_op, in_place_target
from opforge_core._faces.membership import Face
from opforge_core._faces.operators import Operator, find_step, operator_of
from opforge_core._faces.torch import registration
from opforge_core._faces.torch.entry import call_traced
from opforge_core._faces.torch.face import call_eagerly
from opforge_core._faces.torch.keys import KeyPlace, with_key
from opforge_core._faces.torch.memory import HOST

Function = Callable[..., Any]
OneResult = Callable[..., Tensor]


class TorchFace(Face):
    """The functions are made at import, since Dynamo must find them, but load no op until called.

    `results` has the names of several results, or is "*" if the call decides their number.
    """

    def __init__(self, module_name: str) -> None:
        super().__init__(module_name)
        find_step.cache_clear()  # the pack may have been reloaded

    @overload
    def elementwise(self, name: str, operands: str) -> OneResult: ...
    @overload
    def elementwise(self, name: str, operands: str, results: str) -> Function: ...
    def elementwise(self, name: str, operands: str, results: str = "") -> Function:
        operator = self._operator(name)
        registration.register_elementwise(operator.name, operands.split(), len(results.split()))
        return self._add(operator, results)

    @overload
    def fused(self, name: str, operands: str) -> OneResult: ...
    @overload
    def fused(self, name: str, operands: str, results: str) -> Function: ...
    def fused(self, name: str, operands: str, results: str = "") -> Function:
        operator = self._operator(name)
        registration.register_fused(operator.name, operands.split())
        return self._add(operator, results)

    @overload
    def whole(self, name: str, *, key: KeyPlace | None = None) -> OneResult: ...
    @overload
    def whole(self, name: str, results: str, *, key: KeyPlace | None = None) -> Function: ...
    def whole(self, name: str, results: str = "", *, key: KeyPlace | None = None) -> Function:
        operator = self._operator(name)
        registration.register_whole(operator.name)
        return self._add(operator, results, key)

    def finish(self) -> Callable[[str], Any]:
        """Gives each function all its names, and returns the module's `__getattr__`."""
        for module, source in self.sources.items():
            names = self.names(module)
            vars(module).update({name: self.made(vars(source)[name]) for name in names})
            vars(module)["__all__"] = names
        getter: Callable[[str], Any] = vars(self.module)["__getattr__"]
        return getter

    def names(self, module: ModuleType) -> list[str]:
        members = vars(self.sources[module]).items()
        ops = {n: m._op if isinstance(m, InPlace) else m for n, m in members if n[0] != "_"}
        return [name for name, op in ops.items() if isinstance(op, _C.Op) and op in self._made]

    def lacks_in_place(self, name: str) -> None:
        return None

    def in_place(self, op: _C.Op) -> Function:
        member = vars(sys.modules[op.__module__])[f"{op.__name__}_"]
        return self._described(
            _in_place(self._made[op], member.__name__), member, self.path(op) + "_"
        )

    def _operator(self, name: str) -> Operator:
        return operator_of(find_op(f"{self.pack.__name__}.{name}"), self.pack.__name__)

    def _add(self, operator: Operator, results: str, key: KeyPlace | None = None) -> Function:
        op = operator.op
        gather: Any = tuple if results == "*" else None
        if len(fields := results.split()) > 1:
            make: Any = namedtuple
            gather = make(f"_{op.__name__}_result", fields, module=self.module.__name__)
            setattr(self.module, gather.__name__, gather)  # where pickle will look
        made = _function(operator, gather, key)
        self._made[op] = function = self._described(made, op, self.path(op))
        return function

    def _described(self, function: Any, member: Any, path: str) -> Function:
        # Dynamo limits the graphs of each code object, so no two functions may share one.
        function.__code__ = function.__code__.replace(co_name=member.__name__)
        function.__name__, function.__doc__ = member.__name__, member.__doc__
        function.__module__, function.__qualname__ = self.module.__name__, path
        function.__wrapped__, function.__annotations__ = member, {}  # for inspect.signature
        described: Function = function
        return described


def _function(operator: Operator, gather: Any, key: KeyPlace | None) -> Function:
    name, op, call_if_plain = operator.name, operator.op, HOST.call

    def function(*args: Any, **keywords: Any) -> Any:
        if key is not None:
            args, keywords = with_key(key, args, keywords)
        if is_dynamo_compiling():
            results = call_traced(name, args, keywords)
        elif (results := call_if_plain(op, args, keywords)) is None:
            results = call_eagerly(operator, args, keywords)
        elif gather is None:
            return results
        if gather is None:
            return results[0]
        return tuple(results) if gather is tuple else gather(*results)

    return function


def _in_place(function: Function, name: str) -> Function:
    def in_place(*args: Any, **keywords: Any) -> Any:
        target = in_place_target(name, args, keywords, Tensor, "torch.Tensor")
        function(*args, out=target, **keywords)
        return target

    return in_place
