"""A pack's ops with lists, optional and integer arguments, a length, or a namespace."""

import textwrap

import numpy as np
import pytest

import opforge as of
from opforge_codegen.build.testing import run_tests

SPEC = textwrap.dedent("""\
    format: 1
    pack: variadic_ops
    ops:
      joined_norm:
        doc: The norm of all the parts, and of an offset if there is one.
        kind: composite
        args: [parts: list, offset: optional]
        dtypes: [float32, float64]
        out: true
        kernel: sqrt(sum(square(concat((parts, offset), None))))
      powers:
        doc: The first powers of x.
        namespace: series
        kind: composite
        args: [x]
        params: {count: int = 2}
        dtypes: float64
        length: count
        kernel: x * x ** position
      interleaved:
        doc: The vectors as columns.
        kind: external
        args: [tup: list]
        dtypes: float64
        function: numpy.column_stack
        shape: (tup.shape[0][0], tup.size)
        backward:
          tup: grad[:, position]
        cases: [{tup: [[3], [3]]}]
    """)


def test_they_are_called_as_declared(build_pack):
    pack = build_pack(SPEC)
    assert pack.joined_norm([[1.0, 2], np.float32(2)], 4).item() == 5
    assert [power.item() for power in pack.series.powers(2.0, 3)] == [2, 4, 8]
    assert not hasattr(pack, "powers")
    assert of.supported_dtypes("variadic_ops.series.powers") == (of.float64,)


@pytest.mark.parametrize(("formula", "status"), [("position", 0), ("1 - position", 1)])
def test_their_generated_tests_can_tell(formula, status, tmp_path):
    (tmp_path / "p.yaml").write_text(SPEC.replace("grad[:, position]", f"grad[:, {formula}]"))
    assert run_tests(tmp_path / "p.yaml", ["interleaved"] * status, no_c=True) == status


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("kind: composite\n    args: [parts", "args: [parts", "'list' arguments are for the kinds"),
        ("sum(square(concat((parts, offset), None)))", "parts", "must be a tensor or number"),
        ("length: count", "length: x", "length must be a Python value"),
        ("length: count", "length: count\n    out: true", "an op with a length has no out="),
        ("count: int = 2", "position: int = 2", "'position' is already the place in a list"),
        ("[{tup: [[3], [3]]}]", "[{tup: [3]}]", "such as [[2, 3], [2, 3]]"),
        ("namespace: series", "namespace: tests", "every pack has a 'tests'"),
        ("count: int = 2", 'count: "one_of(a, b) = c"', "c is no default"),
    ],
)
def test_mistakes(old, new, message, write, run):
    write(SPEC.replace(old, new))
    status, _, errors = run("check", "p.yaml")
    assert status == 1 and message in errors
