"""The catalogue's results as Markdown: the tables of docs/performance.md, and the losses."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import charts

from .measuring import Result

_PAGE = Path(__file__).resolve().parents[2] / "build/slower-cases.md"
_HEADING = """# Every case that opforge loses

These are the {lost:,} of [the catalogue's](performance.md#the-catalogue) {compared:,} comparisons
in which opforge was slower than the faster of NumPy and PyTorch. `make bench ONLY=catalogue` writes
this page to `build/`.

Each figure is opforge's speed as a share of that peer's: 0.50 is twice its time. Those under 0.50
are in bold, and [have their causes given](performance.md#where-it-misses-a-target). Those over 0.85
are within the noise between runs. [calls.yaml](../benchmarks/catalogue/calls.yaml) has the calls,
and [operands.py](../benchmarks/catalogue/operands.py) the operands at each size.

| Call | Cases |
|---|---|
"""
_CLIFF, _HARD = 0.5, 20


def line(result: Result) -> str:
    times = ", ".join(f"{name} {seconds * 1e6:.4g} us" for name, seconds in result.seconds.items())
    speed = f"{result.speed:6.2f}x" if result.speed else "  alone"
    return f"{speed}  {result.label}: {times}"


def _grouped(results: Iterable[Result], key: Callable[[Result], str]) -> dict[str, list[Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[key(result)].append(result)
    return groups


def _speeds(results: Iterable[Result], backward: bool) -> list[float]:
    return [each.speed for each in results if each.speed and each.is_backward == backward]


def _cells(speeds: Sequence[float]) -> str:
    mean, cliffs = statistics.geometric_mean(speeds), sum(speed < _CLIFF for speed in speeds)
    return f"{len(speeds):,} | {mean:.2f} | {min(speeds):.2f} | {cliffs}"


def _families(results: Sequence[Result]) -> None:
    print("\n### The catalogue: times as fast as the faster of NumPy and PyTorch\n")
    figures = f"Mean | Lowest | Under {_CLIFF}"
    print(f"| | Forward | {figures} | Backward | {figures} |\n|---|{'---:|' * 8}")
    families = _grouped(results, lambda result: result.family)
    for family, found in (*sorted(families.items()), ("All", results)):
        print(f"| {family} | {_cells(_speeds(found, False))} | {_cells(_speeds(found, True))} |")
    charts.speed({family: _speeds(found, False) for family, found in sorted(families.items())})


def _small_calls(results: Sequence[Result]) -> None:
    print("\n### One call on 8 elements, as a multiple of NumPy's time\n")
    print("| | Calls | Mean | Highest | Target | Over it |\n|---|---:|---:|---:|---:|---:|")
    small = [each for each in results if each.is_tiny and not each.is_backward and each.speed]
    rows = (
        ("Elementwise kernels", 0.5, "NumPy", [each for each in small if each.is_kernel]),
        ("Other ops", 1.5, "NumPy", [each for each in small if not each.is_kernel]),
        ("Those that NumPy lacks, beside PyTorch", 1.5, "PyTorch", _without_numpy(small)),
    )
    misses = []
    for title, target, peer, found in rows:
        ratios = {
            r.call: r.seconds["opforge"] / r.seconds[peer] for r in found if peer in r.seconds
        }
        over = [f"`{call}` {ratio:.2f}" for call, ratio in ratios.items() if ratio > target]
        mean, highest = statistics.geometric_mean(ratios.values()), max(ratios.values())
        print(f"| {title} | {len(ratios)} | {mean:.2f} | {highest:.2f} | {target} | {len(over)} |")
        misses.append(f"- {title}: {'; '.join(over) or 'none'}.")
    print("\nOver the target:\n", *misses, sep="\n")


def _without_numpy(results: Iterable[Result]) -> list[Result]:
    return [result for result in results if "NumPy" not in result.seconds]


def _hard_inputs(results: Sequence[Result]) -> None:
    seconds = {result.label: result.seconds["opforge"] for result in results}
    ratios = {r.label: seconds[r.label] / seconds[r.usual_label] for r in results if r.is_awkward}
    over = {label: ratio for label, ratio in ratios.items() if ratio > _HARD}
    print(
        f"\n### Awkward data: {len(over)} of {len(ratios):,} take over {_HARD}x their usual time\n"
    )
    for label, ratio in over.items():
        print(f"- {label}: {ratio:.0f}")


def _loss(result: Result) -> str:
    text = f"{result.conditions}: {result.speed:.2f}"
    return f"**{text}**" if result.speed and result.speed < _CLIFF else text


def _write_losses(results: Sequence[Result]) -> None:
    compared = [result for result in results if result.speed]
    lost = [result for result in compared if result.speed and round(result.speed, 2) < 1]
    rows = [
        f"| `{call}` | {'; '.join(map(_loss, found))} |\n"
        for call, found in sorted(_grouped(lost, lambda result: result.call).items())
    ]
    heading = _HEADING.format(lost=len(lost), compared=len(compared))
    _PAGE.write_text(heading + "".join(rows), encoding="utf-8")
    print(f"\nbuild/{_PAGE.name} has all {len(lost):,} losses.", end=" ")
    print(f"{len(results) - len(compared):,} of the {len(results):,} cases have no peer.")


def summarise(results: Sequence[Result]) -> None:
    _families(results)
    _small_calls(results)
    _hard_inputs(results)
    _write_losses(results)
