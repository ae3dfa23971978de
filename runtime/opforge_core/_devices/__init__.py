"""Making and moving tensors, and running kernels: on `cpu`, `numpy` or a plug-in's device."""
