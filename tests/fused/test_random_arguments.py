"""A pack's ops with random arguments, on tensors and through the faces."""

import importlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge.autograd import checkpoint, grad, gradcheck, gradgradcheck, saved_tensors_hooks
from opforge_codegen.cli import main

SPEC = """
format: 1
pack: drawing
helpers:
  arange(n): 0  # the pack's own names don't reach the code that numbers its elements
ops:
  fused_dropout:
    doc: residual + dropout(x + bias).
    args: [x, bias, noise: uniform, residual: optional]
    params: {p: float = 0.5}
    requires: 0 <= p < 1
    dtypes: [float16, float32]
    inplace: true
    kernel: |
      y = (x + bias) * (0 if noise < p else 1 / (1 - p))
      y if residual is None else y + residual
    backward: auto
  jitter:
    doc: Each kind of number, and a gradient that reads one.
    args: [x, z: normal, u: uniform, word: bits]
    results: [scaled, uniform, word: int64]
    dtypes: [float64]
    kernel: prim.sin(x) * z, u, word
    backward:
      x: grad.scaled * cos(x) * z
  dropped_softmax:
    doc: dropout(softmax(x)), and a number for each row.
    signature: (n),(n),()->(n),()
    args: [x, noise: uniform, word: bits]
    results: [y, word: int64]
    dtypes: [float64]
    kernel: softmax(x) * (0 if noise < 0.5 else 2), word
    backward: auto
  sketch:
    doc: A random matrix times x.
    signature: (n),(m,n)->(m)
    args: [x, matrix: normal]
    requires: m == n // 2
    dtypes: [float64]
    kernel: sum(matrix * x, axis=-1)
    backward:
      x: sum(grad[:, None] * matrix, axis=0)
  twice:
    doc: Two independent dropouts.
    kind: composite
    args: [x]
    params: {rng: key}
    dtypes: [float32, float64]
    kernel: dropout(dropout(x, key=rng), key=random_bits(rng, 1))
  rescaled:
    doc: It works on its parameter in Python.
    kind: composite
    args: [x]
    params: {p: float, key: key}
    requires: 0 <= p < 0.6
    dtypes: [float32]
    kernel: dropout(x, p, key) * (1 / (1 - p))
"""


@pytest.fixture(scope="module")
def pack(build_pack):
    return build_pack(SPEC)


def seeded(function, *arguments, **keywords):
    of.manual_seed(11)
    return function(*arguments, **keywords)


def leaves(*shapes, dtype=of.float64, device="cpu"):
    return [of.randn(each, dtype=dtype, device=device, requires_grad=True) for each in shapes]


@pytest.mark.parametrize(
    "shapes",
    [
        [(), (), ()],
        [(0, 4), (4,), (0, 4)],
        [(3, 5, 70), (70,), (3, 5, 70)],
        [(2, 3, 4, 5), (3, 1, 1), ()],
        [(4, 1), (1, 9), (2, 1, 1)],
        [(3, 10000), (3, 1), (10000,)],
        [(2, 9000), (), (2, 9000)],
    ],
    ids=str,
)
def test_a_fused_dropout_has_dropouts_mask(pack, shapes, device):
    x, bias, residual = given = leaves(*shapes, dtype=of.float32, device=device)
    found = seeded(pack.fused_dropout, x, bias, residual, 0.3)
    state = of.get_rng_state().tolist()
    expected = seeded(of.dropout, of.broadcast_to(x + bias, found.shape), 0.3) + residual
    assert found.tolist() == expected.tolist() and of.get_rng_state().tolist() == state
    for a, b in zip(grad(found.sum(), given), grad(expected.sum(), given), strict=True):
        assert_allclose(a, b, rtol=1e-5)
    assert_array_equal(seeded(pack.fused_dropout, x, bias).data, seeded(of.dropout, x + bias).data)


@pytest.mark.parametrize("dtype", [of.float16, of.float32])
def test_it_saves_no_mask_and_converts_no_tensor(pack, dtype):
    given, sizes = leaves((8, 512), (512,), (8, 512), dtype=dtype), []
    with saved_tensors_hooks(lambda t: sizes.append(t.size) or t, lambda t: t):
        y = pack.fused_dropout(*given)
    assert sum(sizes) < 20 and y.dtype == dtype and "_drawn" in repr(y.grad_fn)


def test_each_kind_of_argument(pack, device):
    (x,) = leaves((4, 50), device=device)
    scaled, uniform, word = seeded(pack.jitter, x)
    assert_allclose(scaled.data, (of.sin(x) * seeded(of.randn_like, x)).data, rtol=1e-15)
    columns = [(scaled / of.sin(x)).data, uniform.data, word, seeded(of.rand_like, x)]
    assert abs(np.corrcoef([np.ravel(each) for each in columns]) - np.eye(4))[1:3].max() < 0.3
    small = leaves((2, 3), device=device)
    assert gradcheck(lambda x: pack.jitter(x, 3).scaled, small)
    assert gradgradcheck(lambda x: pack.jitter(x, 3).scaled, small)


@pytest.mark.parametrize(("shape", "axis"), [((7,), 0), *(((3, 40, 5), a) for a in (0, 1, -1))])
def test_rows_along_any_axis_have_dropouts_mask(pack, shape, axis, device):
    (x,) = leaves(shape, device=device)
    found, word = seeded(pack.dropped_softmax, x, axis=axis)
    expected = seeded(of.dropout, of.softmax(x, axis))
    assert_allclose(found.data, expected.data, rtol=1e-14)
    assert_allclose(*(grad((y * x).sum(), x)[0] for y in (found, expected)), atol=1e-14)
    assert np.unique(word).size == x.size // shape[axis]


def test_a_random_matrix_for_each_block(pack, device):
    (x,) = leaves((2, 3, 9), device=device)
    matrices = seeded(of.randn, 2, 3, 4, 9, device=device)
    found, expected = seeded(pack.sketch, x), (matrices @ x[..., None])[..., 0]
    assert_allclose(found.data, expected.data, atol=1e-14)
    assert_allclose(*(grad((y * y).sum(), x)[0] for y in (found, expected)), atol=1e-12)


def test_a_composite_takes_one_key(pack):
    (x,) = leaves((4000,))
    key = of.manual_seed(11).next_key()
    y = seeded(checkpoint, pack.twice, x)
    assert_array_equal(y.data, pack.twice(x, rng=key).data)
    assert_array_equal(grad(y.sum(), x)[0], 4.0 * (y != 0))
    assert 900 < of.count_nonzero(y).item() < 1100


def test_in_place_meta_and_numpy(pack):
    x = of.ones((3, 4), of.float32)
    expected = seeded(importlib.import_module("drawing.numpy").fused_dropout, x.numpy(), 1)
    assert seeded(pack.fused_dropout_, x, 1) is x and x.tolist() == expected.tolist()
    assert pack.sketch(of.ones((5, 6), device="meta")).shape == (5, 3)
    with pytest.raises(ValueError, match="fused_dropout: requires"):
        pack.fused_dropout(x, x, p=1)
    with pytest.raises(ValueError, match=r"fused_dropout: .*\(3, 4\)"):
        pack.fused_dropout(x, x.T)
    with pytest.raises(ValueError, match=r"^sketch: 'x' has shape \(\)"):
        pack.sketch(of.ones(()))


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("args: [u: uniform], kernel: u", "neither random nor optional"),
        ("args: [x, key, u: uniform], kernel: u, backward: none", "gets the parameter 'key'"),
        ("args: [x], params: {k: key}, kernel: x, backward: none", "only a composite declares"),
        ("kind: composite, args: [x, u: normal], kernel: x", "for an elementwise op, or one with"),
        ("kind: composite, args: [x], kernel: dropout(x)", "dropout needs a key"),
        ("kind: composite, args: [x, k: optional int], kernel: 'dropout(x, key=k)'", "needs a key"),
        ("args: [x], kernel: dropout(x), backward: auto", "dropout needs a key"),
        ("signature: '(),(n)->()', args: [x, u: bits], kernel: x, backward: none", "dimension 'n'"),
        ("args: [x, u: uniform], kernel: x * v, backward: auto", "1 mistake found"),
    ],
)
def test_mistakes(entry, words, tmp_path, capsys):
    spec = tmp_path / "p.yaml"
    spec.write_text(f"format: 1\npack: p\nops:\n  f: {{doc: F, dtypes: float32, {entry}}}\n")
    assert main(["check", str(spec)]) == 1
    assert words in capsys.readouterr().err


@pytest.mark.peers
def test_pytorch_draws_a_key_in_each_run(pack):
    torch = pytest.importorskip("torch")
    from torch.utils.checkpoint import checkpoint

    function = importlib.import_module("drawing.torch").fused_dropout
    compiled = torch.compile(
        lambda x: function(x, 0.0), fullgraph=True, dynamic=True, backend="aot_eager"
    )
    for run in (
        lambda x: function(x, 0.0, None, 0.5, None),
        lambda x: checkpoint(function, x, 0.0, use_reentrant=False),
        compiled,
    ):
        for shape in [(6, 50), (300, 70)]:
            x = torch.ones(shape, requires_grad=True)
            torch.manual_seed(0)
            first, second = run(x), run(x)
            assert not torch.equal(first, second)
            assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)
            torch.manual_seed(0)
            assert torch.equal(function(x.detach(), 0.0), first)
    expected = pack.fused_dropout(x.detach().numpy(), 0.0, key=-5)
    assert_array_equal(function(x.detach(), 0.0, key=-5), expected)
    rows = torch.vmap(function, randomness="different")(torch.ones(2, 99), torch.zeros(2))
    assert not torch.equal(*rows)
    with pytest.raises(RuntimeError, match="randomness"):
        torch.vmap(function)(torch.ones(2, 99), torch.zeros(2))


@pytest.mark.peers
def test_jax_takes_its_own_keys(pack):
    jax = pytest.importorskip("jax")
    function = importlib.import_module("drawing.jax").fused_dropout
    x, keys = jax.numpy.ones((5, 40)), jax.random.split(jax.random.key(11))
    with pytest.raises(TypeError, match="fused_dropout: JAX has no global generator"):
        jax.jit(function)(x, x)

    def total(x, key):
        return (y := function(x, 0.0, key=key)).sum(), y

    step = jax.grad(total, has_aux=True)
    of.manual_seed(11)
    expected = [of.dropout(np.ones((5, 40), np.float32)).numpy() for _ in keys]
    for found in jax.jit(jax.vmap(step, (None, 0)))(x, keys):
        assert_array_equal(found, expected)
    assert_array_equal(jax.jit(step)(x, jax.random.key_data(keys[1]))[0], expected[1])
    with jax.enable_x64(True):
        assert_array_equal(function(x, 0.0, key=keys[0]), expected[0])


@pytest.mark.peers
def test_jax_checks_a_traced_probability_by_its_value(pack):
    jax = pytest.importorskip("jax")
    function = importlib.import_module("drawing.jax").fused_dropout
    x, key = jax.numpy.ones(40), jax.random.key(0)
    traced = jax.jit(jax.grad(lambda x, p: function(x, 0.0, p=p, key=key).sum()))
    for p in (0.5, 0.75):
        assert_array_equal(traced(x, p), function(x, 0.0, p=p, key=key))
    with pytest.raises(Exception, match=r"requires 0 <= p < 1, but p = 1\.5"):
        traced(x, 1.5).block_until_ready()
    with pytest.raises(ValueError, match="broadcast"):
        jax.jit(function)(x, x[:3], p=0.5, key=key)
    rescaled = jax.jit(importlib.import_module("drawing.jax").rescaled)
    assert_array_equal(rescaled(x, 0.5, key), 2 * function(x, 0.0, key=key))
