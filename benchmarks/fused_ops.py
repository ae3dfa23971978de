"""The ops of examples/example-fused.yaml, beside PyTorch and JAX."""

import importlib
import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import jax
import ml_dtypes
import numpy as np
import torch
import torch.nn.functional as F
from timing import Case, measure, report

import opforge
from opforge_codegen.build.compiler import build

_SPEC = Path(__file__).resolve().parents[1] / "examples" / "example-fused.yaml"
_ROWS, _LOGITS, _MANY = (4096, 1024), (512, 32000), 1_000_000
_PEERS = ("native", "eager PyTorch", "torch.compile", "jax.jit")
Function = Callable[..., Any]


def _swiglu(xp: Any, gate: Any, x: Any) -> Any:
    return gate / (1 + xp.exp(-gate)) * x


def _rms_norm(xp: Any, x: Any, weight: Any) -> Any:
    return x * ((x * x).mean(-1)[..., None] + 1e-6) ** -0.5 * weight


def _masked_softmax(xp: Any, x: Any, keep: Any) -> Any:
    softmax = torch.softmax if xp is torch else jax.nn.softmax
    return xp.where(keep, softmax(xp.where(keep, x, -np.inf), -1), 0)


def _cross_entropy(xp: Any, logits: Any, label: Any) -> Any:
    total = (torch if xp is torch else jax.nn).logsumexp(logits, -1)
    return xp.where(label == -100, 0, total - logits[xp.arange(len(label)), label])


def _rope(xp: Any, x: Any, angle: Any) -> Any:
    half = angle.shape[-1]
    a, b, c, s = x[..., :half], x[..., half:], xp.cos(angle), xp.sin(angle)
    return xp.concatenate((a * c - b * s, b * c + a * s), -1)


def _quaternion_product(xp: Any, p: Any, q: Any) -> Any:
    (a, b, c, d), (w, x, y, z) = ([each[:, i] for i in range(4)] for each in (p, q))
    parts = (
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    )
    return xp.stack(parts, -1)


def _lookup(xp: Any, x: Any, table: Any) -> Any:
    t = xp.clip(x, 0, 1) * (len(table) - 1)
    low = xp.clip(xp.floor(t), 0, len(table) - 2)
    i = low.long() if xp is torch else low.astype("int32")
    return table[i] + (t - i) * (table[i + 1] - table[i])


def _eccentric_anomaly(xp: Any, mean_anomaly: Any, eccentricity: Any) -> Any:
    """Six steps always suffice here, and one more gives the implicit derivative."""
    hold = torch.Tensor.detach if xp is torch else jax.lax.stop_gradient
    angle, m, e = xp.full_like(mean_anomaly, np.pi), hold(mean_anomaly), hold(eccentricity)
    for _ in range(6):
        angle = angle - (angle - e * xp.sin(angle) - m) / (1 - e * xp.cos(angle))
    return angle - (angle - eccentricity * xp.sin(angle) - mean_anomaly) / (1 - e * xp.cos(angle))


def _fake_quantize(xp: Any, x: Any, scale: Any) -> Any:
    hold = torch.Tensor.detach if xp is torch else jax.lax.stop_gradient
    q = xp.clip(x / scale, -128, 127)
    return (q + hold(xp.round(q) - q)) * scale


@dataclass(frozen=True)
class _Workload:
    formula: Function
    arrays: Sequence[Any]
    native: Function | None = None
    has_halves: bool = True

    @property
    def name(self) -> str:
        return self.formula.__name__.removeprefix("_")


def _workloads() -> Iterator[_Workload]:
    random = np.random.default_rng(0)
    normal, uniform = random.standard_normal, random.uniform
    rows, width = _ROWS
    yield _Workload(_swiglu, [normal(_ROWS), normal(_ROWS)], lambda gate, x: F.silu(gate) * x)
    yield _Workload(
        _rms_norm, [normal(_ROWS), normal(width)], lambda x, w: F.rms_norm(x, w.shape, w, 1e-6)
    )
    yield _Workload(_masked_softmax, [normal(_ROWS), uniform(size=_ROWS) > 0.25])
    labels = random.integers(0, _LOGITS[1], _LOGITS[0])
    yield _Workload(
        _cross_entropy,
        [normal(_LOGITS), labels],
        lambda x, y: F.cross_entropy(x, y, reduction="none"),
    )
    yield _Workload(_rope, [normal(_ROWS), uniform(-3, 3, (rows, width // 2))])
    yield _Workload(_quaternion_product, [normal((_MANY, 4)), normal((_MANY, 4))], has_halves=False)
    yield _Workload(
        _lookup, [uniform(-0.1, 1.1, _MANY), np.sin(np.linspace(0, 3, 257))], has_halves=False
    )
    yield _Workload(
        _eccentric_anomaly, [uniform(0.1, 6, _ROWS), uniform(0, 0.9, _ROWS)], has_halves=False
    )
    yield _Workload(_fake_quantize, [normal(_ROWS), np.full(_ROWS, 2.0**-4)], has_halves=False)


def _both_ways(library: Any, op: Function, arrays: Sequence[Any], upstream: Any) -> Function:
    def convert(array: Any) -> Any:
        return (
            opforge.asarray(array)
            if library is opforge
            else torch.utils.dlpack.from_dlpack(opforge.asarray(array))
        )

    inputs = [convert(x).requires_grad_(x.dtype == upstream.dtype) for x in arrays]
    wanted, seed = [x for x in inputs if x.requires_grad], convert(upstream)

    def run() -> Any:
        result = op(*inputs)
        return result, *library.autograd.grad(result, wanted, seed)

    return run


def _in_jax(formula: Function, arrays: Sequence[Any], upstream: Any) -> Function:
    floating = [number for number, x in enumerate(arrays) if x.dtype == upstream.dtype]

    def both_ways(seed: Any, *inputs: Any) -> Any:
        def of_floats(*floats: Any) -> Any:
            chosen = dict(enumerate(inputs)) | dict(zip(floating, floats, strict=True))
            return formula(jax.numpy, *chosen.values())

        result, pull_back = jax.vjp(of_floats, *(inputs[number] for number in floating))
        return result, *pull_back(seed)

    given = list(map(jax.numpy.asarray, (upstream, *arrays)))
    jitted = jax.jit(both_ways)
    return lambda: jax.block_until_ready(jitted(*given))


def _case(pack: Any, work: _Workload, dtype: Any) -> Case:
    arrays = [x.astype(dtype) if x.dtype.kind == "f" else x for x in work.arrays]
    op = getattr(pack, work.name)
    upstream = np.random.default_rng(1).standard_normal(op(*arrays).shape).astype(dtype)

    def eager(*inputs: Any) -> Any:
        return work.formula(torch, *inputs)

    torch.compiler.reset()
    in_torch = zip(_PEERS, (work.native, eager, torch.compile(eager)), strict=False)
    contenders = {"opforge": _both_ways(opforge, op, arrays, upstream)}
    contenders |= {
        name: _both_ways(torch, each, arrays, upstream) for name, each in in_torch if each
    }
    contenders["jax.jit"] = _in_jax(work.formula, arrays, upstream)
    # In bfloat16 the peers round after every op.
    return Case(work.name, contenders, tolerance=1e-3 if dtype is np.float32 else 0.1)


def _differentiable(pack: Any) -> None:
    print("\n### The fused example's ops, forward plus backward, ms\n")
    print(f"| | | opforge | {' | '.join(_PEERS)} | Best peer / opforge |\n|---|---|{'---:|' * 6}")
    ratios = []
    for work in _workloads():
        for dtype in (np.float32, ml_dtypes.bfloat16) if work.has_halves else (np.float32,):
            times = measure(_case(pack, work, dtype))
            ratios.append(min(times[name] for name in _PEERS if name in times) / times["opforge"])
            cells = (f"{times[n] / 1e6:.1f}" if n in times else "" for n in ("opforge", *_PEERS))
            print(
                f"| `{work.name}` | {dtype.__name__} | {' | '.join(cells)} | {ratios[-1]:.2f} |",
                flush=True,
            )
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")


def _adamw(pack: Any) -> Case:
    start, slope = np.random.default_rng(0).standard_normal((2, *_ROWS), np.float32)
    p, m, v = (opforge.asarray(x) for x in (start.copy(), 0 * start, 0 * start))
    weight = torch.nn.Parameter(torch.from_numpy(start.copy()))
    weight.grad = torch.from_numpy(slope)
    optimiser, steps = torch.optim.AdamW([weight], fused=True), iter(range(1, 10**9))

    def ours() -> Any:
        return pack.adamw_step(p, slope, m, v, next(steps), out=(p, m, v))[0]

    def theirs() -> Any:
        optimiser.step()
        return weight

    # Ours is a step ahead when the results are compared, and a step is as small as the rate.
    return Case("4096 x 1024", {"opforge": ours, "PyTorch's fused AdamW": theirs}, start.size, 1e-3)


def _recurrence(pack: Any) -> Case:
    a, b, upstream = np.random.default_rng(0).uniform(-0.7, 0.7, (3, 64, 4096)).astype(np.float32)

    def scanned(xp: Any, a: Any, b: Any) -> Any:
        def step(h: Any, pair: Any) -> Any:
            return (pair[0] * h + pair[1],) * 2

        return jax.lax.scan(step, xp.zeros(len(a), a.dtype), (a.T, b.T))[1].T

    ours = _both_ways(opforge, lambda a, b: pack.recurrence(a, b, axis=1), [a, b], upstream)
    return Case(
        "64 x 4096", {"opforge": ours, "jax.lax.scan": _in_jax(scanned, [a, b], upstream)}, a.size
    )


def _peak_memory(pack: Any) -> None:
    logits = opforge.zeros(_LOGITS, "float32").requires_grad_()
    labels = opforge.zeros(_LOGITS[:1], "int64")
    tracemalloc.start()
    pack.cross_entropy(logits, labels).sum().backward()
    beyond = (tracemalloc.get_traced_memory()[1] - 4 * logits.size) / len(labels)
    tracemalloc.stop()
    print(f"\nBeside its input and gradient, `cross_entropy` holds {beyond:.0f} bytes a row")


def fused() -> None:
    with tempfile.TemporaryDirectory() as folder:
        build(_SPEC, Path(folder), native=True)
        sys.path.insert(0, folder)
        pack = importlib.import_module("fused")
        _differentiable(pack)
        _peak_memory(pack)
        report("`adamw_step` in place, ns per element", [_adamw(pack)])
        report("`recurrence` forward plus backward, ns per element", [_recurrence(pack)])
