"""Every op, dtype and runtime API on the opencl device, against `cpu`."""

import pytest

from opforge.backends.testing import checks


@pytest.mark.parametrize("check", checks("opencl"))
def test_opencl(check):
    check()
