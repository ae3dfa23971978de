"""Derivatives of a function at a point, all from the backward formulas.

`func` takes the inputs as separate arguments, and returns a tensor or a tuple of them. Results
have history only with `create_graph`. Where an output doesn't depend on an input the derivative
is zero, or an error with `strict`. No `.grad` changes.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opforge_core._autograd.backward import Tensors, as_tensors, grad
from opforge_core._C import Tensor
from opforge_core._dtypes import result_type
from opforge_core._modes import enable_grad
from opforge_core._tensor.rules import cast
from opforge_ops import complex as make_complex
from opforge_ops import ones, zeros

__all__ = ["hessian", "jacobian", "jvp", "vjp"]

_Tuple = tuple[Tensor, ...]


def _evaluate(
    func: Callable[..., Any], inputs: Tensors, create_graph: bool
) -> tuple[_Tuple, _Tuple, Any]:
    # Each input gets a node of its own, so that f(x, x) has two partial derivatives.
    points = tuple(
        cast(x, x.dtype) if create_graph and x.requires_grad else x.detach().requires_grad_()
        for x in as_tensors(inputs, "inputs")
    )
    # func may write to what it is given, which must move neither the caller's values nor a point.
    result = func(*(cast(point, point.dtype) for point in points))
    if not isinstance(result, Tensor | tuple | list):
        raise TypeError(f"func must return a tensor or a tuple, not a {type(result).__name__}")
    return points, as_tensors(result, "the result of func"), result


def _like(model: object, values: Sequence[Any]) -> Any:
    return values[0] if isinstance(model, Tensor) else tuple(values)


def _finish(model: object, values: Sequence[Tensor], create_graph: bool) -> Any:
    return _like(model, [value if create_graph else value.detach() for value in values])


def _vectors(v: Tensors | None, models: _Tuple, what: str) -> _Tuple:
    if v is None:
        if len(models) != 1 or models[0].size != 1 or models[0].dtype.kind == "c":
            raise RuntimeError(f"v can be left out only where the {what} is one real number")
        return (ones(models[0].shape, models[0].dtype, models[0].device),)
    vectors = as_tensors(v, "v")
    shapes, expected = [x.shape for x in vectors], [x.shape for x in models]
    if shapes != expected:
        raise RuntimeError(f"v must have the shape of each {what}, {expected}, not {shapes}")
    if any(x.dtype.kind == "c" != m.dtype.kind for x, m in zip(vectors, models, strict=True)):
        raise RuntimeError(f"v must be real for a real {what}")
    return vectors


def _pull_back(
    outputs: Sequence[Tensor | None], inputs: _Tuple, vectors: _Tuple, create_graph: bool
) -> tuple[Tensor | None, ...]:
    pairs = zip(outputs, vectors, strict=True)
    live = [(y, vector) for y, vector in pairs if y is not None and y.requires_grad]
    if not live:
        return (None,) * len(inputs)
    roots, upstream = zip(*live, strict=True)
    return grad(roots, inputs, upstream, True, create_graph, allow_unused=True)


def _or_zeros(
    values: Sequence[Tensor | None], models: _Tuple, strict: bool, problem: str
) -> list[Tensor]:
    for position, value in enumerate(values):
        if value is None and strict:
            raise RuntimeError(f"{problem.format(position)}; pass strict=False to get zeros")
    return [
        zeros(model.shape, model.dtype, model.device) if value is None else value
        for value, model in zip(values, models, strict=True)
    ]


def _require_history(outputs: _Tuple, strict: bool) -> None:
    for position, output in enumerate(outputs):
        if strict and not output.requires_grad:
            raise RuntimeError(f"output {position} depends on no input, and strict is True")


@enable_grad()
def vjp(
    func: Callable[..., Any],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """`func(*inputs)`, and the gradients that backward gives for the upstream gradient `v`."""
    points, outputs, result = _evaluate(func, inputs, create_graph)
    _require_history(outputs, strict)
    gradients = _pull_back(outputs, points, _vectors(v, outputs, "output"), create_graph)
    products = _or_zeros(gradients, points, strict, "no output depends on input {}")
    return _finish(result, outputs, create_graph), _finish(inputs, products, create_graph)


@enable_grad()
def jvp(
    func: Callable[..., Any],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """`func(*inputs)`, and the derivative of `func(*(inputs + t * v))` in real `t`, at 0.

    That is `f'(z) * v` for a holomorphic function, with no conjugate.
    """
    points, outputs, result = _evaluate(func, inputs, create_graph)
    _require_history(outputs, strict)
    vectors = _vectors(v, points, "input")
    # Backward is linear in its upstream gradient, so the derivative in that is its transpose.
    probes = tuple(
        ones(y.shape, y.dtype if y.requires_grad else float, y.device).requires_grad_()
        for y in outputs
    )
    gradients = _pull_back(outputs, points, probes, True)
    if strict:
        _or_zeros(gradients, points, strict, "no output depends on input {}")
    tangents = _pull_back(gradients, probes, vectors, create_graph)
    products = _or_zeros(tangents, outputs, strict, "output {} depends on no input")
    return _finish(result, outputs, create_graph), _finish(result, products, create_graph)


def _rows(output: Tensor, points: _Tuple, create_graph: bool, strict: bool) -> list[Tensor]:
    """The Jacobian of one output for each input."""

    def row(index: tuple[int, ...], unit: complex) -> list[Tensor]:
        upstream = zeros(output.shape, output.dtype, output.device)
        upstream[index] = unit
        gradients = _pull_back((output,), points, (upstream,), create_graph)
        return _or_zeros(gradients, points, strict, "an output doesn't depend on input {}")

    # The gradient of a real input is real, so it takes a second pass to see an imaginary part.
    widens = [output.dtype.kind == "c" and x.dtype.kind != "c" for x in points]
    blocks = [
        zeros(output.shape + x.shape, result_type(x.dtype, 1j) if wide else x.dtype, x.device)
        for x, wide in zip(points, widens, strict=True)
    ]
    if not output.requires_grad:
        return blocks
    for index in np.ndindex(output.shape):
        entries = row(index, 1)
        if any(widens):
            for i, imaginary in enumerate(row(index, 1j)):
                if widens[i]:
                    entries[i] = make_complex(entries[i], imaginary)
        for i, entry in enumerate(entries):
            blocks[i][index] = entry
    return blocks


def _check_strategy(strategy: str) -> None:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f"the strategy must be 'reverse-mode' or 'forward-mode', not {strategy!r}")


@enable_grad()
def jacobian(
    func: Callable[..., Any],
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """Blocks `[output][input]` of shape `output.shape + input.shape`; a lone tensor has no index.

    For a real input an entry is the derivative, complex if the output is. For a complex input it
    is the gradient of the output's real part, which is `conj(f'(z))` for a holomorphic function.
    It takes one backward pass per output element, whatever `vectorize` and `strategy` say.
    """
    _check_strategy(strategy)
    points, outputs, result = _evaluate(func, inputs, create_graph)
    _require_history(outputs, strict)
    blocks = [_rows(output, points, create_graph, strict) for output in outputs]
    return _like(result, [_finish(inputs, row, create_graph) for row in blocks])


@enable_grad()
def hessian(
    func: Callable[..., Any],
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a real scalar function of real inputs: blocks `[input][input]`."""
    _check_strategy(outer_jacobian_strategy)
    if any(x.dtype.kind == "c" for x in as_tensors(inputs, "inputs")):
        raise TypeError(
            "hessian: no one matrix holds the second derivatives for a complex input; pass its "
            "real and imaginary parts as two inputs"
        )
    points, outputs, result = _evaluate(func, inputs, create_graph)
    if not isinstance(result, Tensor) or result.size != 1 or result.dtype.kind == "c":
        raise RuntimeError("hessian: func must return one tensor that holds one real number")
    found = _pull_back(outputs, points, _vectors(None, outputs, "output"), True)
    gradients = tuple(_or_zeros(found, points, strict, "the output doesn't depend on input {}"))
    blocks = [_rows(gradient, points, create_graph, strict) for gradient in gradients]
    if strict and not all(gradient.requires_grad for gradient in gradients):
        raise RuntimeError("hessian: func is linear in an input; pass strict=False to get zeros")
    return _like(inputs, [_finish(inputs, row, create_graph) for row in blocks])
