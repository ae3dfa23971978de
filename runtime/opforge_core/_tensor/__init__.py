"""Tensors on any one device: their layouts, lists of them, and what formulas do with them."""
