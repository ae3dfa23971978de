"""A training step of the models in examples/pretrained, on opforge and on eager PyTorch."""

import importlib
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from packs import EXAMPLES
from peak_memory import peaks

_FRAMEWORKS = ("opforge", "torch")
# Each one's title and class, what makes a batch, and the sizes of its batches.
_MODELS = {
    "gpt2": ("distilgpt2, {} x {} tokens", "GPT2", "random_text", [(4, 128), (1, 512)]),
    "resnet": ("ResNet-18, {0} images of {1} x {1}", "ResNet", "random_images", [(8, 224)]),
}
_ROUNDS = 4  # the first two also fill the allocators' caches


def _trainer(name: str, framework_name: str) -> tuple[Any, list[Callable[[], float]]]:
    """Its model, and a step on each batch."""
    sys.path.insert(0, str(EXAMPLES / "pretrained"))
    steps, framework = map(importlib.import_module, ("steps", framework_name))
    _, kind, batch, sizes = _MODELS[name]
    model = getattr(steps.architecture(name, framework), kind)()
    trainer = steps.Trainer(name, framework, model, "float32")
    return model, [partial(trainer.step, getattr(steps, batch)(*size)) for size in sizes]


def _warm_steps(name: str, framework_name: str) -> list[Callable[[], float]]:
    steps = _trainer(name, framework_name)[1]
    steps[0]()
    return steps


def _seconds(name: str) -> list[list[float]]:
    """For each batch, each framework's fastest step. Every loss must agree."""
    (ours, our_steps), (theirs, their_steps) = (_trainer(name, each) for each in _FRAMEWORKS)
    ours.load_state_dict(theirs.state_dict())
    found = []
    for pair in zip(our_steps, their_steps, strict=True):
        losses, seconds = np.empty((2, _ROUNDS, len(pair)))
        for number, side in np.ndindex(losses.shape):
            start = time.perf_counter()
            losses[number, side] = pair[side]()
            seconds[number, side] = time.perf_counter() - start
        np.testing.assert_allclose(losses[:, 0], losses[:, 1], rtol=1e-3)
        found.append(seconds.min(0).tolist())
    return found


def models() -> None:
    print("\n### One training step of a published architecture, float32\n")
    print("Peak memory is what a step needs beyond the weights and the optimiser's state.\n")
    print(
        f"| | opforge, ms | PyTorch, ms | Ratio | opforge, MiB | PyTorch, MiB |\n|---|{'---:|' * 5}"
    )
    for name, (title, _, _, sizes) in _MODELS.items():
        memory = [peaks(partial(_warm_steps, name, each), len(sizes)) for each in _FRAMEWORKS]
        for size, (ours, theirs), *cells in zip(sizes, _seconds(name), *memory, strict=True):
            times = f"{ours * 1e3:.0f} | {theirs * 1e3:.0f} | {ours / theirs:.2f}"
            print(f"| {title.format(*size)} | {times} | {' | '.join(cells)} |", flush=True)
