"""What a spec says, as frozen values that know nothing of C, NumPy or YAML."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import TypeAlias

from opforge_codegen.diagnostics import Location, SourceFile
from opforge_codegen.ir import dtypes
from opforge_codegen.ir.dtypes import DType

NOT_IMPLEMENTED = "not_implemented"  # in place of a gradient's formula
FORMAT = 1
BUILTIN_PACK = "opforge_ops"
BUILTIN_DEVICES = ("cpu", "numpy", "meta")
BACKEND_PACKAGE = "registration"  # what a back end's spec generates
QUICK = "quick."  # before the key of a fold's quick stage
FLAG_PREFIX = "_has_"  # of the hidden parameter that says whether another is given
MAIN_NAMESPACE = "main"  # the package itself

# The sizes of the dispatcher's tables.
MAX_ARGUMENTS = 16  # tensors and parameters together
MAX_RESULTS = 8  # also the width of a reduction's state


class Kind(StrEnum):
    ELEMENTWISE = "elementwise"
    REDUCTION = "reduction"
    SCAN = "scan"
    VIEW = "view"
    COMPOSITE = "composite"
    EXTERNAL = "external"
    FUSED = "fused"  # it has a signature

    @property
    def has_kernels(self) -> bool:
        return self in (Kind.ELEMENTWISE, Kind.REDUCTION, Kind.SCAN)

    @property
    def has_loops(self) -> bool:
        return self.has_kernels or self is Kind.FUSED


class Promotion(StrEnum):
    INT_TO_FLOAT = "int_to_float"
    WIDEN_INTS = "widen_ints"
    ORDER = "order"


class Role(StrEnum):
    """How a parameter takes part in a call. The dispatcher relies on the order."""

    SHARED = "shared"  # a tensor in the op's compute dtype
    REAL = "real"  # a tensor of that precision, but never complex
    MASK = "mask"  # a bool tensor
    INT = "int"  # an integer tensor, seen as int64
    LIKE = "like"  # a tensor that only lends its shape, dtype and device
    SCALAR = "scalar"  # a Python number that a kernel reads
    SETTING = "setting"  # any other Python value


# What the dispatcher does with a setting. A `number` is promoted as a Python scalar is.
SETTING_ROLES = ("plain", "number", "dtype", "device", "shape", "copy", "axes", "keepdims")


class Form(StrEnum):
    """How many tensors an argument stands for."""

    SINGLE = "single"
    OPTIONAL = "optional"
    LIST = "list"
    VARIADIC = "variadic"  # a list, given as separate arguments


@dataclass(frozen=True, eq=False, slots=True)
class Text:
    """A scalar from the spec, able to say where each of its characters came from."""

    value: str
    where: Location

    def at(self, offset: int, width: int = 1) -> Location:
        start = self.where
        return Location(start.file, start.line, start.column, width, self.value, offset)


@dataclass(frozen=True)
class Parameter:
    name: str
    role: Role
    type: str = "tensor"
    required: bool = True
    default: object = None
    choices: tuple[object, ...] = ()  # of the type one_of
    form: Form = Form.SINGLE
    aliases: tuple[str, ...] = ()  # other keywords for it
    draws: str | None = None  # of a random argument: uniform, normal or bits
    is_key: bool = False  # the runtime draws one in place of None

    @property
    def flag_of(self) -> str | None:
        """The parameter that this hidden one says is given. See passes/optionals.py."""
        is_flag = self.name.startswith(FLAG_PREFIX) and not self.required
        return self.name.removeprefix(FLAG_PREFIX) if is_flag else None

    @property
    def stand_in(self) -> bool | int | float:
        """What a loop gets in place of None. It never widens the call's dtype."""
        return 0.0 if self.type == "float" else 0 if "int" in (self.type, self.role) else False

    @property
    def is_list(self) -> bool:
        return self.form in (Form.LIST, Form.VARIADIC)

    @property
    def carries_gradient(self) -> bool:
        return self.role in (Role.SHARED, Role.REAL)

    @cached_property
    def is_tensor(self) -> bool:
        return self.type == "tensor"

    def dtype(self, compute: DType) -> DType:
        """The dtype of this operand when the op computes in `compute`."""
        if self.role is Role.SHARED:
            return compute
        if self.role is Role.MASK or self.type == "bool":
            return dtypes.BOOL
        if self.role is Role.INT or self.type == "int":
            return dtypes.INT64
        if self.type == "float":
            return compute.real.working if compute.is_inexact else dtypes.FLOAT64
        return compute.real if self.role is Role.REAL else compute


KEY = Parameter("key", Role.INT, required=False, form=Form.OPTIONAL, is_key=True)


@dataclass(frozen=True)
class Result:
    name: str
    rule: str = "same"  # or real, complex, or a dtype's name

    def dtype(self, compute: DType) -> DType:
        if self.rule == "same":
            return compute
        if self.rule in ("real", "complex"):
            return compute.real if self.rule == "real" else compute.complex
        return dtypes.BY_NAME[self.rule]


CoreShape: TypeAlias = tuple[str | int, ...]


@dataclass(frozen=True)
class CoreDimensions:
    """The last axes of each tensor argument and result: named, or of a fixed size."""

    arguments: tuple[CoreShape, ...]
    results: tuple[CoreShape, ...]
    where: Location

    def __str__(self) -> str:
        sides = (self.arguments, self.results)
        return "->".join(",".join(f"({','.join(map(str, s))})" for s in side) for side in sides)

    @property
    def names(self) -> tuple[str, ...]:
        listed = (each for shape in self.arguments + self.results for each in shape)
        return tuple(dict.fromkeys(each for each in listed if isinstance(each, str)))

    @property
    def takes_axis(self) -> bool:
        """Whether there is one named dimension, and no other."""
        shapes = {shape for shape in self.arguments + self.results if shape}
        return len(self.names) == 1 and shapes == {self.names} and any(self.arguments)


@dataclass(frozen=True)
class Variants:
    """An expression for each category of dtype; `default` stands for those not named."""

    texts: Mapping[str, Text]
    where: Location

    def text_for(self, category: str) -> Text | None:
        return self.texts.get(category, self.texts.get("default"))


@dataclass(frozen=True)
class Backward:
    """Tensor arguments in none of the collections get no gradient."""

    formulas: Mapping[str, Text]
    automatic: frozenset[str]
    where: Location
    unimplemented: tuple[str, ...] = ()  # asking for their gradients is an error

    def covers(self, name: str) -> bool:
        return name in self.formulas or name in self.automatic


@dataclass(frozen=True)
class Example:
    arguments: Mapping[str, object]
    result: object  # None if only gradients are given
    gradients: Mapping[str, object]
    upstream: object
    dtype: DType | None


@dataclass(frozen=True)
class Checks:
    """What only the generated tests read."""

    reference: str | None
    special_values: str | None
    envelope: str | None
    prepare: str | None
    ulp: Mapping[str, float]  # real; complex, for each component; magnitude, for |result|
    domain: Mapping[str, tuple[float, float]]
    examples: tuple[Example, ...]
    cases: tuple[Mapping[str, object], ...]


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    pack: str
    where: Location
    doc: str
    kind: Kind
    parameters: tuple[Parameter, ...]  # in call order
    results: tuple[Result, ...]
    dtypes: tuple[DType, ...]  # those it computes in
    promotion: Promotion | None
    has_out: bool
    expressions: Mapping[str, Variants]  # by key: kernel, combine, shape, ...
    function: str | None
    backward: Backward
    operator: str | None
    method: str | None
    attribute: str | None
    checks: Checks
    namespaces: tuple[str, ...] = (MAIN_NAMESPACE,)
    core: CoreDimensions | None = None
    requires: tuple[Text, ...] = ()
    comes_with: tuple[str, ...] = ()  # the ops that bring it to a plug-in
    op_by_op: str | None = None  # the category of dtypes that gets no fused loops
    saves_copies: tuple[str, ...] = ()  # of arguments, or of `result`
    aliases: tuple[Text, ...] = ()
    in_place: Location | None = None  # of the key that asks for `name_`
    # See spec/draws.py: the entry that it helps to carry out, and its texts' random variables.
    part_of: str | None = None
    draws: tuple[tuple[str, Text], ...] = ()

    @property
    def other_names(self) -> tuple[Text, ...]:
        """All but its own that the op has in its namespaces: aliases, then in-place forms."""
        if self.in_place is None:
            return self.aliases
        names = (Text(self.name, self.in_place), *self.aliases)
        return (*self.aliases, *(Text(f"{name.value}_", name.where) for name in names))

    @property
    def names(self) -> list[str]:
        return [self.name, *(name.value for name in self.other_names)]

    @property
    def methods(self) -> dict[str, bool]:
        """Its names on Tensor, each with whether it is the in-place form."""
        names = [self.method] if self.method else []
        if self.method == self.name:
            names += [alias.value for alias in self.aliases]
        in_place = [f"{name}_" for name in names if self.in_place]
        return dict.fromkeys(names, False) | dict.fromkeys(in_place, True)

    @property
    def path(self) -> str:
        """The op's dotted name within its package."""
        is_main = MAIN_NAMESPACE in self.namespaces
        return self.name if is_main else f"{self.namespaces[0]}.{self.name}"

    @property
    def is_public(self) -> bool:
        return not self.name.startswith("_")

    @property
    def has_length(self) -> bool:
        """Whether it gives a tuple of tensors, whose length depends on the call."""
        return "length" in self.expressions

    @cached_property
    def is_variadic(self) -> bool:
        """Whether the call decides how many tensors go in or come out, or only looks at one."""
        unusual = (p.form is not Form.SINGLE or p.role is Role.LIKE for p in self.parameters)
        return not self.kind.has_loops and (self.has_length or any(unusual))

    @cached_property
    def flags(self) -> Mapping[str, Parameter]:
        """For each argument or parameter of a loop that may be None. They come last."""
        return {p.flag_of: p for p in self.parameters if p.flag_of}

    @cached_property
    def public_parameters(self) -> tuple[Parameter, ...]:
        return tuple(p for p in self.parameters if not p.flag_of)

    @cached_property
    def positions(self) -> Mapping[str, int]:
        return {parameter.name: index for index, parameter in enumerate(self.parameters)}

    @cached_property
    def tensors(self) -> tuple[Parameter, ...]:
        return tuple(p for p in self.parameters if p.is_tensor)

    @cached_property
    def scalars(self) -> tuple[Parameter, ...]:
        return tuple(p for p in self.parameters if p.role is Role.SCALAR)

    @cached_property
    def operands(self) -> tuple[Parameter, ...]:
        return self.tensors + self.scalars

    @cached_property
    def settings(self) -> tuple[Parameter, ...]:
        return tuple(p for p in self.parameters if p.role is Role.SETTING)

    def compute_dtype(self, promoted: DType) -> DType | None:
        """The dtype that the op computes in for inputs that promote to this; None if refused."""
        if not promoted.is_inexact and self.promotion is Promotion.INT_TO_FLOAT:
            promoted = dtypes.FLOAT64
        elif not promoted.is_inexact and self.promotion is Promotion.WIDEN_INTS:
            promoted = dtypes.UINT64 if promoted in dtypes.UNSIGNED else dtypes.INT64
        return promoted if promoted in self.dtypes else None

    @cached_property
    def compute_dtypes(self) -> Mapping[DType, DType]:
        return {dtype: compute for dtype in dtypes.ALL if (compute := self.compute_dtype(dtype))}

    @property
    def accepted_dtypes(self) -> tuple[DType, ...]:
        return tuple(self.compute_dtypes)


@dataclass(frozen=True)
class Helper:
    """A shared expression, expanded where it is used. Without parameters it is a constant."""

    name: str
    parameters: tuple[str, ...] | None
    body: Text


@dataclass(frozen=True, eq=False)
class Pack:
    name: str
    spec_name: str
    ops: Mapping[str, Op]
    helpers: Mapping[str, Helper]
    unreadable: frozenset[str]  # entries too broken to model; using one is no further mistake
    sources: tuple[SourceFile, ...]  # the spec and those that it includes
