"""The options of the embedding layers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge import nn

TABLE = np.random.default_rng(0).standard_normal((6, 3)) * [[1], [3], [0.1], [2], [5], [0]]
INDICES = np.array([[1, 1, 0, 5], [2, 3, 1, 3]])


@pytest.mark.peers
@pytest.mark.parametrize(
    ("layer", "options"),
    [
        ("Embedding", {"max_norm": 1.5, "padding_idx": -3}),
        ("Embedding", {"max_norm": 1, "norm_type": np.inf, "scale_grad_by_freq": True}),
        ("Embedding", {"scale_grad_by_freq": True, "padding_idx": 0}),
        ("EmbeddingBag", {"max_norm": 1.5, "norm_type": 1.0, "mode": "max"}),
    ],
)
def test_a_pretrained_table_acts_as_pytorchs(layer, options):
    import torch

    def observed(m):
        table = getattr(m.nn, layer).from_pretrained(m.asarray(TABLE.copy()), False, **options)
        result = table(m.asarray(INDICES))
        (result**3).sum().backward()
        return repr(table), [result, table.weight, table.weight.grad]

    (our_text, ours), (their_text, theirs) = observed(of), observed(torch)
    assert our_text == their_text
    for got, expected in zip(ours, theirs, strict=True):
        assert_allclose(got.detach(), expected.detach(), rtol=1e-12)


@pytest.mark.parametrize("device", ["cpu", "numpy"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("kind", [nn.Embedding, nn.EmbeddingBag])
def test_by_frequency_each_row_gets_the_mean_of_its_gradients(kind, dtype, device):
    layer = kind(9, 2, max_norm=0.5, scale_grad_by_freq=True, device=device, dtype=dtype)
    indices = of.asarray(INDICES, device=device, copy=True)
    (layer(indices).sum() + layer(indices).sum()).backward()
    share = 2 if kind is nn.Embedding else 0.5
    assert layer.weight.grad.tolist() == [[share * (row in INDICES)] * 2 for row in range(9)]
    assert np.linalg.norm(np.array(layer.weight.tolist())[INDICES], axis=-1).max() < 0.501


def test_a_frozen_table_may_hold_integers():
    assert nn.Embedding.from_pretrained(of.asarray([[1, 2], [3, 4]]))([1]).tolist() == [[3, 4]]


def test_the_options_need_no_data():
    layer = nn.Embedding(6, 3, max_norm=1, scale_grad_by_freq=True, device="meta")
    layer(INDICES).sum().backward()
    assert layer.weight.grad.shape == (6, 3)


@pytest.mark.parametrize("function", [nn.functional.embedding, nn.functional.embedding_bag])
@pytest.mark.parametrize(
    ("indices", "options", "kind", "words"),
    [
        (INDICES, {"sparse": True}, NotImplementedError, "sparse=True"),
        (INDICES, {"max_norm": -1}, ValueError, "max_norm must be at least 0"),
        (INDICES - 1, {}, IndexError, "index -1 is negative"),
        (INDICES + 1, {}, IndexError, "index 6"),
    ],
)
def test_a_mistake_leaves_the_table_alone(function, indices, options, kind, words):
    table = of.asarray(TABLE.copy())
    with pytest.raises(kind, match=words):
        function(indices, table, **{"max_norm": 1} | options)
    assert_array_equal(table, TABLE)
