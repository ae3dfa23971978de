"""A plug-in's registration: its tables, its kernels in portable C, its manifest and its tests."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from opforge_codegen.ir import dtypes
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.scalar import Function
from opforge_codegen.outputs import c_kernels
from opforge_codegen.outputs.manifest import MANIFEST_FORMAT
from opforge_codegen.outputs.rendering import Output, render_from
from opforge_codegen.passes.planning.backend import BackendPlan, Support
from opforge_codegen.targets.c import toolchain
from opforge_codegen.targets.c.functions import c_name, c_type, scalar_sources

REGISTRATION_FORMAT = 1
_HOST_ONLY = ("log_array.h", "log_array_avx512.h")


def _flattened(path: Path, once: set[Path]) -> str:
    def included(match: re.Match[str]) -> str:
        header = (path.parent / match[1]).resolve()
        if match[0].endswith(">") or header.name in _HOST_ONLY or header in once:
            return ""
        once.update([header] if header.parent.name != "primitives" else [])
        return _flattened(header, once)

    text = re.sub(r"(?s)/\*.*?\*/", "", path.read_text(encoding="utf-8"))
    return re.sub(r'(?m)^#include ["<](.*)[">]', included, text)


def _row(
    name: str, inputs: list[DType], outputs: list[DType], callees: list[str], body: str
) -> tuple[str, ...]:
    parameters = [f"{c_type(dtype)} in{i}" for i, dtype in enumerate(inputs)]
    parameters += [f"{c_type(dtype)} *out{i}" for i, dtype in enumerate(outputs)]
    entry = f"OF_INLINE void of_element_{name}({', '.join(parameters)}) {{ {body} }}"
    return *(" ".join(map(str, words)) for words in (inputs, outputs, callees)), entry


def _kernel_row(kernel: Function, names: Mapping[Function, str]) -> tuple[str, ...]:
    inputs, outputs = [v.dtype for v in kernel.parameters], [v.dtype for v in kernel.results]
    arguments = [f"in{i}" for i in range(len(inputs))]
    if kernel.has_rare_inputs:
        arguments.append("&slow_path")
    arguments += [f"out{i}" for i in range(len(outputs))] if outputs[1:] else []
    body = f"{'' if outputs[1:] else '*out0 = '}{c_name(names[kernel])}({', '.join(arguments)});"
    if kernel.has_rare_inputs:
        body = f"of_slow_path slow_path = {{true, false}}; {body}"
    return _row(names[kernel], inputs, outputs, [names[f] for f in _needed(kernel)], body)


def _needed(function: Function) -> dict[Function, None]:
    """Callees first."""
    return {each: None for callee in function.callees for each in _needed(callee)} | {
        function: None
    }


def _kernels(support: Support) -> dict[str, object]:
    plan, names = support.plan, support.plan.function_names
    signatures = [replace(s, quick=()) for s in plan.signatures if s.dtype in support.dtypes]
    kernels = plan.kernels_of(signatures)
    used = {function for kernel in kernels for function in _needed(kernel)}
    sources = scalar_sources(plan)
    return {
        "functions": {names[f]: source for f, source in sources.items() if f in used},
        "kernels": {names[kernel]: _kernel_row(kernel, names) for kernel in kernels},
    }


def _cast(source: DType, target: DType) -> str:
    """As runtime/opforge_core/src/tensor/cast.c does it."""
    real, imag = ("in0.re", "in0.im") if source.category == "complex" else ("in0", "0")
    if target is dtypes.BOOL:
        return f"{real} != 0" + f" || {imag} != 0" * (source.category == "complex")
    if target.category == "complex":
        return f"of_complex_{target.real.suffix}({real}, {imag})"
    if target.category == "int" and source.is_inexact:
        large, small = f"{real} < 0x1p64f ? (uint64_t){real} : 0", f"(uint64_t)(int64_t){real}"
        real = f"({real} >= 0x1p63f ? ({large}) : {real} >= -0x1p63f ? {small} : 0)"
    return f"({c_type(target)}){real}"


def emit_backend(plan: BackendPlan) -> list[Output]:
    return list(_outputs(plan))


def _outputs(plan: BackendPlan) -> Iterator[Output]:
    render = partial(render_from, plan.spec_name)
    held, pack = [dtype.name for dtype in plan.dtypes], plan.builtins.name
    rows = {
        name: (
            " ".join(map(str, s.dtypes)),
            s.plan.has_loops and c_kernels.digest_of(s.plan),
            s.function,
        )
        for name, s in plan.ops.items()
    }
    shared = {"device": plan.device, "pack": pack}
    yield render(
        "backend/init.py.j2",
        "__init__.py",
        format=REGISTRATION_FORMAT,
        dtypes=held,
        ops=rows,
        **shared,
    )
    yield render("backend/test_parity.py.j2", "test_parity.py", **shared)
    header = _flattened(toolchain.INCLUDE_DIRECTORY / "opforge" / "kernel.h", set())
    lines = filter(None, map(str.rstrip, header.splitlines()))
    yield render("backend/primitives.h.j2", "primitives.h", lines=lines)
    yield render("empty.py.j2", "kernels/__init__.py")
    for name, support in plan.ops.items():
        if support.plan.kernels:
            yield render("backend/kernels.py.j2", f"kernels/{name}.py", **_kernels(support))
    casts = {
        f"{a}_to_{b}": _row(f"{a}_to_{b}", [a], [b], [], f"*out0 = {_cast(a, b)};")
        for a in plan.dtypes
        for b in plan.dtypes
    }
    yield render("backend/kernels.py.j2", "kernels/__casts.py", functions={}, kernels=casts)
    accepted = {
        name: json.dumps([d.name for d in plan.dtypes if s.plan.op.compute_dtype(d) in s.dtypes])
        for name, s in plan.ops.items()
        if s.plan.op.is_public
    }
    yield render(
        "backend/manifest.json.j2", "manifest.json", format=MANIFEST_FORMAT, ops=accepted, **shared
    )
