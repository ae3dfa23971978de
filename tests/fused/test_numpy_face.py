"""Ops with a signature as generalized ufuncs, and elementwise ops with `requires` as ufuncs."""

import importlib
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.fused
needs_hook = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="NumPy 2.0 shows a ufunc no dimensions"
)

EXAMPLES = Path(__file__).parents[2] / "examples" / "example-fused.yaml"
OTHERS = """
first_half:
  signature: (n)->(h)
  args: [x]
  params: {scale: float = 1.0, flip: bool = false}
  order: [x, flip, scale]
  requires: [h == n // 2, scale != 3]
  kernel: -x[:h] if flip else x[:h] * scale
head:
  signature: (n)->(k)
  args: [x]
  params: {k: int}
  out: true
  kernel: x[:k]
every:
  signature: (n)->(m)
  args: [x]
  params: {parts: int}
  requires: m == n // parts
  kernel: zeros(m) + sum(x)
apply:
  signature: (m,n),(n)->(m),()
  args: [a, v]
  params: {shift: float}
  order: [shift, a, v]
  results: [product, total]
  out: true
  kernel: a @ v + shift, sum(v)
flip:
  signature: (n)->(n)
  args: [x]
  out: true
  kernel: x[::-1]
no_core:
  signature: (),()->()
  args: [x, y]
  kernel: 2 * x - y
mixed:
  signature: (3),(n),(3)->(h),(2)
  args: [a, x, b]
  results: [sums, pair]
  requires: h == n + 1
  kernel: zeros(h) + sum(x), (a + b)[:2]
decay:
  args: [x]
  params: {rate: float}
  requires: 0 < rate < 1
  dtypes: [float32, bfloat16, float64]
  kernel: x * rate
"""


def spec(name):
    examples = yaml.safe_load(EXAMPLES.read_text(encoding="utf-8"))["ops"]
    ops = {name: entry for name, entry in examples.items() if "signature" in entry}
    for entry in ops.values():
        entry["dtypes"] = ["float64"]
    ops["rms_norm"]["dtypes"] = ["bfloat16", "float32", "float64"]
    ops["lookup"]["dtypes"] = ["float32", "float64"]
    ops |= yaml.safe_load(OTHERS)
    ops = {
        n: {"doc": "An op.", "dtypes": ["float64"], **e, "backward": "none"} for n, e in ops.items()
    }
    return yaml.safe_dump({"format": 1, "pack": name, "ops": ops}, sort_keys=False, width=1000)


@pytest.fixture(scope="module", params=["in_c", "in_python"])
def pack(request, build_pack):
    return build_pack(spec(f"gufuncs_{request.param}"), no_c=request.param == "in_python")


@pytest.fixture
def face(pack):
    return pack.numpy


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def rms_norm(x, weight, epsilon):
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + epsilon) * weight


def same_error(kind, ufunc, op, *arguments):
    with pytest.raises(kind) as on_tensors:
        op(*arguments)
    with pytest.raises(kind, match=f"^{re.escape(str(on_tensors.value))}$"):
        ufunc(*arguments)


def test_parameters_are_inputs_without_core_dimensions(face):
    assert all(type(getattr(face, name)) is np.ufunc for name in face.__all__)
    assert {"rope", "decay"} < {*face.__all__}
    assert face.rms_norm.signature == "(n),(n),()->(n)"
    assert face.quaternion_product.signature == "(4),(4)->(4)"
    assert face.apply.signature == "(),(m,n),(n)->(m),()"
    assert face.decay.signature is None


CALLS = {
    "rms_norm": lambda x: (x, normal(4), 1e-3),
    "masked_softmax": lambda x: (x, x > -0.5),
    "cross_entropy": lambda x: (x, np.argmin(x, -1).astype("i1"), 2),
    "rope": lambda x: (x, x[..., ::2]),
    "quaternion_product": lambda x: (normal(4), x),
    "lookup": lambda x: (x[..., 0], x),
}


@pytest.mark.parametrize("name", CALLS)
def test_same_bits_as_the_op_in_any_layout(pack, name):
    x = normal(3, 200, 4)
    unaligned = np.frombuffer(b"." + x.tobytes(), offset=1).reshape(x.shape)
    views = x, x[::-1, ::3, ::-1], np.asfortranarray(x), x[0, 0], x[:0], x[:, :0], x[:, :1]
    for view in *views, x.astype(">f8"), unaligned, np.broadcast_to(x[0, 0], (5, 4)):
        arguments = CALLS[name](view)
        with np.errstate(all="raise"):
            result = getattr(pack.numpy, name)(*arguments)
        assert_array_equal(result, getattr(pack, name)(*arguments).numpy(), strict=True)


def test_a_masked_array_is_refused(face):
    x = np.ma.array([[0.0, 1e20, 2]], mask=[[0, 1, 0]])
    with pytest.raises(TypeError, match="rms_norm: a masked array would lose its mask"):
        face.rms_norm(x, np.ones(3), 0.5)


def test_axis_and_axes(face):
    x, weight, a = normal(5, 6, 7), normal(5), normal(3, 2, 4)
    wanted = rms_norm(np.moveaxis(x, 0, -1), weight, 0.5)
    assert_allclose(face.rms_norm(x, weight, 0.5, axis=0), np.moveaxis(wanted, -1, 0))
    assert_allclose(face.rms_norm(x, weight, 0.5, axes=[0, 0, (), -1]), wanted)
    product, total = face.apply(1, a, weight[:3], axes=[(), (2, 0), 0, 0, ()])
    assert_allclose(product, np.einsum("nbm,n->mb", a, weight[:3]) + 1)
    assert_allclose(total, [weight[:3].sum()] * 2)


def test_dtypes(face):
    x, weight = normal(3, 8), normal(8)
    single = face.rms_norm(x.astype("f4"), weight.astype("f4"), np.float64(0.5))
    assert_allclose(single, rms_norm(x, weight, 0.5).astype("f4"), rtol=1e-6, strict=True)
    assert_array_equal(face.rms_norm(x, weight, 0.5, dtype="f4"), single, strict=True)
    assert face.rms_norm(x.astype("f4"), weight, 1).dtype == "f8"
    assert_array_equal(face.lookup(0.25, np.float32([0, 8])), np.float32(2), strict=True)
    assert face.flip([1, 2], dtype=float).tolist() == [2, 1]
    with pytest.raises(TypeError, match="flip: dtype int64 is not supported; it supports float64"):
        face.flip([1, 2])
    with pytest.raises(TypeError, match="'keep' must be bool"):
        face.masked_softmax(x, x)
    with pytest.raises(TypeError, match="'label' must be of an integer dtype"):
        face.cross_entropy(x, 1.0, -100)
    with pytest.raises(TypeError, match="'ignore' is taken as int64, not float"):
        face.cross_entropy(x, 1, 0.5)


def test_bfloat16(pack):
    x, weight = normal(3, 8).astype(bfloat16), normal(8).astype(bfloat16)
    wanted = pack.rms_norm(x, weight, 0.5).numpy()
    # The first call names the very loop that it makes.
    for epsilon, dtype in (np.float64(0.5), bfloat16), (0.5, None):
        assert_array_equal(
            pack.numpy.rms_norm(x, weight, epsilon, dtype=dtype), wanted, strict=True
        )
    assert_array_equal(pack.numpy.decay(x, 0.3), pack.decay(x, 0.3).numpy(), strict=True)


@pytest.mark.parametrize(
    ("source", "target"), [np.s_[:, :], np.s_[1:, :-1], np.s_[:-1, 1:], np.s_[::-1, :]]
)
def test_overlap_gives_what_a_copy_would(face, source, target):
    x = normal(4, 4, 4)
    for arrange in np.asarray, np.transpose:
        wanted, out = x[source][..., ::-1].copy(), x[target]
        if arrange(out).shape == out.shape:
            out = arrange(out)
        assert face.flip(x[source], out=out) is out
        assert_array_equal(out, wanted)


def test_an_output_that_is_an_input_on_other_axes(face):
    x = normal(3, 3, 3)
    wanted = face.flip(x.copy(), axes=[0, 2])
    assert_array_equal(face.flip(x, axes=[0, 2], out=x), wanted)


def test_results_with_one_element(face):
    assert face.flip(np.ones((3, 1))).tolist() == [[1]] * 3
    assert face.flip(np.ones((1, 1)), out=np.empty((1, 1))).tolist() == [[1]]


def test_out_is_cast_and_broadcast_to(face):
    out = np.zeros((2, 6), "f4")
    face.flip([1.0, 2, 3], out=out[:, ::2])
    assert out.tolist() == [[3, 0, 2, 0, 1, 0]] * 2


def test_parameters_vary_over_the_batch(face):
    x, weight, epsilon = normal(2, 5, 8), normal(8), np.array([1, 1, 2, 0.5, 1])
    assert_allclose(face.rms_norm(x, weight, epsilon), rms_norm(x, weight, epsilon[:, None]))
    assert_allclose(
        face.rms_norm(x[0, 0], weight, epsilon), rms_norm(x[0, 0], weight, epsilon[:, None])
    )
    out = face.first_half([2.0, 0], [False, False, True], [0.0, -0.0, 0.0], out=np.empty((3, 1)))
    assert str(out.tolist()) == "[[0.0], [-0.0], [-2.0]]"


def test_empty_rows(pack):
    rows = np.empty((3, 0))
    assert pack.numpy.rms_norm(rows, rows, 1).shape == (3, 0)
    product, total = pack.numpy.apply(2, np.empty((3, 4, 0)), rows)
    assert product.tolist() == [[2] * 4] * 3 and total.tolist() == [0] * 3


def test_errors_are_the_ops_own(pack):
    face, x = pack.numpy, normal(600, 2, 5)
    same_error(ValueError, face.rope, pack.rope, x, normal(2))
    same_error(ValueError, face.lookup, pack.lookup, 0.5, normal(1))
    for label in 5, -6, np.uint64(2**64 - 1), np.arange(600)[:, None]:
        same_error(IndexError, face.cross_entropy, pack.cross_entropy, x, label, -100)
    assert face.cross_entropy(x[0], np.uint64(4), 4).tolist() == [0, 0]
    with pytest.raises(ValueError, match=r"first_half: requires scale != 3, but scale = 3\.0"):
        face.first_half(x, False, [1, 3], out=np.empty((600, 2, 2)))
    with pytest.raises(ValueError, match="core dimension"):
        face.quaternion_product(x, x)


def test_an_error_keeps_no_frame_that_saw_numpys_memory(face):
    with pytest.raises(IndexError) as caught:
        face.cross_entropy(normal(2, 3).astype(">f8"), 3, -100)
    assert caught.tb.tb_next is None and caught.value.__context__ is None


@needs_hook
def test_an_empty_batch_is_checked(pack):
    same_error(ValueError, pack.numpy.rope, pack.rope, np.empty((0, 5)), normal(2))


@needs_hook
def test_a_results_dimension_follows_from_the_arguments(face):
    assert face.first_half(np.arange(5.0), False, 2).tolist() == [0, 2]
    assert face.first_half(np.empty((0, 7)), False, 2).shape == (0, 3)
    assert [each.tolist() for each in face.mixed([1.0, 2, 3], [5.0], np.ones(3))] == [
        [5, 5],
        [2, 3],
    ]
    for ufunc, name in (face.head, "k"), (face.every, "m"):
        with pytest.raises(ValueError, match=f"dimension {name} depends on a parameter.*pass out="):
            ufunc(normal(4), 2)


def test_out_gives_a_dimension_that_depends_on_a_parameter(face):
    x = np.arange(6.0)
    assert face.head(x, 2, out=np.empty(2)).tolist() == [0, 1]
    assert face.every(x, 2, out=np.empty(3)).tolist() == [15] * 3
    for ufunc, *parameters in (face.head, 1), (face.every, 6), (face.first_half, False, 1):
        with pytest.raises(ValueError, match=r"core shape \(\d,\), but `out` has \(2,\)"):
            ufunc(x, *parameters, out=np.empty(2))


def test_an_elementwise_op_checks_every_value_of_its_parameters(pack):
    decay, x = pack.numpy.decay, np.float32([1, 2, 4])
    assert_array_equal(decay(x, [0.5, 0.5, 0.25]), np.float32([0.5, 1, 1]), strict=True)
    assert_array_equal(decay(x, 1 - 1e-12), x)  # which is 1 in float32
    same_error(ValueError, decay, pack.decay, x, 1.0)
    with pytest.raises(ValueError, match="but rate = nan"):
        decay(np.ones(20000, "f4"), np.append(np.full(19999, 0.5, "f4"), np.float32("nan")))
    assert decay(x, [0.5, 7, 0.5], out=x, where=[True, False, True]).tolist() == [0.5, 2, 2]
    assert decay.reduce([8, 0.5, 0.25]) == 1
    assert decay.accumulate([8, 0.5, 0.25]).tolist() == [8, 4, 1]
    decay.at(x, [1, 1], 0.5)
    assert x.tolist() == [0.5, 0.5, 2]


def test_a_signature_without_core_dimensions_reduces_in_order(face):
    assert face.no_core.reduce([1.0, 2, 3]) == -3
    assert face.no_core.accumulate([1.0, 2, 3]).tolist() == [1, 0, -3]


def test_pickles_by_module_and_name(pack):
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer)([1.0, 2]))"
    done = subprocess.run(
        [sys.executable, "-c", code],
        input=pickle.dumps(pack.numpy.flip),
        cwd=Path(pack.__file__).parents[1],
        check=True,
        capture_output=True,
    )
    assert done.stdout.strip() == b"[2. 1.]"


@pytest.mark.peers
def test_xarray_and_dask_on_a_local_cluster(pack, monkeypatch):
    dask_array, distributed, xarray = map(
        importlib.import_module, ["dask.array", "distributed", "xarray"]
    )
    monkeypatch.syspath_prepend(Path(pack.__file__).parents[1])
    face, x, weight, angle = pack.numpy, normal(40, 8), normal(8), normal(4)
    lazy, wanted = dask_array.from_array(x, chunks=(10, 8)), rms_norm(x, weight, 0.5)

    def labelled(data):
        arrays = xarray.DataArray(data.T, dims=["n", "time"]), xarray.DataArray(weight, dims="n")
        cores = {"input_core_dims": [["n"], ["n"], []], "output_core_dims": [["n"]]}
        return xarray.apply_ufunc(face.rms_norm, *arrays, 0.5, **cores, dask="parallelized")

    def rope(angle):
        return dask_array.apply_gufunc(
            face.rope, face.rope.signature, lazy, angle, output_dtypes=float
        )

    assert_allclose(labelled(x), wanted)
    options = {"n_workers": 1, "threads_per_worker": 2, "processes": True}
    with (
        distributed.LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster,
        distributed.Client(cluster),
    ):
        assert_allclose(face.rms_norm(lazy, weight, 0.5).compute(), wanted)
        assert_allclose(labelled(lazy).compute(), wanted)
        assert_array_equal(rope(angle).compute(), face.rope(x, angle))
        assert_array_equal(face.decay(lazy, 0.5).compute(), x / 2)
        with pytest.raises(ValueError, match="rope: requires n == 2"):
            rope(angle[:3]).compute()
