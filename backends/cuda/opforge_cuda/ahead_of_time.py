"""Compiling kernels before their first use. It needs NVRTC, but no driver and no GPU."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from opforge_codegen.cores import usable_cores
from opforge_codegen.diagnostics import CommandError
from opforge_cuda import compiler
from opforge_cuda.backend import CUDABackend, registration


class Job(NamedTuple):
    header: str
    source: str
    name: str
    architecture: str


def check_architectures(architectures: Sequence[str]) -> None:
    known = compiler.architectures()
    for unknown in (each for each in architectures if each not in known):
        raise CommandError(
            f"opforge: error: NVRTC has no architecture '{unknown}'; it has {', '.join(known)}"
        )


def _folder(package: Path | None) -> Path:
    return package / "_devices" if package else Path(registration.__path__[0], "kernels")


def ops_of(package: Path | None) -> list[str]:
    """Those with kernels, of the pack in this folder or else the built-in ones."""
    return sorted(path.stem for path in _folder(package).glob("*.py") if path.stem != "__init__")


def jobs(package: Path | None, ops: Collection[str], architectures: Sequence[str]) -> Iterator[Job]:
    for op in ops:
        header, sources = CUDABackend.usual_kernels(op, package)
        for name, source in sources.items():
            yield from (Job(header, source, name, each) for each in architectures)


def build(package: Path, architectures: Sequence[str]) -> int:
    """Writes a generated pack's cubins and removes any others; returns how many there are."""
    folder = _folder(package)
    wanted = {
        compiler.cubin_path(folder, job.name, job.architecture): job
        for job in jobs(package, ops_of(package), architectures)
    }

    def write(path: Path) -> None:
        if not compiler.read_cubin(path):
            compiler.write_cubin(path, compiler.cached_cubin(*wanted[path]))

    pool = ThreadPoolExecutor(usable_cores())
    try:
        list(pool.map(write, wanted))
    except compiler.CompileError as error:
        raise CommandError(f"opforge: error: {error}") from None
    finally:
        pool.shutdown(cancel_futures=True)
    for path in set(folder.glob("of_*.cubin")) - wanted.keys():
        path.unlink(missing_ok=True)
    return len(wanted)
