"""Loops in kernels with core dimensions give what Python's do, to second order."""

import numpy as np
import pytest
from block_cases import Case, check_to_second_order, gradients
from numpy.testing import assert_allclose

import opforge as of

pytestmark = pytest.mark.fused

ELEMENTWISE = """
  legendre: {doc: T, args: x, params: {k: int = 3}, dtypes: float64, backward: auto, kernel: "
    before, now = 0, 1\\nfor i in range(k):\\n
    \\ before, now = now, ((2 * i + 1) * x * now - i * before) / (i + 1)\\nnow * 10 ** -k"}
  root: {doc: T, args: x, dtypes: float64, backward: auto, solves: result * result - x, kernel: "
    y = 1 + x\\nwhile abs(y * y - x) > 4 * eps * x:\\n  y = (y + x / y) / 2\\ny"}
""".replace('"\n    ', '"')
CASES = [
    Case(
        "each",
        "(n),()->(n)",
        "x, s",
        """
        y, scale = x, mean(x * x)
        for i in range(n):
            y = sin(y) * scale + s / (i + 1)
        return y / sum(y * y)
        """,
    ),
    Case(
        "halved",
        "(n)->()",
        "x",
        """
        y = 10 * x * max(x)
        while abs(y) > 1:
            y = y / 2 + 0.1 * sin(y)
        return sum(y * x)
        """,
        twin="""
        y = 10 * x * max(x)
        while any(abs(y) > 1):
            y = y / 2 + 0.1 * sin(y) if abs(y) > 1 else y
        return sum(y * x)
        """,
    ),
    Case("calls", "(n)->(n)", "x", "legendre(x * mean(x), n) * 1e5 + root(2 + x * x[0])"),
    Case(
        "reversed_dot",
        "(n),(n)->()",
        "x, y",
        """
        total = 0
        for i in range(n):
            total += x[i] * y[n - 1 - i]
        return total
        """,
    ),
    Case(
        "horner",
        "(m),(k)->(m)",
        "x, c",
        """
        y = c[-1]
        for i in range(k - 2, -1, -1):
            y = y * x + c[i]
        return y
        """,
    ),
    Case(
        "clenshaw",
        "(),(k)->()",
        "x, c",
        """
        later, latest = 0, 0
        for i in range(k - 1, 0, -1):
            later, latest = c[i] + 2 * x * later - latest, later
        return c[0] + x * later - latest
        """,
    ),
    Case(
        "sinkhorn",
        "(m,n)->(m,n)",
        "cost",
        """
        gain, v = exp(-cost), 1
        for _ in range(3):
            u = 1 / sum(gain * v, axis=1, keepdims=True)
            v = 1 / sum(gain * u, axis=0)
        return u * gain * v
        """,
        n=2,
    ),
    Case(
        "power",
        "(3,3)->(3),()",
        "a",
        """
        b, v, change = a * a + 1, ones(3), 1.0
        while change > 1e-3:
            w = b @ v
            w /= sqrt(sum(w * w))
            v, change = w, max(abs(w - v))
        return v, v @ b @ v
        """,
    ),
    Case(
        "first_positive",
        "(n)->()",
        "x",
        """
        total = 0
        for i in range(n):
            if x[i] > 0.3:
                return total + sqrt(x[i] - 0.3)
            if x[i] < -0.8:
                continue
            total += log(0.3 - x[i])
        return total
        """,
    ),
    Case(
        "triangle",
        "(m,m),(m)->(m)",
        "a, b",
        """
        x = zeros_like(b)
        for i in range(m):
            rest = b[i]
            for j in range(i):
                rest -= a[i, j] * x[j]
            x = rest / (2 + a[i, i]) if arange(m) == i else x
        return x
        """,
    ),
    Case(
        "searched",
        "(n),()->()",
        "x, t",
        """
        i = 0
        while i < n and x[i] < t:
            i += 1
        return t * x[i - 1] * x[i - 1]
        """,
    ),
    Case(
        "written_loop",
        "(),(k)->()",
        "x, c",
        """
        y = 0
        for i in range(k):
            y = y * x + c[i]
        return y
        """,
        'backward: {c: auto, x: "y, slope = 0, 0\\nfor i in range(k):\\n'
        '  y, slope = y * x + c[i], slope * x + y\\ngrad * slope"}',
    ),
    Case(
        "dead_steps",
        "(n),(n)->(n)",
        "x, w",
        """
        roots, v, u = sqrt(x), log(w), w
        for i in range(n):
            if x[i] > 0:
                u = u * sum(roots if x > 0 else 0) + (v if w > 0 else 1)
            v = v * x[i]
        return u + (v if w > 0 else 0)
        """,
        n=3,
    ),
    Case("on_rows", "(m,n),(n)->(m)", "x, y", "reversed_dot(x, y) * first_positive(x)", n=3),
    Case("on_columns", "(m,n)->(m,n)", "x", "each(x, x[0], axis=0) + written_loop(x, x[1])", n=2),
]
SPECIAL = """
  picked: {doc: T, signature: '(n),()->()', args: [x, i: int], params: {steps: int}, out: true,
    dtypes: float64, backward: auto, kernel: "total = 0\\nfor j in range(steps):\\n
    \\ if i >= 0:\\n    total += x[i] + x[j]\\ntotal"}
  shrunk: {doc: T, signature: '(n),()->(n)', args: [x, rate], dtypes: float32, backward: auto,
    kernel: "while sum(x * x) > 1:\\n  x *= rate\\nx"}
  guarded: {doc: T, signature: '(n),()->()', args: [x, steps: int], dtypes: float64,
    backward: auto, kernel: "total = 0\\nif steps < 100:\\n  for i in range(steps):\\n
    \\   total += x[i % n]\\ntotal"}
"""
COMPLEX = ["reversed_dot", "horner", "clenshaw"]
BY_NAME = {case.name: case for case in CASES}
CALLED = {case.name: lambda *blocks, case=case: case.by_numpy(*blocks)[0] for case in CASES}
CALLED |= {
    "each": lambda x, s, axis: BY_NAME["each"].by_numpy(x.T, s)[0].T,
    "legendre": lambda x, k: np.polynomial.Legendre.basis(k)(x) * 10.0**-k,
    "root": np.sqrt,
}


@pytest.fixture(scope="module")
def pack(build_entries):
    dtypes = dict.fromkeys(COMPLEX, "[float64], complex: true")
    entries = (case.entry(dtypes.get(case.name, "[float64]")) for case in CASES)
    return build_entries("block_loops", [*entries, ELEMENTWISE, SPECIAL])


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_to_second_order(pack, case):
    arrays = case.draw([(2,), ()], dtype="complex128" if case.name in COMPLEX else "float64")
    check_to_second_order(getattr(pack, case.name), case, arrays, **CALLED)


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_on_meta(pack, case):
    arrays = case.draw([(2,), ()])
    inputs = [of.asarray(x, device="meta", requires_grad=True) for x in arrays]
    results = getattr(pack, case.name)(*inputs)
    of.sum(results[0] if isinstance(results, tuple) else results).backward()
    assert [x.grad.shape for x in inputs] == [x.shape for x in arrays]


@pytest.mark.parametrize("name", ["each", "reversed_dot", "horner", "sinkhorn"])
@pytest.mark.parametrize("length", [2, 1500])
def test_long_and_short_rows(pack, name, length):
    case = BY_NAME[name]
    arrays = case.draw([(3,), (3,)], n=length, k=length)
    assert_allclose(getattr(pack, name)(*arrays), case.by_numpy(*arrays)[0], 1e-10)


@pytest.mark.parametrize("name", ["reversed_dot", "horner", "clenshaw", "first_positive"])
def test_more_steps_than_backward_keeps(pack, name):
    arrays = [x / 4 for x in BY_NAME[name].draw([(3,), ()], n=130, k=130)]
    fused, op_by_op = (gradients(getattr(pack, name), arrays, each) for each in ("cpu", "numpy"))
    for found, expected in zip(fused, op_by_op, strict=True):
        assert_allclose(found, expected, 1e-10, 1e-13, equal_nan=False)


@pytest.mark.parametrize("device", ["cpu", "numpy"])
def test_no_steps(pack, device):
    empty = of.zeros((2, 0), device=device, dtype=of.float64)
    assert pack.reversed_dot(empty, empty).tolist() == [0, 0]
    assert pack.horner(of.asarray([2.0, 3.0], device=device), [7.0]).tolist() == [7, 7]


@pytest.mark.parametrize("device", ["cpu", "numpy"])
def test_an_index_fails_only_if_a_step_reads_it(pack, device):
    x = of.asarray([1.0, 2.0], device=device)
    assert pack.picked(x, [1, -7], 2).tolist() == [7, 0]
    assert pack.picked(x, 7, 0).tolist() == 0
    for index, steps in ((7, 1), (0, 3)):
        with pytest.raises(IndexError):
            pack.picked(x, index, steps)


def test_a_block_that_never_ends_is_nan(pack):
    x = of.asarray([[3.0, 0], [3, 0]], dtype=of.float32, requires_grad=True)
    of.sum(found := pack.shrunk(x, np.float32([0.5, 1]))).backward()
    np.testing.assert_equal(found.tolist(), [[0.75, 0], [np.nan, np.nan]])
    np.testing.assert_equal(x.grad.tolist(), [[0.25, 0.25], [np.nan, np.nan]])


@pytest.mark.parametrize("device", ["cpu", "numpy"])
def test_a_loop_in_a_branch_not_taken_takes_no_step(pack, device):
    arrays = np.array([1.0, 2.0]), np.array([3, 2**60])
    assert pack.guarded(*(of.asarray(x, device=device) for x in arrays)).tolist() == [4, 0]
    assert_allclose(gradients(pack.guarded, arrays, device)[0], np.cos(1) * np.array([2, 1]))
