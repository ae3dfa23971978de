"""Saved values in temporary files."""

import contextlib
import os
import weakref
from contextvars import ContextVar

import numpy as np

from opforge.autograd._modes import saved_tensors_hooks
from opforge_core import _C
from opforge_core._C import Tensor


def _remove(path: str, creator: int) -> None:
    if os.getpid() == creator:  # a forked child must leave its parent's files alone
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


class _File:
    """One value on disk, for as long as this object lives."""

    def __init__(self, tensor: Tensor, directory: str | None) -> None:
        import tempfile

        self._shape, self._dtype, self._device = tensor.shape, tensor.dtype, tensor.device
        descriptor, self._path = tempfile.mkstemp(".npy", "opforge-", directory)
        self.remove = weakref.finalize(self, _remove, self._path, os.getpid())
        unrepeated = (slice(None) if stride else slice(1) for stride in tensor.strides)
        try:
            with open(descriptor, "wb") as file:
                np.save(file, _C.to_array(tensor)[(*unrepeated, ...)])
        except BaseException:
            self.remove()
            raise

    def read(self) -> Tensor:
        if not self.remove.alive:
            raise RuntimeError(
                "save_on_disk: this graph's files were removed because its block ended with an "
                "exception; run the forward pass again"
            )
        array = np.load(self._path).view(self._dtype)  # the file has only a foreign dtype's size
        if array.shape != self._shape:
            array = np.broadcast_to(array, self._shape)
        return _C.from_array(array, self._device)


# The files of each open block, innermost last. One save_on_disk may be open in several threads.
_blocks: ContextVar[tuple[tuple[object, weakref.WeakSet[_File]], ...]] = ContextVar(
    "disk_blocks", default=()
)


def _unpack(packed: _File | Tensor) -> Tensor:
    return packed.read() if isinstance(packed, _File) else packed


class save_on_disk(saved_tensors_hooks):
    """Within this, values saved for backward go to files in `directory`, or the temporary one.

    A file is removed when backward has used it or its graph is freed, so backward may come after
    the block. If the block ends with an exception, all its files are removed at once.
    """

    def __init__(self, directory: str | os.PathLike[str] | None = None) -> None:
        folder = None if directory is None else os.path.abspath(directory)
        if folder is not None and not os.path.isdir(folder):
            raise NotADirectoryError(f"save_on_disk: {folder!r} is not a directory")
        self._key = key = object()

        def pack(tensor: Tensor) -> _File | Tensor:
            if tensor.device == "meta":
                return tensor
            file = _File(tensor, folder)
            for owner, files in _blocks.get():
                if owner is key:
                    files.add(file)
            return file

        super().__init__(pack, _unpack)

    def __enter__(self) -> None:
        _blocks.set((*_blocks.get(), (self._key, weakref.WeakSet())))
        super().__enter__()

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        blocks = list(_blocks.get())
        ours = [index for index, (owner, _) in enumerate(blocks) if owner is self._key]
        if not ours:  # a generator that was closed from another context
            return
        _, files = blocks.pop(ours[-1])
        _blocks.set(tuple(blocks))
        # The traceback would keep the graph, and so the files, for as long as it is kept itself.
        if exception[0] not in (None, GeneratorExit, StopIteration):
            for file in list(files):
                file.remove()
