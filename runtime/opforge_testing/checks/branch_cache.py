"""Sparing the `numpy` device from running a long loop again on the same bits."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest import mock

import numpy as np

from opforge_core._numerics import iteration
from opforge_testing.calls import content
from opforge_testing.description import Op


def cached_branches(op: Op) -> AbstractContextManager[object]:
    """The ways to one gradient are different kernels, but often call the same routine. It is a
    function of its arguments alone, unless they are the special arrays of a disturbed run."""
    branch = iteration.branch
    known: dict[tuple[Any, ...], iteration.State] = {}

    def cached(function: iteration.Step, needed: Any, zeros: Any, *arguments: Any) -> Any:
        given = needed, *arguments
        if not all(type(each) is np.ndarray or isinstance(each, np.generic) for each in given):
            return branch(function, needed, zeros, *arguments)
        key = function, *map(content, np.broadcast_arrays(*given))
        if key not in known:
            known[key] = branch(function, needed, zeros, *arguments)
        return known[key]

    return (
        mock.patch.object(iteration, "branch", cached)
        if op.gradient_has_long_loop
        else nullcontext()
    )
