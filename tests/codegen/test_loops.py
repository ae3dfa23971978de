"""Loops in kernels, stages, formulas and composites; and `solves`."""

import textwrap

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opforge as of
from opforge.autograd import grad

SPEC = """
format: 1
pack: looping
x-real: &real {doc: F, args: [x], dtypes: [float64], backward: auto}
helpers:
  two_sum(a, b): a + b, 7
  halvings(x): |
    count = 0
    while x > 1:
        x, count = x / 2, count + 1
    return count
ops:
  series:
    <<: *real
    params: {terms: int = 12}
    dtypes: [float32]
    complex: true
    kernel: |
      total, term = 0, 1
      for i in range(1, terms + 1):
          total += term
          term *= x / i
      return total
  decay:
    <<: *real
    kernel: &decay |
      y = x
      while y > 1:
          y = y * 0.99 + x * 1e-9
      return y
  decay_by_ops: {doc: F, args: [x], dtypes: [float64], kind: composite, kernel: *decay}
  guarded: {<<: *real, kernel: decay(x) * x if x < 1000 else x}
  collatz:
    doc: F
    args: [n]
    dtypes: [int32]
    kernel: |
      steps = 0
      while n != 1:
          n = 3 * n + 1 if n & 1 == 1 else n >> 1
          steps += 1
      return steps
  angles:
    <<: *real
    backward: none
    kernel: |
      for i in range(1, 40):
          if sin(i * x) > 0.9:
              return i
      return -1
  precise:
    <<: *real
    kernel: |
      total = 0
      for i in range(20):
          total = total + prim.doubled(x) * x
          x = prim.rounded(total) * 0 + x if prim.rarely(x > 5) else x
      prim.rounded(total - 20 * x * x)
    backward:
      x: |
        for _ in range(halvings(x)):
            grad *= 2
        grad
  total_halvings:
    {<<: *real, kind: reduction, start: 0, element: halvings(x), combine: left + right,
     backward: none}
  cube_root:
    <<: *real
    complex: true
    kernel: |
      y = 1
      for _ in range(30):
          y = (2 * y + x / (y * y)) / 3
      y
    solves: result ** 3 - x
  calls_root: {<<: *real, kernel: x * cube_root(x + 1)}
  pairwise:
    doc: F
    kind: composite
    args: [x]
    dtypes: [float64]
    kernel: |
      n = x.shape[0]
      while n > 1:
          n //= 2
          x = x[:n] + x[n:]
      x
  promised:
    <<: *real
    results: [a, b, c]
    backward: none
    kernel: polynomial(x, (1, 2, 3)), two_product(x, x)[1], two_sum(x, x)[1]
"""


@pytest.fixture(scope="module")
def pack(build_pack):
    return build_pack(SPEC)


def slopes(op, points, device="cpu"):
    """The fused first derivative, and the formulas' first and second."""
    x = of.asarray(points, requires_grad=True, device=device)
    value = op(x).real.sum()
    (fused,) = grad(value, x, retain_graph=True)
    (first,) = grad(value, x, create_graph=True)
    return fused, first.detach(), grad((first + 0 * x).real.sum(), x)[0]


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_a_series_and_its_derivatives(pack, device, dtype):
    points = (np.linspace(-1, 1, 41) * (1 + 0.5j if dtype is np.complex64 else 1)).astype(dtype)
    value = pack.series(of.asarray(points, device=device))
    assert value.dtype == dtype
    assert_allclose(value, np.exp(points), 1e-5)
    assert_allclose(slopes(pack.series, points, device), [np.exp(points).conj()] * 3, 1e-5)
    assert_array_equal(pack.series(points, terms=-3), 0)


def test_a_parameter_may_differ_between_elements(pack):
    from looping.numpy import series

    assert_array_equal(series(np.float32(2), np.arange(4)), [0, 1, 3, 5])


def decayed(x):
    y, slope = x, 1.0
    while y > 1:
        y, slope = y * 0.99 + x * 1e-9, slope * 0.99 + 1e-9
    return y, slope


def test_each_element_takes_its_own_steps(pack, device):
    """Up to 690, which is more than a derivative saves."""
    points = np.random.default_rng(0).permutation(np.geomspace(0.5, 1000, 70))
    values, expected = np.transpose([decayed(x) for x in points])
    x = of.asarray(points, requires_grad=True, device=device)
    assert_array_equal(pack.decay(x).detach(), values)
    assert_allclose(grad(pack.decay(x).sum(), x)[0], expected, 1e-12)
    assert_array_equal(pack.decay_by_ops(x.detach()), values)
    assert_array_equal(pack.decay(points[:1]), values[:1])


def test_a_while_gives_up_at_its_cap(pack):
    x = of.asarray([np.inf, 0.5], requires_grad=True)
    assert_array_equal(pack.decay(x).detach(), [np.nan, 0.5])
    assert_array_equal(grad(pack.decay(x).sum(), x)[0], [np.nan, 1])
    assert_array_equal(pack.decay_by_ops(x.detach()), [np.nan, 0.5])
    for device in ("cpu", "numpy"):
        assert_array_equal(
            pack.collatz(of.asarray([27, 0, 1], np.int32, device=device)), [111, -1, 0]
        )


def test_a_loop_in_the_branch_not_taken_takes_no_step(pack, monkeypatch):
    from opforge_core._numerics import iteration
    from opforge_core._tensor import loops

    steps = []
    for module in (iteration, loops):
        counted = lambda *given, step=module._where_running: steps.append(1) or step(*given)  # noqa: E731
        monkeypatch.setattr(module, "_where_running", counted)
    for device in ("cpu", "numpy"):
        found = slopes(pack.guarded, np.array([1e300, 0.5]), device)
        assert_array_equal(found, [[1, 1], [1, 1], [0, 2]])
    assert 0 < len(steps) < 100


def test_a_return_from_a_loop_with_rare_inputs(pack, device):
    points = np.array([0.001, 0.3, 1e22, 2.0, 1e300] * 9)
    expected = [next((i for i in range(1, 40) if np.sin(i * x) > 0.9), -1) for x in points]
    assert_array_equal(pack.angles(of.asarray(points, device=device)), expected)


def test_doubled_numbers_and_a_written_backward(pack, device):
    points = np.array([0.1, 3.3, 7.7])
    with mpmath.workprec(200):
        expected = [float(20 * mpmath.mpf(x) ** 2 - 20 * x * x) for x in points.tolist()]
    assert_allclose(pack.precise(of.asarray(points, device=device)), expected, 1e-10)
    assert_array_equal(slopes(pack.precise, points, device)[:2], [[1, 4, 8]] * 2)


def test_in_a_fold(pack, device):
    points = np.arange(1.0, 200)
    assert pack.total_halvings(of.asarray(points, device=device)) == np.ceil(np.log2(points)).sum()


@pytest.mark.parametrize("points", [[0.5, 8.0], [1 + 1j, 2 - 0.5j]])
def test_solves(pack, device, points):
    x = np.array(points)
    first, second = x ** (-2 / 3) / 3, -2 / 9 * x ** (-5 / 3)
    assert_allclose(slopes(pack.cube_root, x, device), np.conj([first, first, second]), 1e-13)


def test_solves_within_another_kernel(pack):
    found, root = slopes(pack.calls_root, np.array([7.0])), lambda x: x * mpmath.cbrt(x + 1)
    assert_allclose(found, [[float(mpmath.diff(root, 7, n))] for n in (1, 1, 2)], 1e-13)


def test_on_shapes_and_without_values(pack):
    assert_array_equal(pack.pairwise(np.arange(8.0)), [28])
    assert pack.decay_by_ops(of.empty((2, 3), device="meta")).shape == (2, 3)


def test_public_helpers_and_a_packs_own(pack):
    assert_array_equal(pack.promised(np.array([1 + 2.0**-30])), [[6 + 2.0**-27], [2.0**-60], [7]])


def test_the_ir_shows_a_loop_and_its_reverse(run, write):
    write(SPEC)
    status, listing, _ = run("explain", "guarded", "p.yaml", "--ir")
    assert status == 0
    assert "loop up to 10000" in listing
    assert "undo(count, running, y, grad_y" in listing


@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        ("y = x > 0\nfor i in range(3):\n    y = y * x\ny", "11:11", "'y' is bool before the loop"),
        ("for i in range(3):\n    x = x * 1j\nabs(x)", "10:11", "but complex after a step"),
        ("for i in range(3):\n    x = x, x\nx[0]", "10:11", "must stay one number"),
        ("while x > 1:\n    y = x\n    x /= 2\ny", "12:7", "no value before the loop on line 9"),
        ("while x:\n    x /= 2\nx", "9:13", "must be bool"),
        ("for i in range(x):\n    x /= 2\nx", "9:22", "range takes integers"),
        ("for i in range(1, 5, 0):\n    x /= 2\nx", "9:28", "can't be 0"),
        ("for i in x:\n    x /= 2\nx", "9:16", "range(...) or a tuple"),
        ("while x > 1:\n    x /= 2\nelse:\n    x = 1\nx", "9:7", "no 'else'"),
        ("if x > 1:\n    break\nx", "10:11", "not in a loop"),
        ("for i in range(2):\n    x += (1, 2)[i]\nx", "10:16", "constant index"),
        ("torch.exp(x)", "9:7", "did you mean 'exp'?"),
        ("math.pi * x", "9:7", "did you mean 'pi'?"),
        ("np.arctan2(x, x)", "9:7", "did you mean 'atan2'?"),
        ("np.max(x, x)", "9:7", "did you mean 'maximum'?"),
        ("min(x, 0)", "9:7", "write minimum(a, b)"),
        ("stop_everything(x)", "9:7", "unknown op 'stop_everything' in kernel\n"),
        ("x\nsolves: x - 1", "10:13", "must use 'result'"),
        ("x\nsolves: result == x", "10:13", "write 'a - b'"),
    ],
)
def test_mistakes(run, write, text, place, message):
    head = "format: 1\npack: p\nops:\n  f:\n    doc: F\n    args: [x]\n"
    kernel = textwrap.indent(text, " " * 6).replace("  solves", "solves")
    write(f"{head}    <<: {{dtypes: [float64], backward: auto}}\n    kernel: |\n{kernel}\n")
    status, _, errors = run("check", "p.yaml")
    assert status == 1
    assert errors.startswith(f"p.yaml:{place}: error: "), errors
    assert message in errors


def test_the_spellings_that_are_suggested_exist():
    from opforge_codegen.passes import foreign_names

    suggested = {*foreign_names._RENAMED.values(), *foreign_names.OF_SEVERAL.values()}
    assert suggested <= {*dir(of), *dir(of.linalg)}
