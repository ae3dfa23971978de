"""The C math primitives against MPFR and C99, on each instruction set that this CPU runs."""

import ctypes
import ctypes.util
import functools
import hashlib
import itertools
import operator
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import gmpy2
import mpmath
import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__ as cpu_features

ROOT = Path(__file__).resolve().parents[2]
SHIM = Path(__file__).with_name("shim.c")
SHIMS = ROOT / "build/test-shims"
FLAGS = [
    *("-std=c11", "-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"),
    *("-Wall", "-Wextra", "-Werror", "-fPIC", "-shared"),
    f"-I{ROOT / 'codegen/opforge_codegen/include'}",
]
TARGETS = {"baseline": []}
if platform.machine() == "x86_64":
    if all(cpu_features[name] for name in ("AVX2", "FMA3", "F16C")):
        TARGETS["avx2"] = ["-march=x86-64-v3"]
    if all(cpu_features[f"AVX512{name}"] for name in ("F", "BW", "CD", "DQ", "VL")):
        TARGETS["avx512"] = ["-march=x86-64-v4", "-mprefer-vector-width=512"]
BEST_TARGET = list(TARGETS.values())[-1]
BUILDS = {name: ["cc", *flags] for name, flags in TARGETS.items()}
BUILDS["ubsan"] = ["cc", *BEST_TARGET, "-O1", "-fsanitize=undefined,float-cast-overflow"]
if shutil.which("clang"):
    BUILDS["clang"] = ["clang", *BEST_TARGET]

LOGS = ["log", "log2", "log10", "log1p"]
ARRAY_LOGS = [f"{name}_array" for name in LOGS]
INVERSES = ["asin", "acos", "atan", "asinh", "acosh", "atanh"]
ULP = {
    **dict.fromkeys([*LOGS, *ARRAY_LOGS, "exp", "exp2", "expm1", "hypot"], 1),
    **dict.fromkeys([*INVERSES, "sinh", "cosh", "tanh"], 2),
    **dict.fromkeys(["pow_slow", "sin_slow", "cos_slow", "tan_slow"], 1.5),
    "atan2": 1.2,
}
BINARY = {"hypot", "atan2", "pow"}
COUNT = 1500  # Inputs drawn from each family of hard cases.


class Shim:
    """Calls a primitive on arrays."""

    def __init__(self, path):
        self.library = ctypes.CDLL(str(path))

    def __call__(self, name, *operands, out=None):
        operands = [np.ascontiguousarray(operand) for operand in operands]
        out = np.empty_like(operands[0]) if out is None else out
        addresses = [operand.ctypes.data for operand in operands] + [None] * (3 - len(operands))
        loop = getattr(self.library, f"{name}_f{8 * out.itemsize}")
        loop.argtypes = [ctypes.c_ssize_t] + [ctypes.c_void_p] * 4
        loop(out.size, *addresses, out.ctypes.data)
        return out


@functools.cache
def shim(name):
    """Kept from run to run, under a digest of all that it is made of."""
    compiler, *flags = BUILDS[name]
    command = [compiler, *FLAGS, *flags, SHIM, "-lm"]
    answers = (subprocess.check_output([*command, option]) for option in ("--version", "-E"))
    digest = hashlib.sha256(repr(command).encode() + b"".join(answers)).hexdigest()
    if not (path := SHIMS / f"{digest[:16]}.so").exists():
        SHIMS.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        subprocess.run([*command, "-o", partial], check=True)
        partial.replace(path)
    return Shim(path)


@pytest.fixture(params=BUILDS)
def call(request, capfd):
    with np.errstate(all="ignore"):
        yield shim(request.param)
    assert "runtime error" not in capfd.readouterr().err


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


def function_of(name):
    return name.removesuffix("_array").removesuffix("_slow")


def assert_same(actual, expected):
    """Equal down to the sign of zero, with any NaN as good as another."""
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def special_values(dtype):
    info = np.finfo(dtype)
    whole = 1 / info.eps
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5 - info.epsneg / 2, 0.5, 1 - info.epsneg]
    sizes += [1, 1 + info.eps, 1.5, 2, 2.5, 3, 1000, whole - 0.5, whole + 1, 2 * whole, info.max]
    sizes = np.array([*sizes, np.inf, np.nan], dtype)
    return np.concatenate([sizes, -sizes])


def special_operands(dtype, arity):
    return list(np.array(list(itertools.product(special_values(dtype), repeat=arity))).T)


class Draw:
    """Seeded families of inputs."""

    def __init__(self, dtype):
        self.dtype, self.info, self.random = dtype, np.finfo(dtype), np.random.default_rng(0)

    def uniform(self, low, high):
        return self.random.uniform(low, high, COUNT)

    def signed(self, values):
        return values * self.random.choice([-1, 1], COUNT)

    def octaves(self, low, high):
        return np.ldexp(self.uniform(1, 2), self.random.integers(low, high, COUNT))

    def any_size(self):
        return self.octaves(self.info.minexp - self.info.nmant, self.info.maxexp)

    def subnormal(self):
        return self.octaves(self.info.minexp - self.info.nmant, self.info.minexp + 2)

    def small(self):
        return self.signed(self.octaves(-self.info.nmant - 4, -1))

    def exp_range(self):
        return np.log(self.any_size()) + self.uniform(-1, 1)

    def near_quarter_turns(self):
        """The floats closest to multiples of pi/2: its convergents, at each spacing of floats."""
        found = []
        with mpmath.workprec(300):
            for exponent in range(-self.info.nmant, 4):
                rest, previous, numerator = mpmath.ldexp(mpmath.pi / 2, -exponent), 0, 1
                while numerator < 2 ** (self.info.nmant + 1):
                    found.append(np.ldexp(float(numerator), exponent))
                    previous, numerator = numerator, int(rest) * numerator + previous
                    rest = 1 / mpmath.frac(rest)
        return np.array(found)

    def huge_near_quarter_turns(self):
        """The same where floats are further apart than a turn: the last few, at each spacing."""
        found = []
        with mpmath.workprec(self.info.maxexp + 300):
            for exponent in range(self.info.maxexp - self.info.nmant):
                rest, previous, multiples = mpmath.ldexp(2 / mpmath.pi, exponent), 0, [1]
                while multiples[-1] < 2 ** (self.info.nmant + 1):
                    rest = 1 / mpmath.frac(rest)
                    multiples.append(int(rest) * multiples[-1] + previous)
                    previous = multiples[-2]
                found += [np.ldexp(float(multiple), exponent) for multiple in multiples[-3:-1]]
        return np.array(found)


def hard_unary(function, draw):
    if function in ("log", "log2", "log10"):
        return [draw.any_size(), draw.subnormal(), draw.uniform(0.3, 3.1), 1 + draw.small()]
    if function == "log1p":
        sizes = [draw.any_size(), draw.octaves(0, 60), -draw.subnormal(), draw.small()]
        return [*sizes, draw.uniform(-1, 3), abs(draw.small()) - 1]
    if function in INVERSES:
        sizes = [draw.signed(draw.any_size()), draw.octaves(0, 70), draw.signed(1 + draw.small())]
        return [*sizes, draw.small(), draw.uniform(-1, 1), draw.uniform(1, 3)]
    if function == "exp2":
        return [draw.exp_range() / np.log(2), draw.small(), draw.uniform(-3, 3)]
    if function in ("exp", "expm1", "sinh", "cosh", "tanh"):
        ends = np.log([float(draw.info.max), float(draw.info.tiny)])
        ends = [*ends, np.log(float(draw.info.smallest_subnormal)) - 0.7]
        edges = [end + draw.uniform(-1, 1) for end in ends]
        sizes = [draw.exp_range(), draw.small(), draw.signed(draw.any_size())]
        return [*edges, *sizes, draw.uniform(-1.1, 1.1), draw.uniform(-50, 50)]
    turns = [draw.near_quarter_turns(), np.rint(draw.octaves(0, 40)) * np.pi / 2]
    turns.append(draw.huge_near_quarter_turns())
    sizes = [draw.signed(draw.octaves(0, 42)), draw.signed(draw.any_size())]
    return [*turns, *sizes, draw.uniform(-7, 7)]


def hard_binary(function, draw):
    if function == "pow":
        bases = [draw.any_size(), draw.uniform(0.5, 2), draw.uniform(1.38, 1.45), 1 + draw.small()]
        pairs = [(x, draw.exp_range() / np.log(x.astype(draw.dtype))) for x in bases]
        return [*pairs, (-draw.uniform(0, 9), np.rint(draw.uniform(-40, 40)))]
    pairs = [(draw.any_size(), draw.any_size()), (draw.subnormal(), draw.subnormal())]
    pairs += [(x, x * draw.uniform(0, 1)) for x in (draw.any_size(), draw.uniform(1, 2))]
    pairs += [(x * draw.subnormal(), x) for x in (draw.octaves(0, 100), draw.uniform(0, 2))]
    pairs += [(draw.info.max * draw.uniform(0, 1), draw.info.max * draw.uniform(0, 1))]
    return [(draw.signed(a), draw.signed(b)) for a, b in pairs]


@functools.cache
def hard_operands(function, dtype):
    if function in BINARY:
        columns = zip(*hard_binary(function, Draw(dtype)), strict=True)
    else:
        columns = [hard_unary(function, Draw(dtype))]
    drawn = [np.concatenate(column).astype(dtype) for column in columns]
    special = special_operands(dtype, len(drawn))
    return [np.concatenate(pair) for pair in zip(drawn, special, strict=True)]


def numpy_result(function, operands):
    ufunc = getattr(np, {"atan2": "arctan2", "pow": "power"}.get(function, function))
    return ufunc(*(operand.astype(np.longdouble) for operand in operands))


@functools.cache
def reference(function, dtype):
    """Each true value as a rounded one, an offset in ulps and that ulp.

    C99's special cases come from libm, with an ulp of 0.
    """
    operands, info = hard_operands(function, dtype), np.finfo(dtype)
    exact = operator.pow if function == "pow" else getattr(gmpy2, function)
    rounded = numpy_result(function, operands).astype(dtype)
    offset, ulp = np.zeros(rounded.size), np.zeros(rounded.size)
    ordinary = np.all([np.isfinite(x) & (x != 0) for x in (*operands, rounded)], axis=0)
    with gmpy2.context(precision=120):
        values = list(map(exact, *(map(gmpy2.mpfr, x[ordinary].tolist()) for x in operands)))
        exponents = np.array([gmpy2.get_exp(value) - 1 for value in values], np.intc)
        ulp[ordinary] = np.ldexp(1.0, np.maximum(exponents, info.minexp) - info.nmant)
        points = zip(values, rounded[ordinary].tolist(), ulp[ordinary].tolist(), strict=True)
        offset[ordinary] = [float((value - nearest) / step) for value, nearest, step in points]
    return rounded, offset, ulp


@pytest.mark.parametrize("name", ULP)
def test_accuracy_and_special_values(call, name, dtype):
    operands = hard_operands(function_of(name), dtype)
    rounded, offset, ulp = reference(function_of(name), dtype)
    actual, special = call(name, *operands), ulp == 0
    assert_same(actual[special], rounded[special])
    error = np.where(special, 0, abs((actual.astype(float) - rounded) / ulp - offset))
    worst = np.argmax(error)
    assert error[worst] < ULP[name], [float(operand[worst]).hex() for operand in operands]
    assert np.count_nonzero(ulp) > 2 * COUNT


@pytest.mark.parametrize("name", [*ULP, "sin", "cos", "tan"])
def test_position_does_not_matter(call, name, dtype):
    operands = [x[::37] for x in hard_operands(function_of(name), dtype)]
    expected = call(name, *operands)
    alone = [call(name, *(x[i : i + 1] for x in operands)) for i in range(expected.size)]
    assert_same(np.concatenate(alone), expected)


@pytest.mark.parametrize("name", [name for name in ULP if name not in ARRAY_LOGS])
def test_target_does_not_matter(call, name, dtype):
    operands = hard_operands(function_of(name), dtype)
    assert_same(call(name, *operands), shim("baseline")(name, *operands))


@pytest.mark.parametrize("name", ARRAY_LOGS)
def test_arrays_work_in_place_and_stay_in_bounds(call, name, dtype):
    x = np.linspace(2, 9, 128, dtype=dtype)
    whole = call(name, x)
    for start, size in itertools.product(range(16), [0, 1, 7, 8, 15, 16, 17, 33, 65, 100]):
        buffer, expected, part = x.copy(), x.copy(), slice(start, start + size)
        call(name, buffer[part], out=buffer[part])
        expected[part] = whole[part]
        assert buffer.tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_fast_angles_match_slow_ones_unless_rare(call, name, dtype):
    (x,) = hard_operands(name, dtype)
    rare = call("is_rare_angle", x) == 1
    assert_same(call(name, x)[~rare], call(f"{name}_slow", x)[~rare])
    limit = 2**20 if dtype is np.float32 else 2**40
    np.testing.assert_array_equal(rare, np.isfinite(x) & (abs(x) > limit))


@pytest.mark.parametrize("variant", ["", "_array"])
def test_exact_logarithms(call, variant, dtype):
    info = np.finfo(dtype)
    k = np.arange(info.minexp - info.nmant, info.maxexp)
    assert_same(call(f"log2{variant}", np.ldexp(dtype(1), k)), k.astype(dtype))
    k = range(11 if dtype is np.float32 else 23)
    assert_same(call(f"log10{variant}", np.array([10**i for i in k], dtype)), np.array(k, dtype))


def test_fmod_is_exact(call, dtype):
    draw = Draw(dtype)
    y = draw.octaves(-40, 40).astype(dtype)
    multiples = (y * np.rint(draw.octaves(0, draw.info.nmant + 2))).astype(dtype)
    near = [np.nextafter(multiples, dtype(toward)) for toward in (0, np.inf)]
    for a, b in [*((x, y) for x in (multiples, *near)), hard_operands("hypot", dtype)]:
        assert_same(call("fmod_slow", a, b), np.fmod(a, b))
        fast = abs(a) <= abs(b) / draw.info.eps
        assert_same(call("fmod", a, b)[fast], np.fmod(a, b)[fast])


def test_fast_powers_match_slow_ones_unless_rare(call, dtype):
    x, y = hard_operands("pow", dtype)
    usual = call("is_rare_power", x, y) == 0
    assert_same(call("pow", x, y)[usual], call("pow_slow", x, y)[usual])
    assert usual[(x == 0) & (y == 2)].all() and usual[(x < 0) & (y == 3)].mean() > 0.5


def test_exact_powers(call, dtype):
    cases = itertools.product(range(-100, 101), range(54))
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    x, y, power = np.array([(x, y, x**y) for x, y in cases if abs(x**y) <= limit], dtype).T
    assert_same(call("pow_slow", x, y), power)
    (x,) = hard_operands("log", dtype)
    assert_same(call("pow_slow", x, np.ones_like(x)), x)
    roots = np.arange(4096, dtype=dtype)
    assert_same(call("pow_slow", roots**2, np.full_like(roots, 0.5)), roots)


@pytest.mark.parametrize("name", ["abs", "signbit", "sqrt", "floor", "ceil", "trunc", "rint"])
def test_exact_unary(call, name, dtype):
    (x,) = hard_operands("exp", dtype)
    assert_same(call(name, x), getattr(np, name)(x).astype(dtype))


def test_select_and_copysign(call, dtype):
    a, b, c = special_operands(dtype, 3)
    assert_same(call("select", a, b, c), np.where(a > 0, b, c))
    assert_same(call("copysign", a, b), np.copysign(a, b))


def test_fma_is_fused(call, dtype):
    step = np.arange(1, 100, dtype=dtype) * np.finfo(dtype).eps
    assert_same(call("fma", 1 + step, 1 - step, -np.ones_like(step)), -step * step)


def test_exponent(call, dtype):
    (x,) = hard_operands("log1p", dtype)
    expected = np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, 0)
    assert_same(call("exponent", x), expected.astype(dtype))


def test_powers_of_two_are_exact(call, dtype):
    k = np.arange(-2000, 2000, dtype=np.intc)
    powers = np.ldexp(dtype(1), k)
    assert_same(call("exp2", k.astype(dtype)), powers)
    assert_same(call("power_of_two", k.astype(dtype)), powers * (powers >= np.finfo(dtype).tiny))


@pytest.mark.parametrize("name", ["exp", "exp2"])
def test_a_vanishing_exponential_raises_a_flag(call, name, dtype):
    """By which a reduction knows that its `quick` stages left the range."""
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    out_of_range = 0x18 if platform.machine() == "x86_64" else 0x0C  # FE_OVERFLOW | FE_UNDERFLOW
    for value, is_raised in [(-3, False), (-5000, True)]:
        x = np.full(64, value, dtype)
        libm.feclearexcept(out_of_range)
        call(name, x)
        assert bool(libm.fetestexcept(out_of_range)) == is_raised


def test_scale_rounds_once(call, dtype):
    (x,) = hard_operands("log1p", dtype)
    draw = Draw(dtype)
    wild = np.array([0, 5000, -5000, 1e30, -1e30, np.inf, -np.inf])
    targets = [np.resize(np.frexp(y)[1], x.size) for y in (draw.subnormal(), draw.any_size())]
    for k in [*(target - np.frexp(x)[1] for target in targets), np.resize(wild, x.size)]:
        expected = np.ldexp(x, np.clip(k, -5000, 5000).astype(np.intc))
        assert_same(call("scale", x, k.astype(dtype)), expected)


def test_coefficients_are_up_to_date():
    subprocess.run([sys.executable, ROOT / "tools/fit_coefficients.py", "--check"], check=True)
