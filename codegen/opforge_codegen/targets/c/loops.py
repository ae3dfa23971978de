"""The C loops that run scalar functions over arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from opforge_codegen.ir import dtypes
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.scalar import Function
from opforge_codegen.passes.hoisting import MOST_OPERANDS, Hoisted
from opforge_codegen.passes.unrolling import Run
from opforge_codegen.targets.c.functions import CSpeller, c_name, c_type
from opforge_codegen.targets.python.formulas import Names

_VECTOR_BITS = 512  # the widest
_LONGEST_SHORT_KERNEL = 32


@dataclass(frozen=True)
class Block:
    """What a long kernel needs, to run as whole_vectors.h says."""

    lanes: int
    flag: DType | None  # marks a rare element
    fields: str  # of its of_block
    spare: str  # bytes


@dataclass(frozen=True)
class Split:
    """What a short kernel on complex numbers alone needs, to run as split_complex.h says."""

    suffix: str
    inputs: tuple[str, ...]
    output: str
    step: str


@dataclass(frozen=True)
class Loop:
    name: str
    arrays: tuple[str, ...]  # declarations
    whole: str | None  # a call that does the whole array
    step: tuple[str, ...]  # the statements for element i
    block: Block | None = None
    run_lanes: int = 0  # of a Run
    prefetched: tuple[tuple[str, int], ...] = ()  # its arrays, with their itemsizes
    split: Split | None = None


@dataclass(frozen=True)
class HoistedLoop:
    """What a kernel needs, to run as hoisted.h says."""

    name: str
    fields: str  # of its of_hoisted
    value_bytes: int


@cache
def _stored_type(dtype: DType) -> str:
    return "uint8_t" if dtype is dtypes.BOOL else c_type(dtype.real)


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


def loop(speller: CSpeller, function: Function) -> Loop:
    body, name = speller.body(function), speller.function_names[function]
    types = [result.dtype for result in function.results]
    names = body.names.copy()
    outputs = [names.fresh("result") for _ in types]
    arrays = _declarations([*body.parameters, *outputs], function.dtypes, len(body.parameters))
    only = function.results[0]
    is_one_step = len(types) == 1 and only.operands == function.parameters
    if is_one_step and only.primitive and only.primitive.has_array_form:
        whole = f"of_{only.name}_array_{only.dtype.suffix}(n, {body.parameters[0]}, {outputs[0]});"
        return Loop(name, arrays, whole, ())
    arguments = list(map(_load, body.parameters, function.dtypes))
    arguments += ["&care"] * function.has_rare_inputs
    step = _step(name, arguments, outputs, types, names)
    block, dtype = _block(function), only.dtype
    is_uniform = len(types) == 1 and body.parameters and set(function.dtypes) == {dtype}
    if block or not is_uniform or dtype.category != "complex":
        return Loop(name, arrays, None, step, block)
    return Loop(name, arrays, None, step, split=_split(name, dtype, body.parameters, outputs[0]))


def _split(name: str, dtype: DType, inputs: tuple[str, ...], output: str) -> Split:
    *read, written = (f"&of_parts[{i}], of_lane" for i in range(len(inputs) + 1))
    arguments = ", ".join(f"of_get_{dtype.suffix}({place})" for place in read)
    step = f"of_put_{dtype.suffix}({written}, {c_name(name)}({arguments}));"
    return Split(dtype.suffix, inputs, output, step)


def run_loop(name: str, run: Run) -> Loop:
    names, types = Names(), [result.dtype for result in run.function.results]
    inputs = {names.fresh("input"): array.dtype for array in run.arrays}
    arguments = [
        _load(array, dtype, f"first + {vector * run.lanes}")
        for vector in range(8)
        for array, dtype in inputs.items()
    ]
    prefetched = tuple((array, dtype.itemsize) for array, dtype in inputs.items())
    if run.has_position:
        inputs["position"] = dtypes.INT64
        arguments.append("start + first")
    outputs = [names.fresh("result") for _ in types]
    arrays = _declarations([*inputs, *outputs], [*inputs.values(), *types], len(inputs))
    arrays += ("const int64_t start = *position;",) * run.has_position
    step = _step(name, arguments, outputs, types, names)
    return Loop(name, arrays, None, step, None, run.lanes, prefetched)


def hoisted_loop(names: Mapping[Function, str], kernel: Function, parts: Hoisted) -> HoistedLoop:
    once, each = parts.once, parts.each
    counts = map(len, (once.parameters, kernel.parameters, once.results, each.dtypes))
    lists = (parts.parameters, [dtype.itemsize for dtype in each.dtypes])
    fields = [f"loop_{names[once]}", f"loop_{names[each]}", *map(str, counts)]
    fields += [f"{{{', '.join(map(str, numbers))}}}" for numbers in lists]
    return HoistedLoop(
        names[kernel], ", ".join(fields), sum(v.dtype.itemsize for v in once.results)
    )


def _block(function: Function) -> Block | None:
    has_rare_inputs, inputs = function.has_rare_inputs, len(function.parameters)
    if not (has_rare_inputs or function.is_costly or function.size > _LONGEST_SHORT_KERNEL):
        return None
    if len(function.dtypes) > MOST_OPERANDS:  # only a cheap `combine` on eight states is so wide
        return None
    narrowest = min(dtype.bits for dtype in function.dtypes)
    if has_rare_inputs and all(dtype.category == "real" for dtype in function.dtypes):
        narrowest //= 2
    lanes = _VECTOR_BITS // narrowest
    sizes = [dtype.itemsize for dtype in function.dtypes]
    fields = f"{lanes}, {inputs}, {len(sizes)}, {has_rare_inputs}, {{{str(sizes)[1:-1]}}}".lower()
    spare = f"{lanes * sum(sizes)}" + f" + OF_CARE_BLOCK * {sum(sizes[inputs:])}" * has_rare_inputs
    # A flag of half the width makes the compiler interleave two vectors, which hides latency. A
    # complex kernel has enough to do in one, and is too long to double.
    flag = dtypes.BY_NAME[f"uint{narrowest}"] if has_rare_inputs else None
    return Block(lanes, flag, fields, spare)
