"""Recover a complex image from the amplitudes of its coded diffraction patterns.

Run it with `python examples/phase_retrieval.py [picture.png]`. It builds the pack optics.yaml.
"""

import importlib
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import opforge
from opforge import Tensor, fft, nn, optim

SIZE, MASKS, STEPS = 64, 8, 800


def build_optics(folder: str) -> ModuleType:
    spec = Path(__file__).with_name("optics.yaml")
    subprocess.run(
        [sys.executable, "-m", "opforge_codegen", "build", spec, "-o", folder], check=True
    )
    sys.path.insert(0, folder)
    return importlib.import_module("optics")


def specimen() -> Tensor:
    """Rings of amplitude, with a spiral of phase."""
    u, v = opforge.meshgrid(*[opforge.linspace(-1, 1, SIZE)] * 2)
    radius = opforge.hypot(u, v)
    return opforge.polar(0.6 + 0.4 * opforge.cos(12 * radius), opforge.atan2(v, u) + 3 * radius)


def diffract(image: Tensor, masks: Tensor) -> Tensor:
    return fft.fftn(masks * image, axes=(-2, -1), norm="ortho")


def draw(path: Path, truth: Tensor, found: Tensor, losses: list[float]) -> None:
    figure = Figure(figsize=(10, 5), layout="constrained")
    panels: Any = figure.subplot_mosaic("ABEE;CDEE")
    for column, name, image in (("AC", "True", truth), ("BD", "Recovered", found)):
        amplitude, phase = (panels[letter] for letter in column)
        amplitude.imshow(abs(image).numpy(), cmap="gray", vmin=0, vmax=1)
        phase.imshow(image.angle().numpy(), cmap="twilight", vmin=-np.pi, vmax=np.pi)
        amplitude.set(title=f"{name} amplitude", xticks=[], yticks=[])
        phase.set(title=f"{name} phase", xticks=[], yticks=[])
    panels["E"].semilogy(losses)
    panels["E"].set(title="Loss", xlabel="Adam step")
    figure.savefig(path)


def main(picture: Path) -> None:
    truth = specimen()
    masks = opforge.asarray(1j ** np.random.default_rng(0).integers(4, size=(MASKS, SIZE, SIZE)))
    measured = abs(diffract(truth, masks))

    opforge.manual_seed(0)
    guess = nn.Parameter(nn.init.normal_(opforge.empty_like(truth), std=0.1))
    adam, losses = optim.Adam([guess], lr=0.05), []
    with tempfile.TemporaryDirectory() as folder:
        optics = build_optics(folder)
        for _ in range(STEPS):
            adam.zero_grad()
            loss = optics.amplitude_error(diffract(guess, masks), measured).mean()
            loss.backward()
            adam.step()
            losses.append(loss.item())

    # No measurement shows a phase that the whole image shares.
    found = guess.data * opforge.sign((guess.data.conj() * truth).sum())
    error = opforge.linalg.vector_norm(found - truth) / opforge.linalg.vector_norm(truth)
    draw(picture, truth, found, losses)
    print(f"relative error: {error:.1e}")
    print(f"drawn in {picture}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "phase_retrieval.png"))
