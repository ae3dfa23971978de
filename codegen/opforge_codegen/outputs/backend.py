"""A plug-in's registration: its tables, its kernels in portable C, its manifest and its tests."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from opforge_codegen.ir import dtypes
from opforge_codegen.outputs import c_kernels, device_kernels
from opforge_codegen.outputs.manifest import MANIFEST_FORMAT
from opforge_codegen.outputs.rendering import Output, render_from
from opforge_codegen.passes.planning.backend import BackendPlan, Support
from opforge_codegen.targets.c import toolchain
from opforge_codegen.targets.gpu import elements
from opforge_codegen.targets.python.data import one_line

REGISTRATION_FORMAT = 1
_HOST_ONLY = ("log_array.h", "log_array_avx512.h")


def _flattened(path: Path, once: set[Path]) -> str:
    """With the headers that it includes, since a device's compiler reads no files."""

    def included(match: re.Match[str]) -> str:
        header = (path.parent / match[1]).resolve()
        if match[0].endswith(">") or header.name in _HOST_ONLY or header in once:
            return ""
        if header.parent.name != "primitives":  # those are included again for each dtype
            once.add(header)
        return _flattened(header, once)

    text = re.sub(r"(?s)/\*.*?\*/", "", path.read_text(encoding="utf-8"))
    return re.sub(r'(?m)^#include ["<](.*)[">]', included, text)


def _accepted(plan: BackendPlan, support: Support) -> list[str]:
    lacking = () if dtypes.FLOAT64 in plan.dtypes else device_kernels.with_float64(support.plan)
    computed = set(support.dtypes).difference(lacking)
    return [each.name for each in plan.dtypes if support.plan.op.compute_dtype(each) in computed]


def _row(support: Support) -> str:
    digest = c_kernels.digest_of(support.plan) if support.plan.has_loops else None
    return one_line((" ".join(map(str, support.dtypes)), digest, support.function))


def emit_backend(plan: BackendPlan) -> list[Output]:
    return list(_outputs(plan))


def _outputs(plan: BackendPlan) -> Iterator[Output]:
    render = partial(render_from, plan.spec_name)
    held, pack = [dtype.name for dtype in plan.dtypes], plan.builtins.name
    rows = {name: _row(support) for name, support in plan.ops.items()}
    shared = {
        "device": plan.device,
        "pack": pack,
        "dtypes": held,
        "packs": plan.runs_packs,
        "note": plan.note,
    }
    yield render(
        "backend/init.py.j2",
        "__init__.py",
        format=REGISTRATION_FORMAT,
        ops=rows,
        **shared,
    )
    yield render("backend/test_parity.py.j2", "test_parity.py", **shared)
    header = _flattened(toolchain.INCLUDE_DIRECTORY / "opforge" / "kernel.h", set())
    header += _flattened(elements.HALVES_HEADER, set())
    lines = filter(None, map(str.rstrip, header.splitlines()))
    yield render("backend/primitives.h.j2", "primitives.h", lines=lines)
    yield render("empty.py.j2", "kernels/__init__.py")
    for name, support in plan.ops.items():
        if support.plan.has_loops:
            tables = device_kernels.tables_of(support.plan, support.dtypes)
            yield render(device_kernels.TEMPLATE, f"kernels/{name}.py", **tables)
    casts = device_kernels.tables_of_casts(plan.dtypes)
    yield render(device_kernels.TEMPLATE, "kernels/__casts.py", **casts)
    accepted = {
        name: json.dumps(_accepted(plan, s)) for name, s in plan.ops.items() if s.plan.op.is_public
    }
    yield render(
        "backend/manifest.json.j2",
        "manifest.json",
        format=MANIFEST_FORMAT,
        ops=accepted,
        pack_dtypes=held if plan.runs_packs else [],
        **shared,
    )
