"""What a generated test file says about its op."""

import math
import pkgutil
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from opforge_core._catalogue import BUILTIN_PACK, find_op
from opforge_core._tables import FLAG_PREFIX
from opforge_core._tensor.lists import TensorList
from opforge_testing.dtypes import NUMPY_DTYPES, dtype_named, dtype_of_suffix, finfo, kind_of
from opforge_testing.findings import Mismatch

Array: TypeAlias = npt.NDArray[Any]
DType: TypeAlias = np.dtype[Any]
CoreShape: TypeAlias = tuple[str | int, ...]

REQUIRED: Any = object()
CATEGORIES = ("bool", "int", "real", "complex")
FOLDS = ("reduction", "scan")
NARROW_DTYPES = ("float32", "complex64")  # a conversion to one may round
DEVICES = ("cpu", "numpy")  # those that hold values


def category(dtype: DType) -> str:
    return {"b": "bool", "i": "int", "u": "int", "f": "real", "c": "complex"}[kind_of(dtype)]


def is_inexact(dtype: DType) -> bool:
    return kind_of(dtype) in "fc"


def real_dtype(dtype: DType) -> DType:
    return finfo(dtype).dtype if dtype.kind == "c" else dtype


def working_dtype(dtype: DType) -> DType:
    """The real dtype that a kernel's floating intermediates are rounded to."""
    if not is_inexact(dtype):
        return np.dtype(np.float64)
    return np.promote_types(real_dtype(dtype), np.float32)


class Parameter(NamedTuple):
    name: str
    role: str = "shared"  # or real, mask, int, like, scalar, setting
    type: str = "tensor"
    default: Any = REQUIRED
    form: str = "single"  # or optional, list, variadic
    choices: tuple[Any, ...] = ()  # of the type one_of

    @property
    def is_tensor(self) -> bool:
        return self.type == "tensor"

    def dtype(self, shared: DType) -> DType:
        if self.role in ("mask", "int"):
            return np.dtype(bool if self.role == "mask" else np.int64)
        return real_dtype(shared) if self.role == "real" else shared


class Program(NamedTuple):
    """An expression graph. A step is an action, its detail, then names of steps or literals."""

    inputs: tuple[str, ...]
    steps: Mapping[str, tuple[Any, ...]]
    outputs: tuple[Any, ...]

    def all_steps(self) -> Iterator[tuple[Any, ...]]:
        """With those in the bodies of its loops."""
        for step in self.steps.values():
            yield step
            if step[0] == "loop":
                yield from step[1].body.all_steps()


class Loop(NamedTuple):
    """The detail of a `loop` step. From the count of steps so far and a variable for each operand,
    the body gives the next values of the first few. The very first says whether to go on."""

    body: Program
    limit: int | None
    gives_up: bool  # at the limit, as a `while` does

    @property
    def is_long(self) -> bool:
        """Whether its body is so long that running it in Python takes most of a check's time."""
        return len(list(self.body.all_steps())) > 64


class Example(NamedTuple):
    arguments: Mapping[str, Any]
    result: Any = None
    gradients: Mapping[str, Any] = {}
    upstream: Any = None
    dtype: str | None = None


@dataclass(frozen=True, eq=False)
class Op:
    pack: str
    name: str
    kind: str
    parameters: tuple[Parameter, ...]
    dtypes: str  # those it computes in, as in "b i8 u64 f32 c128"
    results: tuple[str, ...] = ("same",)
    signature: str = ""
    requires: Program | None = None  # gives the number of the first condition that fails, or None
    promotion: str | None = None
    is_power: bool = False
    skips_on: bool | None = None  # of `and` and `or`: the first operand that settles the result
    has_out: bool = False
    has_start: bool = False
    has_length: bool = False
    shape_needs_values: bool = False
    differentiable: tuple[str, ...] = ()
    written_gradients: tuple[str, ...] = ()  # with a signature; others' are in `programs`
    reference: str | None = None
    special_values: str | None = None
    envelope: str | None = None
    prepare: str | None = None
    ulp: Mapping[str, float] = field(default_factory=dict)
    domain: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    examples: tuple[Example, ...] = ()
    cases: tuple[Mapping[str, Any], ...] = ()
    key: str = ""  # the argument that is its key, which the tests always give
    shaped_as: str = ""  # the op whose calls stand for its cases
    programs: Mapping[str, Program] = field(default_factory=dict)  # by "key" or "key.category"
    declared_parameters: tuple[Parameter, ...] = ()  # in a closed form, those of the op itself

    @property
    def is_variadic(self) -> bool:
        unfixed = self.has_length or any(p.form != "single" for p in self.parameters)
        return (unfixed or bool(self.flags)) and not self.declared_parameters

    @cached_property
    def flags(self) -> dict[str, str]:
        """For each argument or parameter of a loop that may be None: the hidden parameter that
        tells the op's expressions whether it is given."""
        names = [parameter.name for parameter in self.parameters]
        return {name: FLAG_PREFIX + name for name in names if FLAG_PREFIX + name in names}

    @property
    def declared(self) -> tuple[Parameter, ...]:
        return self.declared_parameters or self.parameters

    @cached_property
    def is_builtin(self) -> bool:
        return self.pack == BUILTIN_PACK

    @cached_property
    def callees(self) -> list["Op"]:
        """The ops that its expressions call, other than in a backward formula."""
        forward = (p for key, p in self.programs.items() if not key.startswith("backward"))
        names = (step[1] for p in forward for step in p.all_steps() if step[0] == "call")
        return list(map(described, dict.fromkeys(names)))

    @cached_property
    def has_residual(self) -> bool:
        return any(key.startswith("solves") for key in self.programs)

    @cached_property
    def cores(self) -> dict[str, CoreShape]:
        """Of each argument, if the op has a signature."""
        shapes = _core_shapes(self.signature.partition("->")[0])
        declared = dict(zip((p.name for p in self.declared if p.is_tensor), shapes, strict=False))
        return {p.name: declared[p.name] for p in self.tensors if p.name in declared}

    @cached_property
    def result_cores(self) -> list[CoreShape]:
        return _core_shapes(self.signature.partition("->")[2])

    @cached_property
    def dimensions(self) -> list[str]:
        listed = (each for core in _core_shapes(self.signature) for each in core)
        return list(dict.fromkeys(each for each in listed if isinstance(each, str)))

    @cached_property
    def takes_axis(self) -> bool:
        """Whether `axis` says where its one core dimension is."""
        shapes = set(filter(None, _core_shapes(self.signature)))
        is_one = len(self.dimensions) == 1 and shapes == {tuple(self.dimensions)}
        return is_one and any(self.cores.values())

    @cached_property
    def block_inputs(self) -> list[str]:
        """What a kernel with a signature gets."""
        names = [p.name for p in self.parameters if not (self.takes_axis and p.name == "axis")]
        return list(dict.fromkeys(names + self.dimensions))

    @cached_property
    def variables(self) -> list[str]:
        """What `requires` gets."""
        tensors = {p.name for p in self.tensors}
        return [name for name in self.block_inputs if name not in tensors]

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return {p.name: p.default for p in self.parameters if p.default is not REQUIRED}

    def is_derived(self, argument: str | int) -> bool:
        """Whether its gradient follows the conventions of the ops that the kernel calls."""
        is_written = argument in self.written_gradients or f"backward.{argument}" in self.programs
        return self.kind in ("elementwise", "composite", "fused") and not is_written

    @cached_property
    def has_axis(self) -> bool:
        return any(parameter.type in ("axis", "axes") for parameter in self.parameters)

    @cached_property
    def is_exact(self) -> bool:
        """Whether it only moves or picks elements."""
        return self.kind == "view" or bool(self.ulp and not any(self.ulp.values()))

    @cached_property
    def has_rounded_constants(self) -> bool:
        """Whether a kernel may see another number than the entry or the call has, as for 0.1."""
        steps = (step for program in self.programs.values() for step in program.all_steps())
        floats = (x for step in steps for x in step if type(x) is float)
        is_rounded = any(x.as_integer_ratio()[1] > 2**24 for x in floats if math.isfinite(x))
        return is_rounded or self.setting("float") is not None

    @cached_property
    def own_reach(self) -> list["Op"]:
        """Itself, and the ops that it reaches, bar built-in ones. A variant may call its own op."""
        reached = [self]
        for caller in reached:
            reached += [op for op in caller.callees if not op.is_builtin and op not in reached]
        return reached

    def _reached_steps(self) -> list[Any]:
        programs = (program for op in self.own_reach for program in op.programs.values())
        return [step for program in programs for step in program.all_steps()]

    @cached_property
    def narrows(self) -> bool:
        """Whether it, or an op that it calls, names a dtype that a conversion may round to."""
        steps = [] if self.is_builtin else self._reached_steps()
        named = [step[1] for step in steps if step[0] == "convert"]
        named += [step[1]() for step in steps if step[0] == "static" and not step[2:]]
        return any(name in NARROW_DTYPES for name in named)

    @cached_property
    def has_while(self) -> bool:
        return any(step[0] == "loop" and step[1].gives_up for step in self._reached_steps())

    @cached_property
    def gradient_has_long_loop(self) -> bool:
        """At the first or second order."""
        reached = {self.name: self}
        for _ in range(2):
            programs = [program for op in reached.values() for program in op.programs.values()]
            names = {step[1] for each in programs for step in each.all_steps() if step[0] == "call"}
            reached |= {name: described(name) for name in names}
        return any(op.has_long_loop for op in reached.values())

    @cached_property
    def has_long_loop(self) -> bool:
        reached = [self]
        for caller in reached:
            reached += [op for op in caller.callees if op not in reached]
        steps = (
            step for op in reached for each in op.programs.values() for step in each.all_steps()
        )
        return any(step[0] == "loop" and step[1].is_long for step in steps)

    @property
    def is_sampled(self) -> bool:
        """Whether it gets few points: it is slow to judge, and its callers try it in full."""
        return self.name.startswith("_") and self.kind == "elementwise" and self.has_long_loop

    @cached_property
    def calls_external(self) -> bool:
        """Whether some of its arithmetic is done by a function that the tests can't see into."""
        if self.kind == "external":
            return not self.is_exact
        return self.kind == "composite" and any(op.calls_external for op in self.callees)

    def expression_inputs(self, values: Mapping[str, Any]) -> list[Any]:
        """What the dispatcher hands to an expression on whole tensors."""
        ndim = max((values[p.name].ndim for p in self.tensors if p.role != "int"), default=0)
        values = self.regrouped(values)
        return [_normalised(p.type, values[p.name], ndim) for p in self.declared]

    def regrouped(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Values by declared parameter: a closed form's `arrays[0]` and so on become a list."""
        found = {name: value for name, value in values.items() if "[" not in name}
        for name in (p.name for p in self.declared if p.form in ("list", "variadic")):
            members = (p.name for p in self.tensors if p.name.startswith(f"{name}["))
            found[name] = TensorList(values[member] for member in members)
        return {p.name: None for p in self.declared if p.form == "optional"} | found

    def on_operands(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """An elementwise reference, given None for each operand that this form leaves out."""
        if not self.declared_parameters:
            return function

        def completed(*operands: Any) -> Any:
            given = dict(zip((p.name for p in self.operands), operands, strict=True))
            return function(*(given.get(p.name) for p in self.declared if p.role != "setting"))

        return completed

    def listed(self, returned: Any) -> list[Any]:
        """What a call returns, as a list of its results."""
        return list(returned) if self.has_length or self.results[1:] else [returned]

    @cached_property
    def tensors(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.is_tensor]

    @cached_property
    def operands(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.role != "setting"]

    @cached_property
    def declared_dtypes(self) -> list[DType]:
        return list(map(dtype_of_suffix, self.dtypes.split()))

    @cached_property
    def tried_dtypes(self) -> list[DType]:
        """All of NumPy's, whether it takes them or not, and its others, from the narrowest up."""
        others = [dtype for dtype in self.declared_dtypes if dtype not in NUMPY_DTYPES]
        after = NUMPY_DTYPES.index(np.dtype(np.float16)) + 1
        return [*NUMPY_DTYPES[:after], *others, *NUMPY_DTYPES[after:]]

    @cached_property
    def _function(self) -> Any:
        import_module(self.pack)
        return find_op(f"{self.pack}.{self.name}")

    def function(self) -> Any:
        return self._function

    def setting(self, type_name: str) -> Parameter | None:
        return next((p for p in self.parameters if p.type == type_name), None)

    def program(self, key: str, variant: str) -> Program | None:
        return self.programs.get(f"{key}.{variant}", self.programs.get(key))

    def compute_dtype(self, given: DType) -> DType | None:
        if not is_inexact(given) and self.promotion == "int_to_float":
            given = np.dtype(np.float64)
        elif not is_inexact(given) and self.promotion == "widen_ints":
            given = np.dtype(np.uint64 if given.kind == "u" else np.int64)
        return given if given in self.declared_dtypes else None

    def result_dtypes(self, compute: DType) -> list[DType]:
        as_complex = np.promote_types(working_dtype(compute), np.complex64)
        by_rule = {"same": compute, "real": real_dtype(compute), "complex": as_complex}
        return [by_rule[rule] if rule in by_rule else dtype_named(rule) for rule in self.results]

    def bound(self, variant: str) -> float | None:
        """The largest error that `ulp` allows a kernel of this category, if it says."""
        keys = ("complex", "magnitude") if variant == "complex" else ("real",)
        return min((self.ulp[key] for key in keys if key in self.ulp), default=None)


def _core_shapes(text: str) -> list[CoreShape]:
    brackets = (re.findall(r"\w+", each) for each in re.findall(r"\(.*?\)", text))
    return [tuple(int(word) if word.isdigit() else word for word in words) for words in brackets]


def _normalised(type_name: str, value: Any, ndim: int) -> Any:
    if value is None or type_name not in ("axis", "axes", "shape", "ints", "dtype"):
        return value
    if type_name in ("axis", "dtype"):
        return value % ndim if type_name == "axis" else dtype_named(value)
    items = value if isinstance(value, tuple) else (value,)
    return tuple(axis % ndim for axis in items) if type_name == "axes" else items


@cache
def described(qualified_name: str) -> Op:
    """Another op's description, from its own generated test file."""
    pack, name = qualified_name.split(".")
    op: Op = import_module(f"{pack}.tests.test_{name}").OP
    return op


@cache
def resolve(dotted_name: str) -> Callable[..., Any]:
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(dotted_name)
    except (ImportError, AttributeError) as error:
        message = f"the entry names `{dotted_name}`, which can't be imported: {error}"
        raise Mismatch(dotted_name, message) from error
    return function


@cache
def is_high_precision(dotted_name: str | None) -> bool:
    """Whether a reference takes mpmath numbers."""
    if dotted_name is None:
        return False
    known = dotted_name.startswith(("mpmath.", "operator.", "opforge_testing.references."))
    return known or bool(getattr(resolve(dotted_name), "high_precision", False))
