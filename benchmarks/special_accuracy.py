"""`make accuracy` for opforge.special: values and two orders of derivatives. Takes op names."""

import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from typing import Any

import jax
import mpmath
import numpy as np
import torch
from special_peers import SPANS, Function, arguments, cases, in_jax, in_scipy, in_torch

import opforge
from opforge_testing.description import described, resolve
from opforge_testing.oracles.numbers import UndefinedError

Places = tuple[int, ...]  # the arguments that a derivative is taken for, in turn

_LIBRARIES = ("opforge", "SciPy", "PyTorch", "JAX")
_POINTS = (500, 100, 50)  # by order; as many again are from the whole range
_BITS, _STEP_BITS = 300, 80
_FLOAT64 = np.finfo(np.float64)
_REFUSALS = (TypeError, ValueError, RuntimeError)


def _by_autograd(library: Any, function: Function, arrays: list[Any], places: Places) -> Any:
    tensors = [library.asarray(x).requires_grad_(i in places) for i, x in enumerate(arrays)]
    result = function(*tensors)
    for place in places:
        if not result.requires_grad:  # as at the second order of xlogy for x
            return np.zeros(len(arrays[0]))
        (result,) = library.autograd.grad(
            result,
            [tensors[place]],
            library.ones_like(result),
            create_graph=True,
            allow_unused=True,
        )
        result = library.zeros_like(tensors[place]) if result is None else library.conj(result)
    return np.asarray(result.detach() + 0)


def _by_jax(function: Function, arrays: list[Any], places: Places) -> Any:
    def derived(function: Function, place: int) -> Function:
        def slope(*given: Any) -> Any:
            def along(x: Any) -> Any:
                return function(*given[:place], x, *given[place + 1 :])

            return jax.jvp(along, [given[place]], [jax.numpy.ones_like(given[place])])[1]

        return slope

    for place in places:
        function = derived(function, place)
    return np.asarray(jax.jit(function)(*arrays))


def _results(name: str, arrays: list[Any], places: Places) -> Iterator[tuple[str, Any]]:
    """Of the libraries that have the function and that derivative."""
    yield "opforge", _by_autograd(opforge, getattr(opforge.special, name), arrays, places)
    if not places:
        yield "SciPy", in_scipy(name)(*arrays)
    with suppress(*_REFUSALS):
        if (function := in_torch(name)) and (not places or _has_graph(function, arrays, places)):
            yield "PyTorch", _by_autograd(torch, function, arrays, places)
    with suppress(*_REFUSALS):
        if function := in_jax(name):
            yield "JAX", _by_jax(function, arrays, places)


def _has_graph(function: Function, arrays: list[Any], places: Places) -> bool:
    tensors = [torch.tensor(x, requires_grad=i in places) for i, x in enumerate(arrays)]
    return bool(function(*tensors).requires_grad)


def _difference(function: Callable[..., Any], point: Sequence[Any], places: Places) -> Any:
    if not places:
        return function(*point)
    place, size = places[0], abs(point[places[0]])
    step = mpmath.ldexp(1, min(int(mpmath.mag(size)), 0) - _STEP_BITS)
    above, below = (
        _difference(function, [x + side * (i == place) for i, x in enumerate(point)], places[1:])
        for side in (step, -step)
    )
    is_noise = abs(above - below) < abs(above) * mpmath.mp.eps**0.6  # where it is exactly 0
    return 0 if is_noise else (above - below) / (2 * step)


def _errors(name: str, arrays: list[Any], places: Places) -> dict[str, Any]:
    """In ulps of the truth or of its envelope, at the points where that is a normal number."""
    op = described(f"opforge_ops.{name}")
    reference = resolve(op.reference or "")
    with np.errstate(all="ignore"):
        results = dict(_results(name, arrays, places))
        values = in_scipy(name)(*arrays) if places else np.zeros(len(arrays[0]))
    errors: dict[str, list[float]] = {library: [] for library in results}
    for row, given in enumerate(zip(*(array.tolist() for array in arrays), strict=True)):
        point = list(map(mpmath.mpmathify, given))
        if not all(point) or not np.isfinite(values[row]):  # a difference would straddle a pole
            continue
        spread = int(max(abs(mpmath.mag(x)) for x in point))
        with mpmath.workprec(_BITS + (len(places) + 1) * spread):
            try:
                exact = mpmath.mpmathify(_difference(reference, point, places))
                size = abs(exact)
                if op.envelope and not places:
                    size = max(size, abs(resolve(op.envelope)(*point)))
            except (ArithmeticError, ValueError, UndefinedError):
                continue
            is_outside = exact.imag and results["opforge"].dtype.kind == "f"
            if is_outside or not _FLOAT64.tiny <= size <= _FLOAT64.max:
                continue
            unit = mpmath.ldexp(1, int(mpmath.floor(mpmath.log(size, 2))) - 52)
            for library, found in results.items():
                errors[library].append(float(abs(found[row].item() - exact) / unit))
    return {library: np.nan_to_num(found, nan=1e300) for library, found in errors.items()}


def _row(name: str, dtype: str) -> str:
    cells = []
    varied = [i for i, span in enumerate(SPANS[name]) if not span.is_whole]
    for order, count in enumerate(_POINTS):
        draws = (arguments(name, dtype, count, is_wide) for is_wide in (False, True))
        arrays = [np.concatenate(column) for column in zip(*draws, strict=True)]
        if name == "lambertw":
            arrays = [arrays[0].astype(complex)]
        each = list(itertools.combinations_with_replacement(varied, order))
        found = [_errors(name, arrays, places) for places in each]
        shown = []
        for library in _LIBRARIES if not order else ("opforge", "PyTorch", "JAX"):
            errors = [one[library] for one in found if library in one]
            # A derivative has zeros of its own, beside which any error is many ulps.
            sizes = [np.quantile(e, 0.95 if order else 1) for e in errors if len(e)]
            shown.append(_show(max(sizes)) + "*" * (len(errors) < len(each)) if sizes else "-")
        cells.append(" / ".join(shown))
    return f"| `{name}`{' complex' * (dtype != 'float64')} | {' | '.join(cells)} |"


def _show(error: float) -> str:
    if error > 1e15:
        return "all"
    return f"{error:.1f}" if error < 10 else f"{error:.0f}" if error < 1000 else f"{error:.0e}"


def main(names: list[str]) -> None:
    if not (chosen := cases([name for name in names if name in SPANS])):
        return
    print("\n### Special functions, error in ulps\n")
    peers = "opforge / PyTorch / JAX"
    print(f"| | Value: {' / '.join(_LIBRARIES)} | First order: {peers} | Second order: {peers} |")
    print("|---|---|---|---|")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for row in pool.map(_row, *zip(*chosen, strict=True)):
            print(row, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(SPANS))
