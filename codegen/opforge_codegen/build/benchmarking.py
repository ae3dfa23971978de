"""`opforge bench`: building a pack in a temporary folder, and having the harness time its ops."""

import ast
import json
import subprocess
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from opforge_codegen.build import scratch
from opforge_codegen.cores import usable_cores
from opforge_codegen.diagnostics import CommandError, counted, one_of
from opforge_codegen.ir import dtypes
from opforge_codegen.ir.model import Op

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# opforge reuses its large blocks. So that the peers do too, glibc must keep what they free: it
# otherwise returns some of it, as the heap happens to lie, and fresh pages cost more than most ops.
_KEEPING_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}


@dataclass(frozen=True)
class Options:
    ops: list[str]
    size: int
    dtype: str | None
    dimensions: list[str]  # each as NAME=VALUE, like the next two
    parameters: list[str]
    shapes: list[str]
    threads: int | None
    rounds: int
    skipped: list[str]
    device: str = "cpu"


def run_bench(spec: Path, options: Options) -> int:
    """Times the named ops, or all the public ones; returns the exit status."""
    threads = options.threads or usable_cores()
    if threads > usable_cores():
        cores = counted(usable_cores(), "core")
        raise CommandError(f"opforge: error: --threads is {threads}, but this process has {cores}")
    if options.dtype not in (None, *(known := [dtype.name for dtype in dtypes.ALL])):
        hint = one_of(str(options.dtype), known)
        raise CommandError(f"opforge: error: no dtype named '{options.dtype}'{hint}")
    plan = scratch.checked_plan(spec, options.ops, "time")
    pack = plan.pack
    ops = [pack.ops[name] for name in dict.fromkeys(options.ops)]
    ops = ops or [op for op in pack.ops.values() if op.is_public and _takes(op, options.dtype)]
    if not ops:
        taking = f" that takes {options.dtype}" if options.dtype else ""
        raise CommandError(f"{spec}: error: the pack has no public op{taking}")
    request = {
        "pack": pack.name,
        "ops": [op.name for op in ops],
        "size": options.size,
        "dtype": options.dtype,
        "settings": _settings(ops, options),
        "shapes": _shapes(ops, options.shapes),
        "threads": threads,
        "rounds": options.rounds,
        "skipped": options.skipped,
        "device": options.device,
    }
    left_out = scratch.unneeded(plan, [op.name for op in ops])
    with scratch.built(spec, left_out=left_out) as (package, environment):
        environment |= dict.fromkeys(_THREAD_VARIABLES, str(threads)) | _KEEPING_MEMORY
        command = [sys.executable, "-m", "opforge_testing.bench", json.dumps(request)]
        status = subprocess.call(command, cwd=package.parent, env=environment)
    if status < 0:
        raise CommandError(
            f"opforge: error: signal {-status} ended the timing; "
            "if memory ran out, try a smaller --size"
        )
    return int(status != 0)


def _takes(op: Op, dtype: str | None) -> bool:
    return dtype is None or any(each.name == dtype for each in op.compute_dtypes)


def _assignments(
    option: str, texts: Iterable[str], what: str, known: Collection[str]
) -> dict[str, str]:
    found = {}
    for name, equals, value in (text.partition("=") for text in texts):
        if not (equals and value):
            raise CommandError(f"opforge: error: {option} takes NAME=VALUE, not '{name}{equals}'")
        if name not in known:
            hint = one_of(name, known) if known else ""
            raise CommandError(f"opforge: error: {option}: no op has {what} '{name}'{hint}")
        found[name] = value
    return found


def _settings(ops: list[Op], options: Options) -> dict[str, object]:
    parameters = {p.name for op in ops for p in op.public_parameters if not p.is_tensor}
    dimensions = {name for op in ops if op.core for name in op.core.names}
    given = _assignments("--param", options.parameters, "a parameter", sorted(parameters))
    lengths = _assignments("--dim", options.dimensions, "a dimension", sorted(dimensions))
    for name, text in lengths.items():
        if not text.isdecimal():
            raise CommandError(
                f"opforge: error: --dim: {name} must be a whole number, not '{text}'"
            )
    return {n: _literal(x) for n, x in given.items()} | {n: int(x) for n, x in lengths.items()}


def _literal(text: str) -> object:
    """A number, a bool, None or a tuple of them; anything else is a string."""
    try:
        value = ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
        json.dumps(value)
    except (ValueError, SyntaxError, TypeError):
        return float(text) if text in ("inf", "-inf", "nan") else text
    return value


def _shapes(ops: list[Op], texts: list[str]) -> dict[str, list[int]]:
    known = sorted({p.name for op in ops for p in op.tensors})
    found = {}
    for name, text in _assignments("--shape", texts, "an argument", known).items():
        lengths = [] if text == "scalar" else text.split("x")
        if not all(length.isdecimal() for length in lengths):
            raise CommandError(
                f"opforge: error: --shape: write a shape as 64x128, or as scalar, not '{text}'"
            )
        found[name] = list(map(int, lengths))
    return found
