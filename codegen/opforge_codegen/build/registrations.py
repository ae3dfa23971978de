"""Generating a plug-in's registration when it is first used, in a cache that processes share."""

import atexit
import importlib.util
import os
import shutil
import sys
import tempfile
import threading
from pathlib import Path
from types import ModuleType

from opforge_codegen.build import record, writer
from opforge_codegen.build.generation import Generation
from opforge_codegen.diagnostics import CommandError
from opforge_codegen.spec.loader import Spec, load_builtins, open_spec

_loading = threading.Lock()


def load_registration(spec: str | os.PathLike[str]) -> ModuleType:
    """The package that `opforge generate` would make of a plug-in's YAML file, imported."""
    with _loading:
        folder = _cached(Path(spec))
        name = f"_opforge_registration_{folder.parent.name}"
        if name not in sys.modules:
            found = importlib.util.spec_from_file_location(name, folder / "__init__.py")
            assert found and found.loader
            module = importlib.util.module_from_spec(found)
            found.loader.exec_module(module)
            sys.modules[name] = module
        return sys.modules[name]


def _cached(path: Path) -> Path:
    """The package's folder. Its parent is named for all that the package depends on."""
    spec = open_spec(path)
    if not spec.is_backend:
        raise CommandError(f"{path}: error: this is not a back end's spec; it has no 'backend'")
    key = record.digest_of_inputs(path.name, (spec.top.where.file, *load_builtins().sources))[:32]
    try:
        return _generate(spec, cache_folder() / "registrations" / key)
    except OSError:  # such as a container's read-only home
        return _generate(spec, _temporary_folder() / key)


def cache_folder() -> Path:
    if folder := os.environ.get("OPFORGE_CACHE"):
        return Path(folder).absolute()
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if not os.path.isabs(shared):
        raise FileNotFoundError("there is no home folder")
    return Path(shared, "opforge")


def _temporary_folder() -> Path:
    folder, owner = tempfile.mkdtemp(prefix="opforge-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # and not a fork of it
            shutil.rmtree(folder, ignore_errors=True)

    return Path(folder)


def _generate(spec: Spec, folder: Path) -> Path:
    with writer.locked(folder):  # of processes that start together, only the first does the work
        generation = Generation(spec, folder)
        with generation.updated(force=True):  # nothing in the cache is the user's own
            return generation.package
