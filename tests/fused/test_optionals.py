"""Arguments and parameters that may be None, in each kind of op with loops."""

import inspect
import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from block_cases import by_differences, gradients, parts
from numpy.testing import assert_allclose

import opforge as of
from opforge_codegen.diagnostics import CommandError
from opforge_codegen.passes.planning import analyse

pytestmark = pytest.mark.fused

ENTRIES = """
  affine:
    doc: T
    args: [x, scale: optional, shift: optional]
    params: {cap: float = None}
    requires: cap is None or cap > 0
    dtypes: [float32, float64]
    inplace: true
    kernel: |
      y = sin(x) if scale is None else sin(x) / scale
      if shift is not None:
          y += log(shift)
      if cap is None:
          return y
      return cap * tanh(y / cap)
    backward: auto
  written:
    doc: T
    args: [x, scale: optional, shift: optional]
    dtypes: float64
    results: [a, b]
    kernel: x * x * (1 if scale is None else scale), clip(x, None, shift)
    backward:
      x: 2 * grad.a * x * (1 if scale is None else scale)
        + (grad.b if shift is None or x < shift else 0)
      scale: grad.a * x * x
      shift: 0 if x < shift else grad.b
  calls:
    doc: T
    args: [x, scale: optional, shift: optional]
    dtypes: float64
    kernel: affine(x, scale, shift, cap=2.0) * affine(x) + written(x, scale).a
    backward: {x: auto, scale: auto, shift: "grad * affine(x) * slope(x, scale, shift)"}
  slope:
    doc: T
    args: [x, scale: optional, shift: optional]
    dtypes: float64
    kernel: 0 if shift is None else (1 - (affine(x, scale, shift, 2.0) / 2) ** 2) / shift
    backward: auto
  average:
    doc: T
    kind: reduction
    args: [x, scale: optional, shift: optional]
    params: {cap: float = None}
    dtypes: float64
    element: |
      if scale is None:
          scale = 1
      (x if shift is None else x * shift) * scale, 1.0 * scale
    combine: left[0] + right[0], left[1] + right[1]
    finish: state[0] / state[1] * (1 if cap is None else cap)
    backward: auto
  decayed:
    doc: T
    kind: scan
    args: [x, scale: optional, shift: optional]
    dtypes: float64
    element: 0.5 if scale is None else scale, x if shift is None else x * shift
    combine: left[0] * right[0], right[0] * left[1] + right[1]
    finish: state[1]
    backward: auto
  layer_norm:
    doc: T
    signature: (n),(n),(n)->(n)
    args: [x, scale: optional, shift: optional]
    params: {cap: float = None}
    dtypes: floats
    out: true
    kernel: |
      y = x - mean(x)
      y *= rsqrt(mean(y * y) + (1e-3 if cap is None else cap))
      if scale is not None:
          y /= scale
      y if shift is None else y + log(shift)
    backward: auto
  block:
    doc: T
    signature: (n),(n),(n)->(n)
    args: [x, scale: optional, shift: optional]
    dtypes: float64
    kernel: |
      y = layer_norm(x, scale) + affine(x, shift=shift) * average(x, None, shift)
      for i in range(2):
          if scale is not None:
              y *= scale[i]
      layer_norm(y, None, shift)
    backward: auto
  whole:
    doc: T
    kind: composite
    args: [x, scale: optional, shift: optional]
    dtypes: float64
    kernel: layer_norm(x, scale) * affine(x, None, shift) if x > 0.7 else decayed(x, scale, axis=-1)
  labelled:
    doc: T
    args: [x, keep: optional bool, label: optional int]
    params: {steps: int = None, flip: bool = None}
    dtypes: [int8, float32]
    kernel: |
      if keep is not None and not keep or label is not None and label < 0:
          return 0
      for _ in range(1 if steps is None else steps):
          x += x
      -x if flip is not None and flip else x
    backward: auto
"""


def affine(x, scale=1, shift=1, cap=None):
    y = np.sin(x) / scale + np.log(shift)
    return y if cap is None else cap * np.tanh(y / cap)


def layer_norm(x, scale=1, shift=1, cap=1e-3):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(x.var(-1, keepdims=True) + cap) / scale + np.log(shift)


def average(x, scale=1, shift=1, cap=1):
    return np.sum(x * shift * scale) / np.sum(scale + 0 * x) * cap


def decayed(x, scale=0.5, shift=1):
    found, scale = x * shift, scale + 0 * x
    for i in range(1, x.shape[-1]):
        found[:, i] += scale[:, i] * found[:, i - 1]
    return found


def block(x, scale=(1, 1, 1), shift=1):
    y = layer_norm(x, np.array(scale)) + affine(x, 1, shift) * (x * shift).mean(-1, keepdims=True)
    return layer_norm(y * scale[0] * scale[1], 1, shift)


def whole(x, scale=None, shift=1):
    given = {} if scale is None else {"scale": scale}
    return np.where(x > 0.7, layer_norm(x, **given) * affine(x, 1, shift), decayed(x, **given))


TRUTHS = {f.__name__: f for f in (affine, layer_norm, average, decayed, block, whole)} | {
    "written": lambda x, scale=1, shift=np.inf: (x * x * scale, np.minimum(x, shift)),
    "calls": lambda x, scale=1, shift=1: affine(x, scale, shift, 2) * affine(x) + x * x * scale,
}
RANDOM = np.random.default_rng(0)
X, SCALE, SHIFT = (RANDOM.uniform(0.5, 1, shape) for shape in ((2, 3), 3, 3))


@pytest.fixture(scope="module")
def pack(build_entries):
    return build_entries("optionals", [ENTRIES])


@pytest.mark.parametrize(("has_scale", "has_shift"), list(product((False, True), repeat=2)))
@pytest.mark.parametrize("name", TRUTHS)
def test_to_second_order(pack, name, has_scale, has_shift):
    given = {"x": X} | ({"scale": SCALE} if has_scale else {})
    given |= {"shift": SHIFT} if has_shift else {}
    arrays, settings = list(given.values()), {"axis": -1} if name == "decayed" else {}

    def op(*values):
        return getattr(pack, name)(**dict(zip(given, values, strict=True)), **settings)

    def truth(*values):
        return parts(TRUTHS[name](**dict(zip(given, values, strict=True))))

    first = by_differences(truth, arrays)
    second = by_differences(lambda *values: gradients(op, values, "cpu"), arrays)
    for device in ("cpu", "numpy"):
        found = [
            y.to_device("cpu") for y in parts(op(*(of.asarray(x, device=device) for x in arrays)))
        ]
        found += gradients(op, arrays, device) + gradients(op, arrays, device, order=2)
        for each, expected in zip(found, [*truth(*arrays), *first, *second], strict=True):
            assert_allclose(each, expected, 1e-5, 1e-6, equal_nan=False)
    inputs = [of.asarray(x, device="meta", requires_grad=True) for x in arrays]
    sum(map(of.sum, parts(op(*inputs)))).backward(create_graph=True)
    assert [x.grad.shape for x in inputs] == [x.shape for x in arrays]


@pytest.mark.parametrize("name", ["affine", "average", "layer_norm"])
def test_a_parameter(pack, name):
    op, truth = getattr(pack, name), TRUTHS[name]
    assert_allclose(op(X, SCALE, cap=0.25), truth(X, SCALE, cap=0.25))
    assert_allclose(op(X, SCALE, cap=None), truth(X, SCALE))


def test_none_never_changes_the_dtype(pack):
    x = of.asarray([1, 2], dtype=of.int8)
    assert pack.labelled(x).dtype == of.int8
    assert pack.labelled(x).tolist() == [2, 4]
    assert pack.labelled(x, [True, False], steps=0, flip=False).tolist() == [1, 0]
    assert pack.labelled(x, None, [-1, 0], 2, True).tolist() == [0, -8]
    assert pack.layer_norm(of.asarray(X, dtype=of.bfloat16)).dtype == of.bfloat16


def test_out_and_axis(pack):
    out, x = of.zeros((3, 2)), of.asarray(X.copy())
    assert pack.layer_norm(X.T, None, SHIFT, axis=0, out=out) is out
    assert_allclose(out, layer_norm(X, 1, SHIFT).T)
    assert_allclose(pack.affine_(x, shift=SHIFT), affine(X, 1, SHIFT))
    with pytest.raises(ValueError, match="'x' has shape"):
        pack.layer_norm(1.0)


def test_the_flags_are_hidden(pack):
    assert (
        str(inspect.signature(pack.affine)) == "(x, scale=None, shift=None, cap=None, *, out=None)"
    )
    with pytest.raises(TypeError, match="at most 4 positional"):
        pack.affine(X, None, None, None, True)
    with pytest.raises(ValueError, match=r"cap is None or cap > 0, but cap = -1.0$"):
        pack.affine(X, cap=-1)
    folder = Path(pack.__file__).parent
    entry = json.loads((folder / "manifest.json").read_text())["ops"]["affine"]
    assert [p.get("form") for p in entry["parameters"]] == [None, "optional", "optional", None]
    assert "_has_" not in json.dumps(entry) + (folder / "__init__.pyi").read_text()
    assert str(inspect.signature(pack.numpy.written)) == "(x, scale=None, shift=None)"
    np.testing.assert_array_equal(pack.numpy.written(X, shift=SHIFT).b, np.minimum(X, SHIFT))


@pytest.mark.peers
def test_the_torch_face(pack):
    import torch

    x, shift = (torch.tensor(each, requires_grad=True) for each in (X, SHIFT))
    found = pack.torch.affine(x, None, shift)
    assert_allclose(found.detach(), affine(X, 1, SHIFT))
    assert_allclose(torch.autograd.grad(found.sum(), shift)[0], 2 / SHIFT)
    assert_allclose(pack.torch.affine(x, cap=0.5).detach(), affine(X, cap=0.5))
    with pytest.raises(ValueError, match="cap > 0"):
        pack.torch.affine(x, cap=-1)


# The entry's further keys, the text that the error points at, and its words.
MISTAKES = [
    ("kernel: x + a", "x + a", "'a' may be None here"),
    ("kernel: a", "a", "'a' may be None here"),
    ("kernel: x * k if a is None else x", "x * k", "'k' may be None here"),
    ("kernel: x if a > 0 and a is not None else 0", "a > 0", "'a' may be None"),
    ("kernel: x if a is None and b is None else a - x", "a - x", "'a' may be None"),
    ("kernel: x, requires: k > 0", "k > 0", "'k' may be None"),
    ("kind: scan, combine: left + right", "f:", "needs an 'element'"),
    ("kernel: x, signature: '(n),(m),()->(n)'", "'(n)", "dimension 'm' comes from something"),
    ("kernel: x * sum(a), signature: '(n),(n),()->(n)'", "sum(a)", "'a' may be None"),
]


def analysed(tmp_path, keys):
    (path := tmp_path / "p.yaml").write_text(
        "format: 1\npack: p\nops:\n  f: {doc: F, args: [x, a: optional, b: optional], "
        f"params: {{k: float = None}}, dtypes: float32, backward: auto, {keys}}}"
    )
    return analyse(path)


@pytest.mark.parametrize(("keys", "place", "words"), MISTAKES)
def test_a_mistake_is_located(tmp_path, keys, place, words):
    with pytest.raises(CommandError) as caught:
        analysed(tmp_path, keys)
    heading = str(caught.value).splitlines()[0]
    column = int(heading.split(":")[2])
    assert words in heading
    assert (tmp_path / "p.yaml").read_text().splitlines()[-1][column - 1 :].startswith(place)


@pytest.mark.parametrize(
    "keys",
    [
        "kernel: x if a is None and b is None else b if a is None else a",
        "kernel: x if a is None else a * b, requires: (a is None) == (b is None)",
        "kernel: c = a if a is not None else b; x if c is None else x * c",
    ],
)
def test_what_is_known_to_be_given_may_be_read(tmp_path, keys):
    assert analysed(tmp_path, keys).ops[0].kernels
