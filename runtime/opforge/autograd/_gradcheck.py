"""Backward against central differences.

A complex element counts as two real ones. For an upstream gradient `u` and a direction `v`,
`Re <backward(u), v>` must equal `Re <u, df(v)>`, whether or not the function is holomorphic.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from opforge.autograd._function_backward import NotDifferentiableError
from opforge_core import _C
from opforge_core._autograd.backward import grad
from opforge_core._C import Tensor
from opforge_core._dtypes import kind_of
from opforge_core._modes import enable_grad
from opforge_core._tensor.rules import cast

_Array = npt.NDArray[Any]
_Probe = tuple[str, _Array]  # a direction or an upstream gradient, and its name in a message


class GradcheckError(RuntimeError):
    """Backward disagrees with the numerical derivative."""


def _as_tuple(value: object) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _requires_grad(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _is_inexact(value: object) -> bool:
    return isinstance(value, Tensor) and kind_of(value.dtype) in "fc"


def _random_like(model: Tensor, rng: "np.random.Generator") -> _Array:
    real, imaginary = rng.standard_normal((2, *model.shape))
    return np.array(real + 1j * imaginary if model.dtype.kind == "c" else real, model.dtype)


def _unit_probes(model: Tensor) -> list[_Probe]:
    parts = {"the real part of ": 1, "the imaginary part of ": 1j}
    probes = []
    for index in np.ndindex(model.shape):
        for part, unit in parts.items() if model.dtype.kind == "c" else [("", 1)]:
            probe = np.zeros(model.shape, model.dtype)
            probe[index] = unit
            probes.append((f"{part}element {list(index)}", probe))
    return probes


def _random_probe(model: Tensor, rng: "np.random.Generator") -> _Probe:
    values = _random_like(model, rng)
    values /= np.linalg.norm(values.ravel()) or 1
    return "a random combination", values


def _inner_products(rows: Sequence[_Array], columns: Sequence[_Array]) -> _Array:
    left, right = (np.array([x.ravel() for x in side], complex) for side in (rows, columns))
    with np.errstate(all="ignore"):
        products: _Array = (left.conj() @ right.T).real
    return products


def _arguments(inputs: object) -> tuple[Any, ...]:
    arguments = list(_as_tuple(inputs))
    if not any(map(_requires_grad, arguments)):
        raise ValueError("gradcheck needs at least one input that requires grad")
    for position, x in enumerate(arguments):
        if not _requires_grad(x):
            continue
        if x.dtype not in (np.float64, np.complex128):
            warnings.warn(
                f"input {position} is {x.dtype}; differences are likely to be too inexact in "
                "anything but float64 and complex128",
                stacklevel=3,
            )
        if x._readonly:  # a broadcast, for one: its elements can't be moved one at a time
            arguments[position] = cast(x.detach(), x.dtype).requires_grad_()
    return tuple(arguments)


@dataclass(frozen=True)
class _Check:
    func: Callable[..., Any]
    arguments: tuple[Any, ...]
    eps: float
    atol: float
    rtol: float
    nondet_tol: float
    fast_mode: bool

    @enable_grad()
    def passes(self, raise_exception: bool, skips_constants: bool) -> bool:
        try:
            self._run(skips_constants)
        except (GradcheckError, NotDifferentiableError):
            if raise_exception:
                raise
            return False
        return True

    def _run(self, skips_constants: bool) -> None:
        rng = np.random.default_rng(0)
        outputs = _as_tuple(self.func(*self.arguments))
        if not any(isinstance(y, Tensor) for y in outputs):
            raise TypeError("gradcheck: func must return a tensor or a tuple with tensors")
        skips_constants = skips_constants and any(map(_requires_grad, outputs))
        is_checked = _requires_grad if skips_constants else _is_inexact
        # Unit vectors alone would pass a backward that isn't linear in its upstream gradient.
        upstream = {
            o: [*([] if self.fast_mode else _unit_probes(y)), _random_probe(y, rng)]
            for o, y in enumerate(outputs)
            if is_checked(y)
        }
        for i, x in enumerate(self.arguments):
            if not _requires_grad(x) or not x.size:
                continue
            directions = [_random_probe(x, rng)] if self.fast_mode else _unit_probes(x)
            slopes = [self._differences(x, v, list(upstream)) for _, v in directions]
            for o, probes in upstream.items():
                gradients = [self._gradient(outputs[o], x, u) for _, u in probes]
                analytical = _inner_products(gradients, [v for _, v in directions])
                numerical = _inner_products([u for _, u in probes], [s[o] for s in slopes])
                with np.errstate(all="ignore"):
                    close = abs(analytical - numerical) <= self.atol + self.rtol * abs(numerical)
                for row, column in np.argwhere(~close)[:1]:
                    raise GradcheckError(
                        f"Jacobian mismatch for output {o} with respect to input {i}: for "
                        f"{probes[row][0]} of the output and {directions[column][0]} of the "
                        f"input, backward gives {analytical[row, column]:.9g} and central "
                        f"differences give {numerical[row, column]:.9g}"
                    )

    def _differences(self, x: Tensor, direction: _Array, positions: list[int]) -> dict[int, _Array]:
        # In place, for a function that reaches `x` by a closure; and with no write counted, so
        # that graphs that saved `x` stay valid.
        def overwrite(values: _Array) -> None:
            _C.copy_into(x, _C.from_array(np.asarray(values, x.dtype), x.device))

        if x._readonly:
            raise ValueError("gradcheck: an input is read-only; pass a copy")
        centre = _C.to_array(x).copy()
        sides = []
        try:
            for step in (self.eps, -self.eps):
                overwrite(centre + step * direction)
                outputs = _as_tuple(self.func(*self.arguments))
                sides.append({o: _C.to_array(outputs[o]).astype(complex) for o in positions})
        finally:
            overwrite(centre)
        with np.errstate(all="ignore"):
            return {o: (sides[0][o] - sides[1][o]) / (2 * self.eps) for o in positions}

    def _gradient(self, output: Tensor, x: Tensor, upstream: _Array) -> _Array:
        def run() -> _Array:
            seed = _C.from_array(upstream.copy(), output.device)
            found = None
            if output.requires_grad:
                (found,) = grad(output, x, seed, retain_graph=True, allow_unused=True)
            return np.zeros(x.shape) if found is None else _C.to_array(found)

        first = run()
        if not np.allclose(first, run(), rtol=0, atol=self.nondet_tol, equal_nan=True):
            raise GradcheckError(
                "backward gave two different gradients for the same upstream one; raise "
                "nondet_tol if that is intended"
            )
        return first


def gradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    fast_mode: bool = False,
) -> bool:
    """Whether backward agrees with central differences, for each input that requires grad.

    A mismatch raises GradcheckError, or gives False without `raise_exception`. `fast_mode`
    compares one random projection of each Jacobian in place of all its entries.
    """
    check = _Check(func, _arguments(inputs), eps, atol, rtol, nondet_tol, fast_mode)
    return check.passes(raise_exception, skips_constants=True)


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    grad_outputs: Tensor | Sequence[Tensor] | None = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    fast_mode: bool = False,
) -> bool:
    """`gradcheck` of the backward pass, as a function of the inputs and the upstream gradients.

    `grad_outputs` has one for each output that requires grad. By default they are random, and
    complex for a complex output.
    """
    arguments = _arguments(inputs)
    count = len(arguments)

    def differentiable_outputs(values: Sequence[Any]) -> list[Tensor]:
        return list(filter(_requires_grad, _as_tuple(func(*values))))

    def gradients(*values: Any) -> tuple[Tensor | None, ...]:
        outputs = differentiable_outputs(values[:count])
        points = list(filter(_requires_grad, values[:count]))
        return grad(outputs, points, values[count:], create_graph=True, allow_unused=True)

    with enable_grad():
        outputs = differentiable_outputs(arguments)
    if not outputs:
        raise ValueError("gradgradcheck needs at least one output that requires grad")
    if grad_outputs is None:
        rng = np.random.default_rng(1)
        grad_outputs = [_C.from_array(_random_like(y, rng), y.device) for y in outputs]
    upstream = (cast(u.detach(), u.dtype).requires_grad_() for u in _as_tuple(grad_outputs))
    check = _Check(gradients, (*arguments, *upstream), eps, atol, rtol, nondet_tol, fast_mode)
    # A gradient without history is just what a faulty backward gives, so it is checked too.
    return check.passes(raise_exception, skips_constants=False)
