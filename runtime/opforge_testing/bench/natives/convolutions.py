"""Convolution in a framework, around its own function on a batch with no padding or bias."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opforge_core._shapes.convolutions import Geometry, geometry
from opforge_testing.bench.natives.base import Native

Product = Callable[[Any, Any, Geometry, int], Any]  # of the images, weight, geometry and groups
Padding = Callable[[Any, list[tuple[int, int]]], Any]  # of the last axes; a negative width crops


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value


def _on_a_batch(x: Any, weight: Any, bias: Any, function: Native) -> Any:
    y = function(x) if x.ndim == weight.ndim else function(x[None])[0]
    return y if bias is None else y + bias.reshape(-1, *[1] * (weight.ndim - 2))


def convolutions(forward: Product, transposed: Product, pad: Padding) -> dict[str, Native]:
    """`forward` pads as the geometry says, and `transposed` gives all that the windows cover."""

    def convolution(x: Any, weight: Any, bias: Any, *settings: Any) -> Any:
        *lengths, groups = map(_tuples, settings)
        found = geometry(tuple(weight.shape), *lengths)
        return _on_a_batch(x, weight, bias, lambda x: forward(x, weight, found, groups))

    def transposed_convolution(x: Any, weight: Any, bias: Any, *settings: Any) -> Any:
        stride, padding, extra, dilation, groups = map(_tuples, settings)
        found = geometry(tuple(weight.shape), stride, padding, dilation)
        ends = zip(found.padding, np.broadcast_to(extra, len(found.kernel)).tolist(), strict=True)
        widths = [(-before, more - after) for (before, after), more in ends]
        return _on_a_batch(
            x, weight, bias, lambda x: pad(transposed(x, weight, found, groups), widths)
        )

    return {"convolution": convolution, "transposed_convolution": transposed_convolution}
