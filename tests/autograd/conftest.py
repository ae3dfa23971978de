import gc

import numpy as np
import pytest

import opforge


@pytest.fixture
def leaf():
    def make(values, dtype=None, device=None):
        array = np.array(values, dtype or np.result_type(np.array(values), float))
        return opforge.asarray(array, device=device, requires_grad=True)

    return make


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()
