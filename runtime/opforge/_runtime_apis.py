"""The public interface other than ops, found by looking, and what each part needs of a device."""

import inspect
import re
from collections.abc import Collection
from typing import Any

import opforge
from opforge import Tensor, autograd, nn, optim
from opforge_core import _C
from opforge_core._catalogue import InPlace, op_members, spare_members

VALUES, HOST_MEMORY, SHARED_MEMORY = "values", "host memory", "shared memory"
# What the backward pass itself calls.
AUTOGRAD = frozenset("add astype broadcast_to ones real reshape sum where full zeros".split())
_ARITHMETIC = "multiply subtract divide"
# By `_subject`. What isn't here needs only the ops of the backward pass.
_NEEDS = {
    HOST_MEMORY: "Tensor.numpy",
    SHARED_MEMORY: "from_dlpack",
    VALUES: "Tensor.item Tensor.tolist save load nn.Module.save "
    "autograd.gradcheck autograd.gradgradcheck",
    _ARITHMETIC: "mse_loss optim.SGD optim.Adam optim.AdamW optim.Optimizer",
    "matmul matrix_transpose permute_dims": "linear",
    "matmul matrix_transpose softmax equal arange": "scaled_dot_product_attention",
    "take min equal": "embedding",
    "min max arange equal": "one_hot",
    f"mean rsqrt {_ARITHMETIC}": "layer_norm rms_norm group_norm batch_norm normalize "
    "cosine_similarity",
    f"softmax equal {_ARITHMETIC}": "cross_entropy",
    "take_along_axis mean not_equal": "nll_loss",
    "mean abs sign less": "l1_loss smooth_l1_loss huber_loss",
    "mean softplus": "binary_cross_entropy_with_logits",
    "less_equal greater_equal logical_or": "hardtanh",
    "vector_norm": "pairwise_distance",
    "vector_norm concat": "nn.utils.clip_grad_norm_",
    "clip": "nn.utils.clip_grad_value_",
    "take moveaxis": "interpolate",
    "take unstack": "grid_sample",
    "meshgrid stack matmul": "affine_grid",
    "convolution": "conv",
    "transposed_convolution": "conv_transpose",
} | {
    op: op
    for op in "relu gelu silu elu leaky_relu sigmoid tanh softplus softmax log_softmax dropout "
    "pad unfold fold max_pool avg_pool adaptive_max_pool adaptive_avg_pool embedding_bag "
    "pdist".split()
}
# The layers whose names aren't their functions'.
_FUNCTIONS = {
    "BCEWithLogitsLoss": "binary_cross_entropy_with_logits",
    "CrossEntropyLoss": "cross_entropy",
    "Upsample": "interpolate",
}


def _subject(name: str) -> str:
    """A layer and its function have one, whatever their number of dimensions."""
    name = re.sub(r"^nn\.(functional\.)?(\w+?)([123]d)?$", r"\2", name)
    return "pad" if name.endswith("Pad") else _FUNCTIONS.get(name, name).replace("_", "").lower()


def _needs(name: str) -> set[str]:
    subject = _subject(name)
    return {
        need
        for needs, users in _NEEDS.items()
        if subject in map(_subject, users.split())
        for need in ([needs] if needs in (VALUES, HOST_MEMORY, SHARED_MEMORY) else needs.split())
    }


def _public(namespace: Any, prefix: str) -> list[str]:
    found = {name: getattr(namespace, name) for name in namespace.__all__}
    return [
        prefix + name
        for name, value in found.items()
        if callable(value)
        and not isinstance(value, _C.Op | InPlace)
        and not (inspect.isclass(value) and issubclass(value, Exception))
    ]


def names() -> list[str]:
    namespaces = {"": opforge, "autograd.": autograd, "nn.": nn, "optim.": optim}
    namespaces |= {"nn.functional.": nn.functional, "nn.init.": nn.init, "nn.utils.": nn.utils}
    found = [name for prefix, each in namespaces.items() for name in _public(each, prefix)]
    own = set(dir(Tensor)) - op_members() - spare_members  # those only call the others
    members = {"Tensor.": own, "nn.Module.": dir(nn.Module)}
    found += [prefix + n for prefix, each in members.items() for n in each if n[0] != "_"]
    return sorted(found, key=lambda name: name.lower().rpartition(".")[::2])


def is_supported(name: str, device: str, ops: Collection[str]) -> bool:
    """`ops` are those that the device has."""
    needs = AUTOGRAD | _needs(name)
    has = set(ops)
    if device != "meta":
        has.add(VALUES)
    if device in ("cpu", "numpy"):
        has.add(HOST_MEMORY)
    if device in ("cpu", "numpy", "cuda"):
        has.add(SHARED_MEMORY)
    return needs <= has
