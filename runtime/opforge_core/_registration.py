"""All that generated code takes from the runtime.

The packs of every release start with `Pack` from this module, which refuses another ABI's. The
rest loads when it is first asked for, so that `import opforge` stays quick.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from opforge_core._catalogue import Pack

if TYPE_CHECKING:
    from opforge_core import _shapes as shapes
    from opforge_core._autograd import absence, branches
    from opforge_core._dispatch import assembler
    from opforge_core._faces import cupy as cupy_face
    from opforge_core._faces import jax as jax_face
    from opforge_core._faces import torch as torch_face
    from opforge_core._faces import ufunc as numpy_face
    from opforge_core._numerics import extended, iteration, primitives
    from opforge_core._tensor import blocks, layouts, loops, rules, types

__all__ = [
    "Pack",
    "absence",
    "assembler",
    "blocks",
    "branches",
    "cupy_face",
    "extended",
    "iteration",
    "jax_face",
    "layouts",
    "loops",
    "numpy_face",
    "primitives",
    "rules",
    "shapes",
    "torch_face",
    "types",
]

_MODULES = {
    "absence": "_autograd.absence",
    "assembler": "_dispatch.assembler",
    "blocks": "_tensor.blocks",
    "branches": "_autograd.branches",
    "cupy_face": "_faces.cupy",
    "extended": "_numerics.extended",
    "iteration": "_numerics.iteration",
    "jax_face": "_faces.jax",
    "layouts": "_tensor.layouts",
    "loops": "_tensor.loops",
    "numpy_face": "_faces.ufunc",
    "primitives": "_numerics.primitives",
    "rules": "_tensor.rules",
    "shapes": "_shapes",
    "torch_face": "_faces.torch",
    "types": "_tensor.types",
}


def __getattr__(name: str) -> ModuleType:
    if name not in _MODULES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'", name=name)
    return import_module(f"opforge_core.{_MODULES[name]}")
