"""The ops of examples/example-fused.yaml, beside PyTorch and JAX."""

import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean
from typing import Any

import jax
import ml_dtypes
import numpy as np
import torch
import torch.nn.functional as F
from packs import example_pack
from timing import Case, measure, report

import opforge
from opforge_testing.frameworks import load

_ROWS, _LOGITS, _MANY = (4096, 1024), (512, 32000), 1_000_000
_PEERS = ("native", "eager PyTorch", "torch.compile", "jax.jit")
_FACES = ("fused.torch", "fused.jax")
Function = Callable[..., Any]
Times = dict[str, dict[str, float]]  # by workload, then by contender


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


def _both_ways(framework: str, op: Function, arrays: Sequence[Any], upstream: Any) -> Function:
    floating = [number for number, x in enumerate(arrays) if x.dtype == upstream.dtype]
    return load(framework).both_ways(lambda *x: [op(*x)], arrays, floating, [upstream]).run


def _through_faces(
    pack: Any, name: str, arrays: Sequence[Any], upstream: Any, **settings: Any
) -> dict[str, Function]:
    """On opforge's own runtime, then through each face."""
    modules = {"opforge": pack, "torch": pack.torch, "jax": pack.jax}
    return {
        title: _both_ways(key, partial(getattr(module, name), **settings), arrays, upstream)
        for title, (key, module) in zip(("opforge", *_FACES), modules.items(), strict=True)
    }


def _case(pack: Any, work: _Workload, dtype: Any) -> Case:
    arrays = [x.astype(dtype) if x.dtype.kind == "f" else x for x in work.arrays]
    op = getattr(pack, work.name)
    upstream = np.random.default_rng(1).standard_normal(op(*arrays).shape).astype(dtype)

    def eager(*inputs: Any) -> Any:
        return work.formula(torch, *inputs)

    torch.compiler.reset()
    in_torch = zip(_PEERS, (work.native, eager, torch.compile(eager)), strict=False)
    contenders = _through_faces(pack, work.name, arrays, upstream)
    contenders |= {
        name: _both_ways("torch", each, arrays, upstream) for name, each in in_torch if each
    }
    contenders["jax.jit"] = _both_ways("jax", partial(work.formula, jax.numpy), arrays, upstream)
    # In bfloat16 the peers round after every op.
    return Case(work.name, contenders, tolerance=1e-3 if dtype is np.float32 else 0.1)


def _differentiable(pack: Any) -> Times:
    print("\n### The fused example's ops, forward plus backward, ms\n")
    print(f"| | | opforge | {' | '.join(_PEERS)} | Best peer / opforge |\n|---|---|{'---:|' * 6}")
    ratios, found = [], {}
    for work in _workloads():
        for dtype in (np.float32, ml_dtypes.bfloat16) if work.has_halves else (np.float32,):
            times = found[f"`{work.name}` {dtype.__name__}"] = measure(_case(pack, work, dtype))
            ratios.append(min(times[name] for name in _PEERS if name in times) / times["opforge"])
            cells = (f"{times[n] / 1e6:.1f}" if n in times else "" for n in ("opforge", *_PEERS))
            print(
                f"| `{work.name}` | {dtype.__name__} | {' | '.join(cells)} | {ratios[-1]:.2f} |",
                flush=True,
            )
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")
    return found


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


def _adamw_through_faces(pack: Any) -> Case:
    """JAX writes in place by giving up the old arrays."""
    start, slope = np.random.default_rng(0).standard_normal((2, *_ROWS), np.float32)

    def inputs(framework: str) -> list[Any]:
        return [load(framework).from_numpy(x.copy()) for x in (start, slope, 0 * start, 0 * start)]

    def in_place(op: Function, p: Any, g: Any, m: Any, v: Any) -> Function:
        return lambda: op(p, g, m, v, 1, out=(p, m, v))[0]

    jitted = jax.jit(partial(pack.jax.adamw_step, step=1), donate_argnums=(0, 2, 3))
    state = inputs("jax")

    def in_jax() -> Any:
        state[0], state[2], state[3] = jax.block_until_ready(jitted(*state))
        return state[0]

    contenders = {
        "opforge": in_place(pack.adamw_step, *inputs("opforge")),
        "fused.torch": in_place(pack.torch.adamw_step, *inputs("torch")),
        "fused.jax": in_jax,
    }
    return Case("adamw_step", contenders, tolerance=1e-3)


def _recurrence(pack: Any) -> tuple[Case, Case]:
    """Beside a peer, and through the faces."""
    a, b, upstream = np.random.default_rng(0).uniform(-0.7, 0.7, (3, 64, 4096)).astype(np.float32)

    def scanned(a: Any, b: Any) -> Any:
        def step(h: Any, pair: Any) -> Any:
            return (pair[0] * h + pair[1],) * 2

        return jax.lax.scan(step, jax.numpy.zeros(len(a), a.dtype), (a.T, b.T))[1].T

    ours = _through_faces(pack, "recurrence", [a, b], upstream, axis=1)
    peer = {
        "opforge": ours["opforge"],
        "jax.lax.scan": _both_ways("jax", scanned, [a, b], upstream),
    }
    return Case("64 x 4096", peer, a.size), Case("recurrence", ours)


def _faces(found: Times) -> None:
    print("\n### The same work through the faces, as a multiple of opforge's own time\n")
    print(f"| | opforge, ms | {' | '.join(_FACES)} |\n|---|{'---:|' * 3}")
    for name, times in found.items():
        ratios = (f"{times[face] / times['opforge']:.2f}" for face in _FACES)
        print(f"| {name} | {times['opforge'] / 1e6:.1f} | {' | '.join(ratios)} |")
    highest = (f"{f} {max(t[f] / t['opforge'] for t in found.values()):.2f}" for f in _FACES)
    print(f"\nHighest: {', '.join(highest)}. The target is 1.15.")


def _peak_memory(pack: Any) -> None:
    logits = opforge.zeros(_LOGITS, "float32").requires_grad_()
    labels = opforge.zeros(_LOGITS[:1], "int64")
    tracemalloc.start()
    pack.cross_entropy(logits, labels).sum().backward()
    beyond = (tracemalloc.get_traced_memory()[1] - 4 * logits.size) / len(labels)
    tracemalloc.stop()
    print(f"\nBeside its input and gradient, `cross_entropy` holds {beyond:.0f} bytes a row")


def fused() -> None:
    pack = example_pack("example-fused.yaml")
    found = _differentiable(pack)
    _peak_memory(pack)
    report("`adamw_step` in place, ns per element", [_adamw(pack)])
    beside_peer, through_faces = _recurrence(pack)
    report("`recurrence` forward plus backward, ns per element", [beside_peer])
    for case in (through_faces, _adamw_through_faces(pack)):
        found[f"`{case.name}` float32"] = measure(case)
    _faces(found)
