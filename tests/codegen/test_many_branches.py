"""Branches in a row cost lines in proportion, and one not taken still adds nothing."""

import random

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import opforge as of
from opforge.autograd import grad

STEP = "y = y * y + x if y < 1 else sin(y) * x"
CHAINS = {
    "auto": ("backward: auto", "y = x; {} y", STEP),
    "composite": ("kind: composite", "y = x; {} y", STEP),
    "shared": (
        "backward: auto",
        "y = x; {} y",
        "t = log(y); y = t if y > 2 else t * x if x > 0 else y",
    ),
    "two results": (
        "backward: auto, results: [a, b]",
        "y, z = x, 2 * x; {} y, z",
        "y, z = (sin(z), y * x) if y < z else (y * y, z + x)",
    ),
    "on shapes": ("kind: composite", "y = x; {} y", "y = -y if x.ndim == NUMBER else sin(y)"),
    "on shapes, sometimes unused": (
        "kind: composite",
        "y = x; {} y",
        "y = -y if x.ndim == NUMBER else sin(y) if x.size > NUMBER else x",
    ),
    "on shapes and values": (
        "kind: composite",
        "y = x; {} y",
        "y = -y if x.ndim == NUMBER else sin(y); y = log(y) if y > 1 else y * x",
    ),
}


def entry(name, keys, kernel):
    return f"  {name}: {{doc: F, dtypes: [float64], {keys}, kernel: '{kernel}'}}\n"


def chain(kind, count):
    keys, frame, step = CHAINS[kind]
    steps = "".join(step.replace("NUMBER", str(n)) + "; " for n in range(count))
    return f"args: [x], {keys}", frame.format(steps)


@pytest.mark.parametrize("kind", CHAINS)
def test_lines_grow_linearly(run, write, snapshot, tmp_path, kind):
    def lines(count):
        write("format: 1\npack: p\nops:\n" + entry("f", *chain(kind, count)))
        assert run("generate", "p.yaml", "-o", f"out{count}")[::2] == (0, "")
        files = snapshot(tmp_path / f"out{count}")
        return sum(text.count(b"\n") for name, text in files.items() if "__pycache__" not in name)

    few, more, most = map(lines, (4, 22, 40))
    assert most <= 12 * few
    assert most - more <= 1.2 * (more - few)


def random_kernel(seed):
    """Each singular call stands in a local, and is used only where it is sound."""
    generator, names, lines = random.Random(seed), ["x", "y"], []
    for number in range(7):
        a, b, c, d = (generator.choice(names[-4:]) for _ in range(4))
        singular = generator.choice(["log({})", "sqrt({})", "sqrt({0}) * log({0})"]).format(a)
        lines.append(f"s{number} = {singular}")
        choices = [
            f"s{number} * {b} if {a} > 0.1 else sin({c})",
            f"(s{number} if {b} > {c} + 0.1 else s{number} * {d}) if {a} > 0.1 else {b} * {c}",
            f"s{number} if {a} > 0.5 else {c} if {a} < 0.1 else s{number} if {b} > 0.2 else {d}",
            f"(s{number} if {a} > 0.7 else {b}) * (s{number} if {a} > 0.2 and {c} < 0.9 else x)",
        ]
        lines.append(f"v{number} = {generator.choice(choices)}")
        names.append(f"v{number}")
    return "; ".join([*lines, "v6 + v4, v5 * y"])


SEEDS = range(8)
KINDS = {"auto": "backward: auto", "composite": "kind: composite"}
ON_SHAPES = [kind for kind in CHAINS if kind.startswith("on shapes")]


@pytest.fixture(scope="module")
def pack(build_pack):
    entries = [
        entry(f"{kind}{seed}", f"args: [x, y], results: [a, b], {keys}", random_kernel(seed))
        for seed in SEEDS
        for kind, keys in KINDS.items()
    ]
    entries += [entry(f"chain{n}", *chain(kind, 40)) for n, kind in enumerate(ON_SHAPES)]
    return build_pack("format: 1\npack: many_branches\nops:\n" + "".join(entries), no_c=True)


def as_python(kernel, library):
    *statements, value = kernel.split("; ")
    code = compile("\n".join([*statements, f"value = {value}"]), "kernel", "exec")

    def function(x, y=None):
        names = {name: getattr(library, name) for name in ("log", "sqrt", "sin", "cos")}
        exec(code, names, local := {"x": x, "y": y})
        return local["value"]

    return function


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", SEEDS)
def test_random_branches_to_second_order(pack, kind, seed):
    points = np.random.default_rng(seed).uniform(-1, 2, (2, 12))
    points[0, :2] = points[1, 1:3] = 0  # where the logarithm's derivative is infinite
    exact = as_python(random_kernel(seed), mpmath)
    for result in range(2):  # the other is unused

        def true(orders, result=result):
            def function(*point):
                return exact(*point)[result]

            with mpmath.workdps(30):
                return [float(mpmath.diff(function, point, orders)) for point in points.T.tolist()]

        x, y = (of.asarray(row, requires_grad=True) for row in points)
        value = getattr(pack, f"{kind}{seed}")(x, y)[result] + 0 * x * y
        first = true((1, 0))
        assert_allclose(grad(value.sum(), x, retain_graph=True)[0], first, 1e-9, 1e-12)
        (slope,) = grad(value.sum(), x, create_graph=True)
        assert_allclose(slope.detach(), first, 1e-9, 1e-12)
        bends = grad((slope + 0 * x).sum(), (x, y))
        assert_allclose(bends, [true((2, 0)), true((1, 1))], 1e-9, 1e-12)


@pytest.mark.parametrize("number", range(len(ON_SHAPES)))
@pytest.mark.parametrize("shape", [(), (1,), (1, 1, 1), (7,), (5, 9)])
def test_choices_on_shapes(pack, number, shape):
    class Number(float):
        ndim, size = len(shape), int(np.prod(shape))

    expected = as_python(chain(ON_SHAPES[number], 40)[1], np)(Number(1.5))
    assert_allclose(getattr(pack, f"chain{number}")(np.full(shape, 1.5)), expected, 1e-12)
