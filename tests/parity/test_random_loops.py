"""Seeded random kernels with loops and branches agree, to second order, with Python on mpmath."""

import random
import textwrap

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import opforge as of
from opforge.autograd import grad

KINDS = {"auto": "backward: auto", "composite": "kind: composite"}
VARIABLES = ("a", "b", "c")


class Writer:
    """A singular value is set anywhere, and read only where it is sound, often a step later."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loops = 0

    def kernel(self):
        start = ["a, b, c = x, 0.5, y * x", "tested = y", "root = sqrt(y)"]
        return "\n".join([*start, *self.loop(0, []), *self.block(0, []), "return a * b, c + a"])

    def value(self, counters):
        p, q = (self.random.choice([*VARIABLES, "x", "y"]) for _ in range(2))
        forms = [f"sin({p} + {q})", f"{p} * cos({q})", f"0.5 * {p} + 0.3 * {q}", f"cos({p}) - y"]
        forms += [f"(root * sin({p}) if tested > 0.1 else {q})"] * 2
        forms += [f"{p} / (2 * {i} + 1) + sin({q} * {i})" for i in counters]
        return self.random.choice(forms)

    def condition(self, counters):
        p, bound = self.random.choice(VARIABLES), self.random.choice([-0.31, 0.23, 0.61])
        return self.random.choice([f"{p} > {bound}"] * 2 + [f"{i} % 2 == 1" for i in counters])

    def block(self, depth, counters):
        return [line for _ in range(2) for line in self.statement(depth, counters)]

    def statement(self, depth, counters):
        target, draw = self.random.choice(VARIABLES), self.random.random()
        if draw < 0.2 and depth < 2:
            return self.loop(depth, counters)
        if draw < 0.4 and depth < 3:
            then, other = (indented(self.block(depth + 1, counters)) for _ in range(2))
            return [f"if {self.condition(counters)}:", *then, "else:", *other]
        if draw < 0.55:
            singular = self.random.choice(["sqrt", "log"])
            return [f"tested = {self.value(counters)}", f"root = {singular}(tested)"]
        if draw < 0.7:
            leaving = self.random.choice(["break", "continue"] * bool(counters) + ["return c, b"])
            return [f"if {self.condition(counters)}:", f"    {leaving}"]
        return [f"{target} {self.random.choice(['=', '+='])} {self.value(counters)}"]

    def loop(self, depth, counters):
        self.loops += 1
        i, inner = f"i{self.loops}", [*counters, f"i{self.loops}"]
        body = [
            *self.block(depth + 1, inner),
            f"{self.random.choice(VARIABLES)} = {self.value(inner)}",
        ]
        if self.random.random() < 0.5:
            bounds = self.random.choice(["3", "k", "k, 0, -1", "1, 2 * k, 2", *counters])
            return [f"for {i} in range({bounds}):", *indented(body)]
        start = [f"{i}, left{i} = 0, 1 + sin({self.random.choice(VARIABLES)})"]
        return [
            *start,
            f"while left{i} > 0.41:",
            *indented([f"{i} += 1", f"left{i} *= 0.6", *body]),
        ]


def indented(lines):
    return [f"    {line}" for line in lines]


def spec(name, seeds):
    head = "doc: F\nargs: [x, y]\nparams: {k: int = 3}\nresults: [p, q]\ndtypes: [float64]"
    entries = [
        f"{kind}{seed}:\n"
        + textwrap.indent(f"{head}\n{keys}\nkernel: |\n", "  ")
        + textwrap.indent(Writer(seed).kernel(), "    ")
        for seed in seeds
        for kind, keys in KINDS.items()
    ]
    return f"format: 1\npack: {name}\nops:\n" + textwrap.indent("\n".join(entries), "  ") + "\n"


def as_python(seed):
    names = {name: getattr(mpmath, name) for name in ("log", "sqrt", "sin", "cos")}
    exec("def f(x, y, k=3):\n" + textwrap.indent(Writer(seed).kernel(), " "), names)
    return names["f"]


def check_to_second_order(op, seed, device="cpu", count=6):
    points, exact = np.random.default_rng(seed).uniform(-1, 2, (2, count)), as_python(seed)
    result = seed % 2  # the other is unused

    def true(*orders):
        def function(*point):
            return exact(*point)[result]

        with mpmath.workdps(30):
            return [float(mpmath.diff(function, point, orders)) for point in points.T.tolist()]

    x, y = (of.asarray(row, requires_grad=True, device=device) for row in points)
    results = op(x, y)
    value = results[result] + 0 * x * y
    assert_allclose(value.detach(), true(0, 0), 1e-9, 1e-12)
    first = [true(1, 0), true(0, 1)]
    assert_allclose(grad(value.sum(), (x, y), retain_graph=True), first, 1e-9, 1e-12)
    both_used = (value + 0 * results[1 - result]).sum()  # which runs the fused loops
    assert_allclose(grad(both_used, (x, y), retain_graph=True), first, 1e-9, 1e-12)
    (slope,) = grad(value.sum(), x, create_graph=True)
    assert_allclose(slope.detach(), first[0], 1e-9, 1e-12)
    assert_allclose(grad((slope + 0 * x * y).sum(), (x, y)), [true(2, 0), true(1, 1)], 1e-8, 1e-11)


FEW, MANY, COMPILED = range(1), range(1, 27), (0, 1, 2)


@pytest.fixture(scope="module")
def few(build_pack):
    return build_pack(spec("few_random_loops", FEW), no_c=True)


@pytest.fixture(scope="module")
def many(build_pack):
    return build_pack(spec("many_random_loops", MANY), no_c=True)


@pytest.fixture(scope="module")
def compiled(build_pack):
    return build_pack(spec("compiled_random_loops", COMPILED))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", FEW)
def test_in_python(few, kind, seed):
    check_to_second_order(getattr(few, f"{kind}{seed}"), seed)


@pytest.mark.harness
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", MANY)
def test_more_in_python(many, kind, seed):
    check_to_second_order(getattr(many, f"{kind}{seed}"), seed)


@pytest.mark.harness
@pytest.mark.parametrize("seed", COMPILED)
def test_in_c(compiled, seed):
    """On more than a group of elements."""
    check_to_second_order(getattr(compiled, f"auto{seed}"), seed, count=37)
