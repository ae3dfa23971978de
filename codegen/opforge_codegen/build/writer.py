"""Bringing a generated package on disk up to date, touching only what changed."""

import fcntl
import hashlib
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from opforge_codegen.diagnostics import CommandError
from opforge_codegen.headings import is_generated

PARTIAL = ".opforge-partial"
UNSHIPPED = "__pycache__"  # tools already know not to ship or commit this folder
_LONGEST_HEADING = 1024


@dataclass(frozen=True)
class Changes:
    stale: tuple[str, ...]  # missing, or not as they should be
    orphans: tuple[str, ...]  # generated once, but no longer
    unmarked: tuple[str, ...]  # those of the stale ones that are there, without their first line


def digest(content: bytes) -> str:
    # A checkout may have given the file Windows line ends.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def files_under(folder: Path) -> list[str]:
    """Their paths within it, sorted."""
    found = []
    for parent, children, names in os.walk(folder):
        children[:] = (child for child in children if child != UNSHIPPED)
        prefix = f"{os.path.relpath(parent, folder)}/".removeprefix("./")
        found += [prefix + name for name in names if os.path.isfile(f"{parent}/{name}")]
    return sorted(found)


def find_changes(package: Path, digests: Mapping[str, str]) -> Changes:
    """`digests` has every file that the package should hold."""
    stale, unmarked = [], []
    for name, wanted in digests.items():
        path = f"{package}/{name}"
        if not os.path.isfile(path) or digest(_read(path)) != wanted:
            stale.append(name)
            if os.path.lexists(path) and not _was_generated(package, name):
                unmarked.append(name)
    others = (name for name in files_under(package) if name not in digests)
    orphans = (name for name in others if _was_generated(package, name))
    return Changes(tuple(stale), tuple(orphans), tuple(unmarked))


def _read(path: str, size: int = -1) -> bytes:
    with open(path, "rb") as stream:
        return stream.read(size)


def _was_generated(package: Path, name: str) -> bool:
    try:
        start = _read(f"{package}/{name}", _LONGEST_HEADING).decode(errors="replace")
    except OSError:
        return False
    return name.endswith(PARTIAL) or is_generated(start.partition("\n")[0], name)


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


def refuse_to_overwrite(package: Path, changes: Changes, allowed: Collection[str]) -> None:
    """Of the files that don't show that they were generated, only the `allowed` may go."""
    for name in changes.unmarked:
        if (package / name).is_dir():
            raise CommandError(
                f"{package / name}: error: this folder is in a file's place; move it"
            )
    if foreign := [name for name in changes.unmarked if name not in allowed]:
        raise CommandError(
            f"{package}: error: opforge didn't write {', '.join(foreign[:5])}, and would overwrite "
            f"{'them' if foreign[1:] else 'it'}; move your files, choose another -o folder or pack "
            "name, or pass --force"
        )


def apply(package: Path, changes: Changes, contents: Mapping[str, str]) -> None:
    """The caller holds the lock. Files are replaced only once all of them have been written."""
    _remove(package, (name for name in changes.orphans if name.endswith(PARTIAL)))
    try:
        for folder in {os.path.dirname(name) for name in changes.stale}:
            (package / folder).mkdir(parents=True, exist_ok=True)
        for name in changes.stale:
            with open(f"{package}/{name}{PARTIAL}", "wb") as stream:
                stream.write(contents[name].encode())
        # Both come first. A killed run must leave no new source with old bytecode, and where case
        # is ignored, an orphan may be the very file that is about to be replaced.
        _drop_bytecode(package, {*changes.stale, *changes.orphans})
        _remove(package, (name for name in changes.orphans if not name.endswith(PARTIAL)))
        for name in changes.stale:
            os.replace(f"{package}/{name}{PARTIAL}", f"{package}/{name}")
    except BaseException:
        _remove(package, (name + PARTIAL for name in changes.stale))
        raise


def _remove(package: Path, names: Iterable[str]) -> None:
    for name in names:
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(f"{package}/{name}")


def _drop_bytecode(package: Path, sources: set[str]) -> None:
    """Python would trust it after a rewrite of the same size within the same second."""
    for folder in {os.path.dirname(name) for name in sources}:
        for cached in (package / folder / UNSHIPPED).glob("*.pyc"):
            if os.path.join(folder, f"{cached.name.partition('.')[0]}.py") in sources:
                cached.unlink(missing_ok=True)
