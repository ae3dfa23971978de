"""Ops with a signature as GPU kernels, on the `device` of conftest.py. CUDA's tests link here.

The kernels are those that tests/fused holds to NumPy on `cpu`. OPFORGE_TEST_ALL=1 takes them all.
"""

import importlib
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import test_block_loops
import test_kernels
import test_random_kernels
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge_codegen.build.compiler import build
from opforge_core._catalogue import builtin_op
from opforge_core._devices.gpu.programs import Programs
from opforge_core._devices.registry import loaded
from opforge_core._dispatch.fused.call import _recent_call

CASES = {c.name: c for m in (test_kernels, test_block_loops, test_random_kernels) for c in m.CASES}
SAMPLES = {
    "cuda": "masked rope product running picked small calls_own_fold horner power random3",
    "opencl": "masked horner",
}
CALLED = "rms written loss quaternion".split()
EXAMPLES = Path(__file__).resolve().parents[3] / "examples/example-fused.yaml"
BLOCKS = "opforge_core._devices.gpu.blocks"


def chosen(device):
    return list(CASES) if os.environ.get("OPFORGE_TEST_ALL") else SAMPLES[device].split()


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        metafunc.parametrize("name", chosen(metafunc.definition.path.parents[1].name))


def imported(spec, folder):
    """With no C, so that `cpu` runs it op by op."""
    package = build(spec, folder, no_c=True)
    sys.path.insert(0, str(folder))
    try:
        return importlib.import_module(package.name)
    finally:
        sys.path.remove(str(folder))


@pytest.fixture(scope="module")
def pack(tmp_path_factory, device):
    folder = tmp_path_factory.mktemp("blocks")
    entries = [CASES[name].entry() for name in dict.fromkeys([*chosen(device), *CALLED])]
    entries += [test_kernels.OWN_FOLD, test_block_loops.ELEMENTWISE]
    (folder / "pack.yaml").write_text(f"format: 1\npack: device_blocks\nops:\n{''.join(entries)}")
    return imported(folder / "pack.yaml", folder)


@pytest.fixture(scope="module")
def fused(tmp_path_factory):
    return imported(EXAMPLES, tmp_path_factory.mktemp("fused"))


@pytest.fixture
def launches(device, monkeypatch):
    """The kind and the grid of each that isn't elementwise. Teams share blocks, even on a CPU."""
    of.empty(0, device=device)
    monkeypatch.setattr(loaded[device].backend, "shares_blocks", True)
    run, found = Programs.run, []

    def noted(self, library, variant, grid, *rest):
        if (kind := type(variant).__name__) != "Elementwise":
            found.append((kind, *grid))
        run(self, library, variant, grid, *rest)

    monkeypatch.setattr(Programs, "run", noted)
    return found


def outcome(op, arrays, device, **keywords):
    """The results, and then the gradients for seeds that vary."""
    inputs = [of.asarray(x, device=device, requires_grad=x.dtype.kind in "fcV") for x in arrays]
    results = op(*inputs, **keywords)
    results = results if isinstance(results, tuple) else (results,)
    waves = (np.cos(1 + np.arange(r.size)).reshape(r.shape).astype(r.dtype) for r in results)
    seeds = [of.asarray(wave, device=device) for wave in waves]
    wanted = [x for x in inputs if x.requires_grad]
    found = zip(of.autograd.grad(results, wanted, seeds, allow_unused=True), wanted, strict=True)
    gradients = (of.zeros_like(x) if each is None else each for each, x in found)
    return [each.detach().to_device("cpu").numpy() for each in (*results, *gradients)]


def assert_close(op, arrays, device, tolerance=1e-10, **keywords):
    outcomes = (outcome(op, arrays, each, **keywords) for each in (device, "cpu"))
    for actual, expected in zip(*outcomes, strict=True):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        actual, expected = actual.astype(complex), expected.astype(complex)
        assert_allclose(actual, expected, tolerance, tolerance, equal_nan=False)


def test_by_a_thread_by_a_team_and_by_several(device, pack, name, monkeypatch):
    case, op = CASES[name], getattr(pack, name)
    for shortest in (10**9, 1):
        _recent_call.cache_clear()
        monkeypatch.setattr(f"{BLOCKS}._SHORTEST_SHARED_PASS", shortest)
        monkeypatch.setattr(f"{BLOCKS}._MOST_BLOCKS", 2)  # so that a team takes several
        assert_close(op, case.draw([(3,), (), (3,), (3,)]), device)
    if "n == 4" not in case.keys and name not in ("products", "each", "calls"):
        arrays = case.draw([(2, 1), (2,), (), ()], n=70, h=35)
        assert_close(op, arrays, device)
        monkeypatch.undo()
        splitting(monkeypatch, 20)
        assert_close(op, arrays, device)


def splitting(monkeypatch, shortest):
    _recent_call.cache_clear()
    monkeypatch.setattr(f"{BLOCKS}._SHORTEST_PART", shortest)
    monkeypatch.setattr(f"{BLOCKS}._FEWEST_PARTS", 2)


def test_a_few_long_rows_are_split(device, fused, launches, monkeypatch):
    splitting(monkeypatch, 300)
    assert_close(fused.rms_norm, drawn((2, 2501), (2501,)), device, 1e-5)
    assert {grid for kind, grid, _ in launches if kind == "Blocks"} == {2 * 8}


def test_the_parts_of_a_row_skip_the_same_passes(device, launches, monkeypatch):
    splitting(monkeypatch, 300)
    (x,) = drawn((3, 2501))
    x *= np.float32([[1], [1e30], [1e-30]])
    found = builtin_op("_euclidean_norm")(of.asarray(x, device=device))
    assert_allclose(found.tolist(), np.linalg.norm(x.astype(float), axis=1), rtol=1e-6)
    assert {grid for kind, grid, _ in launches if kind == "Blocks"} == {3 * 8}
    if device == "cuda":  # PoCL takes many minutes to compile so many barriers within choices
        assert_close(builtin_op("_std"), [x], device, 1e-5)


def drawn(*shapes, dtype=np.float32):
    random = np.random.default_rng(0)
    return [random.uniform(0, 1, shape).astype(dtype) for shape in shapes]


@pytest.mark.parametrize("length", [3, 37, 64])
def test_a_rows_bits_do_not_depend_on_its_alignment(device, fused, launches, length):
    x, weight = (of.asarray(a, device=device) for a in drawn((5, length), (length,)))
    expected, frame = fused.rms_norm(x, weight).tolist(), of.zeros((5, 200), of.float32, device)
    for view in frame[:, 1 : length + 1], frame[:, 4 : length + 4], frame[:, : 2 * length : 2]:
        view[...] = x
        assert fused.rms_norm(view, weight).tolist() == expected


def test_a_row_is_one_launch_and_a_shared_gradient_one_more(device, fused, launches):
    arrays = drawn((9, 1100), (1100,))
    first = outcome(fused.rms_norm, arrays, device)
    team = ("Blocks", 9, loaded[device].backend.threads)
    assert launches[:2] == [team, team] and [each[0] for each in launches[2:]] == ["Fold"]
    for again, earlier in zip(outcome(fused.rms_norm, arrays, device), first, strict=True):
        assert_array_equal(again, earlier)
    assert_close(fused.rms_norm, arrays, device, 1e-5)


def test_another_axis_a_strided_out_and_no_elements(device, fused):
    assert_close(fused.rms_norm, drawn((2, 40, 3), (40,)), device, 1e-5, axis=1)
    assert_close(fused.rms_norm, drawn((2, 0), (0,)), device)
    x, weight = drawn((3, 40), (40,))
    frame = of.zeros((40, 6), of.float32, device)
    fused.rms_norm(*(of.asarray(a, device=device) for a in (x, weight)), out=frame[::-1, ::2].mT)
    assert_allclose(frame[::-1, ::2].mT.tolist(), fused.rms_norm(x, weight), 1e-6)
    assert not np.any(frame[:, 1::2].tolist())


def test_many_rows_add_to_one_table(device, fused, monkeypatch):
    monkeypatch.setattr(f"{BLOCKS}._MOST_LONE_THREADS", 70)
    assert_close(fused.lookup, drawn((1000,), (50,), dtype=np.float64), device)
    assert_close(fused.lookup, drawn((9, 2), (2, 50), dtype=np.float64), device)


def test_an_index_out_of_range_raises_unless_it_is_ignored(device, fused):
    (logits,) = drawn((3, 50))
    assert_close(fused.cross_entropy, [logits, np.array([49, -100, -50])], device, 1e-5)
    for label in (50, -51, 2**62):
        labels = of.asarray([0, label, 0], device=device)
        with pytest.raises(IndexError, match="out of range for n = 50"):
            fused.cross_entropy(of.asarray(logits, device=device), labels)
