"""Checking an op's `requires`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from opforge_core._constants import ROLES
from opforge_core._tables import FLAG_PREFIX, Function, Parameter


class Conditions(NamedTuple):
    formula: Function  # of the parameters and dimensions: the number of the first that fails
    texts: Sequence[tuple[str, str]]  # each as it is quoted, and the names that it holds

    def check(self, values: Mapping[str, Any], lead: str = "") -> None:
        try:
            number = self.formula(*values.values())
        except ArithmeticError as error:
            raise ValueError(
                f"{lead}cannot be checked for {_listed(values, values)}: {error}"
            ) from None
        if number is not None:
            text, names = self.texts[number]
            given = _listed(values, names.split())
            raise ValueError(f"{lead}{text}, but {given}")


def _listed(values: Mapping[str, Any], names: Iterable[str]) -> str:
    def shown(name: str) -> str:
        if not values.get(FLAG_PREFIX + name, True):
            return f"{name} = None"
        return f"{name} = {values[name]!r}" if name in values else f"{name} is given"

    return ", ".join(dict.fromkeys(shown(name.removeprefix(FLAG_PREFIX)) for name in names))


def check_parameters(
    name: str,
    parameters: Sequence[Parameter],
    conditions: Conditions,
    values: Sequence[Any],
    settings: Sequence[Any],
) -> None:
    """`values` has one for each parameter, and `settings` those that are converted already."""
    pairs = zip(parameters, values, strict=True)
    if any(p.convert and getattr(value, "device", None) == "meta" for p, value in pairs):
        return
    rest = iter(settings)
    converted = {
        p.name: p.convert(value, 0) if ROLES[p.role] == "scalar" else next(rest)
        for p, value in zip(parameters, values, strict=True)
        if p.convert
    }
    conditions.check(converted, f"{name}: requires ")
