"""Replacing a file whole or not at all, and clearing up after a process that was killed in it.

The new file is written in a hidden folder beside the old one. That also catches the temporary file
that safetensors makes. A lock in the folder, which dies with its process, shows that it is in use.
"""

import errno
import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

_PREFIX, _SUFFIX = ".opforge-", ".partial"


def require_regular_file(path: Path) -> None:
    """A pipe or a device can't be mapped, and replacing one would destroy it."""
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if not stat.S_ISREG(mode):
        raise OSError(f"{path} is a pipe, a socket or a device; a checkpoint needs a regular file")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write to. If the block succeeds, that file takes the place of `path`."""
    with suppress(FileNotFoundError):
        require_regular_file(path)
    target = path.resolve()  # a link stays one
    if path.exists() and not target.exists():  # as /dev/fd/3, for a file that was deleted
        raise OSError(f"{path} leads to a file without a name, which can't be replaced")
    _remove_abandoned(target.parent)
    with ExitStack() as stack:
        try:
            partial = _claim_folder(target.parent, stack) / "new"
            partial.touch()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        mode = stat.S_IMODE((target if target.exists() else partial).stat().st_mode)
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.chmod(mode)
        partial.replace(target)


def _open_lock(folder: Path) -> IO[bytes]:
    return (folder / "lock").open("ab")  # NFS locks only a file that is open for writing


def _claim_folder(parent: Path, stack: ExitStack) -> Path:
    """Until it is locked, another save may take it for abandoned; then this makes a new one."""
    while True:
        folder = Path(tempfile.mkdtemp(_SUFFIX, _PREFIX, parent))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        with suppress(FileNotFoundError):
            lock = stack.enter_context(_open_lock(folder))
            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(lock, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(lock.fileno()), os.stat(lock.name)):
                return folder


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*{_SUFFIX}"):
        with suppress(OSError):  # in use, or gone already
            status = folder.lstat()
            if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid():
                with _open_lock(folder) as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder, ignore_errors=True)
                folder.rmdir()  # NFS keeps it for as long as the lock is open
