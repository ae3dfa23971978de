"""A training step of examples/llama.py, with the pack's ops and with plain PyTorch."""

import ctypes
import importlib
import itertools
import multiprocessing
import os
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from packs import EXAMPLES, example_pack

import opforge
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


def _resident_bytes(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return 1024 * int(found[1])


def _growth(config: dict[str, int], ops: str, compiled: bool) -> int:
    """How far the resident memory rises during a step. The kernel sees every allocator's."""
    step = _stepper(config, ops, compiled)
    step(), step()
    opforge.empty(1 << 27, dtype="uint8")  # a large request frees the blocks that opforge keeps
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _resident_bytes("VmRSS")
    step()
    return _resident_bytes("VmHWM") - before


def _peak(ops: str, compiled: bool) -> str:
    """In a new process, whose malloc gives a large block back as soon as it is freed."""
    if sys.platform != "linux":
        return "needs Linux"
    with (
        mock.patch.dict(os.environ, MALLOC_MMAP_THRESHOLD_="65536"),
        multiprocessing.get_context("spawn").Pool(1) as pool,
    ):
        return f"{pool.apply(partial(_growth, _CONFIG, ops, compiled)) / 2**20:.0f}"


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
        cells += [_peak(ops, compiled) for ops in _MODELS]
        print(f"| {mode} | {' | '.join(cells)} |", flush=True)
