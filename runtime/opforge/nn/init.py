"""Filling tensors in place, without history. `opforge.manual_seed` makes the draws repeatable."""

import math

from opforge import _random_fills
from opforge_core import Tensor
from opforge_core._generators import Generator

__all__ = [
    "calculate_gain",
    "constant_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_CONVOLUTIONS = [f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)]
_GAINS = dict.fromkeys(["linear", *_CONVOLUTIONS, "sigmoid"], 1.0)
_GAINS |= {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}


def constant_(tensor: Tensor, val: complex) -> Tensor:
    tensor.data[...] = val
    return tensor


def zeros_(tensor: Tensor) -> Tensor:
    return constant_(tensor, False)


def ones_(tensor: Tensor) -> Tensor:
    return constant_(tensor, True)


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform from a to below b, in each part of a complex number."""
    _random_fills.uniform_(tensor.data, a, b, generator=generator)
    return tensor


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Normal. The parts of a complex number share the variance, and the real one has the mean."""
    _random_fills.normal_(tensor.data, mean, std, generator=generator)
    return tensor


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a layer's deviation that makes up for this function. `param` is its slope."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        if isinstance(slope, bool) or not isinstance(slope, int | float):
            raise ValueError(f"calculate_gain: the slope must be a number, not {param!r}")
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        known = ", ".join([*_GAINS, "leaky_relu"])
        raise ValueError(f"calculate_gain: knows {known}, but not {nonlinearity!r}")
    return _GAINS[nonlinearity]


def _fans(function: str, tensor: Tensor) -> dict[str, int]:
    """Of a weight whose axes are the outputs, the inputs and then the kernel's."""
    if tensor.ndim < 2:
        raise ValueError(f"{function}: a weight has at least 2 axes, not the shape {tensor.shape}")
    outputs, inputs, *kernel = tensor.shape
    return {"fan_in": inputs * math.prod(kernel), "fan_out": outputs * math.prod(kernel)}


def _xavier_std(function: str, tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / (sum(_fans(function, tensor).values()) or 1))


def _kaiming_std(function: str, tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    if (fan := _fans(function, tensor).get(mode.lower())) is None:
        raise ValueError(f"{function}: mode must be 'fan_in' or 'fan_out', not {mode!r}")
    return calculate_gain(nonlinearity, a) / math.sqrt(fan or 1)


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform around 0, with the deviation of `xavier_normal_`."""
    bound = math.sqrt(3) * _xavier_std("xavier_uniform_", tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal, with the deviation gain * sqrt(2 / (fan_in + fan_out))."""
    return normal_(tensor, 0.0, _xavier_std("xavier_normal_", tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform around 0, with the deviation of `kaiming_normal_`."""
    bound = math.sqrt(3) * _kaiming_std("kaiming_uniform_", tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal, with the deviation calculate_gain(nonlinearity, a) / sqrt(fan)."""
    return normal_(
        tensor, 0.0, _kaiming_std("kaiming_normal_", tensor, a, mode, nonlinearity), generator
    )
