"""Where kernels run: on `cpu`, on `numpy`, or on a plug-in's device."""
