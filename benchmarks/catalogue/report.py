"""The catalogue's results as Markdown."""

from collections.abc import Sequence

from .measuring import Result


def line(result: Result) -> str:
    times = ", ".join(f"{name} {seconds * 1e6:.4g} us" for name, seconds in result.seconds.items())
    speed = f"{result.speed:6.2f}x" if result.speed else "  alone"
    return f"{speed}  {result.label}: {times}"


def summarise(results: Sequence[Result]) -> None:
    pass
