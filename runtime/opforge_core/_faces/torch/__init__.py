"""The PyTorch face of a pack: all that its generated `torch` module names.

steps.py has an op and its derivatives as elementwise functions, and knows nothing of PyTorch.
memory.py runs one on PyTorch's tensors, library.py finds its operator, autograd.py differentiates
it, and registration.py gives all that to the dispatcher. A pack's functions call entry.py,
and face.py turns their arguments into a step's tensors, with scalars.py for the numbers.
"""

from math import inf, nan
from typing import NamedTuple

from torch import Tensor

from opforge_core._faces.torch.entry import call
from opforge_core._faces.torch.registration import register

__all__ = [
    "Bool",
    "Float",
    "Int",
    "NamedTuple",
    "Operand",
    "Tensor",
    "call",
    "inf",
    "nan",
    "register",
]

Bool = bool
Int = int
Float = float
Operand = Tensor | bool | int | float | complex
