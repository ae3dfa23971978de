"""JAX, on its CPU."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from opforge_testing.frameworks.base import Array, Framework, Function, Job, Upstream


class _Jax(Framework):
    def from_numpy(self, array: Array) -> Any:
        return jax.numpy.array(array)

    def to_numpy(self, array: Any) -> Array:
        return np.asarray(array)

    @contextmanager
    def holding(self, dtypes: Iterable[np.dtype[Any]]) -> Iterator[None]:
        """x64 stays off, as most users have it, unless a dtype needs it."""
        is_wide = any(dtype.itemsize >= 8 and dtype != np.complex64 for dtype in dtypes)
        with jax.enable_x64(is_wide), jax.default_device(jax.devices("cpu")[0]):
            yield

    def forward(self, function: Function, arrays: Sequence[Array]) -> Job:
        inputs, jitted = list(map(self.from_numpy, arrays)), jax.jit(function)
        return Job(
            lambda: jax.block_until_ready(jitted(*inputs)),
            lambda found: list(map(self.to_numpy, found)),
        )

    def both_ways(
        self, function: Function, arrays: Sequence[Array], wanted: Sequence[int], upstream: Upstream
    ) -> Job:
        """JAX's gradient is the conjugate of opforge's, for the conjugate upstream gradient."""
        seeds = {n: _conjugate(seed) for n, seed in enumerate(upstream) if seed is not None}

        def differentiated(*given: Any) -> list[Any]:
            inputs, cotangents = given[: len(arrays)], list(given[len(arrays) :])

            def of_leaves(*leaves: Any) -> tuple[list[Any], Sequence[Any]]:
                chosen = dict(enumerate(inputs)) | dict(zip(wanted, leaves, strict=True))
                results = function(*chosen.values())
                return [results[number] for number in seeds], results

            _, pull_back, results = jax.vjp(of_leaves, *(inputs[n] for n in wanted), has_aux=True)
            return [*results, *pull_back(cotangents)]

        job, count = self.forward(differentiated, [*arrays, *seeds.values()]), len(upstream)
        return Job(
            job.run, lambda found: [*job.read(found[:count]), *map(_conjugate, found[count:])]
        )


def _conjugate(array: Any) -> Array:
    return np.asarray(np.conj(np.asarray(array)) if array.dtype.kind == "c" else array)


FRAMEWORK = _Jax()
