"""Train a classifier on scikit-learn's digits, and show that a checkpoint resumes it exactly.

Run it with `python examples/digits.py`.
"""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import opforge
from opforge import Tensor, nn, optim

EPOCHS, BATCH, HELD_OUT = 30, 64, 360


def build(seed: int) -> tuple[nn.Module, optim.Adam]:
    opforge.manual_seed(seed)
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10)).to(opforge.float32)
    return model, optim.Adam(model.parameters(), lr=3e-3)


def train(model: nn.Module, adam: optim.Adam, x: Tensor, y: Tensor, epochs: range) -> None:
    for epoch in epochs:
        # Seeded by the epoch, so that a resumed run draws the same batches.
        order = np.random.default_rng(epoch).permutation(len(x))
        for batch in np.array_split(order, len(x) // BATCH):
            adam.zero_grad()
            nn.cross_entropy(model(x[batch]), y[batch]).backward()
            adam.step()


def main() -> None:
    images, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(images))
    x, y = opforge.asarray(images[order] / 16, opforge.float32), opforge.asarray(labels[order])
    training, half = (x[HELD_OUT:], y[HELD_OUT:]), EPOCHS // 2

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "digits.safetensors"
        model, adam = build(seed=0)
        train(model, adam, *training, range(half))
        opforge.save({"model": model.state_dict(), "adam": adam.state_dict(), "epoch": half}, path)
        train(model, adam, *training, range(half, EPOCHS))

        checkpoint = opforge.load(path)
        resumed, resumed_adam = build(seed=1)
        resumed.load_state_dict(checkpoint["model"])
        resumed_adam.load_state_dict(checkpoint["adam"])
        train(resumed, resumed_adam, *training, range(checkpoint["epoch"], EPOCHS))

    with opforge.no_grad():
        accuracy = (model.eval()(x[:HELD_OUT]).argmax(1) == y[:HELD_OUT]).mean().item()
    pairs = zip(model.state_dict().values(), resumed.state_dict().values(), strict=True)
    is_exact = all(a.numpy().tobytes() == b.numpy().tobytes() for a, b in pairs)
    print(f"held-out accuracy: {accuracy:.1%}")
    print(f"resumed bit for bit: {is_exact}")


if __name__ == "__main__":
    main()
