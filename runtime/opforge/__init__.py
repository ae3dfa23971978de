"""Tensors with autograd, whose ops are all generated from one YAML file."""

import importlib as _importlib
import typing as _typing

import numpy as _np

import opforge_ops as _ops
from opforge import _pytorch_habits, fft, linalg, special
from opforge._random import (
    get_rng_state,
    initial_seed,
    manual_seed,
    rand,
    rand_like,
    randint,
    randn,
    randn_like,
    randperm,
    set_rng_state,
)
from opforge_core import Tensor
from opforge_core._devices.creation import asarray, from_dlpack
from opforge_core._devices.host_cache import empty_host_cache
from opforge_core._devices.loops import cpu_instruction_set
from opforge_core._devices.support import supported_dtypes
from opforge_core._devices.threads import get_num_threads, set_num_threads
from opforge_core._generators import Generator, default_generator
from opforge_core._modes import enable_grad, is_grad_enabled, no_grad
from opforge_ops import *  # noqa: F403

if _typing.TYPE_CHECKING:
    from opforge import autograd, backends, nn, optim
    from opforge._checkpoints import load, save
    from opforge._dtypes import broadcast_shapes, can_cast, finfo, iinfo, isdtype, result_type
    from opforge._inspection import NamespaceInfo as _NamespaceInfo

    bfloat16: _np.dtype[_typing.Any]
    __array_namespace_info__ = _NamespaceInfo
else:
    _HOMES = {
        **dict.fromkeys(["load", "save"], "_checkpoints"),
        **dict.fromkeys(["broadcast_shapes", "can_cast", "isdtype", "result_type"], "_dtypes"),
        **dict.fromkeys(["finfo", "iinfo"], "_dtypes"),
    }

    def __getattr__(name):
        """These load at first use, which keeps `import opforge` quick."""
        if name == "bfloat16":
            return globals().setdefault(name, __getattr__("result_type")(name))
        if name == "__array_namespace_info__":
            return _importlib.import_module("opforge._inspection").NamespaceInfo
        if name in _HOMES:
            home = _importlib.import_module(f"opforge.{_HOMES[name]}")
            return globals().setdefault(name, getattr(home, name))
        if name in ("autograd", "backends", "nn", "optim"):
            return _importlib.import_module(f"opforge.{name}")
        problem = f"module 'opforge' has no attribute {name!r}"
        if name in _pytorch_habits.FUNCTIONS:
            raise AttributeError(f"{problem}; use {_pytorch_habits.FUNCTIONS[name]}")
        raise AttributeError(problem, name=name)

    def __dir__():
        return sorted({*globals(), *__all__, "__array_namespace_info__"})


_pytorch_habits.install()
# Not the entry's alias, which would take the method from any pack that has its own.
clamp, clamp_ = _ops.clip, _ops.clip_

__version__ = "0.2.0"
__array_api_version__ = "2025.12"

bool = _np.dtype("bool")
int8 = _np.dtype("int8")
int16 = _np.dtype("int16")
int32 = _np.dtype("int32")
int64 = _np.dtype("int64")
uint8 = _np.dtype("uint8")
uint16 = _np.dtype("uint16")
uint32 = _np.dtype("uint32")
uint64 = _np.dtype("uint64")
float16 = _np.dtype("float16")
float32 = _np.dtype("float32")
float64 = _np.dtype("float64")
complex64 = _np.dtype("complex64")
complex128 = _np.dtype("complex128")

e, inf, nan, pi = _np.e, _np.inf, _np.nan, _np.pi
newaxis = None

__all__ = [
    "Generator",
    "Tensor",
    "asarray",
    "autograd",
    "backends",
    "bfloat16",
    "bool",
    "broadcast_shapes",
    "can_cast",
    "clamp",
    "clamp_",
    "complex64",
    "complex128",
    "cpu_instruction_set",
    "default_generator",
    "e",
    "empty_host_cache",
    "enable_grad",
    "fft",
    "finfo",
    "float16",
    "float32",
    "float64",
    "from_dlpack",
    "get_num_threads",
    "get_rng_state",
    "iinfo",
    "inf",
    "initial_seed",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_grad_enabled",
    "isdtype",
    "linalg",
    "load",
    "manual_seed",
    "nan",
    "newaxis",
    "nn",
    "no_grad",
    "optim",
    "pi",
    "rand",
    "rand_like",
    "randint",
    "randn",
    "randn_like",
    "randperm",
    "result_type",
    "save",
    "set_num_threads",
    "set_rng_state",
    "special",
    "supported_dtypes",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]
__all__ += _ops.__all__
