"""Timing one op, and the lines that say what came of it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

import opforge
from opforge_testing import faces, frameworks
from opforge_testing.bench import timing
from opforge_testing.bench.contenders import OURS, Contest
from opforge_testing.calls import Call
from opforge_testing.description import Array, is_inexact
from opforge_testing.inputs.samples import Sampler

_FORWARD, _BOTH_WAYS = "forward", "forward + backward"
_COLUMN = 20


@dataclass
class Table:
    call: Call
    times: dict[str, dict[str, float]] = field(default_factory=dict)  # by column, then contender
    reasons: dict[str, dict[str, str]] = field(default_factory=dict)  # for those not timed
    undefined: float = 0  # the share of the results that isn't finite

    def lines(self) -> Iterator[str]:
        yield heading(self.call)
        names = list(dict.fromkeys(n for times in self.times.values() for n in times))
        width = max(map(len, names))
        yield "  " + " " * width + "".join(column.rjust(_COLUMN + 2) for column in self.times)
        for name in names:
            cells = (_cell(times, name) for times in self.times.values())
            yield f"  {name:{width}}{''.join(cell.rjust(_COLUMN + 2) for cell in cells)}".rstrip()
        if self.undefined:
            yield f"  {self.undefined:.1%} of the results aren't finite; a `domain` may help"
        missing: dict[str, list[str]] = {}
        for name, reason in self.reasons[_FORWARD].items():
            missing.setdefault(reason, []).append(name)
        for name, reason in self.reasons.get(_BOTH_WAYS, {}).items():
            if name not in self.reasons[_FORWARD]:
                missing.setdefault(reason, []).append(f"backward of {name}")
        for reason, who in missing.items():
            yield f"  not timed: {', '.join(who)}: {reason}"


def heading(call: Call) -> str:
    words = [f"{n}: {a.dtype}[{', '.join(map(str, a.shape))}]" for n, a in call.arrays.items()]
    words += [f"{name}={value!r}" for name, value in call.settings.items()]
    return f"{call.op.name}({', '.join(words)})"


def _cell(times: dict[str, float], name: str) -> str:
    if name not in times:
        return "-" + " " * 9
    unit, scale = ("ms", 1e3) if times[OURS] >= 1e-4 else ("us", 1e6)
    ratio = "" if name == OURS else f"{times[name] / times[OURS]:.2f}x"
    digits = 2 if times[OURS] * scale < 10 else 1
    return f"{times[name] * scale:,.{digits}f} {unit} {ratio:>8}"


def measure(
    call: Call, results: list[Array], skipped: Collection[str], rounds: int, device: str = "cpu"
) -> Table:
    sampler, floating = (
        Sampler(call.op.name, "upstream"),
        [r for r in results if is_inexact(r.dtype)],
    )
    contests = {_FORWARD: partial(Contest, upstream=None)}
    if floating and faces.differentiable(call):
        seeds = [
            sampler.ordinary(r.dtype, r.shape) if is_inexact(r.dtype) else None for r in results
        ]
        contests[_BOTH_WAYS] = partial(Contest, upstream=seeds)
    gaps = sum(np.count_nonzero(~np.isfinite(result)) for result in floating)
    table = Table(call, undefined=gaps / max(sum(result.size for result in floating), 1))
    # A read waits for all earlier work. On `cuda`, PyTorch's is in the same stream.
    wait = None if device == "cpu" else opforge.asarray(True, device=device).item
    for column, contest in contests.items():
        runs, table.reasons[column] = {}, {}
        for name, ready in contest(call, len(results), device=device).entrants(skipped):
            try:
                runs[name] = ready().run
            except Exception as error:  # whatever a peer raises, the others are still timed
                if name == OURS:
                    raise
                table.reasons[column][name] = frameworks.one_line(error)
        table.times[column] = timing.fastest(runs, rounds=rounds, wait=wait)
    return table
