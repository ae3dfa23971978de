"""A parity test file for each op: its description, which opforge_testing turns into checks."""

from collections.abc import Iterator

from opforge_codegen.ir.model import Example, Form, Kind, Op, Parameter, Role
from opforge_codegen.outputs import parity_programs
from opforge_codegen.outputs.rendering import Output, render
from opforge_codegen.passes.library import Scope
from opforge_codegen.passes.planning.plan import OpPlan, PackPlan
from opforge_codegen.targets.python.data import Construct, source

_CLASSES = {
    "examples": "Example",
    "parameters": "Parameter",
    "programs": "program",
    "requires": "program",
}


def emit(pack: PackPlan) -> Iterator[Output]:
    yield render("empty.py.j2", "tests/__init__.py", pack)
    for plan in (plan for plan in pack.ops if plan.op.name in pack.pack.ops):
        op = plan.op
        description = _describe(plan, pack.library.scope(op))
        text = source(description, "OP = ")
        classes = {"Op", *(name for key, name in _CLASSES.items() if description.keywords.get(key))}
        yield render(
            "test.py.j2",
            f"tests/test_{op.name}.py",
            pack,
            name=op.name,
            classes=sorted(classes),
            description=text,
        )


def _describe(plan: OpPlan, scope: Scope) -> Construct:
    op, checks = scope.op, scope.op.checks
    rules = tuple(result.rule for result in op.results)
    programs = parity_programs.programs_of(plan, scope)
    optional = {
        "results": rules if rules != ("same",) else None,
        "signature": op.core and str(op.core),
        "requires": programs.pop("requires", None),
        "promotion": op.promotion and op.promotion.value,
        "has_out": op.has_out,
        "has_start": "start" in op.expressions,
        "has_length": op.has_length,
        "shape_needs_values": plan.shape_needs_values,
        "differentiable": tuple(p.name for p in op.tensors if _has_gradient(op, p)),
        "written_gradients": op.core and tuple(op.backward.formulas),
        "reference": checks.reference or op.function,
        "special_values": checks.special_values,
        "envelope": checks.envelope,
        "prepare": checks.prepare,
        "ulp": checks.ulp,
        "domain": checks.domain,
        "examples": tuple(map(_example, checks.examples)),
        "cases": checks.cases,
        "key": next((p.name for p in op.tensors if p.is_key), None),
        "shaped_as": next((f"{op.pack}.{part}" for part in _parts(scope)), None),
        "programs": programs,
    }
    required = {
        "pack": op.pack,
        "name": op.name,
        "kind": op.kind.value,
        "parameters": tuple(map(_parameter, op.parameters)),
        "dtypes": " ".join(dtype.suffix for dtype in op.dtypes),
    }
    keywords: dict[str, object] = dict(required)
    keywords |= {key: value for key, value in optional.items() if value}
    if op.operator == "**":
        keywords["is_power"] = True
    if op.operator in ("and", "or"):
        keywords["skips_on"] = op.operator == "or"
    return Construct("Op", (), keywords)


def _parts(scope: Scope) -> list[str]:
    """Of an entry with random arguments. The first is the entry as it is written."""
    ops = scope.library.namespace.packs[scope.op.pack].ops
    return [name for name, op in ops.items() if op.part_of == scope.op.name]


def _has_gradient(op: Op, parameter: Parameter) -> bool:
    if op.kind is Kind.COMPOSITE:
        return parameter.carries_gradient
    return op.backward.covers(parameter.name)


def _parameter(parameter: Parameter) -> Construct:
    fields: tuple[object, ...] = (parameter.name,)
    if parameter.role is not Role.SHARED:
        fields += (parameter.role.value,)
    if not parameter.is_tensor:
        fields += (parameter.type,) if parameter.required else (parameter.type, parameter.default)
    form = None if parameter.form is Form.SINGLE or parameter.is_key else parameter.form.value
    keywords = {"form": form, "choices": parameter.choices}
    return Construct("Parameter", fields, {key: value for key, value in keywords.items() if value})


def _example(example: Example) -> Construct:
    given = {
        "result": example.result,
        "gradients": example.gradients or None,
        "upstream": example.upstream,
        "dtype": example.dtype and example.dtype.name,
    }
    keywords = {key: value for key, value in given.items() if value is not None}
    return Construct("Example", (example.arguments,), keywords)
