"""Kernels and their loops in C."""
