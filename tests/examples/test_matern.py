"""The Matérn example recovers the smoothness that made its data."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import opforge_ops.numpy

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def example():
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # On such small matrices, more would only spin.
    yield runpy.run_path(str(Path(__file__).parents[2] / "examples/matern.py"))
    torch.set_num_threads(threads)


def test_the_correlation_has_its_closed_form_at_three_halves(example):
    distance = np.linspace(0, 3, 31)
    z = np.sqrt(3) * distance / 0.4
    found = example["matern"](np, opforge_ops.numpy.special, (1.5, 0.4), distance)
    np.testing.assert_allclose(found, (1 + z) * np.exp(-z), rtol=1e-14)


def test_both_frameworks_recover_the_parameters(example, tmp_path, capsys):
    example["main"](tmp_path / "picture.png")
    rows = re.findall(r"smoothness (.*), length (.*)", capsys.readouterr().out)
    truth, in_pytorch, in_jax = np.array(rows, float)
    np.testing.assert_allclose(in_pytorch, truth, rtol=0.04)
    np.testing.assert_allclose(in_jax, in_pytorch, atol=2e-4)
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
