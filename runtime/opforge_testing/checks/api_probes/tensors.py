"""Probes of tensors, and of making them."""

from typing import Any

import opforge
from opforge import Tensor
from opforge_testing.checks.api_probes.registry import leaf, uses


@uses("", "Tensor asarray broadcast_shapes can_cast finfo iinfo isdtype result_type")
@uses("", "cpu_instruction_set empty_host_cache get_num_threads set_num_threads supported_dtypes")
@uses("Tensor.", "device dtype ndim shape size strides")
def _description(device: str) -> Any:
    x = opforge.asarray([[1, 2]], "int64", device=device)
    assert isinstance(x, Tensor) and x.device == device and opforge.cpu_instruction_set()
    opforge.empty_host_cache()
    opforge.set_num_threads(opforge.get_num_threads())
    assert x.dtype in opforge.supported_dtypes("add", device)
    limits = opforge.iinfo(x).max, opforge.finfo(leaf(device)).eps
    dtypes = (
        opforge.can_cast(x, "bool"),
        opforge.isdtype(x.dtype, "integral"),
        opforge.result_type(x, 1.0),
    )
    return x, x.ndim, x.size, x.strides, opforge.broadcast_shapes(x.shape, (3, 1)), limits, dtypes


@uses("Tensor.", "item tolist")
def _reading(device: str) -> Any:
    return leaf(device).tolist(), leaf(device)[1, 2].item()


@uses("Tensor.", "numpy")
def _sharing(device: str) -> Any:
    x = leaf(device).detach()
    x.numpy()[0] = 7
    return x


@uses("", "from_dlpack")
def _exchanging(device: str) -> Any:
    x = leaf(device).detach()
    opforge.from_dlpack(x)[0] = 7
    return x


@uses("Tensor.", "to_device")
def _moving(device: str) -> Any:
    return leaf("cpu").to_device(device), leaf(device).to_device("meta").shape


@uses("", "Generator get_rng_state initial_seed manual_seed set_rng_state")
@uses("", "rand rand_like randint randn randn_like randperm")
def _drawing(device: str) -> Any:
    opforge.manual_seed(3)
    state = opforge.get_rng_state()
    opforge.rand(1)
    opforge.set_rng_state(state)
    own = opforge.Generator(device).manual_seed(opforge.initial_seed())
    return (
        [draw(2, 3, dtype="float32", device=device) for draw in (opforge.rand, opforge.randn)],
        [draw(leaf(device)) for draw in (opforge.rand_like, opforge.randn_like)],
        opforge.randint(2, 9, (4,), generator=own, device=device),
        opforge.randperm(5, generator=own, device=device),
    )
