"""Where a generated package declares its ops. An op's tables load when it is first used."""

import importlib
import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from types import MethodType, ModuleType
from typing import Any, Literal

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._constants import ABI, OPERATOR_FORMS

BUILTIN_PACK = "opforge_ops"

# The only ops that the core knows by name.
CoreOp = Literal[
    # The backward pass seeds and adds gradients, and undoes broadcasting and promotion.
    "ones",
    "add",
    "sum",
    "reshape",
    "broadcast_to",
    "real",
    # A formula's choice, whose branch not taken is kept out of its derivatives.
    "where",
    # A formula's loop goes on while any element does, and gives NaN at its cap.
    "any",
    "multiply",
    # Converting an operand, clamping uint64 indices, and making a formula's constant.
    "astype",
    "minimum",
    "full",
    # The history of `x[indices] = values`.
    "_put",
    "_last_written",
    # The history of the pieces of one tensor.
    "_index",
    "take_along_axis",
    # An op with a signature, run op by op.
    "arange",
    "concat",
    "permute_dims",
    "take",
    "scatter_add",
    # A generator's keys.
    "random_bits",
]

_ops_by_pack: dict[str, dict[str, _C.Op]] = {}
_member_owners: dict[str, str] = {}
spare_members: set[str] = set()  # of Tensor, which give way to a pack's own
# For a keyword that an op refuses: the parameter that may be meant, and what else to know.
keyword_notes: dict[tuple[_C.Op, str], tuple[str, str]] = {}


class Pack:
    """Each pack is its own namespace, so two packs may use the same op name."""

    def __init__(self, name: str, abi: int) -> None:
        if abi != ABI:
            raise ImportError(
                f"the pack '{name}' was built for opforge runtime ABI {abi}, but this runtime has "
                f"ABI {ABI}; rebuild the pack with this version's `opforge build`",
                name=name,
            )
        self._name = name
        self._ops = _ops_by_pack[name] = {}

    def op(
        self, name: str, doc: str, members: Mapping[str, str] | None = None, module: str = ""
    ) -> _C.Op:
        tables = f"{self._name}._ops.{name}"
        op = self._ops[name] = _C.Op(name, lambda: importlib.import_module(tables).DEFINITION)
        op.__doc__, op.__module__, op.__qualname__ = doc, module or self._name, name
        for member, form in (members or {}).items():
            self._add_member(op, member, form)
        return op

    def _add_member(self, op: _C.Op, member: str, form: str) -> None:
        owner = _member_owners.get(member)
        is_own = owner == self._name  # as when the pack is reloaded
        is_spare = self._name == BUILTIN_PACK and form == "in_place_method"
        if is_spare and member in vars(Tensor) and not is_own:
            return
        if member in vars(Tensor) and not is_own and member not in spare_members:
            raise ImportError(
                f"the pack '{self._name}' defines Tensor.{member}, which "
                f"{owner or 'opforge'} already does; rename one of them"
            )
        _member_owners[member] = self._name
        spare_members.discard(member)
        if is_spare:
            spare_members.add(member)
        setattr(Tensor, member, _as_member(op, form))

    def in_place(self, op: _C.Op) -> "InPlace":
        return _in_place(op)

    def import_face(self, name: str) -> ModuleType:
        """The package's `__getattr__`, so that `pack.numpy` needs no import of its own."""
        may_be_renamed = name.rstrip("_") in ("jax", "cupy") and find_spec(f"{self._name}.{name}")
        if name not in ("numpy", "torch") and not may_be_renamed:
            raise AttributeError(f"the pack '{self._name}' has no op '{name}'", name=name)
        return importlib.import_module(f"{self._name}.{name}")


def in_place_target(
    name: str, arguments: tuple[Any, ...], keywords: dict[str, Any], kind: type, title: str
) -> Any:
    """What a call of an in-place form writes into. `title` is how a message names the `kind`."""
    if not arguments or not isinstance(arguments[0], kind):
        given = type(arguments[0]).__name__ if arguments else "left out"
        raise TypeError(
            f"{name}: the first positional argument is written into, so it must be a "
            f"{title}, not {given}"
        )
    if "out" in keywords:
        raise TypeError(f"{name}() got an unexpected keyword argument 'out'")
    return arguments[0]


class InPlace:
    """An op with its first argument as `out`: a function, or a method of Tensor."""

    def __init__(self, op: _C.Op) -> None:
        self._op = op
        self.__name__ = self.__qualname__ = f"{op.__name__}_"
        self.__module__ = op.__module__
        self.__doc__ = f"{op.__name__}, written into its first argument, which is returned."

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        target = in_place_target(self.__name__, arguments, keywords, Tensor, "Tensor")
        return self._op(*arguments, out=target, **keywords)

    def __get__(self, tensor: Tensor | None, owner: type | None = None) -> Any:
        return self if tensor is None else MethodType(self, tensor)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<opforge op {self.__name__}>"

    @property
    def __signature__(self) -> inspect.Signature:
        first, *rest, _ = python_signature(self._op).parameters.values()
        return inspect.Signature([first.replace(kind=first.POSITIONAL_ONLY), *rest])


_in_place = cache(InPlace)  # one object for the function and the method, as pickle needs


def _as_member(op: _C.Op, form: str) -> object:
    if form in OPERATOR_FORMS:
        return _C.Operator(op, OPERATOR_FORMS.index(form))
    return property(op._as_property, doc=op.__doc__) if form == "property" else _in_place(op)


def add_spare_member(name: str, member: object) -> None:
    if name not in vars(Tensor):
        setattr(Tensor, name, member)
        spare_members.add(name)


def op_members() -> set[str]:
    """The attributes of Tensor that are ops."""
    return set(_member_owners)


def builtin_names() -> list[str]:
    return list(_ops_by_pack[BUILTIN_PACK])


def builtin_op(name: str) -> _C.Op:
    return _ops_by_pack[BUILTIN_PACK][name]


def core_op(name: CoreOp) -> _C.Op:
    return _ops_by_pack[BUILTIN_PACK][name]


def find_op(name: str) -> _C.Op:
    """By `pack.op`, or by a bare name if that is a built-in's or else only one pack's.

    The op's namespace may stand before its name, as in `linalg.svd`.
    """
    prefix, _, op_name = re.sub(r"^opforge\.", f"{BUILTIN_PACK}.", name).rpartition(".")

    def has_op(pack: str) -> bool:
        op = _ops_by_pack[pack].get(op_name)
        holders = (sys.modules.get(module) for module in (prefix, f"{pack}.{prefix}"))
        is_held = any(vars(holder).get(op_name) is op for holder in holders if holder)
        return op is not None and (prefix in ("", pack) or is_held)

    packs = list(filter(has_op, _ops_by_pack))
    if not packs:
        raise ValueError(f"no imported pack has an op named '{name}'")
    if len(packs) > 1 and BUILTIN_PACK not in packs:
        choices = " or ".join(f"'{pack}.{op_name}'" for pack in packs)
        raise ValueError(f"several packs have an op named '{name}'; write {choices}")
    return _ops_by_pack[BUILTIN_PACK if BUILTIN_PACK in packs else packs[0]][op_name]


def python_signature(op: _C.Op) -> inspect.Signature:
    new, parameters = inspect.Parameter, []
    kind: Any = new.POSITIONAL_OR_KEYWORD
    for p in op._definition.parameters:
        if p.form == "variadic":
            parameters.append(new(p.name, new.VAR_POSITIONAL))
            kind = new.KEYWORD_ONLY
        elif p.flag_of < 0:
            parameters.append(new(p.name, kind, default=new.empty if p.required else p.default))
    if op._definition.has_out:
        parameters.append(new("out", new.KEYWORD_ONLY, default=None))
    return inspect.Signature(parameters)


def call_with_values(op: _C.Op, values: Sequence[Any], **keywords: Any) -> Any:
    """`values` has one for each parameter; a variadic one's is a tuple."""
    parameters = op._definition.parameters
    for position, parameter in enumerate(parameters):
        if parameter.form == "variadic":
            later = zip(parameters[position + 1 :], values[position + 1 :], strict=True)
            keywords |= {each.name: value for each, value in later}
            return op(*values[:position], *values[position], **keywords)
        if parameter.flag_of >= 0:  # the flags come last, and go by keyword
            flags = zip(parameters[position:], values[position:], strict=True)
            return op(*values[:position], **keywords, **{p.name: value for p, value in flags})
    return op(*values, **keywords)
