"""Kernels with core dimensions: from text that reads as NumPy on one block, to typed passes."""
