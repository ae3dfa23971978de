"""The GPU schedule: kernels around an op's functions, in the C that CUDA and OpenCL share.

Each kind of work has a module here that plans its launches, and a template that is its kernel.
A kernel takes buffers and one table of 64-bit words, so its source depends on dtypes alone, and
never on a shape, a stride or the hardware. Nor does a result depend on the hardware, or on timing.
"""
