"""The keys of an entry that only its generated tests read."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from opforge_codegen.diagnostics import Diagnostics, SpecError, one_of
from opforge_codegen.ir import dtypes
from opforge_codegen.ir.model import Checks, Example, Parameter, Text
from opforge_codegen.spec.document import Node, Table
from opforge_codegen.spec.keys import ULP_BOUNDS
from opforge_codegen.spec.values import (
    as_dotted_name,
    as_dtype_name,
    as_list,
    as_literal,
    as_number,
    as_plain_value,
    as_table,
)

T = TypeVar("T")


def read_checks(
    name: str, entry: Table, parameters: tuple[Parameter, ...], diagnostics: Diagnostics
) -> Checks:
    def read(key: str, reader: Callable[[Node], T], fallback: T) -> T:
        with diagnostics.catching(name):
            if key in entry.values:
                return reader(entry.values[key])
        return fallback

    def each(key: str, reader: Callable[[Node, tuple[Parameter, ...]], T]) -> tuple[T, ...]:
        found = []
        for node in as_list(entry.values.get(key)):
            with diagnostics.catching(name):
                found.append(reader(node, parameters))
        return tuple(found)

    return Checks(
        reference=read("reference", lambda node: as_dotted_name(node, "reference"), None),
        special_values=read("special_values", lambda n: as_dotted_name(n, "special_values"), None),
        envelope=read("envelope", lambda node: _read_envelope(node, entry), None),
        prepare=read("prepare", lambda node: as_dotted_name(node, "prepare"), None),
        ulp=read("ulp", _read_ulp, {}),
        domain=read("domain", lambda node: _read_domain(node, parameters), {}),
        examples=each("examples", _read_example),
        cases=each("cases", _read_case),
    )


def _restricted_table(node: Node, what: str, allowed: Iterable[str]) -> Mapping[str, Node]:
    table, allowed = as_table(node, what), list(allowed)
    for name, key in table.keys.items():
        if name not in allowed:
            raise SpecError(key.where, f"unknown name '{name}' in {what}{one_of(name, allowed)}")
    return table.values


def _read_ulp(node: Node) -> dict[str, float]:
    nodes: Mapping[str, Node] = {"real": node, "complex": node}
    if isinstance(node, Table):
        nodes = _restricted_table(node, "ulp", ULP_BOUNDS)
    bounds = {category: as_number(bound, "ulp") for category, bound in nodes.items()}
    if not all(0 <= bound < math.inf for bound in bounds.values()):
        raise SpecError(node.where, "ulp must be finite and not negative")
    return bounds


def _read_envelope(node: Node, entry: Table) -> str:
    if "ulp" not in entry.values:
        raise SpecError(node.where, "an envelope says what `ulp` is counted in; add that key")
    return as_dotted_name(node, "envelope")


def _read_domain(node: Node, parameters: tuple[Parameter, ...]) -> dict[str, tuple[float, float]]:
    domain = {}
    for name, span in _restricted_table(node, "domain", (p.name for p in parameters)).items():
        ends = [as_number(end, f"each end of the domain of {name}") for end in as_list(span)]
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise SpecError(span.where, f"the domain of {name} must be [low, high], low < high")
        domain[name] = ends[0], ends[1]
    return domain


def _read_call(
    node: Node, what: str, parameters: tuple[Parameter, ...], *extra: str
) -> tuple[dict[str, object], Mapping[str, Node]]:
    nodes = _restricted_table(node, what, (*(p.name for p in parameters), *extra))
    if missing := [p.name for p in parameters if p.required and p.name not in nodes]:
        raise SpecError(node.where, f"{what} needs a value for {', '.join(missing)}")
    return {p.name: _read_value(nodes[p.name], p) for p in parameters if p.name in nodes}, nodes


def _read_value(node: Node, parameter: Parameter) -> object:
    if parameter.type == "str" and isinstance(node, Text):
        return node.value
    read = as_plain_value if parameter.type in ("value", "one_of") else as_literal
    return read(node, parameter.name)


def _read_example(node: Node, parameters: tuple[Parameter, ...]) -> Example:
    arguments, nodes = _read_call(
        node, "an example", parameters, "result", "gradient", "grad", "in"
    )
    if "result" not in nodes and "gradient" not in nodes:
        raise SpecError(node.where, "an example needs a 'result' or a 'gradient'")
    gradients: Mapping[str, Node] = {}
    if "gradient" in nodes:
        tensors = (parameter.name for parameter in parameters if parameter.is_tensor)
        gradients = _restricted_table(nodes["gradient"], "gradient", tensors)
    dtype = as_dtype_name(nodes["in"], "dtype", dtypes.BY_NAME) if "in" in nodes else None
    return Example(
        arguments=arguments,
        result=as_literal(nodes["result"], "result") if "result" in nodes else None,
        gradients={name: as_literal(value, name) for name, value in gradients.items()},
        upstream=as_literal(nodes["grad"], "grad") if "grad" in nodes else None,
        dtype=dtypes.BY_NAME[dtype] if dtype else None,
    )


def _read_case(node: Node, parameters: tuple[Parameter, ...]) -> Mapping[str, object]:
    case, nodes = _read_call(node, "a case", parameters)
    for parameter in (p for p in parameters if p.is_tensor and p.name in case):
        name, given = parameter.name, case[parameter.name]
        shapes = given if parameter.is_list and isinstance(given, tuple) else (given,)
        if not all(map(_is_shape, shapes)):
            example = "[[2, 3], [2, 3]]" if parameter.is_list else "[2, 3]"
            raise SpecError(
                nodes[name].where, f"a case gives the shape of {name}, such as {example}"
            )
    return case


def _is_shape(value: object) -> bool:
    return isinstance(value, tuple) and all(type(n) is int and n >= 0 for n in value)
