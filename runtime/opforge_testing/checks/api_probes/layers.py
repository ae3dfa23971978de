"""Probes of the layers and of `nn.functional`. A layer is its function on its parameters."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import opforge
from opforge import Tensor, autograd, nn
from opforge_testing.checks.api_probes.registry import uses


class Use(NamedTuple):
    layer: str | None
    function: str | None
    operands: tuple[Any, ...]  # a tuple is the shape of a leaf; a list holds integers
    settings: tuple[Any, ...] = ()  # of the layer, or else the function's further arguments


ROWS, IMAGES, CLASSES = (2, 3), (1, 2, 3, 3), [2, 0]
USES = [
    Use("Linear", "linear", (ROWS,), (3, 2)),
    Use("Embedding", "embedding", (CLASSES,), (3, 2)),
    Use("EmbeddingBag", "embedding_bag", ([CLASSES],), (3, 2)),
    Use(None, "one_hot", (CLASSES,), (3,)),
    Use("ReLU", "relu", (ROWS,)),
    Use("GELU", "gelu", (ROWS,)),
    Use("SiLU", "silu", (ROWS,)),
    Use("ELU", "elu", (ROWS,)),
    Use("LeakyReLU", "leaky_relu", (ROWS,)),
    Use("Hardtanh", "hardtanh", (ROWS,), (-0.5, 0.5)),
    Use("Sigmoid", "sigmoid", (ROWS,)),
    Use("Tanh", "tanh", (ROWS,)),
    Use("Softplus", "softplus", (ROWS,)),
    Use("Softmax", "softmax", (ROWS,), (1,)),
    Use("LogSoftmax", "log_softmax", (ROWS,), (1,)),
    Use(None, "scaled_dot_product_attention", (ROWS,) * 3, (None, 0.0, True)),
    Use("LayerNorm", "layer_norm", (ROWS,), (3,)),
    Use("RMSNorm", "rms_norm", (ROWS,), (3,)),
    Use("GroupNorm", "group_norm", (IMAGES,), (1, 2)),
    Use("Dropout", "dropout", (ROWS,)),
    Use("Unfold", "unfold", (IMAGES,), (2,)),
    Use("Fold", "fold", ((1, 4, 4),), (3, 2)),
    Use(None, "pad", (ROWS,), ((1, 2),)),
    Use("Upsample", "interpolate", (IMAGES,), (4, None, "bilinear")),
    Use(None, "grid_sample", (IMAGES, (1, 2, 2, 2)), ("bilinear", "zeros", False)),
    Use(None, "affine_grid", ((1, 2, 3),), (IMAGES, False)),
    Use(None, "normalize", (ROWS,)),
    Use("CosineSimilarity", "cosine_similarity", (ROWS, ROWS)),
    Use("PairwiseDistance", "pairwise_distance", (ROWS, ROWS)),
    Use(None, "pdist", (ROWS,)),
    Use("MSELoss", "mse_loss", (ROWS, ROWS)),
    Use("L1Loss", "l1_loss", (ROWS, ROWS)),
    Use("SmoothL1Loss", "smooth_l1_loss", (ROWS, ROWS)),
    Use("HuberLoss", "huber_loss", (ROWS, ROWS)),
    Use("BCEWithLogitsLoss", "binary_cross_entropy_with_logits", (ROWS, ROWS)),
    Use("NLLLoss", "nll_loss", (ROWS, CLASSES)),
    Use("CrossEntropyLoss", "cross_entropy", (ROWS, CLASSES)),
    Use("Identity", None, (ROWS,)),
    Use("Flatten", None, (IMAGES,)),
    Use("Unflatten", None, (ROWS,), (1, (3, 1))),
]
# These come in one, two and three dimensions.
_RANKED = [
    ("Conv{}d", "", (2, 2, 2)),
    ("ConvTranspose{}d", "", (2, 2, 2)),
    ("MaxPool{}d", "max_pool{}d", (2, 1)),
    ("AvgPool{}d", "avg_pool{}d", (2, 1)),
    ("AdaptiveMaxPool{}d", "adaptive_max_pool{}d", (2,)),
    ("AdaptiveAvgPool{}d", "adaptive_avg_pool{}d", (2,)),
    ("BatchNorm{}d", "batch_norm", (2,)),
    ("Dropout{}d", "dropout{}d", ()),
    ("ConstantPad{}d", "", (1, 0.5)),
    *[(mode + "Pad{}d", "", (1,)) for mode in ("Zero", "Reflection", "Replication", "Circular")],
]
USES += [
    Use(layer.format(rank), function.format(rank) or None, ((1, 2, *[3] * rank),), settings)
    for layer, function, settings in _RANKED
    for rank in (1, 2, 3)
]
USES += [
    Use(None, f"{function}{rank}d", ((1, 2, *[3] * rank), (2, 2, *[2] * rank)))
    for function in ("conv", "conv_transpose")
    for rank in (1, 2, 3)
]


def _waves(shape: tuple[int, ...], phase: float, device: str) -> Tensor:
    values = np.sin(np.arange(math.prod(shape)) + phase).reshape(shape)
    return opforge.asarray(values, "float32", device=device)


def _probe(use: Use, device: str) -> Any:
    opforge.manual_seed(0)
    operands = [
        _waves(x, i + 1, device).requires_grad_()
        if isinstance(x, tuple)
        else opforge.asarray(x, device=device)
        for i, x in enumerate(use.operands)
    ]
    leaves = [x for x in operands if x.requires_grad]
    if use.layer:
        layer = getattr(nn, use.layer)(*use.settings).to(device, "float32")
        result, leaves = layer(*operands), [*leaves, *layer.parameters()]
    else:
        result = getattr(nn.functional, str(use.function))(*operands, *use.settings)
    if not leaves:
        return result
    return result, autograd.grad(result, leaves, _waves(result.shape, 0.5, device))


for _use in USES:
    _probing: Callable[[str], Any] = partial(_probe, _use)
    uses("nn.", _use.layer or "")(_probing)
    uses("nn.functional.", _use.function or "")(_probing)
    if _use.function and callable(getattr(nn, _use.function, None)):
        uses("nn.", _use.function)(_probing)
