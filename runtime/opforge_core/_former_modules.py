"""Pickles name a class or a function by its module, so the modules of each release still import."""

import sys
from types import ModuleType
from typing import Any

from opforge_core import _members, _registration, _tensor  # noqa: F401 (filled below)
from opforge_core._autograd import backward, hooks
from opforge_core._devices import creation, interface, loops, support, threads

_FORMER_MEMBERS: dict[str, list[Any]] = {
    "_backward": [backward.backward, backward.grad],
    "_creation": [creation.asarray, creation.from_dlpack],
    "_hooks": [hooks.RemovableHandle],
    "_loops": [loops.cpu_instruction_set],
    "_plugins": [],
    "_plugins.interface": [
        interface.Backend,
        interface.DeviceError,
        interface.Kernel,
        interface.Library,
        interface.UnsupportedError,
        interface.View,
    ],
    "_registration": [support.supported_dtypes],
    "_tensor": [_members.TensorMethods],
    "_threads": [threads.get_num_threads, threads.set_num_threads],
}

for _name, _held in _FORMER_MEMBERS.items():
    _module = sys.modules.setdefault(f"opforge_core.{_name}", ModuleType(f"opforge_core.{_name}"))
    vars(_module).update({member.__name__: member for member in _held})
