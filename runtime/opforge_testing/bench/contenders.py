"""The ways to compute a call, each made ready and held to opforge's results."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module
from typing import Any

import numpy as np

from opforge_testing import faces, frameworks
from opforge_testing.bench import formulas
from opforge_testing.bench.natives.base import Natives
from opforge_testing.calls import Call
from opforge_testing.description import Array, is_inexact, working_dtype
from opforge_testing.dtypes import finfo
from opforge_testing.frameworks import UnavailableError
from opforge_testing.frameworks.base import Function, Job

OURS = "opforge"
_OUTLIERS = 1e-3  # the share of elements where rounding may put a peer beyond a jump or a kink
_MOST_COMPILED = 1500  # operations, beyond which Inductor takes many minutes


@dataclass(frozen=True)
class Contest:
    """A call, forward only or with its gradients."""

    call: Call
    result_count: int
    upstream: list[Array | None] | None
    device: str = "cpu"

    def entrants(self, skipped: Collection[str]) -> Iterator[tuple[str, Callable[[], Job]]]:
        """Each one's name, and what makes it ready or raises."""
        pack = self.call.op.pack
        yield OURS, lambda: self._ours
        if "torch" not in skipped:
            yield f"{pack}.torch", partial(self._face, "torch")
            yield "eager PyTorch", lambda: self._job("torch", self._graph)
            if "torch.compile" not in skipped:
                yield "torch.compile", self._compiled
        if "jax" not in skipped:
            yield f"{pack}.jax", partial(self._face, "jax")
            yield "jax.jit", lambda: self._written("jax", lambda function: function)[1]

    def _job(self, framework: str, function: Function) -> Job:
        return faces.job(
            self.call, frameworks.load(framework, self.device), function, self.upstream
        )

    @cached_property
    def _ours(self) -> Job:
        return self._job(OURS, faces.on_arrays(self.call, OURS))

    @cached_property
    def _expected(self) -> list[Array]:
        return self._ours.outputs()

    def _checked(self, job: Job) -> Job:
        names = [self.call.result_name(number) for number in range(self.result_count)]
        if self.upstream:
            names += [f"gradient of {name}" for name in faces.differentiable(self.call)]
        seeds = [seed for seed in self.upstream or () if seed is not None]
        pairs = zip(names, self._expected, job.outputs(), strict=True)
        for number, (name, expected, actual) in enumerate(pairs):
            sources = seeds if number >= self.result_count else list(self.call.arrays.values())
            if fault := _disagreement(expected, actual, sources):
                raise _DisagreementError(f"its {name} {fault}")
        return job

    def _face(self, name: str) -> Job:
        return self._checked(self._job(name, faces.on_arrays(self.call, name)))

    def _written(self, name: str, finish: Callable[[Function], Any]) -> tuple[Any, Job]:
        """The formula in the cheapest style that gives the op's results."""
        call, with_gradients = self.call, bool(self.upstream)
        natives: Natives = import_module(f"{__package__}.natives.of_{name}").NATIVES
        inputs = list(map(frameworks.load(name).from_numpy, call.arrays.values()))
        steps = formulas.count_steps(call, natives, inputs)
        *cheaper, last = formulas.styles(call.op, with_gradients)

        def in_style(style: formulas.Style) -> tuple[Any, Job]:
            function = finish(formulas.formula(call, natives, style, steps, with_gradients))
            return function, self._checked(self._job(name, function))

        for style in cheaper:
            try:
                return in_style(style)
            except (_DisagreementError, IndexError):
                continue
        return in_style(last)

    @cached_property
    def _graph(self) -> Any:
        return self._written("torch", self._traced)[0]

    def _traced(self, function: Function) -> Any:
        """As straight-line code, so that no time goes to reading the formula, or to `vmap`."""
        import torch
        from torch.fx.experimental.proxy_tensor import make_fx

        wanted = faces.differentiable(self.call) if self.upstream else []
        inputs = [
            frameworks.load("torch", self.device).from_numpy(array).requires_grad_(name in wanted)
            for name, array in self.call.arrays.items()
        ]
        with torch.device(self.device) if self.device != "cpu" else nullcontext():  # of constants
            module = make_fx(lambda *arrays: function(*arrays))(*inputs)
        module.graph.eliminate_dead_code()
        module.recompile()
        return module

    def _compiled(self) -> Job:
        if (count := len(self._graph.graph.nodes)) > _MOST_COMPILED:
            raise UnavailableError(
                f"the formula unrolls to {count:,} operations, too many to compile"
            )
        import torch

        return self._checked(self._job("torch", torch.compile(self._graph, dynamic=False)))


class _DisagreementError(UnavailableError):
    pass


def _disagreement(expected: Array, actual: Array, sources: Sequence[Array]) -> str | None:
    """Half the digits must agree. What cancels is measured against the sources' rounding."""
    if actual.shape != expected.shape:
        return f"has the shape {actual.shape}, not {expected.shape}"
    if not is_inexact(expected.dtype):
        differs = actual != expected
    else:
        eps = float(finfo(expected.dtype).eps)
        want, got = (np.asarray(a, np.result_type(float, a.dtype)) for a in (expected, actual))
        sizes = abs(want[np.isfinite(want)])
        typical = float(sizes.mean()) if sizes.size else 0.0
        largest = max(
            (float(abs(a).max(initial=0)) for a in sources if is_inexact(a.dtype)), default=0
        )
        allowed = eps**0.5 * typical + 4 * float(finfo(working_dtype(expected.dtype)).eps) * largest
        differs = ~np.isclose(got, want, eps**0.5, allowed, equal_nan=True)
    if np.count_nonzero(differs) <= _OUTLIERS * differs.size:
        return None
    first = np.argmax(differs)
    return (
        f"differs from the op's in {np.mean(differs):.1%} of the elements, "
        f"as {actual.flat[first]!s} from {expected.flat[first]!s}"
    )
