"""A module's state as a dict, and loading one: wholly, or not at all."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from opforge.nn._members import Members
from opforge.nn._parameter import Parameter
from opforge.nn._ties import Ties
from opforge_core import Tensor
from opforge_core._autograd.hooks import RemovableHandle
from opforge_core._devices.creation import asarray
from opforge_core._dtypes import casts_same_kind
from opforge_core._modes import no_grad

Hook = Callable[..., Any]
_EXTRA = "_extra_state"


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class State(Members):
    """The part of Module that is saved."""

    _version = 1  # load hooks find the saved one in `local_metadata`

    def __init__(self) -> None:
        super().__init__()
        self._state_dict_pre_hooks: dict[object, Hook] = {}
        self._state_dict_hooks: dict[object, Hook] = {}
        self._load_state_dict_pre_hooks: dict[object, Hook] = {}
        self._load_state_dict_post_hooks: dict[object, Hook] = {}

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, prefix, keep_vars)` before `state_dict` reads this module."""
        return RemovableHandle(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, state_dict, prefix, local_metadata)`, which may edit the dict."""
        return RemovableHandle(self._state_dict_hooks, hook)

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook` before this module is loaded. It may edit the dict and the three lists.

        It gets `module, state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys,
        error_msgs`.
        """
        return RemovableHandle(self._load_state_dict_pre_hooks, hook)

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, incompatible_keys)` once this module and its children are loaded."""
        return RemovableHandle(self._load_state_dict_post_hooks, hook)

    def get_extra_state(self) -> Any:
        """Override this to save more than tensors."""
        raise NotImplementedError(f"{type(self).__name__} has no extra state")

    def set_extra_state(self, state: Any) -> None:
        """Override this to load what `get_extra_state` gave."""
        raise NotImplementedError(f"{type(self).__name__} has no extra state")

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(State, method)

    def _saved_tensors(self) -> dict[str, Tensor]:
        unsaved, members = self._non_persistent_buffers_set, self._parameters | self._buffers
        return {name: t for name, t in members.items() if t is not None and name not in unsaved}

    def state_dict(
        self, *, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Parameters, persistent buffers and extra state, by dotted name. Memory is shared."""
        if destination is None:
            destination = OrderedDict()
            vars(destination)["_metadata"] = {}
        metadata = {"version": self._version}
        getattr(destination, "_metadata", {})[prefix[:-1]] = metadata
        for hook in list(self._state_dict_pre_hooks.values()):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(
                    destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars
                )
        for hook in list(self._state_dict_hooks.values()):
            _require_none(hook(self, destination, prefix, metadata))
        state: dict[str, Any] = destination
        return state

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, tensor in self._saved_tensors().items():
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if self._overrides("get_extra_state"):
            destination[prefix + _EXTRA] = self.get_extra_state()

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy the state into this module's tensors, or with `assign` take its tensors over.

        Unless `strict`, missing and unexpected keys are only returned. A tensor that is loaded
        through one that it is tied to isn't missing. If anything fails, the error names every key
        at fault, and the parameters and buffers are as they were.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"a state dict must be a mapping, not {type(state_dict).__name__}")
        keys, errors = IncompatibleKeys([], []), list[str]()
        metadata = getattr(state_dict, "_metadata", {})
        ties = Ties(self)

        def load(module: State, state: dict[str, Any], prefix: str) -> None:
            local = dict(metadata.get(prefix[:-1], {}))
            local |= {"assign_to_params_buffers": True} if assign else {}
            module._load_from_state_dict(state, prefix, local, True, *keys, errors)
            for name, child in module._modules.items():
                if child is not None:
                    inner = f"{prefix}{name}."
                    load(child, {k: v for k, v in state.items() if str(k).startswith(inner)}, inner)
            if not prefix:
                ties.settle(keys.missing_keys)
            for hook in list(module._load_state_dict_post_hooks.values()):
                _require_none(hook(module, keys))

        with _restored_on_error(self, state_dict) as state:
            load(self, state, "")
            listed = zip(("Missing", "Unexpected"), keys, strict=True) if strict else ()
            errors[:0] = [
                f"{word} key(s) in state_dict: {', '.join(map(_quoted, names))}."
                for word, names in listed
                if names
            ]
            if errors:
                heading = f"Error(s) in loading state_dict for {type(self).__name__}:"
                raise RuntimeError("\n\t".join([heading, *errors]))
        return keys

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        lists = missing_keys, unexpected_keys, error_msgs
        for hook in list(self._load_state_dict_pre_hooks.values()):
            hook(self, state_dict, prefix, local_metadata, strict, *lists)
        expected = list(self._saved_tensors())
        if self._overrides("set_extra_state"):
            expected.append(_EXTRA)
        assign = local_metadata.get("assign_to_params_buffers", False)
        for name in expected:
            key = prefix + name
            if key not in state_dict:
                if strict:
                    missing_keys.append(key)
            elif name == _EXTRA:
                self.set_extra_state(state_dict[key])
            else:
                try:
                    value = _fitted(getattr(self, name), state_dict[key], assign)
                except _Misfit as misfit:
                    error_msgs.append(f"{misfit.args[0]} for {key}: {misfit.args[1]}.")
                else:
                    self._load_tensor(name, value, assign)
        if not strict:
            return
        for key in state_dict:
            name, dot, _ = str(key).removeprefix(prefix).partition(".")
            is_known = self._modules.get(name) is not None if dot else name in expected
            if str(key).startswith(prefix) and not is_known:
                unexpected_keys.append(key)

    def _load_tensor(self, name: str, value: Tensor, assign: bool) -> None:
        target = getattr(self, name)
        if not assign:
            with no_grad():
                target[...] = asarray(value, target.dtype, device=target.device)
        elif isinstance(target, Parameter):
            adopted = value if isinstance(value, Parameter) else Parameter(value, False)
            setattr(self, name, adopted.requires_grad_(target.requires_grad))
        else:
            setattr(self, name, value)


def _quoted(key: object) -> str:
    return f'"{key}"'


def _require_none(answer: object) -> None:
    if answer is not None:
        raise RuntimeError("a state dict hook must edit its argument in place, and return None")


class _Misfit(Exception):
    """Its arguments are the kind of mismatch, and the details."""


def _as_tensor(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if not hasattr(value, "__dlpack__"):
        raise _Misfit("type mismatch", f"expected a tensor, but got a {type(value).__name__}")
    try:
        # PyTorch shares no tensor that requires grad.
        return asarray(value.detach() if hasattr(value, "detach") else value)
    except (TypeError, RuntimeError, BufferError) as error:
        details = f"cannot read this {type(value).__name__} ({error})"
        raise _Misfit("type mismatch", details) from None


def _fitted(target: Tensor, given: object, assign: bool) -> Tensor:
    value = _as_tensor(given)
    if value.shape != target.shape:
        details = f"the state has shape {value.shape}, the module {target.shape}"
        raise _Misfit("size mismatch", details)
    if not assign and not casts_same_kind(value.dtype, target.dtype):
        raise _Misfit("dtype mismatch", f"the state has {value.dtype}, the module {target.dtype}")
    if not assign and (value.device == "meta") != (target.device == "meta"):
        details = "a meta tensor holds no values; pass assign=True to replace one"
        raise _Misfit("device mismatch", details)
    return value


@contextmanager
def _restored_on_error(root: State, state: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Gives a copy of the dict to load from. Hooks see each step, so no write can wait."""
    modules = dict(root.named_modules(remove_duplicate=False))
    tables = [(t, dict(t)) for m in modules.values() for t in (m._parameters, m._buffers)]
    tensors = {id(t): t for _, members in tables for t in members.values() if t is not None}
    snapshots = [(t, t.data, copy.copy(t.data), t._version) for t in tensors.values()]
    # Reading extra state is a call that the module can see, so it is spared where all keys fit.
    extras = [] if _seems_to_fit(modules, state) else list(_extra_states(modules))
    # One load must not overwrite what a later one reads, as when two of its own tensors swap.
    own = {id(t._storage) for t in tensors.values()}
    try:
        yield OrderedDict(
            (key, copy.copy(v.data) if isinstance(v, Tensor) and id(v._storage) in own else v)
            for key, v in state.items()
        )
    except BaseException:
        for table, members in tables:
            table.clear()
            table.update(members)
        for tensor, memory, values, version in snapshots:
            if memory._version != version and not memory._readonly:
                memory[...] = values
            tensor.data = memory
        for module, extra in extras:
            module.set_extra_state(extra)
        raise


def _seems_to_fit(modules: Mapping[str, State], state: Mapping[str, Any]) -> bool:
    expected: dict[str, Tensor | None] = {}
    for path, module in modules.items():
        members = {**module._saved_tensors()} | {_EXTRA: None}
        names = list(members)[: None if module._overrides("set_extra_state") else -1]
        expected |= {f"{path}.{name}".lstrip("."): members[name] for name in names}
    if expected.keys() != state.keys():
        return False
    try:
        for key, tensor in expected.items():
            if tensor is not None:
                _fitted(tensor, state[key], False)
    except _Misfit:
        return False
    return True


def _extra_states(modules: Mapping[str, State]) -> Iterator[tuple[State, Any]]:
    for module in modules.values():
        if module._overrides("get_extra_state") and module._overrides("set_extra_state"):
            yield module, copy.deepcopy(module.get_extra_state())
