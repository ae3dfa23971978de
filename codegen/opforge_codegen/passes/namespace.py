"""Which op a name, an operator or a property stands for."""

from collections.abc import Iterator

from opforge_codegen.diagnostics import Diagnostics, Location, SpecError
from opforge_codegen.ir.model import MAIN_NAMESPACE, Helper, Op, Pack
from opforge_codegen.ir.operators import Operator, operator_of

# The built-in helpers that every pack may call. Once released, they keep their meaning.
_PUBLIC_HELPERS = ("polynomial", "two_product", "two_sum")
_DRAWING = "_draw_"  # spec/draws.py calls built-in helpers by names that no pack's helper can have


class Namespace:
    """A pack over the built-in one. An expression sees the names of the pack that it is in."""

    def __init__(self, pack: Pack, builtins: Pack, diagnostics: Diagnostics) -> None:
        self.packs = {builtins.name: builtins, pack.name: pack}
        self.builtins = builtins
        self._operators: dict[Operator, Op] = {}
        self._members: dict[str, Op] = {}
        for op in (op for each in self.packs.values() for op in each.ops.values()):
            with diagnostics.catching(op.name):
                self._claim_names(op)

    def _claim_names(self, op: Op) -> None:
        for name in op.namespaces:
            other = self.packs[op.pack].ops.get(name)
            if name != MAIN_NAMESPACE and other and other.path == name:
                raise SpecError(op.where, f"the namespace '{name}' would hide the op '{name}'")
        for alias in op.other_names if MAIN_NAMESPACE in op.namespaces else ():
            others = self.packs[op.pack].ops.values()
            if alias.value != MAIN_NAMESPACE and any(alias.value in o.namespaces for o in others):
                raise SpecError(alias.where, f"the namespace '{alias.value}' would hide this name")
        if op.operator:
            operator = operator_of(op)
            if operator is None:
                count = len(op.parameters)
                raise SpecError(op.where, f"'{op.operator}' is no operator on {count} operands")
            if (first := self._operators.setdefault(operator, op)) is not op:
                raise SpecError(op.where, f"operator '{op.operator}' is already {first.name}")
        if op.attribute and any(parameter.required for parameter in op.parameters[1:]):
            raise SpecError(op.where, "a property takes no argument but the tensor")
        for member in filter(None, (*op.methods, op.attribute)):
            if not op.parameters[:1] or not op.parameters[0].is_tensor or op.parameters[0].is_list:
                raise SpecError(op.where, "a method or property needs a tensor as first argument")
            first = self._members.get(member, op)
            gives_way = first.pack != op.pack and first.methods.get(member)  # an in-place form
            if first is not op and not gives_way:
                raise SpecError(op.where, f"Tensor.{member} is already {first.name}")
            self._members[member] = op

    def op(self, pack: Pack, name: str) -> Op | None:
        if name in pack.ops or name.startswith("_"):
            return pack.ops.get(name)
        return self.builtins.ops.get(name)

    def public_helper(self, name: str) -> Helper | None:
        if name.startswith(_DRAWING):
            return self.builtins.helpers.get(name[1:])
        return self.builtins.helpers.get(name) if name in _PUBLIC_HELPERS else None

    def callable_names(self, pack: Pack) -> Iterator[str]:
        yield from pack.ops
        yield from (name for name, helper in pack.helpers.items() if helper.parameters is not None)
        yield from (name for name, op in self.builtins.ops.items() if op.is_public)
        yield from _PUBLIC_HELPERS

    def for_operator(self, operator: Operator, where: Location) -> Op:
        if (op := self._operators.get(operator)) is None:
            raise SpecError(where, f"no op stands for the operator '{operator.symbol}'")
        return op

    def for_property(self, name: str) -> Op | None:
        op = self._members.get(name)
        return op if op and op.attribute == name else None
