"""A sample of the ops and runtime APIs on the cuda device, against `cpu`.

Each kernel takes the emulator a third of a second to compile, so OPFORGE_TEST_ALL=1 is for a GPU.
"""

import os

import pytest

from opforge.backends.testing import checks

SAMPLE = """
    floor_divide nextafter sigmoid argmax softmax matmul scatter_add nonzero
    api-nn.Embedding api-nn.LayerNorm api-nn.Linear api-nn.cross_entropy api-optim.Adam api-save
    api-from_dlpack
""".split()
CHECKS = {check.id: check for check in checks("cuda")}


@pytest.mark.parametrize("name", CHECKS if os.environ.get("OPFORGE_TEST_ALL") else SAMPLE)
def test_cuda(name):
    CHECKS[name].values[0]()
