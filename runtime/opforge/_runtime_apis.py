"""The public interface other than ops, found by looking, and what each part needs of a device."""

import inspect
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
_NEEDS = {
    HOST_MEMORY: "Tensor.numpy",
    SHARED_MEMORY: "from_dlpack",
    VALUES: "Tensor.item Tensor.tolist save load nn.Module.save "
    "autograd.gradcheck autograd.gradgradcheck",
    "matmul matrix_transpose permute_dims": "nn.Linear nn.functional.linear",
    "take min equal": "nn.Embedding nn.functional.embedding",
    f"mean rsqrt {_ARITHMETIC}": "nn.LayerNorm nn.functional.layer_norm",
    "relu": "nn.ReLU nn.functional.relu",
    "gelu": "nn.GELU nn.functional.gelu",
    f"softmax equal {_ARITHMETIC}": "nn.cross_entropy nn.functional.cross_entropy",
    _ARITHMETIC: "nn.mse_loss nn.functional.mse_loss optim.SGD optim.Adam optim.Optimizer",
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
    namespaces |= {"nn.functional.": nn.functional, "nn.init.": nn.init}
    found = [name for prefix, each in namespaces.items() for name in _public(each, prefix)]
    own = set(dir(Tensor)) - op_members() - spare_members  # those only call the others
    members = {"Tensor.": own, "nn.Module.": dir(nn.Module)}
    found += [prefix + n for prefix, each in members.items() for n in each if n[0] != "_"]
    return sorted(found, key=lambda name: name.lower().rpartition(".")[::2])


def is_supported(name: str, device: str, ops: Collection[str]) -> bool:
    """`ops` are those that the device has."""
    needs = AUTOGRAD.union(
        *(
            [what] if what in (VALUES, HOST_MEMORY, SHARED_MEMORY) else what.split()
            for what, users in _NEEDS.items()
            if name in users.split()
        )
    )
    has = {*ops, *[VALUES] * (device != "meta"), *[HOST_MEMORY] * (device in ("cpu", "numpy"))}
    return needs <= has.union([SHARED_MEMORY] * (device in ("cpu", "numpy", "cuda")))
