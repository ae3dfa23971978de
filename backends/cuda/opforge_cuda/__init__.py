"""The `cuda` device of opforge. opforge loads this when a tensor first names that device."""

from opforge_cuda.backend import CUDABackend, registration
from opforge_cuda.compiler import CompileError
from opforge_cuda.driver import CUDAError

__all__ = ["CUDABackend", "CUDAError", "CompileError", "registration"]
