"""The charts of docs/performance.md. They are written to build/."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

_FOLDER = Path(__file__).resolve().parents[1] / "build"
_WORST_SHOWN = 1000


def _save(figure: Figure, name: str) -> None:
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": name}):
        figure.savefig(_FOLDER / name, metadata={"Date": None, "Creator": None})
    print(f"\nThe chart is build/{name}.")


def _log_axis(axes: Any, ticks: list[float], label: str) -> None:
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.set_xlabel(label)
    axes.invert_yaxis()


def speed(ratios: Mapping[str, list[float]]) -> None:
    """A row for each family: a box for the middle half of its cases, and a line for all."""
    figure = Figure((8, 5.5), layout="constrained")
    axes = figure.subplots()
    axes.boxplot(
        list(ratios.values()), orientation="horizontal", whis=(0, 100), tick_labels=list(ratios)
    )
    axes.axvline(1, color="black", linewidth=0.8)
    _log_axis(axes, [0.1, 0.5, 1, 2, 10, 100], "times as fast as the faster of NumPy and PyTorch")
    _save(figure, "speed.svg")


def accuracy(errors: Mapping[str, Mapping[str, list[float]]]) -> None:
    """By dtype, then library: a dot for each op's worst error."""
    figure = Figure((8, 4.5), layout="constrained")
    axes = figure.subplots()
    labels: list[str] = []
    for dtype, libraries in errors.items():
        for colour, (library, worst) in enumerate(libraries.items()):
            shown = [min(max(error, 0.5), _WORST_SHOWN) for error in worst]
            heights = [len(labels) + (i % 5 - 2) / 8 for i in range(len(shown))]
            axes.plot(shown, heights, "o", markersize=3, color=f"C{colour}")
            labels.append(f"{library}, {dtype}")
    axes.set_yticks(range(len(labels)), labels)
    _log_axis(
        axes, [0.5, 1, 2, 4, 10, 100, 1000], "each op's worst error in ulps, 1000 for any more"
    )
    _save(figure, "accuracy.svg")
