"""An open op is tested as several closed ones: one for each number of tensors in and out."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from opforge_testing.description import Op, Parameter

Values = Mapping[str, Any]


def flattened(op: Op, values: Values) -> dict[str, Any]:
    """The inverse of Op.regrouped."""
    flat = dict(values)
    for parameter in (p for p in op.declared if p.form != "single" and p.name in flat):
        given = flat.pop(parameter.name)
        if parameter.form != "optional":
            flat |= {f"{parameter.name}[{i}]": item for i, item in enumerate(given)}
        elif given is not None:
            flat[parameter.name] = given
    return flat


def closed(op: Op, flat: Values) -> Op:
    """The form that takes these tensors."""

    def members(parameter: Parameter) -> Iterator[Parameter]:
        if parameter.form == "single":
            yield parameter
            return
        for name in (name for name in flat if name.partition("[")[0] == parameter.name):
            yield Parameter(name, parameter.role)

    parameters = tuple(member for parameter in op.parameters for member in members(parameter))

    def by_member(names: Any) -> list[tuple[str, str]]:
        pairs = ((p.name, p.name.partition("[")[0]) for p in parameters)
        return [(member, name) for member, name in pairs if name in names]

    return replace(
        op,
        parameters=parameters,
        open_parameters=op.parameters,
        differentiable=tuple(member for member, _ in by_member(op.differentiable)),
        domain={member: op.domain[name] for member, name in by_member(op.domain)},
        cases=(),
        examples=(),
    )


def default_cases(op: Op) -> list[Values]:
    """With every optional argument, with none, and with each alone; a list holds two tensors."""
    shapes = {
        p.name: [(3, 3)] * 2 if p.form in ("list", "variadic") else (3, 3) for p in op.tensors
    }
    required = {p.name: shapes[p.name] for p in op.tensors if p.form != "optional"}
    alone = [required | {name: shapes[name]} for name in shapes if name not in required]
    return [shapes] if shapes == required else [shapes, required, *alone * (len(alone) > 1)]
