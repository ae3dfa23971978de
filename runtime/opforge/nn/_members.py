"""A module's parameters, buffers and children: registering them, and walking the tree."""

import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar

from opforge.nn._parameter import Parameter
from opforge_core import Tensor

if TYPE_CHECKING:
    from opforge.nn._module import Module

T = TypeVar("T")
_TABLES = ("_parameters", "_buffers", "_modules")


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Members:
    """The part of Module that holds things."""

    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, "Module | None"]
    _non_persistent_buffers_set: set[str]

    def __init__(self) -> None:
        vars(self).update({table: {} for table in _TABLES}, _non_persistent_buffers_set=set())

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None reserves the name, and is left out of everything."""
        self._register("_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that isn't trained. Only a persistent one is in the state dict."""
        self._register("_buffers", name, tensor, Tensor)
        unsaved = self._non_persistent_buffers_set
        (unsaved.discard if persistent else unsaved.add)(name)

    def register_module(self, name: str, module: "Module | None") -> None:
        """Add a child."""
        self._register("_modules", name, module, Members)

    add_module = register_module

    def _register(self, table: str, name: str, value: object, kind: type) -> None:
        if table not in vars(self):
            raise AttributeError(f"cannot register '{name}' before Module.__init__() has run")
        if not isinstance(name, str):
            raise TypeError(f"a name must be a string, not {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"the name {name!r} must not be empty or contain '.'")
        if hasattr(self, name) and name not in vars(self)[table]:
            raise KeyError(f"the attribute '{name}' already exists")
        if value is not None and not isinstance(value, kind):
            wanted = "Module" if kind is Members else kind.__name__
            raise TypeError(f"'{name}' must be a {wanted} or None, not {type(value).__name__}")
        vars(self)[table][name] = value

    def __getattr__(self, name: str) -> Any:
        attributes = self.__dict__
        for table in _TABLES:
            if name in attributes.get(table, ()):
                return attributes[table][name]
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'", name=name)

    def __setattr__(self, name: str, value: object) -> None:
        held = next((table for table in _TABLES if name in vars(self).get(table, ())), None)
        table = held
        if isinstance(value, Parameter):
            table = "_parameters"
        elif isinstance(value, Members) and held != "_parameters":
            table = "_modules"
        if table is None:
            object.__setattr__(self, name, value)
            return
        if table != held and (held or name in vars(self)):
            delattr(self, name)
        kinds = dict(zip(_TABLES, (Parameter, Tensor, Members), strict=True))
        self._register(table, name, value, kinds[table])

    def __delattr__(self, name: str) -> None:
        for table in (table for table in _TABLES if name in vars(self).get(table, ())):
            del vars(self)[table][name]
            self._non_persistent_buffers_set.discard(name)
            return
        object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        names = (name for table in _TABLES for name in vars(self)[table] if name.isidentifier())
        return [*super().__dir__(), *names]

    def named_modules(
        self, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        """This module and all below it, parents first."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _joined(prefix, name), remove_duplicate)

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        seen = set()
        for name, child in self._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def _named_tensors(
        self, table: Callable[[Any], Mapping[str, T | None]], prefix: str, recurse: bool, once: bool
    ) -> Iterator[tuple[str, T]]:
        seen = set()
        for path, module in self.named_modules(None, prefix, once) if recurse else [(prefix, self)]:
            for name, tensor in list(table(module).items()):
                if tensor is not None and not (once and id(tensor) in seen):
                    seen.add(id(tensor))
                    yield _joined(path, name), tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named_tensors(lambda m: m._parameters, prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named_tensors(lambda m: m._buffers, prefix, recurse, remove_duplicate)

    def modules(self) -> Iterator["Module"]:
        return (module for _, module in self.named_modules())

    def children(self) -> Iterator["Module"]:
        return (child for _, child in self.named_children())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> "Module":
        """The module at a dotted path."""
        found = dict(self.named_modules(remove_duplicate=False))
        if target not in found:
            raise AttributeError(f"{type(self).__name__} has no submodule '{target}'")
        module: Module = found[target]
        return module

    def apply(self, fn: Callable[[Any], object]) -> Self:
        """Call `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        lines += [f"({name}): {child!r}" for name, child in self._modules.items()]
        text = "\n".join(lines)
        if self._modules or lines[1:]:
            text = f"\n{textwrap.indent(text, '  ')}\n"
        return f"{type(self).__name__}({text})"
