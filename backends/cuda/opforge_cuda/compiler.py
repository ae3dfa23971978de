"""From a kernel's source to its cubin: by NVRTC, through a cache that processes share."""

import hashlib
import os
import re
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from cuda.bindings import nvrtc

from opforge_codegen.build.registrations import cache_folder

# No operation is fused, flushed to zero or approximated, so that results have the bits of `cpu`'s.
OPTIONS = ("--std=c++20", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")
# These change no code. NVRTC's own cache would start the driver, and hide ptxas's report.
_QUIET_OPTIONS = ("--minimal", "--no-cache", "--disable-warnings", "--ptxas-options=--verbose")
PRELUDE = f"/* {' '.join(OPTIONS)} */\n{Path(__file__).with_name('prelude.cuh').read_text('utf-8')}"

_COMPOUND_LITERAL = re.compile(r"\((of_[\w#]+|[TD]\(\w+\)|float|double|bool|u?int\d+_t)\)\{")
_CPP_WORDS = """
    and_eq bitand bitor catch class co_await co_return co_yield compl concept const_cast consteval
    constinit decltype delete dynamic_cast explicit export friend mutable namespace new noexcept
    not_eq operator or_eq private protected public reinterpret_cast requires static_cast template
    this throw typeid typename using virtual xor xor_eq
""".split()
_CPP_WORD = re.compile(rf"\b({'|'.join(_CPP_WORDS)})\b")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class CompileError(RuntimeError):
    """NVRTC couldn't compile a kernel."""


class Compiled(NamedTuple):
    cubin: bytes
    ptx: str
    report: str  # ptxas's, of registers, spills and stack


def _checked(status: Any, *values: Any) -> Any:
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise CompileError(f"NVRTC failed with {status.name}")
    return values[0] if len(values) == 1 else values


@cache
def version() -> tuple[int, int]:
    major, minor = _checked(*nvrtc.nvrtcVersion())
    return major, minor


def architectures() -> list[str]:
    return [f"sm_{number}" for number in _checked(*nvrtc.nvrtcGetSupportedArchs())]


def _as_cpp(c: str) -> str:
    """C++ has no compound literals, and reserves names that a spec may use."""
    return _CPP_WORD.sub(r"of_word_\1", _COMPOUND_LITERAL.sub(r"\1{", c))


@cache
def _header_file(header: str) -> tuple[str, bytes]:
    text = _COMPOUND_LITERAL.sub(r"\1{", header).encode()
    return f"opforge_{hashlib.sha256(text).hexdigest()[:24]}.cuh", text


def kernel_cache() -> Path | None:
    with suppress(OSError):
        return cache_folder() / "cuda" / ".".join(map(str, version()))
    return None


def write_whole(path: Path, content: bytes) -> None:
    """It appears whole or not at all."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.{threading.get_ident()}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def cubin_path(folder: Path, name: str, architecture: str) -> Path:
    return folder / f"{name}.{architecture}.cubin"


def write_cubin(path: Path, cubin: bytes) -> None:
    """With a checksum after the ELF image, since the driver would trust a damaged one."""
    write_whole(path, cubin + hashlib.sha256(cubin).digest())


def read_cubin(path: Path) -> bytes | None:
    with suppress(OSError):
        content = path.read_bytes()
        cubin, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
        if hashlib.sha256(cubin).digest() == checksum:
            return cubin
    return None


def compile_kernel(header: str, source: str, name: str, architecture: str) -> Compiled:
    """The source is left in the cache, where an error's line numbers and a profiler can find it."""
    header_name, header_text = _header_file(header)
    text = f'#include "{header_name}"\n{_as_cpp(source)}\n'.encode()
    path = Path(f"{name}.cu")
    with suppress(OSError):  # a cache that can't be written only costs time
        if folder := kernel_cache():
            write_whole(folder / header_name, header_text)
            write_whole(folder / path, text)
            path = folder / path
    program = _checked(
        *nvrtc.nvrtcCreateProgram(text, os.fsencode(path), 1, [header_text], [header_name.encode()])
    )
    try:
        options = [f"--gpu-architecture={architecture}", *OPTIONS, *_QUIET_OPTIONS]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), list(map(str.encode, options)))
        log = bytearray(_checked(*nvrtc.nvrtcGetProgramLogSize(program)))
        _checked(*nvrtc.nvrtcGetProgramLog(program, log))
        report = log.rstrip(b"\0").decode(errors="replace").strip()
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise CompileError(
                f"NVRTC can't compile {name} for {architecture} ({status.name}):\n{report[:4000]}"
            )
        cubin = bytearray(_checked(*nvrtc.nvrtcGetCUBINSize(program)))
        _checked(*nvrtc.nvrtcGetCUBIN(program, cubin))
        ptx = bytearray(_checked(*nvrtc.nvrtcGetPTXSize(program)))
        _checked(*nvrtc.nvrtcGetPTX(program, ptx))
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    return Compiled(bytes(cubin), ptx.rstrip(b"\0").decode(), report)


def cached_cubin(header: str, source: str, name: str, architecture: str) -> bytes:
    """The name is a digest of the header and the source, and the header states the options."""
    folder = kernel_cache()
    if folder and (cubin := read_cubin(cubin_path(folder, name, architecture))):
        return cubin
    cubin = compile_kernel(header, source, name, architecture).cubin
    with suppress(OSError):
        if folder:
            write_cubin(cubin_path(folder, name, architecture), cubin)
    return cubin
