"""The C kernels: a file for each op, the module that lists them, and their meson.build."""

import hashlib
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from opforge_codegen import dtypes, targets
from opforge_codegen.analysis.plan import OpPlan, PackPlan
from opforge_codegen.analysis.unrolling import Run, unrolled_combines, unrolled_runs
from opforge_codegen.dtypes import DType
from opforge_codegen.emit.rendering import Output, fill, render
from opforge_codegen.emit.statements import Speller, shortest_decimal
from opforge_codegen.language.scalar import Function, Value
from opforge_codegen.language.tensor_code import Names, plain_name

_C_WORDS = """
    alignas alignof asm auto bool break case char const constexpr continue default do double else
    enum errno extern false float for goto if inline int linux long nullptr register restrict
    return short signed sizeof static static_assert stderr stdin stdout struct switch thread_local
    true typedef typeof union unix unsigned void volatile while
""".split()
_LOOP_VARIABLES = ("n", "i", "operands", "care", "rare", "any_rare")
_VECTOR_BITS = 512  # the widest
_LONGEST_SHORT_KERNEL = 32
# By a header's function, type or macro, or by c_name.
_COULD_BE_TAKEN = re.compile(r"of_.*|.*_t|[A-Z][A-Za-z0-9_]+|op_(of|loop|block|op)_.*")


@cache
def c_type(dtype: DType) -> str:
    if dtype.category == "complex" or dtype.is_extended:
        return f"of_{dtype.suffix}"
    if dtype.category == "real":
        return "float" if dtype.bits == 32 else "double"
    return "bool" if dtype is dtypes.BOOL else f"{dtype.name}_t"


@cache
def _stored_type(dtype: DType) -> str:
    return "uint8_t" if dtype is dtypes.BOOL else c_type(dtype.real)


@lru_cache(maxsize=4096)
def _free_name(wanted: str) -> str:
    name = plain_name(wanted)
    return f"v_{name}_" if _COULD_BE_TAKEN.fullmatch(name) else name


class _CSpeller(Speller):
    reserved = frozenset((*_C_WORDS, *_LOOP_VARIABLES))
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
            return "INT64_MIN" if number == -(2**63) else f"{number}{'u' * (number >= 2**63)}"
        if not math.isfinite(number):
            return f"{'-' * (number < 0)}of_{abs(number)}_{dtype.suffix}"
        return shortest_decimal(value) + "f" * (dtype.bits == 32)

    def call(self, value: Value, operands: list[str]) -> str:
        source = value.operands[0].dtype
        if value.function:
            head, arguments = (
                (operands[:2], operands[2:]) if value.form == "fallback" else ([], operands)
            )
            arguments += ["care"] * value.function.has_rare_inputs
            call = f"{c_name(self.function_names[value.function])}({', '.join(arguments)})"
            return f"(of_needs_care({head[0]}, care) ? {call} : {head[1]})" if head else call
        if value.form == "select":
            return f"of_select_{value.dtype.suffix}({', '.join(operands)})"
        if value.form == "convert" and source is dtypes.BOOL:
            return f"of_select_{value.dtype.suffix}({operands[0]}, 1, 0)"  # a cast stays scalar
        if value.form == "convert" and (source.is_extended or value.dtype.is_extended):
            return f"of_{source.suffix}_to_{value.dtype.suffix}({operands[0]})"
        if value.form == "convert":
            return f"({c_type(value.dtype)})({operands[0]})"
        if value.name in ("real", "imag"):
            return f"{operands[0]}.{value.name[:2]}"
        if value.has_rare_inputs:
            return f"of_{value.name}_with_care_{source.suffix}({', '.join(operands)}, care)"
        return f"of_{value.name}_{source.suffix}({', '.join(operands)})"


def c_name(function_name: str) -> str:
    """`of_` is the primitives' prefix, and `loop_` and `block_` are the loops'."""
    is_taken = function_name.startswith(("of_", "loop_", "block_", "op_"))
    return f"op_{function_name}" if is_taken else function_name


@dataclass(frozen=True)
class _Scalar:
    heading: str
    lines: tuple[str, ...]


@dataclass(frozen=True)
class _Block:
    """What a long kernel needs, to run as blocks.h says."""

    lanes: int
    flag: DType | None  # marks a rare element
    fields: str  # of its of_block
    spare: str  # bytes


@dataclass(frozen=True)
class _Loop:
    name: str
    arrays: tuple[str, ...]  # declarations
    whole: str | None  # a call that does the whole array
    step: tuple[str, ...]  # the statements for element i
    block: _Block | None = None
    run_lanes: int = 0  # of a Run


def _scalar(speller: _CSpeller, function: Function) -> _Scalar:
    body = speller.body(function)
    named = list(zip(function.parameters, body.parameters, strict=True))
    parameters = [f"{c_type(value.dtype)} {name}" for value, name in named]
    parameters += ["of_care *care"] * function.has_rare_inputs
    lines = [f"(void){name};" for value, name in named if value not in function.steps]
    lines += [f"const {c_type(s.value.dtype)} {s.name} = {s.code};" for s in body.statements]
    returned = c_type(function.results[0].dtype)
    if len(function.results) == 1:
        lines.append(f"return {body.results[0]};")
    else:
        returned, names = "void", body.names.copy()
        for value, code in zip(function.results, body.results, strict=True):
            name = names.fresh("result")
            parameters.append(f"{c_type(value.dtype)} *{name}")
            lines.append(f"*{name} = {code};")
    name = c_name(speller.function_names[function])
    heading = f"{returned} {name}({', '.join(parameters) or 'void'})"
    return _Scalar(
        f"OF_{'OUT_OF_LINE' if function.is_fallback else 'INLINE'} {heading}", tuple(lines)
    )


def _load(array: str, dtype: DType, index: str = "i") -> str:
    if dtype.category == "complex":
        return f"of_load_{dtype.suffix}({array}, {index})"
    return f"{array}[{index}] != 0" if dtype is dtypes.BOOL else f"{array}[{index}]"


def _store(array: str, dtype: DType, code: str) -> str:
    if dtype.category == "complex":
        return f"of_store_{dtype.suffix}({array}, i, {code});"
    return f"{array}[i] = {code};"


def _declarations(names: Sequence[str], types: Sequence[DType], inputs: int) -> tuple[str, ...]:
    pointers = [f"{'const ' * (i < inputs)}{_stored_type(each)} *" for i, each in enumerate(types)]
    return tuple(
        f"{pointer}{name} = ({pointer})operands[{i}];"
        for i, (pointer, name) in enumerate(zip(pointers, names, strict=True))
    )


def _step(
    name: str, arguments: list[str], outputs: list[str], types: list[DType], names: Names
) -> tuple[str, ...]:
    if len(types) == 1:
        return (_store(outputs[0], types[0], f"{c_name(name)}({', '.join(arguments)})"),)
    values = [names.fresh("value") for _ in types]
    return (
        *(f"{c_type(dtype)} {value};" for dtype, value in zip(types, values, strict=True)),
        f"{c_name(name)}({', '.join(arguments + [f'&{value}' for value in values])});",
        *map(_store, outputs, types, values),
    )


def _loop(speller: _CSpeller, function: Function) -> _Loop:
    body, name = speller.body(function), speller.function_names[function]
    types = [result.dtype for result in function.results]
    names = body.names.copy()
    outputs = [names.fresh("result") for _ in types]
    arrays = _declarations([*body.parameters, *outputs], function.dtypes, len(body.parameters))
    only = function.results[0]
    is_one_step = len(types) == 1 and only.operands == function.parameters
    if is_one_step and only.primitive and only.primitive.has_array_form:
        whole = f"of_{only.name}_array_{only.dtype.suffix}(n, {body.parameters[0]}, {outputs[0]});"
        return _Loop(name, arrays, whole, ())
    arguments = list(map(_load, body.parameters, function.dtypes))
    arguments += ["&care"] * function.has_rare_inputs
    step = _step(name, arguments, outputs, types, names)
    return _Loop(name, arrays, None, step, _block(function))


def _run_loop(name: str, run: Run) -> _Loop:
    names, types = Names(), [result.dtype for result in run.function.results]
    inputs = {names.fresh("input"): array.dtype for array in run.arrays}
    arguments = [
        _load(array, dtype, f"first + {vector * run.lanes}")
        for vector in range(8)
        for array, dtype in inputs.items()
    ]
    if run.has_position:
        inputs["position"] = dtypes.INT64
        arguments.append("start + first")
    outputs = [names.fresh("result") for _ in types]
    arrays = _declarations([*inputs, *outputs], [*inputs.values(), *types], len(inputs))
    arrays += ("const int64_t start = *position;",) * run.has_position
    return _Loop(name, arrays, None, _step(name, arguments, outputs, types, names), None, run.lanes)


def _block(function: Function) -> _Block | None:
    has_rare_inputs, inputs = function.has_rare_inputs, len(function.parameters)
    if not (has_rare_inputs or function.is_costly or function.size > _LONGEST_SHORT_KERNEL):
        return None
    narrowest = min(dtype.bits for dtype in function.dtypes)
    lanes = _VECTOR_BITS // narrowest
    sizes = [dtype.itemsize for dtype in function.dtypes]
    fields = f"{lanes}, {inputs}, {len(sizes)}, {has_rare_inputs}, {{{str(sizes)[1:-1]}}}".lower()
    spare = f"{lanes * sum(sizes)}" + f" + OF_CARE_BLOCK * {sum(sizes[inputs:])}" * has_rare_inputs
    # A flag narrower than every number would lengthen the vector loop.
    flag = dtypes.BY_NAME[f"uint{narrowest}"] if has_rare_inputs else None
    return _Block(lanes, flag, fields, spare)


@cache
def _source(op: OpPlan) -> str:
    unrolled = unrolled_combines(op)
    runs = unrolled_runs(op)
    names = op.function_names | unrolled | {run.function: name for name, run in runs.items()}
    speller = _CSpeller(names)
    loops = {kernel: _loop(speller, kernel) for kernel in (*op.kernels, *unrolled)}
    loops |= {run.function: _run_loop(name, run) for name, run in runs.items()}
    called = {callee for function in names for callee in function.callees}
    needed = [f for f in names if f in called or not loops[f].whole]
    return fill(
        "kernels.c.j2",
        uses_arrays=any(loop.whole for loop in loops.values()),
        scalars=[_scalar(speller, function) for function in needed],
        loops=loops.values(),
    )


def scalar_sources(op: OpPlan) -> dict[Function, str]:
    """The C of each function on single elements, callees first."""
    speller = _CSpeller(op.function_names)
    scalars = {function: _scalar(speller, function) for function in op.function_names}
    return {f: fill("scalar.c.j2", scalar=scalar) for f, scalar in scalars.items()}


@cache
def digest_of(op: OpPlan) -> str:
    """Ties an op's Python tables to the C that they describe."""
    return hashlib.sha256(_source(op).encode()).hexdigest()[:16]


def source_path(op: OpPlan) -> str:
    return f"_c/{op.op.name}.c"


def emit(plan: PackPlan) -> Iterator[Output]:
    compiled = [op for op in plan.ops if op.kernels]
    for op in compiled:
        names = [op.function_names[kernel] for kernel in op.kernels]
        names += [*unrolled_combines(op).values(), *unrolled_runs(op)]
        yield render(
            "op.c.j2",
            source_path(op),
            plan,
            op=op.op.name,
            source=_source(op),
            digest=digest_of(op),
            loops=names,
        )
    yield render("module.c.j2", "_kernels.c", plan, ops=[op.op.name for op in compiled])
    yield render(
        "meson.build.j2", "meson.build", plan, sources=map(source_path, compiled), targets=targets
    )
