"""The cuda device as a user meets it."""

import importlib
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from cuda.bindings import driver
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge_codegen.build.compiler import build
from opforge_codegen.cli import main
from opforge_core import _C
from opforge_cuda import CompileError, compiler


def on_device(values, dtype=of.float32, **options):
    return of.asarray(values, dtype, device="cuda", **options)


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        ({"EMULATED_DRIVER": "12040"}, "too old: it has CUDA 12.4, and these kernels need 13.0"),
        ({"EMULATED_DEVICES": "0"}, "found no GPU; check CUDA_VISIBLE_DEVICES"),
        ({"EMULATED_CAPABILITY": "61"}, "this GPU is sm_61, and the installed NVRTC compiles only"),
    ],
)
def test_an_unfit_machine_is_named(on_emulator, machine, message):
    last = on_emulator(" of.ones(1, device='cuda')", **machine).stderr.splitlines()[-1]
    assert "DeviceError" in last and message in last


def test_no_driver(on_emulator, is_emulated):
    done = on_emulator(" of.ones(1, device='cuda')", LD_LIBRARY_PATH="", CUDA_VISIBLE_DEVICES="")
    causes = ["no NVIDIA driver was found", "found no GPU"] if is_emulated else ["found no GPU"]
    last = done.stderr.splitlines()[-1]
    assert "DeviceError" in last and any(cause in last for cause in causes)


def test_exhausted_memory_a_refused_launch_and_a_fork_harm_nothing(on_emulator):
    program = """
    import os, pytest
    from opforge_cuda import CUDAError
    for _ in range(5):  # each is freed in time for the next
        cycle = [of.asarray(np.ones(600_000, np.uint8), device="cuda")]
        cycle.append(cycle)
        del cycle
    with pytest.raises(MemoryError, match="2,000,000 bytes on cuda, where 1,000,000 of 1,000,000"):
        of.empty(2_000_000, of.uint8, "cuda")
    x = of.asarray(np.ones(1000, np.float32), device="cuda")
    with pytest.raises(CUDAError, match="launch of_negative_f32.*LAUNCH_OUT_OF_RESOURCES"):
        -x
    if not (child := os.fork()):
        with pytest.raises(CUDAError, match="doesn't survive a fork"):
            x.tolist()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0 and (-x[:2]).tolist() == [-1, -1]
    """
    done = on_emulator(program, EMULATED_MEMORY="1000000", EMULATED_THREADS="32")
    assert done.returncode == 0, done.stderr


def test_a_failed_compile_quotes_the_compiler_and_leaves_the_source():
    with pytest.raises(
        CompileError, match=r'of_broken for sm_90(?s:.*)"missing" is undef'
    ) as error:
        compiler.cached_cubin(compiler.PRELUDE, "int x = missing;", "of_broken", "sm_90")
    path = str(error.value).splitlines()[1].partition("(2)")[0]
    assert "missing" in Path(path).read_text()


def test_the_cache_is_shared_and_mended_and_may_be_unwritable(tmp_path, monkeypatch):
    def cubin(_=None):
        source = 'extern "C" __global__ void of_store(int *x) { *x = 1; }'
        return compiler.cached_cubin(compiler.PRELUDE, source, "of_store", "sm_80")

    monkeypatch.setenv("OPFORGE_CACHE", str(tmp_path))
    with ThreadPoolExecutor(4) as pool:
        (expected,) = set(pool.map(cubin, range(4)))
    (path,) = tmp_path.rglob("*.cubin*")
    path.write_bytes(path.read_bytes()[:-40])
    assert cubin() == expected
    with monkeypatch.context() as patch:
        patch.delattr(compiler, "compile_kernel")
        assert cubin() == expected
    monkeypatch.setenv("OPFORGE_CACHE", str(path))  # a file, which can hold no folder
    assert cubin() == expected


def test_threads_share_the_device_and_keep_their_own_context():
    def total(i):
        found = (on_device(range(100)) * i).sum().item()
        assert not int(driver.cuCtxGetCurrent()[1])
        return found

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(40))) == [4950 * i for i in range(40)]


def test_arithmetic_with_numbers_waits_for_nothing(monkeypatch):
    x = on_device(range(9))
    with monkeypatch.context() as patch:
        patch.delattr(driver, "cuStreamSynchronize")
        y = (x * 2).sum()
    assert y.item() == 72


def test_offsets_beyond_32_bits():
    unfilled = _C.empty((2**30 + 2**29 + 1,), of.float32, "cuda")  # `of.empty` would write it all
    far = unfilled[:: -(2**29 + 2**28)]
    far[...] = on_device([1, 2, 4])
    far *= 2
    assert of.cumulative_sum(far).tolist() == [2, 6, 14]
    assert (far.sum().item(), far[0].item()) == (14, 2)


def test_an_embeddings_gradient_adds_repeated_rows():
    table = on_device(np.zeros((5, 3)), requires_grad=True)
    rows = on_device([[4, 0, -1], [1, 4, 4]], of.int64)
    seeds = np.arange(18).reshape(2, 3, 3)
    of.take(table, rows, 0).backward(on_device(seeds))
    expected = np.zeros((5, 3))
    np.add.at(expected, np.array(rows.tolist()), seeds)
    assert_array_equal(table.grad.tolist(), expected)
    with pytest.raises(IndexError, match="out of bounds for axis 0 of length 5"):
        of.take(table, on_device([5], of.int64), 0)
    with pytest.raises(IndexError, match="out of bounds for axis 1 of length 3"):
        of.scatter_add(table, 1, on_device([[-4]], of.int64), table)


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_a_block_in_half_precision_rounds_once(tmp_path, monkeypatch, half):
    entry = "{doc: T, signature: '(n),(n),()->()', args: [x, w, i: int], dtypes: floats, "
    entry += "kernel: 'logsumexp(x * w) - x[i]', backward: auto}"
    (tmp_path / "p.yaml").write_text(f"format: 1\npack: in_{half}\nops: {{loss: {entry}}}")
    package = build(tmp_path / "p.yaml", tmp_path, no_c=True)
    monkeypatch.syspath_prepend(tmp_path)
    x, w = np.random.default_rng(0).uniform(0, 1, (4, 40)), np.ones(40)
    x[:, 3] = 9  # so that its gradient cancels

    def outcome(device, dtype):
        inputs = [
            of.asarray(a, half).astype(dtype).to_device(device).requires_grad_() for a in (x, w)
        ]
        loss = importlib.import_module(package.name).loss(*inputs, 3)
        found = loss, *of.autograd.grad(loss, inputs, of.asarray(np.ones(4), dtype, device=device))
        assert {each.dtype.name for each in found} == {dtype}
        return [each.tolist() for each in found]

    for actual, expected in zip(outcome("cuda", half), outcome("cpu", "float64"), strict=True):
        assert_allclose(actual, expected, of.finfo(half).eps * 0.8, 1e-6)


def test_bench_times_a_pack_on_the_device(tmp_path, capfd):
    entry = "{doc: T, args: x, dtypes: [float32], kernel: x * x, backward: auto}"
    (tmp_path / "p.yaml").write_text(f"format: 1\npack: timed\nops: {{squared: {entry}}}")
    options = "--size 64 --rounds 1 --skip torch --skip jax --device".split()
    assert main(["bench", str(tmp_path / "p.yaml"), *options, "cuda"]) == 0
    lines = capfd.readouterr().out.splitlines()
    assert lines[0] == "cuda" and re.fullmatch(r"  opforge( +[\d.,]+ [mu]s){2}", lines[-1])


@pytest.mark.parametrize("length", [701, 2**18 + 3])  # for one team, and for several
def test_a_pass_that_only_some_rows_need(length):
    """std scales a row only if its squares overflow."""
    x = np.random.default_rng(0).random((2, length), np.float32) * np.float32([[1], [1e30]])
    assert_allclose(of.std(on_device(x), axis=1).tolist(), x.astype(float).std(1), 1e-6)
