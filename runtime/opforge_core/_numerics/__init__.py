"""The numbers and primitives that generated Python kernels compute with."""
