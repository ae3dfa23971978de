"""The `opencl` device of opforge. opforge loads this when a tensor first names that device."""

from opforge_opencl.backend import OpenCLBackend, registration

__all__ = ["OpenCLBackend", "registration"]
