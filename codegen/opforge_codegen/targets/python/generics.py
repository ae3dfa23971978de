"""Which scalar functions one Python function can stand for, and whose module holds it."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from opforge_codegen.identifiers import Names
from opforge_codegen.ir import dtypes
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.scalar import Function, Value
from opforge_codegen.targets.python.constants import with_whole_constants

_CATEGORIES = {dtype.suffix: dtype.category for dtype in dtypes.ALL}
_PLAIN = {doubled: plain for plain, doubled in dtypes.DOUBLED.items()}
_NO_SCALAR_TYPE = (dtypes.BOOL, dtypes.WIDE)


def scalar_type(function: Function) -> DType:
    """What the members of a generic differ in: float32 for a function of complex64."""
    found = [_PLAIN.get(each, each.real) for each in function.dtypes if each not in _NO_SCALAR_TYPE]
    if function.is_step:  # whose count, and integers that it carries, are the same for all
        found.sort(key=lambda dtype: (not dtype.is_inexact, dtype is dtypes.INT64))
    return next(iter(found), dtypes.BOOL)


@dataclass(eq=False)
class Generic:
    """Functions with the same steps, but for their scalar type and their float constants."""

    module: str
    stem: str
    callees: dict[Function, "Generic"] = field(default_factory=dict)
    members: dict[DType, Function] = field(default_factory=dict)  # by scalar type
    name: str = ""

    @property
    def widest(self) -> Function:
        """The member that is printed. The order of `members` depends on who calls them."""
        return self.members[dtypes.in_order(self.members)[-1]]


class Generics:
    """A kernel is in its own op's module, and other ops call it there.

    What is no kernel of the pack is in each module that calls it. So a module doesn't depend on
    who calls its op, and a pack keeps the built-in kernels of the release that made its C.
    """

    def __init__(
        self, kernels: Mapping[str, Sequence[Function]], is_reserved: Callable[[str], bool]
    ) -> None:
        self._owners = {kernel: module for module in kernels for kernel in kernels[module]}
        self._is_reserved = is_reserved
        self._found: dict[tuple[str, Function], Generic] = {}
        self._alike: dict[Hashable, list[Generic]] = {}
        roots = {module: [self.of(module, each) for each in kernels[module]] for module in kernels}
        self.by_module = {module: self._named(module, roots[module]) for module in roots}

    def of(self, caller: str, function: Function) -> Generic:
        module = self._owners.get(function, caller)
        if (module, function) not in self._found:
            callees = {callee: self.of(module, callee) for callee in function.callees}
            member, scalar = with_whole_constants(function), scalar_type(function)
            stem, categories = _split_name(function)
            # float32 and complex64 have one scalar type, so they would compete for a place.
            key = module, stem, "complex" in categories, _outline(member, callees)
            alike = self._alike.setdefault(key, [])
            generic = next((each for each in alike if scalar not in each.members), None)
            if generic is None:
                alike.append(generic := Generic(module, stem))
            generic.members[scalar] = member
            generic.callees |= callees
            self._found[module, function] = generic
        return self._found[module, function]

    def _named(self, module: str, roots: Sequence[Generic]) -> list[Generic]:
        """Names the module's functions, and lists them with callees first."""
        ordered: dict[Generic, None] = {}

        def visit(generic: Generic) -> None:
            if generic.module == module and generic not in ordered:
                for callee in generic.callees.values():
                    visit(callee)
                ordered[generic] = None

        for root in roots:
            visit(root)
        names, stems = Names(), Counter(generic.stem for generic in ordered)
        for generic in ordered:
            wanted = _wanted_name(generic, stems[generic.stem] > 1)
            if self._is_reserved(f"_{wanted}"):
                wanted = f"kernel_{wanted}"
            generic.name = f"_{names.fresh(wanted)}"
        return list(ordered)


def _split_name(function: Function) -> tuple[str, tuple[str, ...]]:
    """`multiply_c64_f32` has the stem `multiply`, and the categories complex and real."""
    words = function.name.lstrip("_").split("_")
    end = len(words)
    while end > 1 and words[end - 1] in _CATEGORIES:
        end -= 1
    return "_".join(words[:end]), tuple(_CATEGORIES[word] for word in words[end:])


def _wanted_name(generic: Generic, has_namesakes: bool) -> str:
    categories, *others = {_split_name(member)[1] for member in generic.members.values()}
    is_mixed = len(categories) > 1
    if others or not (has_namesakes or is_mixed):
        return generic.stem
    if len(generic.members) == 1:
        return generic.widest.name.lstrip("_")
    return "_".join([generic.stem, *categories])


def _outline(function: Function, callees: Mapping[Function, Generic]) -> Hashable:
    """All that the printed text depends on, but for what a generic's members may differ in."""
    scalar = scalar_type(function)
    numbers = {value: i for i, value in enumerate((*function.parameters, *function.steps))}

    def relative(dtype: DType) -> DType | None:
        return None if dtype is scalar else dtype

    def details(step: Value) -> Hashable:
        if step.primitive:
            on_floats = step.primitive.infix and step.operands[0].dtype.category == "real"
            return on_floats, step.dtype.is_extended
        if step.function:
            return callees[step.function], relative(scalar_type(step.function))
        if step.iteration:
            bodies = [(callees[b], relative(scalar_type(b))) for b in step.iteration.bodies]
            return *bodies, step.iteration.limit, step.iteration.carried, step.iteration.returning
        if step.form == "item":
            return step.number
        if step.form == "literal":
            if step.dtype.is_extended:
                return step.dtype is dtypes.WIDE
            may_differ = step.dtype is scalar and scalar.is_inexact
            number = None if may_differ else repr(step.number)
            return relative(step.dtype), step.dtype.category, number
        if step.form == "convert" and not step.dtype.is_extended:
            return relative(step.dtype), step.operands[0].dtype.is_extended
        return step.dtype.is_extended, step.dtype is dtypes.WIDE

    steps = tuple(
        [
            (step.form, step.name, details(step), *map(numbers.__getitem__, step.operands))
            for step in function.steps
        ]
    )
    parameters = tuple([parameter.name for parameter in function.parameters])
    return parameters, steps, tuple(map(numbers.__getitem__, function.results))
