"""The PyTorch face of a pack: all that its generated `torch` module names.

../steps has an op and its derivatives as functions on memory, and knows nothing of PyTorch.
memory.py runs one on PyTorch's tensors, library.py finds its operator, autograd.py differentiates
it, and registration.py gives all that to the dispatcher. A pack's functions call entry.py,
and face.py turns their arguments into a step's tensors, with scalars.py for the numbers.
The block_ modules add what an op with a signature needs.
"""

from math import inf, nan
from typing import NamedTuple

from torch import Tensor

from opforge_core._faces.torch.absence import explain_absence
from opforge_core._faces.torch.entry import call
from opforge_core._faces.torch.registration import register, register_fused

__all__ = [
    "Bool",
    "Float",
    "Int",
    "NamedTuple",
    "Operand",
    "Tensor",
    "call",
    "explain_absence",
    "inf",
    "nan",
    "register",
    "register_fused",
]

Bool = bool
Int = int
Float = float
Operand = Tensor | bool | int | float | complex
