"""The PyTorch face of a pack: all that its generated `torch` module names.

The folder above turns a call into a step, and knows nothing of PyTorch. module.py makes a pack's
functions, which call entry.py. face.py tells the common layer about tensors, with scalars.py for
numbers, views.py for views and writing.py for `out=`. autograd.py differentiates a step and
batching.py maps it, library.py finds its operator, and memory.py runs it. registration.py gives all
that to the dispatcher. Only internals.py uses PyTorch's private names.
"""

from opforge_core._faces.torch.module import TorchFace

__all__ = ["TorchFace"]
