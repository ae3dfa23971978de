"""`opforge build`: compiling a generated package in place, with the system's C compiler."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from opforge_codegen.build import instruction_sets, writer
from opforge_codegen.build.generation import Generation
from opforge_codegen.cores import usable_cores
from opforge_codegen.diagnostics import CommandError
from opforge_codegen.spec.loader import open_pack_spec
from opforge_codegen.targets.c import toolchain

_OBJECTS = f"{writer.UNSHIPPED}/opforge-objects"
_EXTENSION = f"_kernels{sysconfig.get_config_var('EXT_SUFFIX')}"
_PYTHON_ONLY = "_python_only"  # the runtime looks for this file


@dataclass(frozen=True)
class _Job:
    label: str
    command: tuple[str, ...]  # all but the output
    output: Path


def build(
    spec: Path,
    directory: Path,
    *,
    no_c: bool = False,
    force: bool = False,
    native: bool = False,
    shared_objects: Path | None = None,
    left_out: Mapping[str, str] | None = None,
) -> Path:
    """Generate and compile the pack; return its folder within `directory`.

    Builds in any directories may share a folder of object files, which none of them clears.
    `left_out` has the digest of each op that is not to be compiled.
    """
    generation = Generation(open_pack_spec(spec), directory)
    compiler = None if no_c else _find_compiler()
    targets = list(instruction_sets.portable())
    if compiler and native:
        targets = [instruction_sets.native(compiler)]
    package = generation.package
    with generation.updated(force=force):
        if compiler is None:
            (package / _EXTENSION).unlink(missing_ok=True)
            (package / _PYTHON_ONLY).touch()
        else:
            sources = [package / name for name in generation.record.digests if name.endswith(".c")]
            if left_out:
                sources = [path for path in sources if path.stem not in left_out]
                sources.append(_write_empty_tables(package, left_out))
            objects = (shared_objects or package / _OBJECTS).resolve()
            _compile(compiler, package.resolve(), _plan_jobs(compiler, objects, sources, targets))
            (package / _PYTHON_ONLY).unlink(missing_ok=True)
    return package


def _write_empty_tables(package: Path, digests: Mapping[str, str]) -> Path:
    """The module lists every op, so each needs a table. With an empty one, an op still works."""
    from opforge_codegen.outputs.rendering import fill  # slow to import, and seldom needed

    path = package / writer.UNSHIPPED / "_c" / "uncompiled.c"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(fill("uncompiled.c.j2", digests=digests), encoding="utf-8")
    return path


def _find_compiler() -> list[str]:
    advice = "or pass --no-c to build the Python kernels only"
    candidates = [os.environ["CC"]] if os.environ.get("CC") else ["cc", "gcc", "clang"]
    commands = filter(None, map(shlex.split, candidates))
    compiler = next((command for command in commands if shutil.which(command[0])), None)
    if compiler is None:
        raise CommandError(
            f"opforge: error: no C compiler found (tried {', '.join(candidates)}); install gcc or "
            f"clang, point CC at one, {advice}"
        )
    if not (Path(sysconfig.get_path("include")) / "Python.h").exists():
        raise CommandError(
            f"opforge: error: Python.h is missing; install Python's headers (python3-dev), {advice}"
        )
    return compiler


def _run(command: Sequence[str], label: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise CommandError(
            f"opforge: error: the C compiler failed on {label} (--no-c builds without it):\n"
            f"{shlex.join(command)}\n{done.stderr.strip()}"
        )
    return done.stdout


def _plan_jobs(
    compiler: list[str], objects: Path, sources: list[Path], targets: list[str]
) -> list[_Job]:
    version = _run([*compiler, "--version"], "--version")
    flags = [*compiler, "-std=c11", "-fPIC", "-fvisibility=hidden", *toolchain.FLAGS]
    flags += () if "clang" in version else toolchain.GCC_FLAGS
    flags += [f"-I{toolchain.INCLUDE_DIRECTORY}", "-c"]
    each_target = "-DOF_EACH_TARGET(X,op)=" + "".join(f"X({name},op)" for name in targets)
    headers = b"".join(h.read_bytes() for h in sorted(toolchain.INCLUDE_DIRECTORY.rglob("*.h")))

    def job(label: str, source: Path, *extra: str) -> _Job:
        # An op's file holds a digest of the shared functions that it includes.
        inputs = repr((version, sys.version, flags, extra)).encode() + headers + source.read_bytes()
        command = (*flags, *extra, str(source.resolve()))
        return _Job(label, command, objects / f"{hashlib.sha256(inputs).hexdigest()}.o")

    jobs = []
    for source in sorted(sources, key=lambda path: -path.stat().st_size):
        if source.parent.name != "_c":
            jobs.append(job(source.name, source, each_target, f"-I{sysconfig.get_path('include')}"))
            continue
        for name in targets:
            extra = instruction_sets.portable()[name]
            jobs.append(job(f"{source.name} ({name})", source, *extra, f"-DOF_TARGET={name}"))
    return jobs


def _produce(job: _Job) -> _Job:
    """An output appears whole or not at all, and never changes under a process that loaded it."""
    # The compiler of a killed run may still be writing its own.
    partial = job.output.with_name(f"{job.output.name}.{os.getpid()}{writer.PARTIAL}")
    _run([*job.command, "-o", str(partial)], job.label)
    partial.replace(job.output)
    return job


def _run_all(jobs: list[_Job]) -> None:
    pool = ThreadPoolExecutor(usable_cores())
    try:
        futures = [pool.submit(_produce, job) for job in jobs]
        for count, future in enumerate(as_completed(futures), 1):
            label = future.result().label
            print(f"[{count}/{len(jobs)}] compiled {label}", file=sys.stderr, flush=True)
    finally:
        pool.shutdown(cancel_futures=True)


def _compile(compiler: list[str], package: Path, jobs: list[_Job]) -> None:
    objects = sorted(job.output for job in jobs)
    for folder in {package / _OBJECTS, *(path.parent for path in objects)}:
        folder.mkdir(parents=True, exist_ok=True)
    _run_all([job for job in jobs if not job.output.exists()])
    linked = package / _OBJECTS / hashlib.sha256(repr(objects).encode()).hexdigest()
    if not linked.exists() or not (package / _EXTENSION).exists():
        shared = ["-bundle", "-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
        command = (*compiler, *(shared or ["-shared"]), *map(str, objects), "-lm")
        for path in set((package / _OBJECTS).iterdir()) - set(objects):
            path.unlink(missing_ok=True)
        _produce(_Job("the extension module", command, package / _EXTENSION))
        linked.touch()
