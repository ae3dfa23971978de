"""The public names, parameters and command flags of whichever opforge is installed, as data."""

import argparse
import importlib
import inspect
from operator import attrgetter
from unittest import mock

import numpy as np

import opforge
from opforge_codegen import cli

MODULES = """
    opforge opforge.autograd opforge.autograd.functional opforge.backends opforge.backends.testing
    opforge.fft opforge.linalg opforge.nn opforge.nn.functional opforge.nn.init opforge.optim
    opforge.special opforge_ops.numpy
""".split()
BASES = (opforge.Tensor, opforge.nn.Module, opforge.optim.Optimizer)


def find(dotted):
    module = max((name for name in MODULES if dotted.startswith(f"{name}.")), key=len)
    return attrgetter(dotted[len(module) + 1 :])(importlib.import_module(module))


def parameters(value):
    """Each as `name` or `name=default`, in a list for each way to pass them."""
    if isinstance(value, np.ufunc):  # its parameters are NumPy's
        return {}
    try:
        found = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return {}
    ways = {}
    for each in found:
        text = each.name if each.default is each.empty else f"{each.name}={each.default!r}"
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            ways[each.kind.name.lower()] = []
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            ways.setdefault("positional", []).append(text)
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            ways.setdefault("keyword", []).append(text)
    return ways


def _is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith("opforge")


def _members(cls):
    """Without those of a public base class, which are listed there."""
    listed = {above for base in BASES if base in cls.__mro__[1:] for above in base.__mro__}
    for base in (base for base in cls.__mro__ if _is_ours(base) and base not in listed):
        for name, member in vars(base).items():
            if not name.startswith("_") or (name.startswith("__") and callable(member)):
                yield name


def objects():
    """All that is public, by dotted name."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        own = [name for name, value in vars(module).items() if name[0] != "_" and _is_ours(value)]
        for name in getattr(module, "__all__", own):
            value, dotted = getattr(module, name), f"{module.__name__}.{name}"
            found[dotted] = value
            if inspect.isclass(value):
                found |= {f"{dotted}.{each}": getattr(value, each) for each in _members(value)}
    return found


def commands():
    """For each command, what each of its flags and positional arguments takes."""
    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse:
        parse.return_value = argparse.Namespace(run=lambda arguments: 0)
        cli.main([])
    (choices,) = (action.choices for action in parse.call_args.args[0]._actions if action.choices)
    found = {}
    for command, parser in choices.items():
        position = 0
        for action in parser._actions:
            position += not action.option_strings
            for flag in action.option_strings or [f"argument {position}"]:
                found[f"{command} {flag}"] = {
                    "values": action.nargs,
                    "required": action.required,
                    "default": action.default,
                    "choices": list(action.choices or ()),
                }
    return found
