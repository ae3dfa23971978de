"""Which ops a face has, under what names, and why it lacks the others."""

import pkgutil
import sys
from collections.abc import Callable
from opcode import opmap
from types import ModuleType
from typing import Any

from opforge_core import _C, _face_rules
from opforge_core._catalogue import InPlace


def obstacle(op: _C.Op, face: str) -> str | None:
    """Why the face, such as "torch", lacks a public op. None if it has it."""
    definition = op._definition
    takes_tensor = not all(parameter.convert for parameter in definition.parameters)
    return _face_rules.obstacle(face, takes_tensor, definition.facts.shape_needs_values)


class Mirror(ModuleType):
    """A namespace of the pack, within one of its faces."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Before protocol 4, a function's pickle holds that of its namespace."""
        return pkgutil.resolve_name, (":".join(self.__name__.rsplit(".", 1)),)


class Face:
    """Fills a pack's module for a framework, and mirrors its namespaces there, importably.

    It sets each module's `__getattr__` and `__dir__`, so that only the ops in use are loaded. A
    subclass makes the functions.
    """

    def __init__(self, module_name: str) -> None:
        package, _, self.name = module_name.rpartition(".")
        self.module, self.pack = sys.modules[module_name], sys.modules[package]
        self._made: dict[object, Any] = {}
        self.sources: dict[ModuleType, ModuleType] = {self.module: self.pack}  # by mirror
        for name, value in [*vars(self.pack).items()]:
            if isinstance(value, ModuleType) and vars(value).get("_pack") is self.pack._pack:
                mirror = sys.modules[f"{module_name}.{name}"] = Mirror(f"{module_name}.{name}")
                setattr(self.module, name, mirror)
                self.sources[mirror] = value
        if len(self.sources) > 1:
            self.module.__path__ = []  # which makes it a package
        for module in self.sources:
            vars(module).update(__getattr__=self._getter(module), __dir__=self._lister(module))

    def function(self, op: _C.Op) -> Any:
        raise NotImplementedError

    def in_place(self, op: _C.Op) -> Any:
        """`name_`. Called only if `lacks_in_place` gives None."""
        raise NotImplementedError

    def lacks_in_place(self, name: str) -> str | None:
        """The reason, given the name without its underscore."""
        return f"its arrays can't be written into; call {name}"

    def path(self, op: _C.Op) -> str:
        """Its function's `__qualname__`, as in linalg.svd."""
        return f"{op.__module__}.{op.__name__}".removeprefix(f"{self.pack.__name__}.")

    def names(self, module: ModuleType) -> list[str]:
        """Those of its ops. It loads their tables."""
        members = vars(self.sources[module])
        public = (name for name in [*members] if not name.startswith("_"))
        ops = (name for name in public if isinstance(members[name], _C.Op | InPlace))
        return [name for name in ops if self._reason(name, members[name]) is None]

    def _reason(self, name: str, found: _C.Op | InPlace) -> str | None:
        if isinstance(found, InPlace):
            return self.lacks_in_place(name[:-1]) or obstacle(found._op, self.name)
        return obstacle(found, self.name)

    def _lister(self, module: ModuleType) -> Callable[[], list[str]]:
        return lambda: sorted({*vars(module), *self.names(module)})

    def _getter(self, module: ModuleType) -> Callable[[str], Any]:
        def get(name: str) -> Any:
            try:
                return self.names(module) if name == "__all__" else self.find(module, name)
            except AttributeError as error:
                # `from ... import` would put its own words in place of an AttributeError's.
                caller = sys._getframe(1)
                is_import = caller.f_code.co_code[caller.f_lasti] == opmap["IMPORT_FROM"]
                if is_import and "; " in str(error):
                    raise ImportError(str(error), name=module.__name__) from None
                raise

        return get

    def find(self, module: ModuleType, name: str) -> Any:
        missing = f"module {module.__name__!r} has no attribute {name!r}"
        found = None if name.startswith("_") else vars(self.sources[module]).get(name)
        if not isinstance(found, _C.Op | InPlace):
            raise AttributeError(missing + self._whereabouts(name), name=name)
        if reason := self._reason(name, found):
            raise AttributeError(f"{missing}; {reason}")
        made = self.made(found)
        setattr(module, name, made)
        return made

    def made(self, member: _C.Op | InPlace) -> Any:
        if member not in self._made:
            made = (
                self.in_place(member._op) if isinstance(member, InPlace) else self.function(member)
            )
            # Pickle needs the one object, even if two threads get here together.
            self._made.setdefault(member, made)
        return self._made[member]

    def _whereabouts(self, name: str) -> str:
        for source in self.sources.values():
            if source is not self.pack and name in source.__all__:
                return f"; it is in the namespace {source.__name__.rpartition('.')[2]}"
        return ""
