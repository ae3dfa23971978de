"""A reference written in PyTorch or JAX, made to look like one written in NumPy."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from opforge_testing import frameworks
from opforge_testing.description import FOLDS, Op, is_high_precision, resolve
from opforge_testing.findings import Mismatch, Reason
from opforge_testing.oracles.numbers import Number, UndefinedError, is_finite

Function = Callable[..., Any]

_PACKAGES = {"torch": "torch", "jax": "jax", "jaxlib": "jax"}
# Beyond these an input may take float64 out of its range, as in exp(x * x) and exp(3 * x).
_MAY_OVERFLOW, _MAY_VANISH = 16, 256
_TINY = 2.0**-64


@cache
def reference_of(op: Op) -> Function:
    assert op.reference is not None
    function = resolve(op.reference)
    used, imported = _frameworks(op.reference)
    for name in used:
        if reason := frameworks.absence(name):
            raise Mismatch(op.reference, f"the reference `{op.reference}` can't run: {reason}")
    if not (used or imported):
        return function
    wrap = {"torch": _in_torch, "jax": _in_jax}
    ways: list[Function] = [partial(wrap[name], op, function) for name in used]
    if "torch" in used and op.reference.startswith("torch."):
        ways = [partial(_in_torch, op, each) for each in _with_torch_keywords(op, function)]
    # It may take ndarrays and convert them itself, or only call methods that tensors have.
    ways += [function, *(partial(wrap[name], op, function) for name in imported - set(used))]
    return _first_that_takes(ways)


def _first_that_takes(ways: list[Function]) -> Function:
    def reference(*arguments: Any, **keywords: Any) -> Any:
        errors = []
        for way in ways:
            try:
                return way(*arguments, **keywords)
            except (TypeError, AttributeError) as error:
                errors.append(error)
        raise errors[0]

    return reference


@cache
def _frameworks(name: str) -> tuple[list[str], set[str]]:
    """Those that the function's code names, and those that its module has imported."""
    if is_high_precision(name):
        return [], set()
    if (package := name.partition(".")[0]) in _PACKAGES:
        return [_PACKAGES[package]], set()
    function = resolve(name)
    around = getattr(function, "__globals__", {}).values()
    return sorted(set(_named_by(function, set()))), set(filter(None, map(_framework_of, around)))


def _framework_of(value: object) -> str | None:
    owner = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    owners = [owner, *(kind.__module__ for kind in type(value).__mro__)]
    packages = (each.partition(".")[0] for each in owners if isinstance(each, str))
    return next((_PACKAGES[package] for package in packages if package in _PACKAGES), None)


def _named_by(value: object, seen: set[int]) -> Iterator[str]:
    """Through its helpers, unless it is a library's: those name frameworks that they don't need."""
    if framework := _framework_of(value):
        yield framework
    elif isinstance(value, partial):
        yield from _named_by(value.func, seen)
    elif inspect.isfunction(value) and id(value) not in seen:
        seen.add(id(value))
        names = set(_names(value.__code__))
        held = [value.__globals__.get(name) for name in names]
        held += [*inspect.getclosurevars(value).nonlocals.values(), *value.__annotations__.values()]
        if {"site-packages", "dist-packages"} & set(Path(value.__code__.co_filename).parts):
            yield from filter(None, map(_framework_of, held))
            return
        yield from names & {"torch", "jax"} - value.__globals__.keys()  # imported as it runs
        held += [vars(m).get(n) for m in held if isinstance(m, ModuleType) for n in names]
        for each in held:
            yield from _named_by(each, seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from (name.partition(".")[0] for name in code.co_names)
    for inner in (each for each in code.co_consts if isinstance(each, CodeType)):
        yield from _names(inner)


def _converted(op: Op, convert: Function, arguments: Sequence[Any]) -> list[Any]:
    """An elementwise reference gets NumPy scalars for parameters too, which become Python's."""
    if op.kind != "elementwise":
        return [_each_array(convert, each) for each in arguments]
    operands = (p for p in op.declared if p.role != "setting")
    return [
        x if x is None else convert(np.asarray(x)) if p.is_tensor else np.asarray(x).item()
        for p, x in zip(operands, arguments, strict=True)
    ]


def _each_array(convert: Function, value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_each_array(convert, each) for each in value)
    return convert(value) if isinstance(value, np.ndarray) else value


def _through(name: str, op: Op, function: Function, arguments: Any, keywords: Any) -> Any:
    framework = frameworks.load(name)

    def as_numpy(found: Any) -> Any:
        if isinstance(found, tuple | list):
            return tuple(map(as_numpy, found))
        return framework.to_numpy(found)[()] if _framework_of(found) else found

    keywords = {key: _each_array(framework.from_numpy, x) for key, x in keywords.items()}
    return as_numpy(function(*_converted(op, framework.from_numpy, arguments), **keywords))


def _in_jax(op: Op, function: Function, /, *arguments: Any, **keywords: Any) -> Any:
    with frameworks.load("jax").holding([np.dtype(np.float64)]):
        return _through("jax", op, function, arguments, keywords)


def _in_torch(op: Op, function: Function, /, *arguments: Any, **keywords: Any) -> Any:
    with _torch_in_float64():
        return _through("torch", op, function, arguments, keywords)


@contextmanager
def _torch_in_float64() -> Iterator[None]:
    """Its constants too. Where NumPy refuses shapes with a ValueError, it has a RuntimeError."""
    import torch

    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    except RuntimeError as error:
        if "not implemented for" in str(error) or "support" in str(error):
            raise
        raise ValueError(str(error)) from error
    finally:
        torch.set_default_dtype(before)


def _with_torch_keywords(op: Op, function: Function) -> list[Function]:
    """One of PyTorch's own functions, which have `dim` and `keepdim`."""

    def renamed(x: Any, /, *others: Any, **keywords: Any) -> Any:
        if keywords.pop("include_initial", False):
            raise UndefinedError(Reason.REFUSED)
        if "keepdims" in keywords:
            keywords["keepdim"] = keywords.pop("keepdims")
        if "axis" not in keywords:
            return function(x, *others, **keywords)
        axis = keywords.pop("axis")
        if axis is None and op.kind in FOLDS:
            axis = tuple(range(x.ndim))
        if axis == ():  # which PyTorch takes for all axes
            raise UndefinedError(Reason.REFUSED)
        is_single = isinstance(axis, tuple) and len(axis) == 1
        return function(x, *others, dim=axis[0] if is_single else axis, **keywords)

    return [renamed, partial(renamed, axis=-1)] if op.takes_axis else [renamed]


def may_have_left_range(op: Op, point: Sequence[Number], outputs: Sequence[Number | None]) -> bool:
    """Unlike NumPy, these frameworks don't say when they overflow or underflow."""
    if not op.reference or not _frameworks(op.reference)[0]:
        return False
    sizes = [abs(number) for number in point if number and is_finite(number)]
    is_undefined = not all(is_finite(number) for number in outputs)
    limit = _MAY_OVERFLOW if is_undefined else _MAY_VANISH
    return any(size > limit or size < _TINY for size in sizes)
