"""Why a pack's `torch` module lacks a name."""

import sys
from collections.abc import Callable
from opcode import opmap
from types import ModuleType
from typing import NoReturn

from opforge_core import _C
from opforge_core._catalogue import InPlace, find_op


def explain_absence(package: str | None) -> Callable[[str], NoReturn]:
    """The module's `__getattr__`."""

    def refuse(name: str) -> NoReturn:
        reason = None if name.startswith("_") else _reason(str(package), name)
        if reason is None:
            raise AttributeError(f"module '{package}.torch' has no attribute {name!r}", name=name)
        message = f"{package}.torch has no {name!r}: {reason}"
        # `from ... import` would put its own words in place of an AttributeError's.
        caller = sys._getframe(1)
        if caller.f_code.co_code[caller.f_lasti] == opmap["IMPORT_FROM"]:
            raise ImportError(message, name=f"{package}.torch")
        raise AttributeError(message)

    return refuse


def _reason(package: str, name: str) -> str | None:
    found = vars(sys.modules[package]).get(name)
    if isinstance(found, InPlace):
        return "the PyTorch face has no in-place forms"
    if isinstance(found, ModuleType) and name not in ("numpy", "torch", "tests"):
        return "only the main namespace has a PyTorch face"
    if not isinstance(found, _C.Op):
        try:
            holder = find_op(f"{package}.{name}").__module__
        except ValueError:
            return None
        return f"it is in {holder}, and only the main namespace has a PyTorch face"
    definition = found._definition
    if (kind := definition.facts.kind) != "elementwise":
        return (
            f"its kind is {kind}, and only elementwise ops and those with a signature run on "
            "PyTorch's tensors"
        )
    if all(parameter.convert for parameter in definition.parameters):
        return "it takes no tensor"
    return "it has a parameter that is not a float, an int or a bool"
