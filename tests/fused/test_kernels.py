"""Kernels with core dimensions give what the same text gives in NumPy, to second order."""

import numpy as np
import pytest
from block_cases import Case, check_to_second_order

pytestmark = pytest.mark.fused

CASES = [
    Case("rms", "(n),(n)->(n)", "x, w", "x * rsqrt(mean(x * x) + 1e-3) * w"),
    Case(
        "masked",
        "(n),(n)->(n)",
        "x, keep: bool",
        "peak = max(x if keep else -inf); "
        "weights = exp(x - peak) if keep else 0; "
        "weights / sum(weights) if keep else 0",
    ),
    Case("loss", "(n),()->()", "x, label: int", "logsumexp(x) - x[label]"),
    Case(
        "rope",
        "(n),(h)->(n)",
        "x, t",
        "a, b, c, s = x[:h], x[h:], cos(t), sin(t); concat((a * c - b * s, b * c + a * s))",
        "backward: auto, requires: n == 2 * h",
        n=4,
        h=2,
    ),
    Case(
        "quaternion",
        "(4),(4)->(4)",
        "p, q",
        "a, b, c, d = p; "
        "w, x, y, z = q; "
        "stack((a*w - b*x - c*y - d*z, a*x + b*w + c*z - d*y, "
        "a*y - b*z + c*w + d*x, a*z + b*y - c*x + d*w))",
    ),
    Case(
        "lookup",
        "(),(k)->()",
        "x, table",
        "t = clip(x, 0, 1) * (k - 1); "
        'i = minimum(astype(floor(t), "int64"), k - 2); '
        "table[i] + (t - i) * (table[i + 1] - table[i])",
    ),
    Case("product", "(m,n),(n,k)->(m,k)", "a, b", "tanh(a @ b)"),
    Case("quadratic", "(n),(n,n)->()", "x, a", "x @ a @ x + sum(a.mT @ x)"),
    Case("outer_sum", "(m),(n)->(n,m)", "x, y", "exp(x[None, :] * y[:, None]) + arange(m)"),
    Case("steps", "(n)->()", "x", "sum(abs(x[1:] - x[:-1]) * x[::-1][1:]) + x[0] * x[-1]"),
    Case(
        "pairs",
        "(n)->(n)",
        "x",
        "concat((x[1::2] * x[::2], sin(x[::2])))",
        "backward: auto, requires: n % 2 == 0",
        n=6,
    ),
    Case("running", "(n)->(n)", "x", "cumulative_sum(sin(x)) / (1 + arange(n))"),
    Case("columns", "(m,n)->(n),(m)", "x", "sum(x * x, axis=0), max(x, axis=1) * mean(x)"),
    Case(
        "picked",
        "(m,n),(k)->(k,n)",
        "x, i: int",
        "x[i] * x[i, 1][:, None] + sum(x[:, i], 0)[:, None]",
    ),
    Case(
        "safe_log",
        "(n)->()",
        "x",
        "y = log(x); sum(y[1:] if x[1:] > 0 else 0) + (sum(y) if min(x) > 0 else 1)",
    ),
    Case("small", "(3,3),(3)->(3)", "a, x", "y = a @ x; y / sqrt(sum(y * y)) + flip(x)"),
    Case("soft", "(n)->(n)", "x", "softmax(x) * var(x)"),
    Case(
        "written",
        "(n),()->(n)",
        "x, s",
        "x * s + sum(x)",
        "backward: {x: grad * conj(s) + sum(grad), s: sum(grad * conj(x))}",
    ),
    Case("calls_own_fold", "(m,n)->(m)", "x", "length(x, axis=1, scale=0.5) * length(x[0])"),
    Case("calls_auto", "(n),(n)->()", "x, w", "sum(rms(x * w, w) * x)"),
    Case("calls_written", "(n)->(n)", "x", "sin(written(x * x, x[0])) if x > -0.5 else x"),
    Case(
        "overlap",
        "(4),(4)->()",
        "p, q",
        "low, high = maximum(p[:2], q[:2]), minimum(p[2:], q[2:]) + 1; "
        "shared = prod(clip(high - low, 0, None)); "
        "shared / (9 + prod(p[2:] - p[:2]) - shared)",
    ),
    Case(
        "grouped",
        "(n)->(n)",
        "x",
        "pairs = reshape(x, (-1, 2)); reshape((pairs / sum(pairs * pairs + 1, 0)).T, x.shape)",
        "backward: auto, requires: n % 2 == 0",
        n=6,
    ),
    Case(
        "diagonals",
        "(m,n)->()",
        "a",
        "trace(a @ a.T) * sum(diagonal(a, 1)) + sum(tril(a) * ones_like(a) + zeros(n))",
    ),
    Case(
        "products",
        "(m,n)->(m)",
        "a",
        "prod(a, axis=1) + prod(a) + cumulative_sum(a[:, 0], include_initial=True)[:-1]"
        " + decay(a[:, 1], a[:, 2]) + cumulative_prod(a[:, 0])",
        n=3,
        m=2,
    ),
    Case("on_rows", "(m,n),(n)->(m)", "a, w", "loss(rms(a, w), arange(m)) + sum(written(a, 2), 1)"),
    Case(
        "indexed",
        "(m,3),(3)->(m,3)",
        "a, x",
        "cross(a, x) + roll(a, (1, -1), (0, 1)) * roll(x, 4) "
        "+ eye(m, 3, 1) * take(a, 2 - arange(3), 1)",
    ),
    Case("on_stack", "(m,4),(k,4)->(m,k,4)", "p, q", "quaternion(p[:, None], q)", m=2, k=2),
]
OWN_FOLD = """
  length: {doc: T, kind: reduction, args: x, params: {scale: float = 1.0}, dtypes: float64,
    element: "x * x, abs(x)", combine: "left[0] + right[0], right[1] + left[1]",
    finish: "sqrt(state[0] / count) + scale * state[1]", backward: auto}
  decay: {doc: T, kind: scan, args: [a, b], dtypes: float64, finish: "state[1]", backward: auto,
    combine: "left[0] * right[0], right[0] * left[1] + right[1]"}
"""
COMPLEX = ["rope", "quaternion", "product", "quadratic", "running", "picked", "written"]
BATCHES = {"alike": [(2,), (2,)], "broadcast": [(2, 1), (2,)], "single": [(), ()]}
CALLED = {case.name: lambda *blocks, case=case: case.by_numpy(*blocks)[0] for case in CASES}
CALLED["decay"] = lambda a, b: np.array([b[0], a[1] * b[0] + b[1]])
CALLED["length"] = lambda x, axis=None, scale=1: (
    np.mean(x * x, axis) ** 0.5 + scale * abs(x).sum(axis)
)


@pytest.fixture(scope="module")
def pack(build_entries):
    dtypes = dict.fromkeys(COMPLEX, "[float64], complex: true")
    entries = (case.entry(dtypes.get(case.name, "[float64]")) for case in CASES)
    return build_entries("block_kernels", [*entries, OWN_FOLD])


@pytest.mark.parametrize("batches", BATCHES)
@pytest.mark.parametrize("case", CASES, ids=repr)
def test_real(pack, case, batches):
    check_to_second_order(getattr(pack, case.name), case, case.draw(BATCHES[batches]), **CALLED)


@pytest.mark.parametrize("case", [case for case in CASES if case.name in COMPLEX], ids=repr)
def test_complex(pack, case):
    arrays = case.draw(BATCHES["broadcast"], dtype="complex128")
    check_to_second_order(getattr(pack, case.name), case, arrays)
