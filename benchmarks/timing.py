"""Timing contenders against each other, and showing the result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opforge_testing.bench.timing import SECONDS_PER_SAMPLE, fastest


@dataclass(frozen=True)
class Case:
    """`contenders` has "opforge" first. Each returns its results, which must agree."""

    name: str
    contenders: Mapping[str, Callable[[], Any]]
    per: int = 1  # the elements or ops in one call
    tolerance: float = 1e-4


def as_arrays(result: Any) -> list[Any]:
    if isinstance(result, tuple | list):
        return [array for part in result for array in as_arrays(part)]
    result = result.detach() if hasattr(result, "detach") else result
    result = result.resolve_conj() if hasattr(result, "resolve_conj") else result
    if str(getattr(result, "dtype", "")).endswith("bfloat16"):  # NumPy can't take PyTorch's
        result = result.float() if hasattr(result, "float") else result.astype("float32")
    return [np.asarray(result)]


def measure(case: Case, seconds_per_sample: float = SECONDS_PER_SAMPLE) -> dict[str, float]:
    """Nanoseconds per unit, once the results are seen to agree."""
    expected = as_arrays(case.contenders["opforge"]())
    for name, run in case.contenders.items():
        for got, want in zip(as_arrays(run()), expected, strict=True):
            scale = case.tolerance * np.abs(want).max()
            np.testing.assert_allclose(
                got, want, rtol=0, atol=scale, err_msg=f"{case.name}: {name}"
            )
    times = fastest(case.contenders, seconds_per_sample)
    return {name: seconds * 1e9 / case.per for name, seconds in times.items()}


def report(title: str, cases: Sequence[Case]) -> None:
    """A Markdown table. Beside each peer's time is how many times as fast opforge is."""
    names = list(cases[0].contenders)
    print(f"\n### {title}\n\n| | {' | '.join(names)} |\n|---|{'---:|' * len(names)}")
    for case in cases:
        times = measure(case)
        ours = times.pop("opforge")
        cells = [show(ours), *(f"{show(t)} ({t / ours:.2f}x)" for t in times.values())]
        print(f"| {case.name} | {' | '.join(cells)} |", flush=True)


def show(nanoseconds: float) -> str:
    return f"{nanoseconds:,.0f}" if nanoseconds >= 100 else f"{nanoseconds:.3g}"
