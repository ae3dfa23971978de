"""Statements mean what they do in Python."""

import textwrap

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opforge as of
from opforge.autograd import grad

PROGRAMS = {
    "augmented": "y = z = x\ny += 2\ny *= x\ny -= z\ny /= 3\ny **= 2\nreturn y",
    "chain": """
        if x < 0:
            y = -x
        elif x < 1:
            spare = sqrt(x)
            y = spare * x
        else:
            y = log(x)
            if y > 0.5:
                y *= y
        y * x
    """,
    "final": """
        if x > 0:
            return log(x)
        else:
            return x * x
    """,
    "early": """
        if x < -1:
            return x * x
        if x > 0:
            y = log(x)
            if y > 0.5:
                return y * y
            elif y > 0:
                pass
            else:
                return sqrt(-y)
        else:
            y = sqrt(-x)
        return y * x
    """,
}
KINDS = {"kernel": "backward: auto", "composite": "kind: composite"}


def block(text):
    return "|\n" + textwrap.indent(textwrap.dedent(text).strip(), " " * 6) + "\n"


def entry(name, keys, text):
    head = f"  {name}:\n    doc: F\n    args: [x]\n    dtypes: [float64]\n"
    return f"{head}    {keys}\n    kernel: {block(text)}"


@pytest.fixture(scope="module")
def pack(build_pack):
    entries = [
        entry(f"{name}_{kind}", keys, text)
        for name, text in PROGRAMS.items()
        for kind, keys in KINDS.items()
    ]
    return build_pack("format: 1\npack: statements\nops:\n" + "".join(entries), no_c=True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_values_and_slopes_are_pythons(pack, name, kind):
    *lines, last = textwrap.dedent(PROGRAMS[name]).strip().splitlines()
    lines.append(last if "return" in last else f"return {last}")
    names = {"log": np.log, "sqrt": np.sqrt}
    exec("def f(x):\n" + textwrap.indent("\n".join(lines), " "), names)
    python, points = np.vectorize(names["f"]), np.array([-2, -0.5, 0.3, 1.2, 3])
    x = of.asarray(points, requires_grad=True)
    value = getattr(pack, f"{name}_{kind}")(x)
    assert_allclose(value.detach(), python(points), 1e-14)
    slope = (python(points + 1e-6) - python(points - 1e-6)) / 2e-6
    assert_allclose(grad(value.sum(), x)[0], slope, 1e-6, 1e-8)


@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        ("if x > 0:\n    y = x\nreturn y", "12:14", "only one branch of the 'if' on line 10"),
        ("if x > 0:\n    e = x\nreturn e", "12:14", "only one branch"),
        ("y = x\nif x > 0:\n    y = x, x\nreturn y", "13:14", "tuples of the same length"),
        ("if x > 0:\n    return x", "10:7", "no value is given"),
        ("if x:\n    return x\nreturn 1", "10:10", "must be bool"),
        ("return x\nreturn 1", "11:7", "never reached"),
        ("log(x)\nx", "10:7", "not used"),
        ("y += x\ny", "10:7", "unknown name 'y'"),
        ("import os\nx", "10:7", "the statements here are"),
    ],
)
def test_mistakes(run, write, text, place, message):
    write("format: 1\npack: p\nops:\n" + entry("f", "backward: auto", text))
    status, _, errors = run("check", "p.yaml")
    assert status == 1
    assert errors.startswith(f"p.yaml:{place}: error: "), errors
    assert message in errors
    assert "1 mistake found" in errors
