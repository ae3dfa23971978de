"""Scalar functions as Python on NumPy arrays, which the `numpy` device runs."""

import math
from dataclasses import dataclass
from itertools import pairwise

from opforge_codegen.identifiers import Names
from opforge_codegen.ir.dtypes import BOOL, WIDE, DType, in_order
from opforge_codegen.ir.scalar import Function, Value
from opforge_codegen.passes.literals import nearest
from opforge_codegen.targets.python.data import tuple_of
from opforge_codegen.targets.python.formulas import python_literal
from opforge_codegen.targets.python.generics import Generic, scalar_type
from opforge_codegen.targets.statements import Printer, shortest_decimal

TYPE_PARAMETER = "_T"


@dataclass(frozen=True, eq=False)
class PythonKernel:
    name: str
    parameters: tuple[str, ...]
    lines: tuple[str, ...]
    modules: frozenset[str]  # the aliases that it uses

    @property
    def takes_type(self) -> bool:
        """Whether a call starts with the scalar type, such as `np.float32`."""
        return TYPE_PARAMETER in self.parameters


class PythonKernels(dict[Generic, PythonKernel]):
    """Prints each generic when it is first looked up, by which time all must have their names."""

    def __missing__(self, generic: Generic) -> PythonKernel:
        self[generic] = _NumPyPrinter(generic, self).kernel()
        return self[generic]


class _NumPyPrinter(Printer):
    def __init__(self, generic: Generic, printed: PythonKernels) -> None:
        super().__init__({callee: each.name for callee, each in generic.callees.items()})
        self._generic = generic
        self._printed = printed
        self._function = generic.widest
        self._variable_type = scalar_type(self._function) if len(generic.members) > 1 else None
        self._globals: set[str] = set()
        # Each literal, with its counterparts in the narrower members.
        *narrower, _ = scalars = in_order(generic.members)
        columns = zip(*(generic.members[scalar].steps for scalar in scalars), strict=True)
        self._literals = {
            column[-1]: list(zip(narrower, column, strict=False))
            for column in columns
            if column[-1].form == "literal"
        }

    def kernel(self) -> PythonKernel:
        function = self._function
        body = self.body(function, Names())
        self._note_typed_literals(function.results)
        for step in function.steps:
            if step.operands and step.operands[0].form == step.operands[-1].form == "literal":
                self._note_typed_literals(step.operands)
        lines = [f"{statement.name} = {statement.code}" for statement in body.statements]
        lines.append(f"return {', '.join(body.results)}")
        first = [TYPE_PARAMETER] if TYPE_PARAMETER in self._globals else []
        modules = frozenset(self._globals - {TYPE_PARAMETER})
        return PythonKernel(self._generic.name, (*first, *body.parameters), tuple(lines), modules)

    def _used(self, code: str) -> str:
        self._globals.add(code.partition(".")[0])
        return code

    def _type(self, dtype: DType) -> str:
        return TYPE_PARAMETER if dtype is self._variable_type else f"_np.{dtype}"

    def _note_typed_literals(self, values: tuple[Value, ...]) -> None:
        """`literal` can't, since it is also asked for a typed form that may go unused."""
        for value in values:
            if value.form == "literal" and not value.dtype.is_extended:
                self._used(self._type(value.dtype))

    def literal(self, value: Value, beside_variable: bool) -> str:
        code = self._number(value)
        exceptions = [pair for pair in self._literals[value] if not _stands_for(value, pair[1])]
        for scalar, other in exceptions:
            is_other = f"{self._used(TYPE_PARAMETER)} is {self._used(f'_np.{scalar}')}"
            code = f"{self._number(other)} if {is_other} else {code}"
        if value.dtype.is_extended:
            return f"{self._used(_extension(value.dtype))}({code})"
        return code if beside_variable and not exceptions else f"{self._type(value.dtype)}({code})"

    def _number(self, value: Value) -> str:
        if not value.dtype.is_inexact:
            return repr(bool(value.number) if value.dtype is BOOL else value.number)
        if math.isfinite(value.number):
            return repr(value.number) if value.dtype.is_extended else shortest_decimal(value)
        self._used("_math")
        return python_literal(value.number)

    def call(self, value: Value, operands: list[str]) -> str:
        self._note_typed_literals(value.operands)
        if value.function:
            return self._call_function(value, operands)
        if value.name in ("real", "imag"):
            return f"{operands[0]}.{value.name}"
        if value.form != "convert":
            module = "_extended" if value.dtype.is_extended else "_prim"
            function = f"{module}.{value.name or value.form}"
        elif value.dtype.is_extended:
            function = _extension(value.dtype)
        elif value.operands[0].dtype.is_extended:
            function = "_extended.rounded"
            operands = [*operands, self._used(self._type(value.dtype))]
        else:
            function = self._type(value.dtype)
        return f"{self._used(function)}({', '.join(operands)})"

    def loop(self, value: Value, name: str, operands: list[str], names: Names) -> str:
        iteration = value.iteration
        assert iteration
        self._note_typed_literals(value.operands)
        undone = [iteration.variables] if iteration.undo else []
        ends = [0, iteration.carried, *undone, None]
        groups = [tuple_of(operands[start:end]) for start, end in pairwise(ends)]
        arguments = [*map(self._as_argument, iteration.bodies), str(iteration.limit), *groups]
        runner = self._used("_iteration.rewind" if iteration.undo else "_iteration.repeat")
        return f"{runner}({', '.join(arguments)})"

    def branch(self, value: Value, name: str, operands: list[str]) -> str:
        assert value.function
        self._note_typed_literals(value.operands)
        first = 1 + len(value.function.results)
        arguments = [operands[0], tuple_of(operands[1:first]), *operands[first:]]
        runner = self._used("_iteration.branch")
        return f"{runner}({self._as_argument(value.function)}, {', '.join(arguments)})"

    def item(self, value: Value, loop: str) -> str:
        return f"{loop}[{value.number}]"

    def _callee(self, function: Function) -> tuple[str, list[str]]:
        """Its name, and its scalar type if it takes that first."""
        callee = self._generic.callees[function]
        is_local = callee.module == self._generic.module
        name = callee.name if is_local else self._used(f"_ops.{callee.module}.{callee.name}")
        if not self._printed[callee].takes_type:
            return name, []
        return name, [self._used(self._type(scalar_type(function)))]

    def _as_argument(self, function: Function) -> str:
        name, first = self._callee(function)
        return f"{self._used('_functools.partial')}({name}, {first[0]})" if first else name

    def _call_function(self, value: Value, operands: list[str]) -> str:
        assert value.function is not None
        if value.form == "fallback":
            name, first = self._used("_prim.fall_back"), [self._as_argument(value.function)]
        else:
            name, first = self._callee(value.function)
        return f"{name}({', '.join([*first, *operands])})"


def _extension(dtype: DType) -> str:
    return "_extended.Wide.of" if dtype is WIDE else "_extended.Doubled.of"


def _stands_for(wide: Value, narrow: Value) -> bool:
    """Whether NumPy rounds one literal to the other, without an overflow to warn of."""
    if wide.dtype.is_extended:
        return repr(wide.number) == repr(narrow.number)
    rounded, wanted = (repr(nearest(each.number, narrow.dtype)) for each in (wide, narrow))
    return rounded == wanted and math.isfinite(wide.number) == math.isfinite(narrow.number)
