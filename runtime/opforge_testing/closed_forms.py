"""Turning a variadic op into ops with fixed arguments, which are all that the checks know.

There is one such *closed form* for each number of tensors in and out, and for each choice of what
is None. So `concat` of two arrays becomes an op on `arrays[0]` and `arrays[1]`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from opforge_testing.description import REQUIRED, Op, Parameter, Program

Values = Mapping[str, Any]


def flattened(op: Op, values: Values) -> dict[str, Any]:
    """The inverse of Op.regrouped."""
    flat = {name: x for name, x in values.items() if x is not None or name not in op.flags}
    for parameter in (p for p in op.declared if p.form != "single" and p.name in flat):
        given = flat.pop(parameter.name)
        if parameter.form != "optional":
            flat |= {f"{parameter.name}[{i}]": item for i, item in enumerate(given)}
        elif given is not None:
            flat[parameter.name] = given
    return flat


def closed(op: Op, flat: Values) -> Op:
    """The form that takes these tensors."""
    if op.flags:
        return _without(op, frozenset(op.flags.keys() - flat.keys()))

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
        declared_parameters=op.parameters,
        differentiable=tuple(member for member, _ in by_member(op.differentiable)),
        domain={member: op.domain[name] for member, name in by_member(op.domain)},
        cases=(),
        examples=(),
    )


@cache
def _without(op: Op, absent: frozenset[str]) -> Op:
    """Of an op with loops. Its flags, and what stands in for None, become constants."""
    public = tuple(p for p in op.parameters if p.name not in op.flags.values())
    parameters = tuple(
        p._replace(default=REQUIRED, form="single") if p.name in op.flags else p
        for p in public
        if p.name not in absent
    )

    def bound(program: Program, key: str) -> Program:
        local = _local_names(op, key, program)
        steps: dict[str, tuple[Any, ...]] = {}
        for name, flag in op.flags.items():
            if flag in local:
                steps[local[flag]] = "constant", name not in absent
        for parameter in (p for p in public if p.name in absent and p.name in local):
            zero = _stand_in(parameter)
            steps[local[parameter.name]] = "constant", zero
            if parameter.name in op.cores:
                core = (local[n] if isinstance(n, str) else n for n in op.cores[parameter.name])
                steps[local[parameter.name]] = "static", partial(_block_of, zero), *core
        inputs = tuple(name for name in program.inputs if name not in steps)
        return Program(inputs, {**steps, **program.steps}, program.outputs)

    unused = {f"backward.{name}" for name in absent}
    return replace(
        op,
        parameters=parameters,
        declared_parameters=public,
        differentiable=tuple(name for name in op.differentiable if name not in absent),
        requires=op.requires and bound(op.requires, "requires"),
        programs={key: bound(each, key) for key, each in op.programs.items() if key not in unused},
        cases=(),
        examples=(),
    )


def _local_names(op: Op, key: str, program: Program) -> dict[str, str]:
    """What a program calls each of the op's arguments, parameters and dimensions that it gets."""
    stage, scalars = key.partition(".")[0], [p.name for p in op.operands if not p.is_tensor]
    if stage == "element":
        return dict(zip([*(p.name for p in op.tensors), *scalars], program.inputs, strict=False))
    own = op.block_inputs if op.kind == "fused" else [p.name for p in op.operands]
    last = {"requires": op.variables, "finish": scalars, "start": [], "combine": []}.get(stage, own)
    return dict(zip(reversed(last), reversed(program.inputs), strict=False))


def _stand_in(parameter: Parameter) -> float:
    """A zero that widens no dtype."""
    if parameter.type == "float":
        return 0.0
    return 0 if "int" in (parameter.type, parameter.role) else False


def _block_of(number: float, *shape: int) -> Any:
    return np.full(shape, number, object)


def default_cases(op: Op) -> list[Values]:
    """With every optional argument, with none, and with each alone; a list holds two tensors."""
    shapes = {
        p.name: [(3, 3)] * 2 if p.form in ("list", "variadic") else (3, 3) for p in op.tensors
    }
    required = {p.name: shapes[p.name] for p in op.tensors if p.form != "optional"}
    alone = [required | {name: shapes[name]} for name in shapes if name not in required]
    if not alone:
        return [shapes]
    return [shapes, required, *alone] if len(alone) > 1 else [shapes, required]
