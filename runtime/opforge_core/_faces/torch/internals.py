"""Every private name of PyTorch that the face uses, each with a slower public way to do without."""

# mypy: allow-untyped-calls

import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, reduce
from itertools import islice
from operator import or_
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad


def _private(name: str) -> Any:
    """None if this PyTorch lacks it."""
    try:
        return pkgutil.resolve_name(name)
    except (AttributeError, ImportError):
        return None


_transforms_active = _private("torch._C:_are_functorch_transforms_active")
_transform_stack = _private("torch._C:_functorch.get_interpreter_stack")
_is_legacy_batched = _private("torch._C:_functorch.is_legacy_batchedtensor")
_tangents_enabled = _private("torch._C:_is_fwd_grad_enabled")
_unpack_dual = _private("torch:_unpack_dual") or forward_ad.unpack_dual
_included_keys = _private("torch._C:_dispatch_tls_local_include_set")
_keys_of = _private("torch._C:_dispatch_keys")
_is_profiling = _private("torch._C:_autograd._profiler_enabled")
_below_autograd = _private("torch._C:_AutoDispatchBelowAutograd")
_excluding = _private("torch._C:_ExcludeDispatchKeyGuard")
_assert_async = _private("torch:_assert_async")
_use_count = _private("torch._C:_storage_Use_Count")

note_writes = _private("torch._C:_increment_version") or torch.autograd.graph.increment_version
# From a shape, strides and a dtype. The private one skips the dispatcher.
empty_strided: Callable[[Any, Any, torch.dtype], Tensor] = _private(
    "torch._C:_dynamo.guards._empty_strided_cpu"
) or (lambda shape, strides, dtype: torch.empty_strided(shape, strides, dtype=dtype, device="cpu"))

EXCHANGE = _private("torch:Tensor.__dlpack_c_exchange_api__")

_KEY: Any = vars(torch)["DispatchKey"]


def _key_set(*names: str) -> Any:
    return reduce(or_, (vars(torch)["DispatchKeySet"](getattr(_KEY, name)) for name in names))


# Tracing, transforms, subclasses, lazy conjugates and other devices each add a key to these.
_NO_MODES = _key_set("BackendSelect", "ADInplaceOrView")
_PLAIN_TENSOR = _key_set("CPU", "ADInplaceOrView", "AutogradCPU", "AutocastCPU")
_AUTOCAST = _key_set("AutocastCPU", "AutocastCUDA")
_FROM_AUTOGRAD_UP = ("AutogradCPU", "PythonTLSSnapshot", "PreDispatch", "PythonDispatcher")


def is_plain(tensors: Sequence[Tensor]) -> bool:
    """Whether the dispatcher is known to have nothing to add but derivatives."""
    return (
        bool(_included_keys and _keys_of and _is_profiling)
        and _included_keys() == _NO_MODES
        and all(map(_PLAIN_TENSOR.__eq__, map(_keys_of, tensors)))
        and not torch.overrides.has_torch_function(tensors)
        and not _is_profiling()
    )


def obstacles_to_plain_calls() -> tuple[Callable[[], object], ...]:
    """Quick questions. If none answers true, only its tensors can keep a call from being plain."""
    questions = (
        _private("torch._C:_is_torch_function_mode_enabled"),
        _private("torch._C:_len_torch_dispatch_stack"),
        _private("torch._C:_is_tracing"),
        _transforms_active,
        _is_profiling,
    )
    if None in questions or _private("torch.autograd.forward_ad:_current_level") is None:
        return (lambda: True,)
    return (*questions, lambda: forward_ad._current_level >= 0)


def has_no_tensors(storage: torch.UntypedStorage) -> bool:
    """Whether that is known."""
    address = getattr(storage, "_cdata", None)
    return bool(_use_count and address) and _use_count(address) == 1


def plain_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """Its `apply`, without the work that only torch.func needs."""
    base = _private("torch._C:_FunctionBase")
    apply = vars(base).get("apply") if base else None
    return apply.__get__(None, function) if apply else function.apply


def is_transformed(tensors: Sequence[Tensor]) -> bool:
    """Whether a transform of torch.func may be at work on them."""
    if _transforms_active:
        return bool(_transforms_active())
    return any(torch.func.debug_unwrap(tensor) is not tensor for tensor in tensors)


def may_be_transforming() -> bool:
    """Then only an autograd.Function that is written for torch.func may be applied."""
    return not _transforms_active or bool(_transforms_active())


def forward_mode_levels() -> int:
    """How many of torch.func's forward-mode transforms are under way."""
    if _transform_stack:
        return [level.key().name for level in _transform_stack() or ()].count("Jvp")
    return sum(frame.f_code in _forward_mode_code() for frame in _frames())


@cache
def _forward_mode_code() -> tuple[object, ...]:
    return torch.func.jvp.__code__, torch.func.jacfwd(abs).__code__


def _frames() -> Iterator[Any]:
    return (frame for frame, _ in traceback.walk_stack(sys._getframe()))


def is_legacy_batched(tensors: Sequence[Tensor]) -> bool:
    """Whether one is of the older vmap, behind is_grads_batched. Only those lack a storage."""
    if _is_legacy_batched:
        return any(map(_is_legacy_batched, tensors))
    try:
        for tensor in tensors:
            if torch.func.debug_unwrap(tensor) is tensor:
                tensor.untyped_storage()
    except NotImplementedError:
        return True
    return False


class DualLevels:
    """A compiled graph enters the one dual level without telling torch.autograd.forward_ad."""

    # True for good, once a graph has called a pack's function on real tensors.
    may_be_hidden = _private("torch.autograd.forward_ad:_current_level") is None

    @classmethod
    def may_be_open(cls) -> bool:
        return cls.may_be_hidden or forward_ad._current_level >= 0


def has_tangent(tensors: Sequence[Tensor]) -> bool:
    return (not _tangents_enabled or _tangents_enabled()) and any(
        _unpack_dual(tensor, level=0)[1] is not None
        for tensor in tensors
        if tensor.is_floating_point() or tensor.is_complex()
    )


def unrecorded() -> Any:
    """Within it, no graph that is being traced gains a node."""
    tracing = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return getattr(tracing, "disable_proxy_modes_tracing", nullcontext)()


def below_autograd(overload: Any, keys: Any, *arguments: object) -> Any:
    """Calls an operator again, from its autograd kernel, which got these dispatch keys."""
    if not _below_autograd:
        return overload.redispatch(keys - _key_set(*_FROM_AUTOGRAD_UP), *arguments)
    with _below_autograd():
        return overload(*arguments)


def without_autocast(device_type: str) -> Any:
    return _excluding(_AUTOCAST) if _excluding else torch.autocast(device_type, enabled=False)


def asserted(tensor: Tensor, condition: Tensor, message: str) -> Tensor:
    """The tensor, in a graph that raises unless the condition holds."""
    if not _assert_async:
        return tensor[None].index_select(0, (~condition).long()[None])[0]
    _assert_async(condition, message)
    return tensor


def is_called_by_inductor() -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame in islice(_frames(), 8))
    return any(name.startswith("torch._inductor.runtime.compile_tasks.") for name in modules)


def may_make_cuda_graphs() -> bool:
    """Whether what is being traced may go to Inductor with `mode="reduce-overhead"` or the like."""
    if "torch._inductor.config" not in sys.modules or not torch.compiler.is_compiling():
        return False
    return _private("torch._inductor.config:triton.cudagraphs") is not False


def add_to_cache_key(name: str, digest: Callable[[], str]) -> None:
    """The keys of torch.compile's caches on disk know an operator only by name.

    They hold Inductor's settings, too. Every graph is traced before it is looked up, so a fake
    kernel is in time to call this.
    """
    if "torch._dynamo" not in sys.modules:
        return
    marked = _private("torch._inductor.config:unsafe_marked_cacheable_functions")
    if marked is None:
        import torch.compiler.config as public

        if (tag := f" {name}={digest()}") not in public.cache_key_tag:
            public.cache_key_tag += tag
    elif marked.get(name) != (found := digest()):
        settings: Any = sys.modules["torch._inductor.config"]
        settings.unsafe_marked_cacheable_functions = dict(sorted({**marked, name: found}.items()))


def scratch_lengths(fake: Tensor) -> AbstractContextManager[Any]:
    """Within it, a fake kernel may make data-dependent lengths that none of its results has."""
    environment = getattr(getattr(fake, "fake_mode", None), "shape_env", None)
    context: AbstractContextManager[Any]
    context = getattr(environment, "ignore_fresh_unbacked_symbols", nullcontext)()
    return context


def is_leaf_or_its_view(tensor: Tensor) -> bool:
    """Of one that requires grad. What this misses, PyTorch refuses at the write itself."""
    base = getattr(tensor, "_base", None)
    return tensor.requires_grad and any(
        each is not None and each.is_leaf and each.requires_grad for each in (tensor, base)
    )
