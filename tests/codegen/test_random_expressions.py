"""Random expressions: the compiled C, the Python kernels and mpmath agree.

The expected values come from the trees here, so they owe nothing to the generator's parser.
"""

import functools
import operator
from dataclasses import dataclass

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opforge as of

POINTS = 37
ROUNDINGS = 8  # of each operation, in units of eps


@dataclass(frozen=True)
class Tree:
    form: str
    operands: tuple["Tree", ...] = ()

    def __str__(self):
        return self.form.format(*self.operands)


@dataclass(frozen=True)
class Family:
    forms: dict
    constants: list[str]
    keys: str  # the dtypes, and what else the entries need
    count: int


REAL_FORMS = {
    "({} + {})": operator.add,
    "({} - {})": operator.sub,
    "({} * {})": operator.mul,
    "(-{})": operator.neg,
    "({} ** 2)": lambda a: a**2,
    "(-{} ** 2)": lambda a: -(a**2),
    "({} - {} * {})": lambda a, b, c: a - b * c,
    "({} - {} - {})": lambda a, b, c: a - b - c,
    "({} / (1 + abs({})))": lambda a, b: a / (1 + abs(b)),
    "sqrt(abs({}))": lambda a: mpmath.sqrt(abs(a)),
    "log1p(abs({}))": lambda a: mpmath.log1p(abs(a)),
    "exp(-abs({}))": lambda a: mpmath.exp(-abs(a)),
    "sin({})": mpmath.sin,
    "tanh({})": mpmath.tanh,
    "hypot({}, {})": mpmath.hypot,
    "maximum({}, {})": max,
    "({} if x < y else {})": None,
    "({} if x > 0 and not -1 <= y < 1 else {})": None,
}
COMPLEX_FORMS = {
    **{form: REAL_FORMS[form] for form in list(REAL_FORMS)[:9]},
    "conj({})": mpmath.conj,
    "({} / (0.3 + conj({})))": lambda a, b: a / (0.3 + mpmath.conj(b)),
}
CONDITIONS = {
    "({} if x < y else {})": lambda x, y: x < y,
    "({} if x > 0 and not -1 <= y < 1 else {})": lambda x, y: x > 0 and not -1 <= y < 1,
}
INTEGER_FORMS = {
    "({} + {})": operator.add,
    "({} - {})": operator.sub,
    "({} * {})": operator.mul,
    "({} // {})": lambda a, b: a // b if b else 0,
    "({} % {})": lambda a, b: a % b if b else 0,
    "({} & {} | {})": lambda a, b, c: a & b | c,
    "({} ^ {})": operator.xor,
    "({} << {})": lambda a, b: a << b if 0 <= b < 64 else 0,
    "({} >> {})": lambda a, b: a >> (b if 0 <= b < 64 else 64),
    "(~{})": operator.invert,
    "(-{})": operator.neg,
    "abs({})": abs,
    "minimum({}, {})": min,
    "({} if {} <= {} else {})": lambda a, b, c, d: a if b <= c else d,
}


FAMILIES = {
    "real": Family(
        REAL_FORMS, ["2", "0.375", "1e-3", "pi"], "[float32, float64], backward: none", 20
    ),
    "complex": Family(COMPLEX_FORMS, ["2", "0.375"], "[float64], complex: true, backward: none", 8),
    "integer": Family(INTEGER_FORMS, ["1", "7", "100"], "[int8, uint16, int64]", 16),
}


def grow(family, depth, random):
    if not depth:
        return Tree(random.choice("xy"))
    form = random.choice(list(family.forms))
    depths = [depth - 1, *(random.randrange(depth) for _ in range(form.count("{}") - 1))]
    operands = [grow(family, each, random) for each in depths]
    # An operation on constants alone would have a dtype of its own.
    if (
        len(operands) == 2
        and form not in CONDITIONS
        and "({})" not in form
        and random.random() < 0.25
    ):
        operands[1] = Tree(random.choice(family.constants))
        random.shuffle(operands)
    return Tree(form, tuple(operands))


@functools.cache
def trees_of(name):
    """Drawn ahead of the tests, as one pack of many ops compiles far sooner than many packs."""
    family, found = FAMILIES[name], []

    @settings(max_examples=family.count, derandomize=True, database=None, deadline=None)
    @given(st.randoms(use_true_random=True))  # Hypothesis's own choices make near-duplicates
    def keep(random):
        found.append(grow(family, 3, random))

    keep()
    return found


@pytest.fixture(scope="module")
def pack(build_pack):
    lines = ["format: 1", "pack: random_expressions", "ops:"]
    for name, family in FAMILIES.items():
        # Several results to an op, since much of the compiler's time is for each file.
        for first in range(0, family.count, 4):
            kernel = ", ".join(map(str, trees_of(name)[first : first + 4]))
            entry = f"doc: Random., args: [x, y], results: [a, b, c, d], dtypes: {family.keys}"
            lines.append(f'  {name}{first // 4}: {{{entry}, kernel: "({kernel})"}}')
    return build_pack("\n".join(lines))


def inexact_value(tree, x, y, eps):
    """The exact value, and a bound on how far rounding each operation may move it."""
    if not tree.operands:
        value = {"x": x, "y": y, "pi": +mpmath.pi}.get(tree.form)
        value = mpmath.mpmathify(tree.form if value is None else value)
        return value, 0 if tree.form in "xy" else eps * value
    if tree.form in CONDITIONS:
        return inexact_value(tree.operands[not CONDITIONS[tree.form](x, y)], x, y, eps)
    function = (REAL_FORMS | COMPLEX_FORMS)[tree.form]
    values, errors = zip(*(inexact_value(each, x, y, eps) for each in tree.operands), strict=True)
    value, spread = function(*values), 0
    for i, error in enumerate(errors):
        moved = (function(*values[:i], values[i] + e, *values[i + 1 :]) for e in (error, -error))
        spread += max(abs(other - value) for other in moved)
    # A form of three operands rounds in between, where it may be as large as this.
    within = abs(values[0]) * (len(values) == 3)
    return value, 2 * spread + ROUNDINGS * eps * (abs(value) + within)


def integer_value(tree, x, y, limits):
    if not tree.operands:
        return {"x": x, "y": y}[tree.form] if tree.form in "xy" else int(tree.form)
    value = INTEGER_FORMS[tree.form](*(integer_value(t, x, y, limits) for t in tree.operands))
    return (value - limits.min) % 2**limits.bits + limits.min


def on_each_device(pack, family, number, x, y):
    op = getattr(pack, f"{family}{number // 4}")
    for device in ("cpu", "numpy"):
        result = op(of.asarray(x, device=device), y)[number % 4]
        assert result.dtype == x.dtype
        yield device, result.tolist()


@pytest.mark.parametrize(("family", "dtype"), [("real", "f4"), ("real", "f8"), ("complex", "c16")])
def test_inexact(pack, family, dtype):
    eps, tiny, tight = float(np.finfo(dtype).eps), float(np.finfo(dtype).tiny), []
    for number, tree in enumerate(trees_of(family)):
        real, imaginary = np.random.default_rng(number).normal(0, 1.5, (2, 2, POINTS))
        x, y = (real if family == "real" else real + 1j * imaginary).astype(dtype)
        x[:3], y[:3] = (0, 1, -1), (0, 1, 1)
        points = list(zip(x.tolist(), y.tolist(), strict=True))
        with mpmath.workprec(200):
            expected = [inexact_value(tree, *point, eps) for point in points]
        tight += [error < 1e3 * eps * max(1, abs(value)) for value, error in expected]
        for device, results in on_each_device(pack, family, number, x, y):
            for point, result, (value, error) in zip(points, results, expected, strict=True):
                assert abs(result - value) <= error + tiny, f"{tree} at {point} on {device}"
    assert np.mean(tight) > 0.5, "the bounds say too little"


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64])
def test_integer(pack, dtype):
    limits = np.iinfo(dtype)
    ends = [limits.min, limits.max, limits.max // 3, 0, 1, 2, 5, max(-1, limits.min), limits.bits]
    x, y = (grid.ravel() for grid in np.meshgrid(*[np.array(ends, dtype)] * 2))
    points = list(zip(x.tolist(), y.tolist(), strict=True))
    for number, tree in enumerate(trees_of("integer")):
        expected = [integer_value(tree, *point, limits) for point in points]
        for device, results in on_each_device(pack, "integer", number, x, y):
            assert results == expected, f"{tree} on {device}"
