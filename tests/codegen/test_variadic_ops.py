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
      weighted:
        doc: The product of the factors, and of a weight if there is one.
        kind: external
        args: [factors: list, weight: optional]
        dtypes: float64
        function: tests.codegen.test_variadic_ops.weighted
        shape: factors.shape[0]
        backward:
          factors: weighted((grad, factors[:position], factors[position + 1:]), weight)
          weight: weighted((grad, factors))
        cases: [{factors: [[3], [3]], weight: [3]}, {factors: [[2]]}]
      halves:
        doc: x in two parts, which the rule takes to be equal.
        kind: external
        args: [ary]
        params: {indices_or_sections: int = 2}
        dtypes: float64
        length: 2
        function: numpy.array_split
        shape: (ary.size // 2,)
        backward: none
        cases: [{ary: [4]}]
    """)


def weighted(factors, weight):
    return np.prod(factors, axis=0) * (1 if weight is None else weight)


def test_backward_sees_a_list_and_an_argument_that_was_left_out(build_pack):
    pack = build_pack(SPEC)
    x, y, weight = (of.asarray(value, requires_grad=True) for value in (2.0, 3.0, 5.0))
    for given, expected in ((weight, [15, 10, 6]), (None, [3, 2, None])):
        result = pack.weighted([x, y], given)
        found = of.autograd.grad(result, (x, y, weight), allow_unused=True)
        assert [each if each is None else each.item() for each in found] == expected


def test_an_external_function_is_held_to_its_length_and_its_shapes(build_pack):
    pack, x = build_pack(SPEC), of.arange(4.0)
    first, second = pack.halves(x)
    first += 1
    assert (first.tolist(), second.tolist(), x.tolist()) == ([1, 2], [2, 3], [0, 1, 2, 3])
    with pytest.raises(ValueError, match="halves: the function gave 4 results, not 2"):
        pack.halves(x, 4)
    with pytest.raises(RuntimeError, match=r"gave shape \(2,\), not the rule's \(1,\)"):
        pack.halves(x[:3])


def test_they_are_called_as_declared(build_pack):
    pack = build_pack(SPEC)
    assert pack.joined_norm([[1.0, 2], np.float32(2)], 4).item() == 5
    assert [power.item() for power in pack.series.powers(2.0, 3)] == [2, 4, 8]
    assert not hasattr(pack, "powers")
    assert of.supported_dtypes("variadic_ops.series.powers") == (of.float64,)


@pytest.mark.harness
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
