"""Calls of each Core ATen overload. Floats are float64, so that any real difference shows."""

import itertools
import math

import torch

aten = torch.ops.aten
F64, EPS = torch.float64, 1e-3
SAMPLE = 20_000  # elements of a random result
MODES = ("floor", "trunc", None)


def call(*args, **kwargs):
    return args, kwargs


def x(*shape):
    return torch.randn(shape, dtype=F64)


def positive(*shape):
    return torch.rand(shape, dtype=F64) + 0.25


def ints(*shape, low=-9, high=10):
    return torch.randint(low, high, shape)


def at(length, *shape):
    return torch.randint(length, shape)


def mask(*shape):
    return torch.rand(shape) < 0.5


def unusual():
    return torch.tensor([0.0, -0.0, 1, -1, 0.5, -2.5, 40, math.inf, -math.inf, math.nan], dtype=F64)


def unary(*more):
    return [call(x(3, 4)), call(x(4, 3).T * 3), call(x()), call(x(0, 2)), call(unusual()), *more]


def binary(*more):
    return [call(x(2, 3), x(2, 3)), call(x(4, 1, 3), x(2, 1)), call(x(3), x()), *more]


def nonzero_ints(*shape):
    return ints(*shape, low=1) * (2 * at(2, *shape) - 1)


def reductions(make=x, dims=([0], [-1], [0, 2], [])):
    return [call(make(2, 3, 4), dim, keep) for dim in dims for keep in (False, True)]


def along(make=x):
    return reductions(make, (0, 1, -1))


def pools(rank, *extras):
    options = ([2], [], [0]), ([3], [2], [1]), ([3], [3], [0])
    return [
        call(x(2, 2, *(7, 6, 5)[:rank]), *(each * rank for each in option), *extra)
        for option in options
        for extra in extras
    ]


def average_pools(rank):
    flags = list(itertools.product((False, True), repeat=2))
    return pools(
        rank, *([(*each, None) for each in flags] + [(True, True, 5)] if rank > 1 else flags)
    )


def max_pools(rank):
    return pools(rank, ([1] * rank, False), ([1] * rank, True), ([2] * rank, False))


def convolutions():
    for rank, transposed, groups in itertools.product((1, 2, 3), (False, True), (1, 2)):
        channels = (4, 6 // groups) if transposed else (6, 4 // groups)
        stride, padding, dilation, extra = (
            each[:rank] for each in ([2, 1, 3], [1, 2, 0], [1, 2, 1], [int(transposed), 0, 0])
        )
        operands = x(2, 4, *(6, 7, 5)[:rank]), x(*channels, *(3, 2, 2)[:rank]), x(6)
        yield call(*operands, stride, padding, dilation, transposed, extra, groups)


def convolution_backwards():
    for args, _ in convolutions():
        upstream = torch.randn_like(aten.convolution(*args))
        yield call(upstream, *args[:2], [6], *args[3:], [True] * 3)


def avg_pool_backwards():
    return [call(torch.randn_like(aten.avg_pool2d(*a)), *a) for a, _ in average_pools(2)]


def max_pool_backwards():
    for args, _ in max_pools(2):
        values, indices = aten.max_pool2d_with_indices(*args)
        yield call(torch.randn_like(values), *args, indices)


def group_norm_backwards():
    input, weight, sizes = x(3, 6, 5), x(6), (3, 6, 5, 2)
    saved = aten.native_group_norm(input, weight, x(6), *sizes, EPS)[1:]
    yield call(x(3, 6, 5), input, *saved, weight, *sizes, [True] * 3)


def layer_norm_backwards():
    input, affine = x(3, 4, 5), (x(4, 5), x(4, 5))
    saved = aten.native_layer_norm(input, [4, 5], *affine, EPS)[1:]
    yield call(x(3, 4, 5), input, [4, 5], *saved, *affine, [True] * 3)


def bags():
    offsets = torch.tensor([0, 3, 3, 5, 8])
    for mode, last, padding in itertools.product(range(3), (False, True), (-1, 2)):
        weights = x(8) if mode == 0 and last else None
        yield call(x(5, 3), at(5, 8), offsets, False, mode, False, weights, last, padding)


def index_lists():
    yield [at(3, 5)]
    yield [None, at(4, 2, 2)]
    yield [at(3, 2, 1), None, at(5, 3)]
    yield [mask(3, 4)]


def index_puts():
    for indices in index_lists():
        shape = aten.index(x(3, 4, 5), indices).shape
        yield call(x(3, 4, 5), indices, x(*shape), True)
    yield call(x(3, 4), [torch.tensor([2, 0])], x(4))
    yield call(x(3, 4), [mask(3, 4)], x())


def distinct(*shape):
    return x(*shape).argsort(-1)


def samples():
    """By overload, or by name for all its overloads."""
    whole = ints(3, 4), nonzero_ints(3, 4)
    found = dict.fromkeys(
        "acos asin asinh atan atanh ceil cos cosh erf exp expm1 floor isinf isnan log log10 "
        "log1p log2 reciprocal round rsqrt sigmoid sin sinh sqrt tan tanh trunc".split(),
        unary(),
    )
    found |= dict.fromkeys(("abs", "alias", "clone", "neg", "relu"), unary(call(ints(5))))
    for name in "eq ne lt le gt ge".split():
        found[f"{name}.Tensor"] = binary(call(*whole), call(unusual(), unusual()[:, None]))
        found[f"{name}.Scalar"] = [call(unusual(), 0.5), call(ints(20), 3)]
    for name in "bitwise_and bitwise_or bitwise_xor".split():
        found[f"{name}.Tensor"] = [call(*whole), call(mask(8), mask(8))]
        found[f"{name}.Scalar"] = [call(ints(8), 6), call(mask(8), True)]
    for name in "logical_and logical_or logical_xor".split():
        found[name] = [call(mask(3, 4), mask(4)), call(unusual(), unusual()[:, None])]
    for name in "fmod remainder mul".split():
        found[f"{name}.Tensor"] = binary(call(*whole))
        found[f"{name}.Scalar"] = [call(x(9), -0.7), call(ints(9), 4)]
    for name in ("add", "sub"):
        found[f"{name}.Tensor"] = binary(call(*whole, alpha=3), call(x(3), x(3), alpha=-0.5))
        found[f"{name}.Scalar"] = [call(x(3), 1.5), call(ints(3), 2, 3)]
    for rank in (1, 2, 3):
        images, widths = x(2, 2, *(5, 4, 6)[:rank]), ([2, 1, 0, 3, 1, 1], [-1, 2, 1, 0, 0, 2])
        padded = [call(images, each[: 2 * rank]) for each in widths]
        found[f"reflection_pad{rank}d"] = found[f"replication_pad{rank}d"] = padded
        sizes = [3, 7, 2][:rank], [1] * rank
        found[f"{'_' * (rank > 1)}adaptive_avg_pool{rank}d"] = [call(images, s) for s in sizes]
        found[f"avg_pool{rank}d"] = average_pools(rank)
        found[f"max_pool{rank}d_with_indices"] = max_pools(rank)
    statistics, flags = (x(3), positive(3)), (False, True)
    return found | {
        "_adaptive_avg_pool2d_backward": [call(x(2, 3, 3, 4), x(2, 3, 7, 3))],
        "_cdist_forward": [call(x(2, 3, 4), x(5, 4), p, None) for p in (0, 1, 1.5, 2, math.inf)],
        "_embedding_bag": bags(),
        "_fft_c2r": [
            call(torch.fft.rfftn(x(3, 4, n), dim=dim), dim, norm, n)
            for dim, norm, n in (([2], 0, 6), ([0, 2], 1, 7), ([1, 2], 2, 5))
        ],
        "_fft_r2c": [
            call(x(3, 4, 5), dim, norm, onesided)
            for dim, norm in (([1], 0), ([0, 2], 1), ([2, 1], 2))
            for onesided in flags
        ],
        "_local_scalar_dense": [call(x()), call(ints(1, 1)), call(mask())],
        "_log_softmax": [call(x(3, 4), dim, False) for dim in (0, -1)],
        "_native_batch_norm_legit.default": [
            call(x(4, 3, 2), x(3), x(3), *statistics, training, 0.3, EPS) for training in flags
        ],
        "_native_batch_norm_legit.no_stats": [call(x(4, 3), None, None, True, 0.1, EPS)],
        "_native_batch_norm_legit_no_training": [
            call(x(2, 3, 2, 2), x(3), None, *statistics, 0.1, EPS)
        ],
        "_pdist_forward": [call(x(5, 3), p) for p in (0, 1, 2, 3.5, math.inf)],
        "_softmax": [call(x(3, 4), dim, False) for dim in (0, -1)],
        "_to_copy": [call(x(9) * 5, dtype=each) for each in (None, torch.int32, torch.bool)],
        "acosh": [call(1 + positive(3, 4)), call(unusual())],
        "addmm": [
            call(x(4), x(3, 2), x(2, 4)),
            call(x(3, 4), x(3, 2), x(2, 4), beta=0.5, alpha=-2),
            call(x(4) * math.nan, x(3, 2), x(2, 4), beta=0),
        ],
        "amax": [*reductions(), call(ints(4, 9).double(), [1])],
        "amin": [*reductions(), call(ints(4, 9).double(), [1])],
        "any.default": [call(mask(3)), call(torch.zeros(3)), call(x(0))],
        "any.dim": along(mask),
        "any.dims": reductions(mask, ([0], [0, 2], [], None)),
        "arange": [call(2, 11, 3), call(1, -1, -0.25, dtype=F64), call(3, 3)],
        "argmax": [*reductions(ints, (0, -1, None)), call(unusual())],
        "argmin": [*reductions(ints, (0, -1, None)), call(unusual())],
        "as_strided": [call(x(3, 4), [4, 3], [2, 1], 1), call(x(6), [2, 3], [0, 2])],
        "atan2.default": binary(),
        "atan2.out": [call(x(3), x(3), out=x(3))],
        "avg_pool2d_backward": avg_pool_backwards(),
        "bitwise_not": [call(ints(5)), call(mask(5))],
        "bmm": [call(x(2, 3, 4), x(2, 4, 5)), call(x(2, 3, 0), x(2, 0, 2))],
        "cat": [call([x(2, 3), x(1, 3), x(0, 3)]), call([x(2, 3), x(2, 1)], -1)],
        "clamp.default": [call(x(9), -0.5, 0.7), call(x(9), None, 0.1), call(x(4), 1, -1)],
        "clamp.Tensor": [call(x(4, 3), -positive(3), positive(4, 1)), call(x(9), x(9))],
        "col2im": [call(x(2, 12, 20), [5, 7], [2, 3], [2, 1], [1, 1], [1, 2])],
        "constant_pad_nd": [call(x(3, 4), [1, 2]), call(x(2, 3, 4), [-1, 2, 1, 0], 1.5)],
        "convolution": convolutions(),
        "convolution_backward": convolution_backwards(),
        "copy": [call(x(2, 3), x(3)), call(x(3), ints(3))],
        "cumsum": [call(x(3, 4), 0), call(ints(3, 4), -1), call(ints(3), 0, dtype=F64)],
        "diagonal": [call(x(3, 4)), call(x(3, 4, 5), 1, 2, 0), call(x(3, 4, 5), -1, 1, 2)],
        "div.Tensor": binary(),
        "div.Scalar": [call(x(3), 0.3)],
        "div.Tensor_mode": [call(x(9) * 4, x(9), rounding_mode=mode) for mode in MODES]
        + [call(*whole, rounding_mode=mode) for mode in MODES[:2]],
        "div.Scalar_mode": [call(x(9), -0.3, rounding_mode=mode) for mode in MODES]
        + [call(ints(9), -2, rounding_mode=mode) for mode in MODES[:2]],
        "elu": unary(call(x(9), 0.5, 2, 3)),
        "embedding": [
            call(x(5, 3), at(5, 2, 4), padding, scales) for padding in (-1, 2) for scales in flags
        ],
        "embedding_dense_backward": [
            call(x(2, 4, 3), at(5, 2, 4), 5, padding, scales)
            for padding in (-1, 2)
            for scales in flags
        ],
        "empty": [call([2, 3], dtype=torch.int16)],
        "empty_strided": [call([2, 3], [1, 2], dtype=F64)],
        "expand": [call(x(3, 1), [2, -1, 4])],
        "fill": [call(x(2, 3), 1.5), call(ints(3), 4)],
        "flip": [call(x(2, 3, 4), dims) for dims in ([0, -1], [1], [])],
        "full": [call([2, 3], 1.5, dtype=F64), call([2], 7), call([], True)],
        "full_like": [call(x(2, 3), 2), call(x(2), 3, dtype=torch.int8)],
        "gather": [call(x(3, 4), 1, at(4, 3, 6)), call(x(3, 4, 2), -3, at(3, 5, 2, 1))],
        "gelu": [call(x(20) * 2, approximate=each) for each in ("none", "tanh")],
        "grid_sampler_2d": [
            call(x(2, 3, 4, 5), x(2, 3, 6, 2), *options)
            for options in itertools.product(range(2), range(3), flags)
        ],
        "hardtanh": unary(call(x(9), -0.3, 0.6)),
        "index": [call(x(3, 4, 5), indices) for indices in index_lists()],
        "index_put": index_puts(),
        "index_select": [call(x(3, 4), dim, at(3, 5)) for dim in (0, -1)],
        "leaky_relu": unary(call(x(9), -1.5)),
        "logical_not": [call(mask(5)), call(unusual())],
        "masked_scatter": [call(x(3, 4), mask(*shape), x(2, 7)) for shape in ((3, 4), (4,))],
        "max": along(),
        "max_pool2d_with_indices_backward": max_pool_backwards(),
        "maximum": binary(call(*whole), call(unusual(), unusual()[:, None])),
        "mean.default": [call(x(3, 4)), call(ints(5), dtype=F64)],
        "mean.dim": reductions(dims=([0], [0, -1], [], None)),
        "min": along(),
        "minimum": binary(call(*whole), call(unusual(), unusual()[:, None])),
        "mm": [call(x(3, 4), x(5, 4).T), call(ints(2, 3), ints(3, 2))],
        "native_dropout": [call(positive(SAMPLE), 0.3, each) for each in (True, None, False)],
        "native_group_norm": [
            call(x(3, 6, 5), x(6), x(6), 3, 6, 5, 2, EPS),
            call(x(2, 4, 2, 3), None, None, 2, 4, 6, 4, EPS),
        ],
        "native_group_norm_backward": group_norm_backwards(),
        "native_layer_norm": [
            call(x(3, 4, 5), [4, 5], x(4, 5), x(4, 5), EPS),
            call(x(3, 4), [4], None, None, EPS),
        ],
        "native_layer_norm_backward": layer_norm_backwards(),
        "nonzero": [call(mask(3, 4)), call(unusual()), call(torch.zeros(2, 3))],
        "permute": [call(x(2, 3, 4), [-1, 0, 1])],
        "pow.Tensor_Tensor": [call(positive(3, 4), x(4)), call(ints(5), at(4, 5))],
        "pow.Tensor_Scalar": [call(x(9), power) for power in (2, -3, 0.5, 0)],
        "pow.Scalar": [call(2.5, x(5))],
        "prod.default": [call(x(3, 4)), call(ints(4), dtype=F64), call(x(0))],
        "prod.dim_int": [*along(), call(ints(6, 3, low=-1, high=3).double(), 1)],
        "rand": [call([SAMPLE], dtype=each) for each in (F64, torch.float32)],
        "randn": [call([SAMPLE // 4, 4], dtype=each) for each in (F64, torch.float32)],
        "randperm": [call(SAMPLE, dtype=each) for each in (torch.int64, torch.int32)],
        "repeat": [call(x(2, 3), [2, 1, 3]), call(x(2), [0])],
        "scalar_tensor": [call(1.5, dtype=F64), call(3, dtype=torch.int32)],
        "scatter.src": [
            call(x(3, 5), -1, distinct(2, 5)[:, :3], x(2, 3)),
            call(ints(3, 5), 1, distinct(2, 5)[:, :3], ints(3, 4)),
        ],
        "scatter.value": [call(x(3, 4), 0, at(3, 2, 4), 1.5)],
        "scatter_add": [
            call(x(3, 4), 0, at(3, 5, 4), x(5, 4)),
            call(x(3, 4), 1, at(4, 2, 6), x(2, 6)),
        ],
        "scatter_reduce": [
            call(x(3, 4), 1, at(4, 3, 5), x(3, 5), reduce, include_self=includes)
            for reduce in ("sum", "prod", "mean", "amax", "amin")
            for includes in flags
        ],
        "select": [call(x(2, 3, 4), 1, -1), call(x(3), 0, 1)],
        "select_scatter": [call(x(2, 3, 4), x(2, 4), 1, -1)],
        "sign": [call(unusual()[:-1]), call(ints(9))],
        "slice": [call(x(3, 7), -1, 1, 99, 2), call(x(5), 0, -3), call(x(5), 0, 4, 2)],
        "slice_scatter": [call(x(3, 7), x(3, 3), 1, 1, None, 2), call(x(2), x(2))],
        "sort": [call(x(3, 5)), call(x(3, 5), 0, True), call(unusual()[1:], 0, True)],
        "split_with_sizes": [call(x(2, 6), [1, 0, 3, 2], 1)],
        "squeeze.dim": [call(x(2, 1, 3), dim) for dim in (0, -2)],
        "squeeze.dims": [call(x(1, 2, 1), [0, 1, -1])],
        "sum": [*reductions(dims=([0], [0, -1], [], None)), call(mask(3, 4), [1])],
        "sym_is_contiguous": [call(x(2, 3)), call(x(2, 3).T)],
        "sym_numel": [call(x(2, 3))],
        "sym_size": [call(x(2, 3), -1)],
        "sym_stride": [call(x(2, 3), 0), call(x(2, 3).T, -1)],
        "topk": [call(x(3, 9), 4), call(x(9, 3), 2, 0, False), call(unusual(), 3), call(x(3), 0)],
        "unsqueeze": [call(x(2, 3), dim) for dim in (0, -1, -2)],
        "upsample_bilinear2d": [
            call(x(2, 2, 4, 5), size, corners, factors)
            for size, factors in (([7, 3], None), (None, [1.6, 2.5]))
            for corners in flags
        ],
        "upsample_nearest2d": [
            call(x(2, 2, 4, 5), [7, 3], None),
            call(x(1, 2, 4, 5), None, [1.6, 2.5]),
        ],
        "var.correction": [call(x(3, 4)), call(x(3, 4, 5), [0, 2], correction=2, keepdim=True)],
        "var.dim": [call(x(3, 4), [1], each) for each in flags],
        "view": [call(x(2, 6), [3, -1, 2])],
        "where": [call(mask(3, 4), x(4), x(3, 1))],
    }
