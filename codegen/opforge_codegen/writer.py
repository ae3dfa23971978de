"""Bringing a generated package on disk up to date, touching only what changed."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from opforge_codegen.diagnostics import CommandError
from opforge_codegen.emit.rendering import Output, is_generated

_PARTIAL = ".opforge-partial"


@dataclass(frozen=True)
class Changes:
    stale: tuple[Output, ...]  # missing, or not as they should be
    orphans: tuple[str, ...]  # generated once, but no longer
    is_foreign: bool  # it would overwrite files in a folder that opforge never wrote to


def find_changes(package: Path, outputs: Sequence[Output]) -> Changes:
    on_disk = {
        path.relative_to(package).as_posix(): path
        for path in sorted(package.rglob("*"))
        if path.is_file() and "__pycache__" not in path.relative_to(package).parts
    }
    ours = [name for name, path in on_disk.items() if _was_generated(path, name)]
    wanted = {output.path for output in outputs}
    return Changes(
        tuple(o for o in outputs if o.path not in on_disk or not _holds(on_disk[o.path], o)),
        tuple(name for name in ours if name not in wanted),
        is_foreign=not ours and not wanted.isdisjoint(on_disk),
    )


def _was_generated(path: Path, name: str) -> bool:
    with path.open("rb") as stream:
        first_line = stream.readline(1024).decode(errors="replace")
    return name.endswith(_PARTIAL) or is_generated(first_line, name)


def _holds(path: Path, output: Output) -> bool:
    # A checkout may have given the file Windows line ends.
    return path.read_bytes().replace(b"\r\n", b"\n") == output.content.encode()


@contextmanager
def locked(package: Path) -> Iterator[None]:
    """Make concurrent runs on one package take turns. The lock dies with the process."""
    package.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(package, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def update(package: Path, outputs: Sequence[Output], *, force: bool = False) -> Changes:
    """The caller holds the lock. Files are replaced only once all of them have been written."""
    changes = find_changes(package, outputs)
    if changes.is_foreign and not force:
        raise CommandError(
            f"{package}: error: this folder has files that opforge didn't write and would "
            "overwrite; choose another -o folder or pack name, or pass --force"
        )
    for name in changes.orphans:
        if name.endswith(_PARTIAL):
            (package / name).unlink()
    staged = {package / (output.path + _PARTIAL): output for output in changes.stale}
    try:
        for partial, output in staged.items():
            partial.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(output.content.encode())
        for partial, output in staged.items():
            partial.replace(package / output.path)
            _drop_bytecode(package / output.path)
    finally:
        for partial in staged:
            partial.unlink(missing_ok=True)
    for name in changes.orphans:
        (package / name).unlink(missing_ok=True)
        _drop_bytecode(package / name)
    return changes


def _drop_bytecode(source: Path) -> None:
    """Python would trust it after a rewrite of the same size within the same second."""
    if source.suffix == ".py":
        for cached in source.parent.glob(f"__pycache__/{source.stem}.*.pyc"):
            cached.unlink(missing_ok=True)
