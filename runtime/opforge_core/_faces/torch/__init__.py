"""The PyTorch face of a pack: all that its generated `torch` module names.

The folder above turns a call into a step, and knows nothing of PyTorch. In the order of a call:

- module.py makes a pack's functions. entry.py takes a traced call into Dynamo's graph, and
  src/faces/torch.c does the whole of a plain one that needs no derivative.
- face.py tells the common layer about tensors, with scalars.py for numbers, views.py for views,
  writing.py for `out=` and plans.py for calls that repeat.
- autograd.py differentiates a step, batching.py maps it, and library.py finds its operator, which
  registration.py has given to the dispatcher.
- memory.py runs it, with storages.py for large blocks; or cuda.py, on a GPU.

Only internals.py uses PyTorch's private names.
"""

from opforge_core._faces.torch.module import TorchFace

__all__ = ["TorchFace"]
