"""rand, randn, randint and randperm: their streams, their distributions and their generators."""

import copy
import itertools
import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge_core._catalogue import builtin_op
from opforge_testing.references import draws

FLOATS = ["float16", "bfloat16", "float32", "float64"]
DRAWS = {
    **{
        f"{name}-{dtype}": lambda n, name=name, dtype=dtype, **k: getattr(of, name)(
            n, dtype=dtype, **k
        )
        for name in ("rand", "randn")
        for dtype in [*FLOATS, "complex64", "complex128"]
    },
    "randint": lambda n, **k: of.randint(-3, 1000, (n,), **k),
    "wide randint": lambda n, **k: of.randint(-(2**63), 2**62 + 5, (n,), **k),
    "randperm": of.randperm,
}


def seeded(seed=0):
    return of.Generator().manual_seed(seed)


def bits(tensor):
    return np.asarray(tensor.to_device("cpu")).tobytes()


def assert_even(counts, expected=None):
    """Pearson's statistic is within five deviations of its mean, neither above nor below."""
    counts = np.ravel(counts)
    expected = counts.mean() if expected is None else expected
    freedom = counts.size - 1
    root = (np.sum((counts - expected) ** 2 / expected) / freedom) ** (1 / 3)
    assert abs(root - 1 + 2 / (9 * freedom)) < 5 * math.sqrt(2 / (9 * freedom))


def cells(*columns, n=16):
    return np.histogramdd(np.stack(columns, 1), n, [(0, 1)] * len(columns))[0]


# ---- The stream


def test_the_stream_is_the_documented_one():
    seed = 0xFEDCBA9876543210
    generator = seeded(seed)
    keys = [draws.random_bits(seed, call) for call in range(4)]
    words = [[draws.random_bits(key, i) % 2**64 for i in range(9)] for key in keys]
    assert of.rand(3, 3, generator=generator).reshape(9).tolist() == [
        (word >> 11) / 2**53 for word in words[0]
    ]
    assert of.randint(5, 1005, (9,), generator=generator).tolist() == [
        5 + (word * 1000 >> 64) for word in words[1]
    ]
    normals = [draws.normal(w, draws.random_bits(keys[2], ~i), 1) for i, w in enumerate(words[2])]
    assert_allclose(of.randn(9, generator=generator), np.array(normals, float), rtol=1e-14)
    assert generator.next_key() == keys[3]


@pytest.mark.peers
def test_jax_has_the_same_threefry():
    jax = pytest.importorskip("jax")
    with jax.enable_x64(True), jax.threefry_partitionable(True):
        seed = 0x123456789ABCDEF0
        generator = seeded(seed)
        for key in jax.random.split(jax.random.key(seed), 3):
            expected = np.asarray(jax.random.bits(key, (1000,), np.uint64)).view(np.int64)
            assert_array_equal(of.random_bits(generator.next_key(), of.arange(1000)), expected)


@pytest.mark.parametrize("start", [2**32 - 20, 2**40 + 1, 2**62])
def test_positions_beyond_32_bits_count(start):
    positions = range(start, start + 40)
    expected = [(draws.random_bits(7, i) % 2**64 >> 11) / 2**53 for i in positions]
    assert builtin_op("_rand")(7, 2.0**-53, 40, start).tolist() == expected


def test_every_bit_of_a_seed_counts():
    seeds = [0, *(1 << bit for bit in range(64))]
    assert len({of.rand((), generator=seeded(seed)).item() for seed in seeds}) == 65
    assert seeded(-1).initial_seed() == 2**64 - 1


@pytest.mark.parametrize("name", DRAWS)
def test_devices_and_threads_give_the_same_bits(name):
    draw, before = DRAWS[name], of.get_num_threads()
    assert bits(draw(5003, generator=seeded(), device="numpy")) == bits(
        draw(5003, generator=seeded())
    )
    try:
        found = set()
        for count in (1, 3):
            of.set_num_threads(count)
            found.add(bits(draw(300_007, generator=seeded())))
    finally:
        of.set_num_threads(before)
    assert len(found) == 1
    on_meta = draw(4, generator=(generator := seeded()), device="meta")
    assert (on_meta.shape, on_meta.dtype) == ((4,), draw(4).dtype)
    assert generator.next_key() == seeded().next_key()


def test_a_narrower_dtype_gets_the_same_numbers_with_fewer_digits():
    wide = of.rand(4000, generator=seeded()).numpy()
    for dtype in FLOATS:
        step = float(of.finfo(dtype).eps) / 2
        narrow = of.rand(4000, dtype=dtype, generator=seeded()).astype(of.float64)
        assert_array_equal(narrow, np.floor(wide / step) * step)
    narrow = of.randn(4000, dtype=of.float32, generator=seeded())
    assert_allclose(narrow, of.randn(4000, generator=seeded()), atol=2e-6)


# ---- Distributions


@pytest.mark.parametrize("dtype", FLOATS)
def test_rand_is_uniform_and_below_one(dtype):
    values = of.rand(400_000, dtype=dtype, generator=seeded(1)).astype(of.float64).numpy()
    assert 0 <= values.min() < 1e-4 and 0.996 < values.max() < 1
    assert_even(cells(values, n=256))


def test_neighbours_calls_and_seeds_are_independent():
    generator = seeded(2)
    first, second = (of.rand(300_000, generator=generator).numpy() for _ in range(2))
    other = of.rand(300_000, generator=seeded(3)).numpy()
    assert_even(cells(first[::3], first[1::3], first[2::3]))
    assert_even(cells(first, second, other))
    assert_even(cells(first[1:], second[:-1], n=64))
    assert_even(cells(first * 2**45 % 1, n=256))
    assert_even(cells(np.array([of.rand((), generator=seeded(s)).item() for s in range(2000)])))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_randn_is_normal_far_into_its_tails(dtype):
    values = of.randn(4_000_000, dtype=dtype, generator=seeded(4)).numpy()
    edges = [-math.inf, *np.linspace(-4.25, 4.25, 69), math.inf]
    chances = np.diff([math.erfc(-edge / math.sqrt(2)) / 2 for edge in edges])
    assert_even(np.histogram(values, edges)[0], chances * values.size)
    assert abs(np.corrcoef(values[1:] ** 2, values[:-1] ** 2)[0, 1]) < 5 / 2000


def test_the_extreme_bits_give_finite_tails():
    normal, lowest, highest = builtin_op("_normal"), 2**23 - 1, (2**31 - 1) << 32
    assert normal(lowest, 0, np.float32(1)).item() == pytest.approx(math.sqrt(82 * math.log(2)))
    assert normal(lowest, highest, 1.0).item() == pytest.approx(math.sqrt(144 * math.log(2)))
    assert normal(-1, -(2**63), 1.0).item() == 0


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_numbers_have_independent_parts(dtype):
    z = of.rand(200_000, dtype=dtype, generator=seeded(5)).numpy()
    assert_even(cells(z.real, z.imag))
    z = of.randn(200_000, dtype=dtype, generator=seeded(5)).numpy()
    assert_even(cells(np.exp(-(abs(z) ** 2)), np.angle(z) / (2 * np.pi) % 1))


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (-3, 3, "int8"),
        (0, 3 << 30, "int64"),  # the remainder of 32 bits would favour a third of these
        (-(2**63), 2**62, "int64"),  # and that of 64 bits
        (-(2**63), 2**63, "int64"),
        (2**62, 2**64, "uint64"),
        (-255, 255, "bfloat16"),
    ],
)
def test_randint_has_no_bias(low, high, dtype):
    values = of.randint(low, high, (60_000,), dtype=dtype, generator=seeded(6))
    offsets = [int(value) - low for value in values.tolist()]
    assert values.dtype == dtype and min(offsets) >= 0 and max(offsets) < high - low
    assert_even(np.bincount([offset * 6 // (high - low) for offset in offsets], minlength=6))
    assert_even(np.bincount([offset % 6 for offset in offsets], minlength=6))


def test_randperm_is_uniform():
    generator, orders = seeded(7), dict.fromkeys(itertools.permutations(range(4)), 0)
    for _ in range(6000):
        orders[tuple(of.randperm(4, generator=generator).tolist())] += 1
    assert_even(list(orders.values()))
    long = of.randperm(100_000, generator=generator).numpy()
    assert_array_equal(np.sort(long), np.arange(100_000))
    assert abs(np.mean(long[1:] > long[:-1]) - 0.5) < 5 / math.sqrt(12 * 100_000)


# ---- Calls


def test_call_forms():
    assert of.randn(2, 3).shape == of.randn((2, 3)).shape == of.rand(size=[2, 3]).shape == (2, 3)
    assert (of.rand(()).shape, of.randn(0, 2).shape, of.randperm(0).shape) == ((), (0, 2), (0,))
    forms = [(7, (50,)), (0, 7, [50])]
    found = [of.randint(*form, generator=seeded()).tolist() for form in forms]
    assert found[0] == found[1] == of.randint(7, size=(50,), generator=seeded()).tolist()
    assert found[0] == of.randint(high=7, size=(50,), generator=seeded()).tolist()
    assert set(of.randint(2, (50,), dtype=of.bool).tolist()) == {False, True}
    assert (of.rand(1).dtype, of.randperm(1).dtype) == (of.float64, of.int64)
    model = of.ones((3, 2), of.float16, "numpy").T
    like = of.randn_like(model, generator=seeded())
    assert like.device == "numpy"
    assert bits(like) == bits(of.randn(2, 3, dtype=of.float16, generator=seeded()))
    leaf = of.rand_like(model, dtype=of.float32, requires_grad=True)
    leaf.sum().backward()
    assert leaf.is_leaf and leaf.grad.dtype == of.float32


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: of.rand(), TypeError, "rand: give the size"),
        (lambda: of.rand(2.0), TypeError, "rand: 'size' takes ints"),
        (lambda: of.randn(2, -1), ValueError, "randn: .* negative"),
        (lambda: of.randn(2, dtype=of.int32), TypeError, "randn: the dtype must be floating"),
        (lambda: of.rand(2, generator=np.random.default_rng()), TypeError, "opforge.Generator"),
        (lambda: of.rand_like(np.ones(2)), TypeError, "rand_like: 'input'"),
        (lambda: of.randint(3, 5), TypeError, "randint: write"),
        (lambda: of.randint(3, 3, (1,)), ValueError, "low must be less"),
        (lambda: of.randint(0, 257, (1,), dtype=of.uint8), ValueError, "uint8 holds"),
        (lambda: of.randint(0, 2**63 + 1, (1,)), ValueError, "int64 holds"),
        (lambda: of.randint(3, (1,), requires_grad=True), TypeError, "to require grad"),
        (lambda: of.randperm(3000, dtype=of.float16), ValueError, "float16 holds"),
        (lambda: of.manual_seed(1.5), TypeError, "manual_seed: 1.5"),
        (lambda: of.set_rng_state(of.zeros(16)), TypeError, "uint8"),
        (lambda: of.set_rng_state(of.zeros(5056, of.uint8)), ValueError, "5056"),
    ],
)
def test_a_mistake_is_named_and_draws_nothing(call, error, words):
    before = of.get_rng_state().tolist()
    with pytest.raises(error, match=words):
        call()
    assert of.get_rng_state().tolist() == before


# ---- Generators


def test_a_state_resumes_the_stream(tmp_path):
    generator = of.manual_seed(2**63 + 11)
    of.rand(3)
    of.save({"rng": of.get_rng_state()}, tmp_path / "state")
    copies = [copy.deepcopy(generator), pickle.loads(pickle.dumps(generator))]
    expected = of.randn(5).tolist()
    of.manual_seed(0)
    of.set_rng_state(of.load(tmp_path / "state")["rng"])
    assert of.initial_seed() == 2**63 + 11
    for each in (None, *copies):
        assert of.randn(5, generator=each).tolist() == expected


def test_manual_seed_takes_what_numpy_does():
    makers = [lambda: 2**100, lambda: [1, 2], lambda: np.random.SeedSequence(3), lambda: True]
    makers += [lambda: np.random.PCG64(4), lambda: np.random.default_rng(5), lambda: np.uint8(6)]
    found = [[seeded(make()).next_key() for make in makers] for _ in range(2)]
    assert found[0] == found[1] and len(set(found[0])) == len(makers)
    assert seeded(None).next_key() != seeded(None).next_key()
    assert of.Generator().next_key() != of.Generator().next_key()


def test_threads_never_share_a_draw():
    def draw(generator, count):
        return [of.rand((), generator=generator).item() for _ in range(count)]

    with ThreadPoolExecutor(8) as pool:
        found = pool.map(draw, [seeded()] * 8, [300] * 8)
        assert sorted(itertools.chain(*found)) == sorted(draw(seeded(), 2400))


def test_forked_workers_differ_unless_they_were_seeded():
    program = """
import multiprocessing
import opforge

def draw():
    print(opforge.default_generator.next_key(), flush=True)

opforge.rand(3)
for _ in range(2):
    for _ in range(2):
        worker = multiprocessing.get_context("fork").Process(target=draw)
        worker.start()
        worker.join()
    draw()
    opforge.manual_seed(0)
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    keys = ran.stdout.split()
    assert len(set(keys[:3])) == 3, ran.stderr
    assert keys[3:] == [str(of.Generator().manual_seed(0).next_key())] * 3
