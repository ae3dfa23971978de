"""The expression language shared by kernels, composites and derivatives."""
