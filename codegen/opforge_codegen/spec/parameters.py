"""An entry's `args`, `params`, `order` and `results`."""

import re
from dataclasses import replace
from itertools import pairwise

from opforge_codegen.diagnostics import Location, SpecError, one_of
from opforge_codegen.ir import dtypes
from opforge_codegen.ir.model import (
    FLAG_PREFIX,
    KEY,
    MAX_ARGUMENTS,
    MAX_RESULTS,
    CoreDimensions,
    Form,
    Kind,
    Parameter,
    Result,
    Role,
    Text,
)
from opforge_codegen.spec import keys
from opforge_codegen.spec.document import Node, Table
from opforge_codegen.spec.values import (
    as_choice,
    as_dtype_name,
    as_list,
    as_literal,
    as_name,
    as_pairs,
    as_plain_value,
)

_RESERVED = {
    "out": "the out= argument",
    "grad": "the result's gradient in backward",
    "result": "the result in backward",
}
_POSITION = "the place in a list"
_ONE_PER_OP = ("dtype", "device", "copy")
_ELEMENTWISE_TYPES = (*keys.SCALAR_TYPES, *_ONE_PER_OP, "shape")
_DEFAULT_TYPES: dict[str, tuple[type, ...]] = {
    "float": (int, float),
    "int": (int,),
    "bool": (bool,),
    "copy": (bool,),
    "number": (int, float, complex),
    "axis": (int,),
    "axes": (int, tuple),
    "shape": (int, tuple),
    "ints": (int, tuple),
    "dtype": (str,),
    "str": (str,),
    "value": (bool, int, float, complex, str, tuple),
}


def read_parameters(entry: Table, kind: Kind, core: CoreDimensions | None) -> tuple[Parameter, ...]:
    before, after = supplied_by(kind, "start" in entry.values)
    taken = {**_RESERVED, **{p.name: f"a parameter of every {kind}" for p in before + after}}
    if core and core.takes_axis:
        after = [Parameter("axis", Role.SETTING, "int", required=False, default=-1)]
        taken["axis"] = "a parameter of every op with a single named dimension"
    if before:
        taken |= dict.fromkeys(("state", "count"), "a variable of finish")
    if "length" in entry.values:
        taken["position"] = _POSITION

    def claim(text: Text, what: str) -> str:
        name = as_name(text, what)
        if name in taken:
            raise SpecError(text.where, f"'{name}' is already {taken[name]}; choose another name")
        taken[name] = what
        return name

    tensors = [
        _read_argument(claim(name, "an argument name"), annotation, kind)
        for name, annotation in as_pairs(entry.values.get("args"), "args")
    ]
    if any(tensor.is_list for tensor in tensors) and "length" not in entry.values:
        claim(Text("position", entry.keys["args"].where), _POSITION)
    declared: list[Parameter] = []
    for name, declaration in as_pairs(entry.values.get("params"), "params"):
        parameter = _read_parameter(claim(name, "a parameter name"), declaration or name, kind)
        single = parameter.type in _ONE_PER_OP or (parameter.type == "shape" and kind.has_kernels)
        if single and any(other.type == parameter.type for other in declared):
            raise SpecError(name.where, f"an op has at most one {parameter.type} parameter")
        if parameter.is_key and any(other.is_key for other in declared):
            raise SpecError(name.where, "an op has at most one key; random_bits(key, i) gives more")
        declared.append(parameter)
    parameters = _arrange([*tensors, *before, *declared, *after], entry.values.get("order"))
    parameters += _flags_of(parameters, declared, kind)
    _check_signature(parameters, kind, entry.keys.get("params", entry.keys["args"]).where)
    return parameters


def _flags_of(
    parameters: tuple[Parameter, ...], declared: list[Parameter], kind: Kind
) -> tuple[Parameter, ...]:
    """A loop takes no None, so it is told which are given."""
    role = Role.SETTING if kind is Kind.FUSED else Role.SCALAR
    return tuple(
        Parameter(FLAG_PREFIX + p.name, role, "bool", required=False, default=True)
        for p in parameters
        if kind.has_loops and not p.required and p.default is None
        if p.is_tensor or (p in declared and p.type in keys.SCALAR_TYPES)
    )


def supplied_by(kind: Kind, has_start: bool) -> tuple[list[Parameter], list[Parameter]]:
    """The parameters that come with the kind: before the declared ones, and after."""

    def setting(name: str, type_name: str, default: object) -> Parameter:
        return Parameter(name, Role.SETTING, type_name, required=False, default=default)

    if kind is Kind.REDUCTION:
        return [setting("axis", "axes", None)], [setting("keepdims", "bool", False)]
    if kind is Kind.SCAN:
        initial = [setting("include_initial", "bool", False)] if has_start else []
        return [setting("axis", "axis", None)], initial
    return [], []


def _read_argument(name: str, annotation: Node | None, kind: Kind) -> Parameter:
    if annotation is None:
        return Parameter(name, Role.SHARED)
    words = as_choice(annotation, "argument type", keys.ARGUMENT_TYPES).split()
    if words[0] in keys.RANDOM_ROLES:
        if kind not in (Kind.ELEMENTWISE, Kind.FUSED):
            problem = f"'{words[0]}' arguments are for an elementwise op, or one with a signature"
            raise SpecError(annotation.where, problem)
        return Parameter(name, keys.RANDOM_ROLES[words[0]], draws=words[0])
    role = keys.ARGUMENT_ROLES.get(words[-1], Role.SHARED)
    form = Form.SINGLE if words[0] in keys.ARGUMENT_ROLES else Form(words[0])
    kinds = [Kind.COMPOSITE, Kind.EXTERNAL]
    if form is Form.SINGLE and role is not Role.LIKE:
        kinds = [each for each in Kind if each is not Kind.VIEW or role is not Role.INT]
    if form is Form.OPTIONAL and role is not Role.LIKE:
        kinds = [each for each in Kind if each is not Kind.VIEW]
    if kind not in kinds:
        raise SpecError(
            annotation.where, f"'{words[0]}' arguments are for the kinds {', '.join(kinds)}"
        )
    return Parameter(name, role, required=form is not Form.OPTIONAL, form=form)


def _read_parameter(name: str, declaration: Node, kind: Kind) -> Parameter:
    # A parameter without a declaration comes with its own name for one.
    if not isinstance(declaration, Text) or (
        declaration.value == name and name not in keys.PARAMETER_TYPES
    ):
        raise SpecError(declaration.where, f"write '{name}: float' or '{name}: float = 1.0'")
    type_text, equals, default_text = declaration.value.partition("=")
    type_text, bracket, listed = type_text.partition("(")
    allowed: tuple[str, ...] = keys.PARAMETER_TYPES
    if kind.has_kernels:
        allowed = _ELEMENTWISE_TYPES if kind is Kind.ELEMENTWISE else (*keys.SCALAR_TYPES, "dtype")
    if kind is Kind.FUSED:
        allowed = keys.SCALAR_TYPES
    if type_text.strip() == "key":
        if kind is not Kind.COMPOSITE:
            problem = "only a composite declares a key; give a kernel an argument 'noise: uniform'"
            raise SpecError(declaration.where, problem)
        if default_text.strip() not in ("", "None"):
            raise SpecError(declaration.where, "a key's default is None, which draws a fresh one")
        return replace(KEY, name=name)
    type_name = as_choice(Text(type_text, declaration.where), f"{kind} parameter type", allowed)
    choices = _read_choices(bracket + listed, type_name, declaration)
    role = Role.SCALAR if kind.has_kernels and type_name in keys.SCALAR_TYPES else Role.SETTING
    if not equals:
        return Parameter(name, role, type_name, choices=choices)
    where = declaration.at(len(declaration.value) - len(default_text.lstrip()))
    read = as_plain_value if type_name in ("str", "value", "one_of") else as_literal
    default = read(Text(default_text, where), f"the default of {name}")
    fits = type(default) in _DEFAULT_TYPES.get(type_name, ()) or default in choices
    if not fits and default is not None:
        raise SpecError(where, f"{default_text.strip()} is no default for the type {type_name}")
    return Parameter(name, role, type_name, required=False, default=default, choices=choices)


def _read_choices(text: str, type_name: str, declaration: Text) -> tuple[object, ...]:
    listed = re.fullmatch(r"\(([^()]+)\)\s*", text)
    if type_name != "one_of" and not text:
        return ()
    if type_name != "one_of" or not listed:
        raise SpecError(declaration.where, "choices are written as in 'one_of(left, right) = left'")
    words = (Text(word, declaration.where) for word in listed[1].split(","))
    return tuple(as_plain_value(word, "a choice") for word in words)


def _arrange(parameters: list[Parameter], order: Node | None) -> tuple[Parameter, ...]:
    rest = {parameter.name: parameter for parameter in parameters}
    leading = []
    for item in as_list(order):
        name = as_name(item, "a name in order")
        if name not in rest:
            raise SpecError(item.where, f"'{name}' is not left to place{one_of(name, rest)}")
        leading.append(rest.pop(name))
    return (*leading, *rest.values())


def _check_signature(parameters: tuple[Parameter, ...], kind: Kind, where: Location) -> None:
    if len(parameters) > MAX_ARGUMENTS:
        twice = ", and one that may be None counts twice" if parameters[-1].flag_of else ""
        raise SpecError(where, f"an op has at most {MAX_ARGUMENTS} arguments and parameters{twice}")
    for earlier, later in pairwise(parameters):
        if later.required and not earlier.required:
            raise SpecError(
                where,
                f"'{later.name}' has no default but follows '{earlier.name}', which has; give it "
                "one, or move it forward with 'order'",
            )
    tensors = [p for p in parameters if p.is_tensor and not p.is_key]
    if sum(tensor.form is Form.VARIADIC for tensor in tensors) > 1:
        raise SpecError(where, "an op has at most one variadic argument")
    if tensors and not any(tensor.required for tensor in tensors):
        raise SpecError(where, "the op needs an argument that isn't optional")
    if kind is Kind.VIEW and [tensor.role for tensor in tensors] != [Role.SHARED]:
        raise SpecError(where, "a view has exactly one plain tensor argument")
    creating = "device" if kind is Kind.COMPOSITE else "shape"
    if not tensors and kind is not Kind.EXTERNAL and all(p.type != creating for p in parameters):
        raise SpecError(where, "the op needs a tensor argument, as in 'args: [x]'")


def read_results(entry: Table) -> tuple[Result, ...]:
    def rule(node: Node | None) -> str:
        choices = (*keys.RESULT_RULES, *dtypes.BY_NAME)
        return as_dtype_name(node, "result dtype", choices) if node else "same"

    if "results" not in entry.values:
        return (Result("result", rule(entry.values.get("result"))),)
    where = entry.keys["results"].where
    results = tuple(
        Result(as_name(name, "a result name"), rule(node))
        for name, node in as_pairs(entry.values["results"], "results")
    )
    if "result" in entry.values or not 2 <= len(results) <= MAX_RESULTS:
        raise SpecError(where, f"use 'results' for 2 to {MAX_RESULTS} results, or else 'result'")
    if len({result.name for result in results}) < len(results):
        raise SpecError(where, "two results have the same name")
    return results
