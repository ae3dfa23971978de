"""The lengths and the padding of convolutions."""

import math
from typing import Any, NamedTuple

from opforge_core._shapes.axes import Dims
from opforge_core._shapes.windows import one_for_each

Pairs = tuple[tuple[int, int], ...]


class Geometry(NamedTuple):
    """What a convolution does along each spatial axis."""

    kernel: Dims
    stride: Dims
    dilation: Dims
    padding: Pairs

    @property
    def spans(self) -> Dims:
        """From a window's first element to its last."""
        return tuple(d * (k - 1) + 1 for k, d in zip(self.kernel, self.dilation, strict=True))

    def covered(self, windows: Dims) -> Dims:
        """From the first of so many windows to the end of the last."""
        each = zip(windows, self.stride, self.spans, strict=True)
        return tuple((count - 1) * stride + span for count, stride, span in each)


def _pairs(padding: Any, spans: Dims, stride: Dims) -> Pairs:
    if padding == "same":
        if max(stride) > 1:
            raise ValueError(f"padding='same' needs a stride of 1, not {stride}")
        return tuple(((span - 1) // 2, span // 2) for span in spans)
    items = (0,) if padding == "valid" else padding if isinstance(padding, tuple) else (padding,)
    pairs = tuple(item if isinstance(item, tuple) else (item, item) for item in items)
    if any(list(map(type, pair)) != [int, int] for pair in pairs):
        kind = ValueError if isinstance(padding, str) else TypeError
        raise kind(f"padding must be 'same', 'valid', ints or pairs of ints, not {padding!r}")
    amounts = tuple(0 if isinstance(item, tuple) else item for item in items)  # a pair may crop
    return pairs * (len(one_for_each("padding", amounts, len(spans), 0)) // len(pairs))


def geometry(weight: Dims, stride: Dims, padding: Any, dilation: Dims) -> Geometry:
    kernel = weight[2:]
    if not kernel or min(kernel) < 1:
        raise ValueError(
            f"the weight needs two axes of channels, and then a kernel that isn't empty; "
            f"its shape is {weight}"
        )
    stride = one_for_each("stride", stride, len(kernel), 1)
    found = Geometry(kernel, stride, one_for_each("dilation", dilation, len(kernel), 1), ())
    return found._replace(padding=_pairs(padding, found.spans, stride))


def _with_channels(
    x: Dims, weight: Dims, bias: Dims | None, groups: int, inputs: int, outputs: int
) -> Dims:
    """The result's axes before the spatial ones."""
    rank = len(weight) - 2
    if len(x) not in (rank + 1, rank + 2):
        raise ValueError(
            f"a weight of shape {weight} needs an input of {rank + 2} axes, or {rank + 1} with no "
            f"batch, not one of shape {x}"
        )
    if groups < 1 or weight[0] % groups:
        raise ValueError(
            f"groups must be a positive divisor of the weight's {weight[0]} rows, not {groups}"
        )
    if x[-rank - 1] != inputs:
        raise ValueError(
            f"a weight of shape {weight} with groups={groups} needs {inputs} input channels, but "
            f"the input of shape {x} has {x[-rank - 1]}"
        )
    if bias is not None and bias != (outputs,):
        raise ValueError(f"the bias must have shape {(outputs,)}, not {bias}")
    return (*x[: -rank - 1], outputs)


def convolved(
    x: Dims,
    weight: Dims,
    bias: Dims | None,
    stride: Dims,
    padding: Any,
    dilation: Dims,
    groups: int,
) -> Dims:
    found = geometry(weight, stride, padding, dilation)
    leading = _with_channels(x, weight, bias, groups, weight[1] * groups, weight[0])
    padded = tuple(n + sum(pair) for n, pair in zip(x[len(leading) :], found.padding, strict=True))
    if any(n < span for n, span in zip(padded, found.spans, strict=True)):
        raise ValueError(f"the kernel spans {found.spans}, but the padded input only {padded}")
    each = zip(padded, found.spans, found.stride, strict=True)
    return (*leading, *((n - span) // step + 1 for n, span, step in each))


def convolved_back(
    x: Dims,
    weight: Dims,
    bias: Dims | None,
    stride: Dims,
    padding: Any,
    output_padding: Dims,
    dilation: Dims,
    groups: int,
) -> Dims:
    """The shape of a transposed convolution."""
    found = geometry(weight, stride, padding, dilation)
    leading = _with_channels(x, weight, bias, groups, weight[0], weight[1] * groups)
    extras = one_for_each("output_padding", output_padding, len(found.kernel), 0)
    if any(n >= max(steps) for n, *steps in zip(extras, found.stride, found.dilation, strict=True)):
        raise ValueError(
            f"output_padding {extras} must be less than the stride {found.stride} or the dilation "
            f"{found.dilation}"
        )
    if 0 in x[len(leading) :]:
        raise ValueError(f"the input of shape {x} has an empty spatial axis")
    each = zip(found.covered(x[len(leading) :]), found.padding, extras, strict=True)
    lengths = tuple(n - sum(pair) + extra for n, pair, extra in each)
    if min(lengths) < 0:
        raise ValueError(f"the padding {padding} would leave the result the lengths {lengths}")
    return (*leading, *lengths)


def exact_padding(
    x: Dims, windows: Dims, weight: Dims, stride: Dims, padding: Any, dilation: Dims
) -> Pairs:
    """The padding, with its ends moved to where the last window ends.

    `x` and `windows` are the shapes of a convolution's input and of its result.
    """
    found, rank = geometry(weight, stride, padding, dilation), len(weight) - 2
    each = zip(found.padding, found.covered(windows[-rank:]), x[-rank:], strict=True)
    return tuple((before, covered - before - n) for (before, _), covered, n in each)


def overlaps(
    lengths: Dims, covered: Dims, padding: Pairs
) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """What an input shares with the stretch that its windows cover, as slices of that and of it."""
    inside, kept = [], []
    for n, total, (before, _) in zip(lengths, covered, padding, strict=True):
        first = min(max(before, 0), total)
        count = max(min(before + n, total) - first, 0)
        start = min(max(first - before, 0), n)
        inside.append(slice(first, first + count))
        kept.append(slice(start, start + count))
    return tuple(inside), tuple(kept)


def patch_layout(
    x: Dims, y: Dims, weight: Dims, stride: Dims, padding: Any, dilation: Dims, groups: int
) -> tuple[tuple[Any, ...], ...]:
    """How a convolution from `x` to `y` is a product of matrices, one for each group.

    - The padded input's shape, and the indices of what it shares with `x`: in it, and in `x`.
    - The window, its axes, and the shape of all the windows.
    - For the windows, and then for `y`: a shape with the groups split off, an order for its axes,
      the shape in that order, and that of the matrices.
    """
    found, rank = geometry(weight, stride, padding, dilation), len(weight) - 2
    positions, covered = y[-rank:], found.covered(y[-rank:])
    inside, kept = overlaps(x[-rank:], covered, found.padding)
    images, outputs = math.prod(x[: -rank - 1]), weight[0] // groups

    def as_matrices(channels: int, taps: Dims) -> tuple[Dims, ...]:
        split = (images, groups, channels, *positions, *taps)
        order = (1, 2, *range(3 + rank, len(split)), 0, *range(3, 3 + rank))
        matrices = (groups, channels * math.prod(taps), images * math.prod(positions))
        return split, order, tuple(split[axis] for axis in order), matrices

    return (
        ((*x[:-rank], *covered), (..., *inside), (..., *kept)),
        (found.kernel, tuple(range(-rank, 0)), (*x[:-rank], *positions, *found.kernel)),
        as_matrices(weight[1], found.kernel),
        as_matrices(outputs, ()),
    )
