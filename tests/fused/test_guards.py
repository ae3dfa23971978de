"""Choices that a whole block makes: `prim.rarely`, and those on its dimensions."""

from types import SimpleNamespace

import numpy as np
import pytest
from block_cases import Case, check_to_second_order
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge_codegen.ir.graph import Call
from opforge_codegen.passes.planning import analyse

pytestmark = pytest.mark.fused

RARE = [
    Case(
        "either",
        "(n),()->()",
        "x, s",
        "sum(x * s) / sum(exp(x)) if prim.rarely(s > 0) else sum(x * x)",
    ),
    Case(
        "nested",
        "(n),()->(n)",
        "x, s",
        "inner = sum(cos(x)) if prim.rarely(x[0] > 0) else max(x); "
        "x * (sum(sin(x + inner)) if prim.rarely(s > 0) else s)",
    ),
    Case(
        "needed_anyway",
        "(n),()->(n)",
        "x, s",
        "y = exp(x) / sum(exp(x)); y + (cumulative_sum(y) if prim.rarely(s > 0) else sum(x))",
    ),
    Case(
        "indexed",
        "(n),()->()",
        "x, s",
        "y = concat((x, x * x)); y[argmax(x) + n] if prim.rarely(s > 0) else s",
    ),
    Case(
        "stepping",
        "(n),()->(n)",
        "x, s",
        """
        for i in range(3):
            x = sin(x) * (sum(x * x) if prim.rarely(x[0] * s > 0) else s)
        x
        """,
    ),
    Case(
        "in_a_loop_and_after",
        "(n),()->(n)",
        "x, s",
        """
        for i in range(2):
            x = sin(x) * (sum(x * x) if prim.rarely(s > 0) else s)
        x * (sum(cos(x)) if prim.rarely(s > 0) else s)
        """,
    ),
    Case(
        "around_a_loop",
        "(n),()->()",
        "x, s",
        """
        y = x / sum(exp(x))
        for i in range(2):
            y = sin(y) + sum(y * y)
        sum(y * x) if prim.rarely(s > 0) else sum(x) * s
        """,
    ),
    Case("on_stack", "(m,n),()->(m)", "a, s", "either(a, a[:, 0]) * s"),
    Case("of_builtins", "(m,n),()->(m)", "a, s", "std(a, 1) * var(a) + vector_norm(a[0]) * s"),
]
CALLED = {
    "prim": SimpleNamespace(rarely=lambda condition: condition),
    "either": lambda *blocks: RARE[0].by_numpy(*blocks, **CALLED)[0],
    "vector_norm": np.linalg.vector_norm,
}
ENTRIES = """
  peak_or_zero: {doc: T, signature: (n)->(), args: [x], dtypes: float64, backward: auto,
                 kernel: 'max(x) if n > 0 else 0'}
  peak_if_asked: {doc: T, signature: (n)->(), args: [x], params: {asked: bool}, dtypes: float64,
                  backward: auto, kernel: 'sum(x) if not asked else max(x)'}
  peak_either_way: {doc: T, signature: (n)->(), args: [x], dtypes: float64, backward: auto,
                    kernel: '(max(x) if n > 0 else 0) + sum(x - max(x))'}
  summaries: {doc: T, signature: (n)->(4), args: [x], dtypes: float64, backward: none,
              kernel: 'stack((logsumexp(x), sum(softmax(x)), var(x), vector_norm(x, ord=3)))'}
"""


@pytest.fixture(scope="module")
def pack(build_entries):
    return build_entries("guards", [*(case.entry() for case in RARE), ENTRIES])


@pytest.mark.parametrize("case", RARE, ids=repr)
def test_a_rare_branch_gives_what_a_plain_one_would(pack, case):
    x, s = case.draw([(4,), (4,)])
    arrays = [x, abs(s) * [1, -1, -1, 1]]
    check_to_second_order(getattr(pack, case.name), case, arrays, **CALLED)


@pytest.mark.parametrize("case", RARE[:7], ids=repr)
def test_a_block_is_unaffected_by_its_neighbours(pack, case):
    """Of the groups of 64, the first and the last have no rare block, and the second has one."""
    op, (x, s) = getattr(pack, case.name), case.draw([(150,), (150,)])
    s = abs(s) * np.where(np.arange(150) == 70, 1, -1)
    assert_array_equal(op(x, s), [op(row, each) for row, each in zip(x, s, strict=True)])


@pytest.mark.parametrize("s", [-0.5, 0.5])
@pytest.mark.parametrize("case", RARE[:2], ids=repr)
def test_threads_that_share_a_row_skip_the_same_passes(pack, case, s):
    op, (x, _) = getattr(pack, case.name), case.draw([(), ()], n=200_003)
    before, found = of.get_num_threads(), []
    try:
        for threads in (1, 3):
            of.set_num_threads(threads)
            found.append(op(x, s))
    finally:
        of.set_num_threads(before)
    assert_array_equal(*found)
    assert_allclose(found[0], case.by_numpy(x, np.array(s), **CALLED)[0], rtol=1e-10)


def test_only_the_passes_of_the_rare_branch_are_skipped(tmp_path):
    spec = tmp_path / "ops.yaml"
    spec.write_text(f"format: 1\npack: p\nops:\n{''.join(case.entry() for case in RARE[:3])}")
    found = {}
    for plan in analyse(spec).ops:
        loop = plan.block_loops[0]
        called = [fold for fold in loop.folds if isinstance(fold, Call)]
        found[plan.op.name] = sorted(len(loop.guards.get(fold, ())) for fold in called)
    assert found == {"either": [0, 1, 1], "nested": [1, 1, 2], "needed_anyway": [0, 0, 1]}


@pytest.mark.parametrize("device", ["cpu", "numpy"])
def test_a_choice_on_dimensions_avoids_the_max_of_nothing(pack, device):
    empty = of.zeros((2, 0), device=device)
    x = of.asarray([[1.0, 3.0], [-2.0, -4.0]], device=device, requires_grad=True)
    assert pack.peak_or_zero(empty).tolist() == pack.peak_if_asked(empty, False).tolist() == [0, 0]
    assert pack.peak_or_zero(x).tolist() == pack.peak_if_asked(x, True).tolist() == [3, -2]
    assert of.autograd.grad(pack.peak_or_zero(x).sum(), x)[0].tolist() == [[0, 1], [1, 0]]
    assert_array_equal(pack.summaries(empty).tolist(), [[-np.inf, 0, np.nan, 0]] * 2)
    for call in (lambda: pack.peak_if_asked(empty, True), lambda: pack.peak_either_way(empty)):
        with pytest.raises(ValueError, match="max needs at least one element"):
            call()
