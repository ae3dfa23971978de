"""The ops in every dtype, and the runtime APIs, on the opencl device against `cpu`.

conftest.py chooses them.
"""


def test_opencl(parity_check):
    parity_check()
