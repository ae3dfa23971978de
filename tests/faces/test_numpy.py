"""A pack's ops as NumPy ufuncs."""

import itertools
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge_ops
from opforge_codegen.build.compiler import build
from opforge_ops import numpy as builtins

DTYPES = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()]


def expected(z, lam):
    return np.sign(z) * np.maximum(np.abs(z) - lam, 0)


@pytest.fixture
def soft_threshold(shrink):
    return shrink.numpy.soft_threshold


def test_is_a_real_ufunc(soft_threshold):
    assert type(soft_threshold) is np.ufunc
    assert soft_threshold.__name__ == "soft_threshold"
    assert sorted(soft_threshold.types) == ["Dd->D", "Ff->F", "dd->d", "ff->f"]
    assert "Shrink z toward zero" in soft_threshold.__doc__


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_same_bits_as_the_op_in_any_layout(shrink, soft_threshold, dtype):
    values = np.random.default_rng(0).normal(size=(70, 260))
    z = (values.view("c16") if dtype[0] == "c" else values).astype(dtype)
    for view in z, z.T, z[::-1, ::3], z[0, 0], z[:0], z.astype(z.dtype.newbyteorder()):
        result = soft_threshold(view, 0.5)
        assert result.dtype == dtype
        assert_array_equal(result, shrink.soft_threshold(np.array(view, dtype), 0.5).numpy())
        assert_allclose(result, expected(view, 0.5), atol=1e-6)


def test_out_where_and_dtype(soft_threshold):
    z, out = np.array([-2.0, 0.25, 3.0]), np.full(3, 9.0)
    assert soft_threshold(z, 1, out=out, where=[True, True, False]) is out
    assert out.tolist() == [-1, 0, 9]
    assert soft_threshold(z, 1, dtype=np.float32).dtype == np.float32
    assert soft_threshold(z, 1, dtype=np.complex64).dtype == np.complex64
    assert soft_threshold(np.arange(3), 1, dtype=float).tolist() == [0, 0, 1]
    assert builtins.abs(np.array([3 + 4j]), dtype=np.float32).tolist() == [5]
    with pytest.raises(TypeError):
        soft_threshold(z + 1j, 1, dtype=float)
    with pytest.raises(TypeError):
        soft_threshold(z, 1, dtype=np.float16)


@pytest.mark.parametrize(
    ("source", "target"),
    [np.s_[:, :], np.s_[1:, :-1], np.s_[:-1, 1:], np.s_[::-1, :], np.s_[::2, :2500]],
)
def test_overlap_gives_what_a_copy_would(soft_threshold, source, target):
    x = np.random.default_rng(0).normal(size=5000)
    wanted = soft_threshold(x[source].copy(), 0.5)
    soft_threshold(x[source], 0.5, out=x[target])
    assert_array_equal(x[target], wanted)


def test_reduce_accumulate_outer_and_at():
    x = np.arange(1.0, 3001).reshape(3, 1000)
    for axis in 0, 1:
        assert_array_equal(builtins.subtract.reduce(x, axis), np.subtract.reduce(x, axis))
        assert_array_equal(builtins.subtract.accumulate(x, axis), np.subtract.accumulate(x, axis))
    assert_array_equal(builtins.add.reduceat(x[0], [0, 7]), np.add.reduceat(x[0], [0, 7]))
    assert_array_equal(builtins.subtract.outer(x[0], x[:, 0]), np.subtract.outer(x[0], x[:, 0]))
    assert builtins.divide.reduce(np.array([8, 2, 8])) == 0.5
    counts = np.zeros(2)
    builtins.add.at(counts, [0, 0, 1, 0], 1)
    assert counts.tolist() == [3, 1]
    with pytest.raises(ValueError, match="identity"):
        builtins.add.reduce(x[:0])
    with pytest.raises(ValueError, match="reorderable"):
        builtins.subtract.reduce(x, axis=None)


def dtype_or_refusal(function, *args):
    try:
        return function(*args).dtype
    except TypeError:
        return "refused"


def test_promotion_is_the_ops_own(shrink):
    values = [*(np.ones(2, dtype) for dtype in DTYPES), np.float64(1), True, 1, 1.0, 1j]
    ops = [(shrink, name) for name in ("soft_threshold", "log1p_ratio")]
    ops += [(opforge_ops, name) for name in ("add", "divide", "less", "bitwise_and")]
    for (pack, name), args in itertools.product(ops, itertools.product(values, repeat=2)):
        ours = dtype_or_refusal(getattr(pack.numpy, name), *args)
        assert str(ours) == str(dtype_or_refusal(getattr(pack, name), *args)), (name, args)


@pytest.mark.parametrize("name", builtins.__all__)
def test_every_builtin_loop_matches_its_op(name):
    ufunc, op = getattr(builtins, name), getattr(opforge_ops, name)
    parameters = op._definition.parameters
    for types in ufunc.types:
        arrays = [np.arange(i, i + 5).astype(code) for i, code in enumerate(types[: ufunc.nin])]
        args = [a[1].item() if p.convert else a for a, p in zip(arrays, parameters, strict=True)]
        ours, theirs = ufunc(*args), op(*args)
        for one, other in zip(ours, theirs, strict=True) if ufunc.nout > 1 else [(ours, theirs)]:
            assert_array_equal(one, other.numpy(), strict=True)


def test_refusals_say_why(soft_threshold):
    with pytest.raises(TypeError, match=r"soft_threshold.*int64.*float32, float64"):
        soft_threshold(np.arange(3), 1)
    with pytest.raises(TypeError, match="'lam' must be real"):
        soft_threshold(np.ones(3, complex), 1j)
    for array in np.array(["a"]), np.array([None]), np.ones(1, "m8[s]"), np.ones(1, "M8[s]"):
        with pytest.raises(TypeError, match="not supported"):
            soft_threshold(array, 1.0)


@pytest.mark.parametrize("name", ["less", "less_equal", "equal", "not_equal", "greater"])
def test_integer_comparisons_are_exact(name):
    ours, theirs = getattr(builtins, name), getattr(np, name)
    signed = np.tile(np.array([-(2**63), -1, 0, 2**62, 2**63 - 1]), 300)
    unsigned = np.array([0, 2**62 + 1, 2**63 - 1, 2**63, 2**64 - 1], np.uint64)[:, None]
    small = np.array([0, 255], np.uint8)
    pairs = (signed, unsigned), (signed.astype("i1"), unsigned), (small, -1), (small, 256)
    for a, b in *pairs, (unsigned, 2**63):
        assert_array_equal(ours(a, b), theirs(a, b))
        assert_array_equal(ours(b, a), theirs(b, a))
    with pytest.raises(OverflowError):
        ours(unsigned, -1)


def test_no_floating_point_warnings(soft_threshold):
    z = np.tile([0.0, 1e-310, np.inf, np.nan], 5000)
    with np.errstate(all="raise"):
        soft_threshold(z, 0.5)
        soft_threshold(z, np.zeros(z.size, np.float32))  # NumPy checks the flags when it casts
        assert builtins.log(np.zeros(3)).tolist() == [-np.inf] * 3
        with pytest.raises(FloatingPointError):
            soft_threshold(np.full(20000, 1e300), 0.5, dtype=np.float32)


def test_results_parameters_and_masks(assorted):
    face, x = assorted.numpy, np.array([-2, 4], np.float32)
    out = np.empty(2, np.float32), np.empty(2, np.float64)
    assert face.mix(x, 3, out=out)[1] is out[1]
    assert_allclose(out, [x * 3, np.exp(x)], rtol=1e-6)
    assert_array_equal(face.leaky(x, np.float64(0.5)), np.float32([-1, 4]), strict=True)
    assert face.offset(1.0, x).tolist() == [-3, 3]
    assert face.keep([True, False], x).tolist() == [4, 0]
    with pytest.raises(TypeError, match="'mask' must be bool"):
        face.keep(x, x)


def run_python(code, folder, data=b""):
    environment = {**os.environ, "PYTHONPATH": str(folder)}
    command = [sys.executable, "-c", code]
    subprocess.run(command, input=data, env=environment, check=True)


def test_pickles_by_module_and_name(shrink, soft_threshold):
    ufuncs = soft_threshold, builtins.log1p
    assert pickle.loads(pickle.dumps(ufuncs)) == ufuncs
    code = (
        "import pickle, sys, numpy\n"
        "soft_threshold, log1p = pickle.load(sys.stdin.buffer)\n"
        "assert soft_threshold(3.0, 1) == 2 and log1p(0) == 0 and log1p is not numpy.log1p"
    )
    run_python(code, Path(shrink.__file__).parents[1], pickle.dumps(ufuncs))


def test_pack_without_c(tmp_path):
    spec = Path(__file__).parents[2] / "examples" / "example-pack.yaml"
    build(spec, tmp_path, no_c=True)
    code = (
        "import numpy as np\n"
        "from shrink.numpy import soft_threshold\n"
        "np.seterr(all='raise')\n"
        "z = np.tile([-3.0, 0, 2], 5000)\n"
        "assert soft_threshold(z, 1, out=z)[-3:].tolist() == [-2, 0, 1]\n"
        "assert soft_threshold.accumulate([8.0, 4, 2]).tolist() == [8, 4, 2]"
    )
    run_python(code, tmp_path)


@pytest.mark.peers
def test_xarray(soft_threshold):
    import xarray

    z = xarray.DataArray([-2.0, 0.25, 3.0], coords={"time": [1, 2, 3]})
    lam = xarray.DataArray([0.5, 1.0], dims="level")
    xarray.testing.assert_allclose(soft_threshold(z, lam), expected(z, lam))


@pytest.mark.peers
def test_dask_on_a_local_cluster(shrink, soft_threshold, monkeypatch):
    import dask.array
    import distributed

    monkeypatch.syspath_prepend(Path(shrink.__file__).parents[1])
    z = np.random.default_rng(0).normal(size=2000).view(complex).astype(np.complex64)
    lazy = builtins.log1p(soft_threshold(dask.array.from_array(z, chunks=100), 0.5))
    assert isinstance(lazy, dask.array.Array) and lazy.dtype == np.complex64
    options = {"n_workers": 2, "threads_per_worker": 2, "processes": True}
    with (
        distributed.LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster,
        distributed.Client(cluster),
    ):
        assert_array_equal(lazy.compute(), builtins.log1p(soft_threshold(z, 0.5)))


def test_a_parameter_by_keyword_is_refused_with_the_call_to_write():
    from opforge_ops.numpy import leaky_relu

    with pytest.raises(TypeError, match=r"by position.*write leaky_relu\(x, negative_slope\)"):
        leaky_relu(np.ones(2), negative_slope=0.5)
    assert leaky_relu(-np.ones(2), 0.5, dtype="float32").tolist() == [-0.5, -0.5]
