"""Libraries written against the array API standard run unchanged on tensors, with gradients."""

import os
import subprocess
import sys

import numpy as np
import pytest

import opforge as of
from opforge.autograd import gradcheck

pytestmark = pytest.mark.peers


def ridge(x):
    from sklearn import config_context
    from sklearn.linear_model import Ridge

    with config_context(array_api_dispatch=True):
        return Ridge(alpha=0.5, solver="svd").fit(x[:, 1:], x[:, 0]).predict(x[:, 1:])


def rearranged(x):
    from einops import array_api

    blocks = array_api.rearrange(x, "(a b) c -> b (c a)", a=2)
    spread = array_api.repeat(
        array_api.reduce(blocks, "b (c a) -> c b", "max", a=2), "c b -> c b 2"
    )
    return array_api.pack([spread, x[:4]], "c *")[0]


def consumer(name):
    from scipy import fft, special, stats

    return {
        "logsumexp": lambda x: special.logsumexp(x, axis=1),
        "complex_logsumexp": lambda x: special.logsumexp(x * (1 + 2j)),
        "softmax": lambda x: special.softmax(x, axis=0),
        "zscore": lambda x: stats.zscore(x, axis=0, ddof=1),
        "fft": lambda x: fft.fft(x, n=5, norm="ortho"),
        "einops": rearranged,
        "ridge": ridge,
    }[name]


@pytest.mark.parametrize(
    "name", ["logsumexp", "complex_logsumexp", "softmax", "zscore", "fft", "einops", "ridge"]
)
def test_values_and_gradients(name):
    # SciPy reads the variable when it is first imported.
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    command = [sys.executable, __file__, name]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    function, array = consumer(sys.argv[1]), np.random.default_rng(0).normal(size=(6, 4))
    x = of.asarray(array, requires_grad=True)
    result = function(x)
    assert isinstance(result, of.Tensor) and result.requires_grad
    np.testing.assert_allclose(result.detach(), function(array), rtol=1e-11, atol=1e-14)
    assert gradcheck(function, [x])
