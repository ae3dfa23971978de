"""A training step of examples/llama.py, with the pack's ops and with plain PyTorch."""

import importlib
import itertools
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from packs import EXAMPLES, example_pack
from peak_memory import peaks

from opforge_testing.bench.timing import fastest

_CONFIG = {
    **{"vocabulary": 8192, "width": 256, "hidden": 688, "heads": 4, "layers": 4},
    **{"length": 256, "batch": 4},
}
_ROUNDS = 5
_MODELS = ("PLAIN", "FUSED")


def _stepper(config: dict[str, int], ops: str, compiled: bool) -> Callable[[], float]:
    example = importlib.import_module("llama")
    trainer = example.Trainer(example.Config(**config), getattr(example, ops), compiled=compiled)
    steps = itertools.count()
    return lambda: trainer.step(next(steps))


def _warm_step(ops: str, compiled: bool) -> list[Callable[[], float]]:
    step = _stepper(_CONFIG, ops, compiled)
    step(), step()
    return [step]


def llama() -> None:
    print("\n### One training step of a Llama-style model, float32\n")
    print(", ".join(f"{name} {value}" for name, value in _CONFIG.items()), end=". ")
    print("Peak memory is what a step needs beyond the weights and the optimiser's state.\n")
    print(
        f"| | Plain, ms | With the pack, ms | Plain, MiB | With the pack, MiB |\n|---|{'---:|' * 4}"
    )
    sys.path.insert(0, str(EXAMPLES))
    example_pack("example-fused.yaml")
    for mode, compiled in (("eager", False), ("torch.compile", True)):
        steppers = {ops: _stepper(_CONFIG, ops, compiled) for ops in _MODELS}
        plain, ours = ([step(), step()] for step in steppers.values())
        np.testing.assert_allclose(ours, plain, rtol=1e-4)
        cells = [f"{seconds * 1e3:.0f}" for seconds in fastest(steppers, rounds=_ROUNDS).values()]
        cells += [peaks(partial(_warm_step, ops, compiled))[0] for ops in _MODELS]
        print(f"| {mode} | {' | '.join(cells)} |", flush=True)
