"""Kernels on NumPy arrays, formulas on whole tensors, and data, in Python."""
