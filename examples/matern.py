"""Learn how smooth a Gaussian process is, by gradient descent through a Bessel function's order.

Run it with `python examples/matern.py [picture.png]`. It draws curves from a Matérn process, and
fits the smoothness and the length scale to them twice: in PyTorch, and in JAX.
"""

import math
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from matplotlib.figure import Figure

import opforge_ops.jax
import opforge_ops.numpy
import opforge_ops.torch

Array = Any  # NumPy's, PyTorch's or JAX's

TRUTH, START = np.array([1.7, 0.3]), np.array([0.5, 1.0])  # the smoothness, and the length scale
SITES, CURVES, NOISE = 48, 1000, 0.01
STEPS, RATE, MOMENTUM = 150, 0.03, 0.9


def matern(xp: ModuleType, special: ModuleType, parameters: Array, distance: Array) -> Array:
    """The correlation at each distance. At 0 the formula is 0 * inf, and its limit is 1."""
    smoothness, length = parameters
    z = xp.sqrt(2 * smoothness) * xp.where(distance > 0, distance, 1.0) / length
    factor = 2 * xp.exp(smoothness * xp.log(z / 2) - special.gammaln(smoothness))
    return xp.where(distance > 0, factor * special.kv(smoothness, z), 1.0)


def covariance(xp: ModuleType, special: ModuleType, parameters: Array, sites: Array) -> Array:
    distance = abs(sites[:, None] - sites)
    return matern(xp, special, parameters, distance) + NOISE**2 * xp.eye(SITES, dtype=sites.dtype)


def loss(xp: ModuleType, special: ModuleType, logs: Array, sites: Array, curves: Array) -> Array:
    """The negative log-likelihood of one observation. Logarithms keep the parameters positive."""
    root = xp.linalg.cholesky(covariance(xp, special, xp.exp(logs), sites))
    whitened = xp.linalg.solve(root, curves)
    return (whitened**2).mean() / 2 + xp.log(root.diagonal()).mean() + math.log(2 * math.pi) / 2


def fit_in_pytorch(sites: Array, curves: Array) -> Array:
    """Returns the parameters after each step."""
    data = torch.tensor(sites), torch.tensor(curves)
    logs = torch.tensor(np.log(START), requires_grad=True)
    descent, path = torch.optim.SGD([logs], lr=RATE, momentum=MOMENTUM), []
    for _ in range(STEPS):
        descent.zero_grad()
        loss(torch, opforge_ops.torch.special, logs, *data).backward()
        descent.step()
        path.append(logs.tolist())
    return np.exp(path)


def fit_in_jax(sites: Array, curves: Array) -> Array:
    gradient = jax.grad(lambda logs: loss(jnp, opforge_ops.jax.special, logs, sites, curves))

    def step(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        logs, velocity = state
        velocity = MOMENTUM * velocity + gradient(logs)
        logs -= RATE * velocity
        return (logs, velocity), logs

    with jax.enable_x64():
        _, path = jax.lax.scan(step, (jnp.log(START), jnp.zeros(2)), length=STEPS)
    return np.exp(np.asarray(path))


def draw(picture: Path, sites: Array, curves: Array, paths: dict[str, Array]) -> None:
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    data, descent, fit = figure.subplots(1, 3)
    data.plot(sites, curves[:, :4], ".-", linewidth=0.8)
    data.set(title=f"4 of the {CURVES} curves", xlabel="Site")
    distance = np.linspace(0, 1, 200)
    for parameters, name, colour in ((TRUTH, "True", "0.8"), (START, "Start", "0.4")):
        correlation = matern(np, opforge_ops.numpy.special, parameters, distance)
        fit.plot(
            distance, correlation, color=colour, linewidth=6 if name == "True" else 1, label=name
        )
    descent.axhline(TRUTH[0], color="0.8", linewidth=6, label="True")
    for (name, path), style in zip(paths.items(), ("-", "--"), strict=True):
        descent.plot(path[:, 0], style, label=name)
        fit.plot(
            distance, matern(np, opforge_ops.numpy.special, path[-1], distance), style, label=name
        )
    descent.set(title="Smoothness", xlabel="Step")
    fit.set(title="Correlation", xlabel="Distance")
    descent.legend()
    fit.legend()
    figure.savefig(picture)


def main(picture: Path) -> None:
    random = np.random.default_rng(0)
    sites = np.sort(random.uniform(0, 2, SITES))
    root = np.linalg.cholesky(covariance(np, opforge_ops.numpy.special, TRUTH, sites))
    curves = root @ random.standard_normal((SITES, CURVES))

    paths = {"PyTorch": fit_in_pytorch(sites, curves), "JAX": fit_in_jax(sites, curves)}
    for name, (smoothness, length) in {
        "True": TRUTH,
        **{n: p[-1] for n, p in paths.items()},
    }.items():
        print(f"{name:8} smoothness {smoothness:.4f}, length {length:.4f}")
    draw(picture, sites, curves, paths)
    print(f"drawn in {picture}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "matern.png"))
