"""Scalar functions in C."""

import math
import re
from collections.abc import Sequence
from functools import cache, lru_cache

from opforge_codegen.identifiers import Names, plain_name
from opforge_codegen.ir import dtypes
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.scalar import Function, Iteration, Value
from opforge_codegen.targets.c.iterations import Frame
from opforge_codegen.targets.statements import Printer, shortest_decimal

_C_WORDS = """
    alignas alignof asm auto bool break case char const constexpr continue default do double else
    enum errno extern false float for goto if inline int linux long nullptr register restrict
    return short signed sizeof static static_assert stderr stdin stdout struct switch thread_local
    true typedef typeof union unix unsigned void volatile while
""".split()
# By a header's function, type or macro, or by c_name.
_COULD_BE_TAKEN = re.compile(r"of_.*|.*_t|[A-Z][A-Za-z0-9_]+|op_(of|OF|loop|block|redo|op)_.*")


@cache
def c_type(dtype: DType) -> str:
    if dtype.category == "complex" or dtype.is_extended:
        return f"of_{dtype.suffix}"
    if dtype.category == "real":
        return "float" if dtype.bits == 32 else "double"
    return "bool" if dtype is dtypes.BOOL else f"{dtype.name}_t"


@lru_cache(maxsize=4096)
def _free_name(wanted: str) -> str:
    name = plain_name(wanted)
    return f"v_{name}_" if _COULD_BE_TAKEN.fullmatch(name) else name


def _has_own_conversion(*ends: DType) -> bool:
    """AVX2 can't convert between int64 and floats, so a cast would leave its loop scalar."""
    is_with_int64 = dtypes.INT64 in ends and any(end.category == "real" for end in ends)
    return is_with_int64 or any(end.is_extended for end in ends)


class CPrinter(Printer):
    reserved = frozenset((*_C_WORDS, "slow_path"))
    extends_operators = False

    def identifier(self, name: str) -> str:
        return _free_name(name)

    def term(self, product: str, function: Function) -> str:
        makes_complex = any(result.dtype.category == "complex" for result in function.results)
        return f"of_unfused({product})" if makes_complex else product

    def literal(self, value: Value, beside_variable: bool) -> str:
        dtype, number = value.dtype, value.number
        if dtype is dtypes.BOOL:
            return "true" if number else "false"
        if dtype.category == "int":
            return (
                "INT64_MIN" if number == -(2**63) else f"{number}{'u' if number >= 2**63 else ''}"
            )
        if not math.isfinite(number):
            return f"{'-' if number < 0 else ''}of_{abs(number)}_{dtype.suffix}"
        return shortest_decimal(value) + ("f" if dtype.bits == 32 else "")

    def call(self, value: Value, operands: list[str]) -> str:
        source = value.operands[0].dtype
        if value.function:
            is_fallback = value.form == "fallback"
            arguments = operands[2:] if is_fallback else operands
            call = self.call_of(value.function, arguments, "slow_path")
            if is_fallback:
                return f"(of_takes_slow_path({operands[0]}, slow_path) ? {call} : {operands[1]})"
            return call
        if value.form == "select":
            return f"of_select_{value.dtype.suffix}({', '.join(operands)})"
        if value.form == "convert" and source is dtypes.BOOL:
            return f"of_select_{value.dtype.suffix}({operands[0]}, 1, 0)"  # a cast stays scalar
        if value.form == "convert" and _has_own_conversion(source, value.dtype):
            return f"of_{source.suffix}_to_{value.dtype.suffix}({operands[0]})"
        if value.form == "convert":
            return f"({c_type(value.dtype)})({operands[0]})"
        if value.name in ("real", "imag"):
            return f"{operands[0]}.{value.name[:2]}"
        if value.has_rare_inputs:
            arguments = [*operands, "slow_path"]
            return f"of_{value.name}_with_slow_path_{source.suffix}({', '.join(arguments)})"
        return f"of_{value.name}_{source.suffix}({', '.join(operands)})"

    def fields(self, iteration: Iteration) -> list[str]:
        """Of the structs that hold a loop's variables."""
        names, variables = Names((), self.reserved), iteration.bodies[-1].parameters[1:]
        return [names.fresh(self.identifier(v.name)) for v in variables[: iteration.variables]]

    def call_of(
        self,
        function: Function,
        arguments: Sequence[str],
        slow_path: str,
        targets: Sequence[str] = (),
    ) -> str:
        """`targets` get the results of a function that has several."""
        given = [*arguments, slow_path] if function.has_rare_inputs else [*arguments]
        given += [f"&{target}" for target in targets]
        return f"{c_name(self.function_names[function])}({', '.join(given)})"

    def invocation(
        self, function: Function, arguments: Sequence[str], targets: Sequence[str], slow_path: str
    ) -> str:
        """A statement that assigns each of its results."""
        if len(targets) == 1:
            return f"{targets[0]} = {self.call_of(function, arguments, slow_path)};"
        return f"{self.call_of(function, arguments, slow_path, targets)};"

    def loop(self, value: Value, name: str, operands: list[str], names: Names) -> str:
        iteration = value.iteration
        assert iteration
        frame, fields = Frame.of(iteration, name, names), self.fields(iteration)
        variables = frame.variables(fields)
        given = [*variables, *operands[len(fields) :]]

        def body(function: Function, targets: Sequence[str]) -> list[str]:
            arguments = [frame.steps_taken, *(given[place] for place in iteration.places(function))]
            return [self.invocation(function, arguments, targets, "slow_path")]

        step = body(iteration.step, variables[: iteration.carried])
        undo = body(iteration.undo, variables[iteration.carried :]) if iteration.undo else []
        members = [f"{c_type(v.dtype)} {f}" for v, f in zip(value.operands, fields, strict=False)]
        lines = frame.declarations(members, operands[: len(fields)])
        if iteration.is_short:
            lines.append(f"OF_UNROLL({iteration.limit})")
        return "\n".join(
            lines + frame.lines("" if iteration.is_short else variables[0], step, undo)
        )

    def branch(self, value: Value, name: str, operands: list[str]) -> str:
        function, (condition, *rest) = value.function, operands
        assert function
        fields = {f"item{i}": c_type(each.dtype) for i, each in enumerate(function.results, 1)}
        members = " ".join(f"{kind} {field};" for field, kind in fields.items())
        zeros, arguments = rest[: len(fields)], rest[len(fields) :]
        call = self.invocation(function, arguments, [f"{name}.{f}" for f in fields], "slow_path")
        if condition != "true":
            test = condition if function.has_long_loops else f"OF_UNLESS_VECTORISED({condition})"
            call = f"if ({test})\n    {call}"
        return f"struct {{ {members} }} {name} = {{{', '.join(zeros)}}};\n{call}"

    def item(self, value: Value, loop: str) -> str:
        iteration = value.operands[0].iteration
        if not iteration:
            return f"{loop}.item{value.number}"
        return f"{loop}.{self.fields(iteration)[int(value.number)]}"


def c_name(function_name: str) -> str:
    """`of_` and `OF_` are the headers' prefixes, and the next three are the loops'."""
    is_taken = function_name.startswith(("of_", "OF_", "loop_", "block_", "redo_", "op_"))
    return f"op_{function_name}" if is_taken else function_name


def definition(printer: CPrinter, function: Function) -> str:
    """Each op that calls a function asks for it, but it is spelt only once."""
    visible = tuple([printer.function_names[each] for each in (function, *function.callees)])
    return _definition(type(printer), function, visible)


@lru_cache(maxsize=2048)
def _definition(kind: type[CPrinter], function: Function, visible: tuple[str, ...]) -> str:
    printer = kind(dict(zip((function, *function.callees), visible, strict=True)))
    body = printer.body(function, Names(visible, printer.reserved))
    named = list(zip(function.parameters, body.parameters, strict=True))
    parameters = [f"{c_type(value.dtype)} {name}" for value, name in named]
    if function.has_rare_inputs:
        parameters.append("of_slow_path *slow_path")
    unused = ", ".join(f"(void){name}" for value, name in named if value not in function.steps)
    lines = [f"{unused};"] if unused else []
    for each in body.statements:
        if each.value.has_items:
            lines += each.code.splitlines()
        else:
            lines.append(f"const {c_type(each.value.dtype)} {each.name} = {each.code};")
    returned = c_type(function.results[0].dtype)
    if len(function.results) == 1:
        lines.append(f"return {body.results[0]};")
    else:
        returned, names = "void", body.names.copy()
        for value, code in zip(function.results, body.results, strict=True):
            name = names.fresh("result")
            parameters.append(f"{c_type(value.dtype)} *{name}")
            lines.append(f"*{name} = {code};")
    name = c_name(visible[0])
    heading = f"{returned} {name}({', '.join(parameters) or 'void'})"
    linkage = "OF_FALLBACK" if function.is_fallback else "OF_INLINE"
    return "\n".join([f"{linkage} {heading}", "{", *(f"    {line}" for line in lines), "}\n"])
