"""The verifier accepts what the passes make, and refuses what they must never make."""

from dataclasses import replace
from pathlib import Path

import pytest

from opforge_codegen.ir import dtypes, graph
from opforge_codegen.ir.scalar import Function, Value
from opforge_codegen.passes.planning import analyse
from opforge_codegen.passes.verification import (
    InvalidIRError,
    verify,
    verify_function,
    verify_kernel,
)

ROOT = Path(__file__).parents[2]
SPEC = """
    format: 1
    pack: p
    ops:
      norm:
        doc: N
        kind: reduction
        args: [x]
        dtypes: [float32]
        start: 0
        element: x * x
        combine: left + right
        finish: sqrt(state / count)
        backward: none
      gate:
        doc: G
        args: [x]
        dtypes: [float64]
        kernel: log(x) if x > 1 else 0
        backward: auto
"""


@pytest.mark.parametrize(
    "spec", ["ops.yaml", "examples/example-pack.yaml", "tests/parity/ordinary.yaml"]
)
def test_every_stage_of_every_op_is_valid(spec):
    plans = analyse(ROOT / spec).ops
    assert any(plan.kernels for plan in plans)
    for plan in plans:
        verify(plan)


@pytest.fixture
def norm(write, tmp_path):
    write(SPEC)
    return analyse(tmp_path / "p.yaml").ops[0].variants["real"]


@pytest.mark.parametrize(
    ("problem", "change"),
    [
        ("a variable is no argument", lambda kernel: {"arguments": ()}),
        ("an unknown axis", lambda kernel: {"axes": ()}),
        ("a result has a reduced axis", lambda k: {"results": (*k.results, k.loads[0])}),
        ("an item out of range", lambda k: {"results": (replace(k.state[0], index=1),)}),
        ("wrong number of operands", lambda k: {"results": (replace(k.results[0], operands=()),)}),
        ("states of unequal length", lambda k: {"results": (replace(k.fold, combine=()),)}),
        ("a variable is no argument", lambda k: {"results": (replace(k.fold, start=k.fold.left),)}),
        (
            "only a formula has guards",
            lambda k: {"results": (graph.Guard(k.fold.where, k.results * 2, "within"),)},
        ),
    ],
)
def test_a_broken_kernel_is_refused(norm, problem, change):
    verify_kernel(norm)
    with pytest.raises(InvalidIRError, match=problem):
        verify_kernel(replace(norm, **change(norm)))


def test_a_broken_function_is_refused():
    x, y = (
        Value("parameter", dtypes.FLOAT32, name="x"),
        Value("parameter", dtypes.FLOAT64, name="y"),
    )
    total = Value("primitive", dtypes.FLOAT32, (x, y), "add")
    with pytest.raises(InvalidIRError, match="f mixes dtypes"):
        verify_function(Function("f", (x, y), (total,), {}))
    with pytest.raises(InvalidIRError, match="f reads a stranger"):
        verify_function(Function("f", (x,), (y,), {}))


def test_explain_lists_a_fold_with_its_axis(run, write):
    write(SPEC)
    status, text, _ = run("explain", "norm", "p.yaml", "--ir")
    assert status == 0
    assert text.split("\n\n")[0].splitlines() == [
        "kernel real(x) along n:",
        "  t = load(x, index(n))",
        "  t_2 = multiply(t, t)",
        "  t_3 = reduce n(t_2)",
        "    start:",
        "      yield 0",
        "    combine(left, right):",
        "      t_4 = add(left, right)",
        "      yield t_4",
        "  t_5 = divide(t_3[0], extent(n))",
        "  t_6 = sqrt(t_5)",
        "  return t_6",
    ]
    assert "norm_element_f32(x: float32):\n  t: float32 = prim.multiply(x, x)\n" in text


def test_explain_lists_a_derived_gradient(run, write):
    write(SPEC)
    text = run("explain", "gate", "p.yaml", "--ir")[1]
    assert "gradient x real(grad, x):\n  t = greater(x, 1)\n" in text
    assert "gate_grad_x_f64(grad: float64, x: float64):" in text
