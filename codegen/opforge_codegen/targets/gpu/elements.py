"""Functions on single elements, as a device calls them."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from opforge_codegen.ir import dtypes
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.scalar import Function, Value, cost_of
from opforge_codegen.passes.rare_branches import always_widens, called_by
from opforge_codegen.targets.c.functions import CPrinter, c_name, c_type, definition

HALVES_HEADER = Path(__file__).with_name("halves.h")
_SLOW_PATH_WEIGHT = 60
_OF_64_BITS = (dtypes.FLOAT64, dtypes.COMPLEX128, dtypes.DOUBLED[dtypes.FLOAT64])


def needed(function: Function) -> dict[Function, None]:
    """It and all that it calls, callees first."""
    return {each: None for callee in function.callees for each in needed(callee)} | {function: None}


def may_defer(function: Function) -> bool:
    """Whether some elements need widened numbers, whose stack no GPU thread can afford."""
    return any(map(always_widens, needed(function)))


@lru_cache(maxsize=4096)
def needs_float64(function: Function) -> bool:
    """Even if only within. What the host computes instead doesn't count."""
    values = (*function.parameters, *function.steps)
    own = any(value.dtype in _OF_64_BITS for value in values)
    return not always_widens(function) and (own or any(map(needs_float64, function.callees)))


@lru_cache(maxsize=4096)
def weight(function: Function) -> int:
    """About how many instructions its code has: unlike its cost, each branch and loop once."""

    def of_step(step: Value) -> int:
        if callees := called_by(step):
            return sum(map(weight, callees))
        return cost_of(step) + _SLOW_PATH_WEIGHT * step.has_rare_inputs

    return 0 if always_widens(function) else sum(map(of_step, function.steps))


def _unless_deferring(text: str, otherwise: str) -> str:
    return f"#ifdef OF_DEFERS_WIDENING\n{otherwise}\n#else\n{text.rstrip()}\n#endif\n"


def source_of(printer: CPrinter, function: Function) -> str:
    """Where widening is deferred, a branch that needs it turns off its caller's slow path."""
    text = definition(printer, function)
    if not always_widens(function):
        return text
    if not function.is_fallback or function.results[0].dtype is dtypes.WIDE:
        return _unless_deferring(text, "")
    count = len(function.parameters) + function.has_rare_inputs
    parameters = ", ".join(f"a{i}" for i in range(count))
    heading = f"{c_name(printer.function_names[function])}({parameters})"
    zero = f"({c_type(function.results[0].dtype)}){{0}}"
    return _unless_deferring(text, f"#define {heading} (slow_path->enabled = false, {zero})")


def _entry(name: str, inputs: Sequence[DType], outputs: Sequence[DType], body: str) -> str:
    def spelt(dtype: DType) -> str:
        return "uint16_t" if dtype in dtypes.HALVES else c_type(dtype)

    parameters = [f"{spelt(dtype)} in{i}" for i, dtype in enumerate(inputs)]
    parameters += [f"{spelt(dtype)} *out{i}" for i, dtype in enumerate(outputs)]
    return f"OF_INLINE bool of_element_{name}({', '.join(parameters)}) {{ {body} }}"


def entry_of(printer: CPrinter, kernel: Function) -> str:
    """It returns false for an element that it defers."""
    name = printer.function_names[kernel]
    inputs, outputs = [v.dtype for v in kernel.parameters], [v.dtype for v in kernel.results]
    arguments = [f"in{i}" for i in range(len(inputs))]
    targets = [f"*out{i}" for i in range(len(outputs))]
    body = printer.invocation(kernel, arguments, targets, "&slow_path").replace("&*", "")
    if kernel.has_rare_inputs:
        body = f"of_slow_path slow_path = {{true, false}}; {body} return slow_path.enabled;"
    else:
        body = f"{body} return true;"
    text = _entry(name, inputs, outputs, body)
    if always_widens(kernel):
        return _unless_deferring(text, _entry(name, inputs, outputs, "return false;"))
    return text


def cast_entry(source: DType, target: DType) -> str:
    value = "in0" if source is target else _cast(source, target)
    return _entry(f"{source}_to_{target}", [source], [target], f"*out0 = {value}; return true;")


def _cast(source: DType, target: DType) -> str:
    """As runtime/opforge_core/src/tensor/cast.c does it."""
    real, imag = ("in0.re", "in0.im") if source.category == "complex" else ("in0", "0")
    if source in dtypes.HALVES:
        real, source = f"of_{source.suffix}_to_f32(in0)", dtypes.FLOAT32
    if target is dtypes.BOOL:
        return f"{real} != 0 || {imag} != 0" if source.category == "complex" else f"{real} != 0"
    if target.category == "complex":
        return f"of_complex_{target.real.suffix}({real}, {imag})"
    if target in dtypes.HALVES:
        if source.bits > 16 and source.real is not dtypes.FLOAT32:
            wider = "f64" if source.is_inexact else "i64" if source.signed else "u64"
            real = f"of_{wider}_to_odd_f32({real})"
        return f"of_f32_to_{target.suffix}({real})"
    if target.category == "int" and source.is_inexact:
        large, small = f"{real} < 0x1p64f ? (uint64_t){real} : 0", f"(uint64_t)(int64_t){real}"
        real = f"({real} >= 0x1p63f ? ({large}) : {real} >= -0x1p63f ? {small} : 0)"
    return f"({c_type(target)}){real}"
