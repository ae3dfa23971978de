"""The GPU schedule against `cpu`, on the `device` of conftest.py. CUDA's tests link here."""

import importlib
import itertools
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge.backends import DeviceError, UnsupportedError
from opforge_codegen.build.compiler import build
from opforge_core._devices.registry import loaded

SPEC = """
format: 1
pack: scheduled
ops:
  blend:
    doc: Its names are words of C++ and OpenCL C.
    args: [new, this, local, xor, e, f, g, h, i, j, k, l]
    params: {template: float = 0.5}
    dtypes: [float32]
    kernel: (new - this * local + xor + e + f + g + h + i + j + k + l) * template
    backward: none
  excess:
    doc: It widens small inputs.
    args: [x]
    results: [rest, twice]
    dtypes: [float32]
    out: true
    kernel: |
      careful = prim.rounded(expm1(prim.widened(x, 200)) - x)
      (careful if prim.rarely(abs(x) < 0.01) else exp(x) - 1 - x), 2 * x
    backward: none
  always_wide:
    doc: It widens every input.
    args: [x]
    dtypes: [float32]
    kernel: prim.rounded(exp(prim.widened(x, 100)) - 1)
    backward: none
  wide_total:
    doc: A fold that widens.
    kind: reduction
    args: [x]
    dtypes: [float32]
    element: prim.rounded(expm1(prim.widened(x, 100))) if prim.rarely(x < 0) else x
    combine: left + right
    backward: none
  moment:
    doc: It reads positions, a parameter and the count, and has two results.
    kind: reduction
    args: [x, y]
    params: {shift: int = 3}
    results: [total, count_of]
    dtypes: [int64]
    element: x * (position + shift), y
    combine: left[0] + right[0], left[1] + right[1]
    finish: state[0] - state[1], count + shift
    backward: none
  recurrence:
    doc: Its `combine` isn't commutative.
    kind: scan
    args: [a, b]
    dtypes: [float32]
    start: 1, 0
    combine: left[0] * right[0], right[0] * left[1] + right[1]
    finish: state[1]
    backward: auto
  doubled_sum:
    doc: A composite.
    kind: composite
    args: [x]
    dtypes: [float32]
    kernel: 2 * sum(x)
"""


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scheduled")
    (folder / "pack.yaml").write_text(SPEC)
    build(folder / "pack.yaml", folder, native=True)
    sys.path.insert(0, str(folder))
    yield importlib.import_module("scheduled")
    sys.path.remove(str(folder))


@pytest.fixture
def launches(device, monkeypatch):
    """The grid of each."""
    of.empty(0, device=device)
    backend, found = loaded[device].backend, []
    enqueue = backend.enqueue
    monkeypatch.setattr(backend, "enqueue", lambda *a: (found.append(a[1:3]), enqueue(*a)))
    return found


def drawn(shape, dtype=np.float32, seed=0):
    return (np.random.default_rng(seed).uniform(-9, 9, shape)).astype(dtype)


def on_both(device, function, *arrays):
    """Its results on the device, and on cpu."""

    def on(where):
        results = function(*(of.asarray(a, device=where, copy=True) for a in arrays))
        results = results if isinstance(results, tuple) else (results,)
        assert all(result.device == where for result in results)
        return [result.detach().to_device("cpu").numpy() for result in results]

    return zip(on(device), on("cpu"), strict=True)


def assert_same(device, function, *arrays):
    for actual, expected in on_both(device, function, *arrays):
        assert_array_equal(actual, expected, strict=True)


VIEWS = [
    lambda x: x[:6, :16],  # every row is aligned
    lambda x: x[1:7, 1:17],
    lambda x: x[:6, 2:34:2],
    lambda x: x[5::-1, 19:3:-1],
    lambda x: x[:16, :6].mT,
    lambda x: x.reshape(-1)[:102].reshape((6, 17))[:, :16],  # only the first row is
    lambda x: x[3, :16],
    lambda x: x[:6, 4:5],
]


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_elementwise_in_any_layout(device, dtype):
    def into(target, a, b):
        def call(x, y, frame):
            of.subtract(a(x), b(y), out=target(frame))
            return frame

        return call

    arrays = [drawn((20, 36), dtype, seed) for seed in range(3)]
    for target, a, b in itertools.product(VIEWS[:6], VIEWS[:6], VIEWS[::-2]):
        assert_same(device, into(target, a, b), *arrays)


def test_every_length_of_tail_and_a_grid_that_strides(device, launches, monkeypatch):
    monkeypatch.setattr("opforge_core._devices.gpu.elementwise._MOST_BLOCKS", 3)
    for length in (*range(1, 10), 127, 129, 9001):
        assert_same(device, of.subtract, drawn(length), drawn(length, seed=1))
    assert len(launches) == 12 and launches[-1][0] == 3


def test_many_operands_and_axes(device, pack):
    orders = [np.random.default_rng(seed).permutation(9).tolist() for seed in range(12)]

    def call(x):
        return pack.blend(*(of.permute_dims(x, order) for order in orders), template=0.3)

    assert_same(device, call, drawn((2,) * 9))


def test_only_widened_elements_go_to_the_host(device, pack, launches):
    x = drawn((9, 23))
    assert_same(device, pack.excess, abs(x) + 1)
    assert len(launches) == 1
    x[[0, 4, 4, 8], [0, 5, 6, 22]] = [1e-3, -1e-8, 0, 1e-15]

    def in_place(x, other):
        pack.excess(x[::-1].mT, out=(x[::-1].mT, other.mT))
        return x, other

    assert_same(device, in_place, x, x)
    assert_same(device, pack.always_wide, x[4])
    assert_same(device, pack.wide_total, np.float32([-1e-9, 1e-9, 3e-10, 0]))


SHAPES = [(1,), (5,), (3, 7), (70, 33), (2, 1030), (1030, 3), (9, 2, 130), (40001,), (700, 40)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_reductions_take_two_launches_at_most(device, pack, launches, shape):
    x, y = drawn(shape, np.int64), drawn(shape[-1:], np.int64, 1)
    subsets = (itertools.combinations(range(len(shape)), n) for n in range(len(shape) + 1))
    for axes, view in itertools.product(itertools.chain(*subsets), (of.positive, of.flip)):
        if axes or x.size < 3000:
            launches.clear()
            assert_same(device, lambda x, y: pack.moment(view(x), y, axis=axes), x, y)  # noqa: B023
            assert len(launches) <= 2 + (view is of.positive)


def test_reductions_of_permuted_axes_and_without_a_start(device, pack):
    x = drawn((5, 6, 43), np.int64)
    for order in itertools.permutations(range(3)):
        assert_same(device, lambda x: pack.moment(of.permute_dims(x, order), 1, axis=(0, 2)), x)  # noqa: B023
    for shape, axis in itertools.product([(3, 5), (33, 70), (1, 4099), (4099, 1)], (0, 1)):
        assert_same(device, lambda x: of.max(x, axis), -abs(drawn(shape)) - 1)  # noqa: B023


def test_sums_are_pairwise_even_in_one_thread(device, monkeypatch):
    """Equal numbers add exactly in a pairwise tree, and in no other order."""
    tenth = of.full((), 0.1, of.float32, device)
    for shape in ((2**17,), (2**15, 2)):
        exact = np.float32(0.1) * shape[0]
        assert_array_equal(of.broadcast_to(tenth, shape).sum(0).tolist(), exact)
    monkeypatch.setattr("opforge_core._devices.gpu.folds._FEWEST_GROUPS", 2**20)
    monkeypatch.setattr("opforge_core._devices.gpu.folds._MOST_GROUPS", 2**20)
    assert of.broadcast_to(tenth, (2**10,)).sum().item() == np.float32(0.1) * 2**10
    for length in (1021, 1024, 1029, 5003):  # about what its tree holds, and more
        assert_same(device, of.sum, np.arange(length, dtype=np.float32) % 7)


@pytest.mark.parametrize("shape", [*SHAPES[:7], (2048,), (9001,), (1100, 33)], ids=str)
def test_scans_have_the_bits_of_cpu(device, pack, shape):
    a, b = 1 + drawn(shape) / 500, drawn(shape, seed=1)
    for axis in range(len(shape)):
        assert_same(device, lambda a, b: pack.recurrence(of.flip(a), b, axis=axis), a, b)  # noqa: B023


def test_scans_of_many_levels_and_with_the_initial_state(device, launches, monkeypatch):
    monkeypatch.setattr(loaded[device].backend, "threads", 32)
    assert_same(device, lambda x: of.cumulative_sum(x, axis=0), drawn((300, 17)))
    assert len(launches) > 1
    assert_same(device, of.cumulative_sum, drawn(128 * 128 * 2 + 5))
    assert_same(device, lambda x: of.cumulative_sum(x, axis=1, include_initial=True), drawn((3, 9)))


def test_a_packs_gradients_and_composites(device, pack):
    def gradients(a, b):
        total = pack.doubled_sum(pack.recurrence(a.requires_grad_(), b.requires_grad_(), axis=0))
        return tuple(of.autograd.grad(total, (a, b)))

    for actual, expected in on_both(device, gradients, drawn(50) / 10, drawn(50, seed=1)):
        assert_allclose(actual, expected, rtol=1e-5)
    assert of.supported_dtypes(pack.excess, device) == (of.float32,)


def test_a_pack_with_other_kernels_or_none_is_refused(device, tmp_path, monkeypatch):
    entry = "{doc: Test., args: [x], dtypes: [float32], kernel: x * x, backward: none}"
    (tmp_path / "p.yaml").write_text(f"format: 1\npack: stale\nops: {{a: {entry}, b: {entry}}}")
    package = build(tmp_path / "p.yaml", tmp_path, no_c=True)
    monkeypatch.syspath_prepend(tmp_path)
    stale, x = importlib.import_module("stale"), of.ones(1, of.float32, device)
    (package / "_devices/a.py").replace(package / "_devices/b.py")
    with pytest.raises(UnsupportedError, match=f"a: not supported in float32 on '{device}'"):
        stale.a(x)
    with pytest.raises(DeviceError, match=r"stale\.b .* run `opforge build` again"):
        stale.b(x)


@pytest.mark.parametrize(
    "shapes",
    [
        ((7,), (7,)),
        ((70, 17), (17,)),
        ((300,), (2, 300, 3)),
        ((3, 1, 5, 33), (2, 33, 67)),
        ((2, 0), (0, 3)),
    ],
    ids=str,
)
def test_matrix_products(device, shapes):
    a, b = (np.rint(drawn(shape, seed=seed)) for seed, shape in enumerate(shapes))
    assert_same(device, lambda a, b: of.flip(a) @ b, a, b)
