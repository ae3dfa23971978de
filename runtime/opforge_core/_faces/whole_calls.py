"""From a user's arguments to the step of a whole call, and its inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opforge_core._constants import ROLES
from opforge_core._dtypes import DType
from opforge_core._faces.framework import Framework
from opforge_core._faces.operators import Operator
from opforge_core._faces.promotion import Given, is_scalar
from opforge_core._faces.steps.blocks import number_dtype
from opforge_core._faces.steps.forms import Form, Placeholder, leaves, mapped
from opforge_core._faces.steps.inference import (
    infer,
    is_setting,
    resolved,
    stand_in,
    takes_symbols,
)
from opforge_core._faces.steps.lengths import LengthsOf
from opforge_core._faces.steps.step import OpStep
from opforge_core._tables import Parameter

_FLOAT_GUESS = 0.7  # for a hidden one; a body that divides by `p` or `1 - p` can work with it


def given_dtype(
    framework: Framework, operator: Operator, parameter: Parameter, value: object
) -> Given:
    """A tensor's dtype, or a number's type."""
    if kind := framework.number_type(value):
        return kind
    try:
        dtype = None if parameter.convert else framework.dtype_of(value)
    except TypeError:
        raise operator.promotion.refusal(getattr(value, "dtype", None)) from None
    if dtype is None:
        expected = "a number" if parameter.convert else f"a {framework.tensor_name} or a number"
        raise TypeError(
            f"{operator.name}: argument {parameter.name!r} must be {expected}, "
            f"not {type(value).__name__}"
        )
    return dtype


def _items(parameter: Parameter, value: Any) -> tuple[Any, ...]:
    """What was given for each tensor of an argument."""
    if parameter.is_list:
        return tuple(value)
    return () if value is None and parameter.form == "optional" else (value,)


class WholeCall:
    """A call with stand-ins for its tensors. The runtime has checked its dtypes and settings."""

    def __init__(self, framework: Framework, operator: Operator, values: Sequence[Any]) -> None:
        self._framework, self._operator = framework, operator
        self._op, self._definition = operator.op, operator.op._definition
        self._given = [
            (p, self._setting(p, value) if p.convert else value)
            for p, value in zip(self._definition.parameters, values, strict=True)
        ]
        self.examples = tuple(self._example(*pair) for pair in self._given)
        self.signature, self.settings = resolved(self._op, self.examples, framework)

    def _is_traced(self, item: Any) -> bool:
        return bool(self._framework.symbol_type(item)) or self._framework.is_hidden(item)

    def _setting(self, parameter: Parameter, value: Any) -> Any:
        framework = self._framework

        def plain(item: Any) -> Any:
            if not self._is_traced(item):
                return framework.setting(item, ROLES[parameter.role])
            # What is hidden can't tell a shape, and only a float is unlikely to decide one.
            kinds = (float,) if framework.is_hidden(item) else (int, float)
            stays = takes_symbols(parameter) and framework.number_type(item) in kinds
            if is_scalar(parameter) or (stays and not self._definition.facts.shape_needs_values):
                return item
            return framework.known(item, self._op.__name__, parameter.name)

        return mapped(plain, value)

    def _example(self, parameter: Parameter, value: Any) -> Any:
        framework = self._framework

        def number(item: Any) -> Any:
            kind = framework.number_type(item)
            if not kind or not framework.is_hidden(item):
                return item
            return _FLOAT_GUESS if kind is float else kind(1)

        def tensor(item: Any) -> Any:
            given = given_dtype(framework, self._operator, parameter, item)
            return given(1) if isinstance(given, type) else stand_in(item.shape, given)

        if parameter.convert:
            return mapped(number, value)
        items = tuple(map(tensor, _items(parameter, value)))
        return items if parameter.is_list else next(iter(items), None)

    def tensors(self) -> list[Any]:
        """The tensor arguments, in a row, with each number made one."""
        arguments = [(p, value) for p, value in self._given if not p.convert]
        found = []
        for (parameter, value), dtype in zip(arguments, self.signature.operands, strict=False):
            keeps_own = self._definition.length or ROLES[parameter.role] == "like"
            for item in _items(parameter, value):
                if kind := self._framework.number_type(item):
                    item = self._framework.number(item, np.dtype(kind) if keeps_own else dtype)
                found.append(item)
        return found

    def prepare(self) -> tuple[OpStep, list[Any]]:
        framework, definition = self._framework, self._definition
        tensors = self.tensors()
        ndim = max(tensor.ndim for tensor in tensors)
        settings, numbers = self._with_placeholders()
        rank = _count_from_the_end(definition.facts.kind, settings, ndim)
        if definition.facts.kind == "elementwise":
            rank = None if any(ROLES[p.role] == "shape" for p in definition.parameters) else 0
        has_models = any(
            is_setting(p) and any(map(self._is_traced, leaves(value))) for p, value in self._given
        )
        outputs, models = self.signature.results, []
        has_guesses = any(
            map(framework.is_hidden, leaves([v for p, v in self._given if p.convert]))
        )
        if definition.length:
            results = infer(self._op, self.examples, _UnknownAsOne(framework), has_guesses)
            outputs = tuple(each.dtype for each in results)
        if has_models:
            flag = framework.number(False, np.dtype(bool))
            results = infer(self._op, self.examples, framework, has_guesses)
            models = [framework.expanded(flag, each.shape) for each in results]
        counts = tuple(
            len(items) if len(items := _items(p, value)) != 1 or p.is_list else None
            for p, value in self._given
            if not p.convert
        )
        dtypes = tuple(d for d in map(framework.dtype_of, tensors) if d is not None)
        form = Form(self.signature.dtype, counts, settings, dtypes, outputs, rank, has_models)
        return self._operator.step_named(form.text()), [*tensors, *numbers, *models]

    def _with_placeholders(self) -> tuple[dict[str, Any], list[Any]]:
        """The parameters by name, and a 0-d tensor for each placeholder in them."""
        framework, converted = self._framework, iter(self.settings)
        settings: dict[str, Any] = {}
        numbers: list[Any] = []

        def placeholder(item: Any, dtype: DType) -> Placeholder:
            numbers.append(framework.number(item, dtype))
            return Placeholder(dtype.name)

        def placeholder_if_traced(item: Any) -> Any:
            if self._is_traced(item):
                return placeholder(item, np.dtype(framework.number_type(item)))
            return item.item() if isinstance(item, np.generic) else item

        for parameter, value in self._given:
            if is_scalar(parameter):
                settings[parameter.name] = placeholder(value, number_dtype(parameter))
            elif parameter.convert:
                setting = next(converted)
                if any(map(self._is_traced, leaves(value))):
                    setting = mapped(placeholder_if_traced, value)
                elif value is None:  # the dispatcher may have filled it in
                    setting = None
                settings[parameter.name] = setting
        return settings, numbers


class _UnknownAsOne(LengthsOf):
    """For where only the results' number and dtypes matter."""

    def unknown(self) -> int:
        return 1


def _count_from_the_end(kind: str, settings: dict[str, Any], ndim: int) -> int | None:
    """Restates a fold's axes so that it takes any batch, and says how many follow that."""
    if kind == "scan" and (settings["axis"] is not None or ndim == 1):
        settings["axis"] = (settings["axis"] or 0) - ndim
        return -int(settings["axis"])
    if kind == "reduction":
        axes = range(ndim) if settings["axis"] is None else settings["axis"]
        settings["axis"] = tuple(axis - ndim for axis in axes)
        return -int(min(settings["axis"], default=0))
    return None


def prepare_whole(
    framework: Framework, operator: Operator, values: Sequence[Any]
) -> tuple[OpStep, list[Any]] | None:
    """None if there are no tensors, and so no results."""
    pairs = zip(operator.op._definition.parameters, values, strict=True)
    if not any(_items(p, value) for p, value in pairs if not p.convert) and (
        operator.op._definition.length
    ):
        return None
    return WholeCall(framework, operator, values).prepare()
