"""manifest.json: the pack's public surface, as data."""

import json
from collections.abc import Iterator

from opforge_codegen.face_rules import FACES, obstacle
from opforge_codegen.ir.model import Form
from opforge_codegen.outputs import descriptions
from opforge_codegen.outputs.package import members_of
from opforge_codegen.outputs.rendering import Output, render
from opforge_codegen.passes.planning.plan import OpPlan, PackPlan

MANIFEST_FORMAT = 1


def describe(plan: OpPlan) -> dict[str, object]:
    op = plan.op
    parameters = [
        {"name": p.name, "type": p.type, "role": p.role.value}
        | ({} if p.form is Form.SINGLE else {"form": p.form.value})
        | ({"choices": list(map(repr, p.choices))} if p.choices else {})
        | ({"aliases": p.aliases} if p.aliases else {})
        | ({} if p.required else {"default": repr(p.default)})
        for p in op.public_parameters
    ]
    # Left out where empty, as in the manifests that are older than they are.
    optional = {
        "aliases": [alias.value for alias in op.aliases],
        "inplace": bool(op.in_place),
        "portable": bool(plan.portable),
        "core_dimensions": op.core and str(op.core),
    }
    return {key: value for key, value in optional.items() if value} | {
        "kind": op.kind.value,
        "namespaces": op.namespaces,
        "faces": [f for f in FACES if not obstacle(f, bool(op.tensors), plan.shape_needs_values)],
        "signature": descriptions.signature(op),
        "parameters": parameters,
        "results": ["..."] if op.has_length else [r.name for r in op.results],
        "out": op.has_out,
        "shape_needs_values": plan.shape_needs_values,
        "dtypes": descriptions.result_dtypes(op),
        "derivatives": descriptions.derivatives(op),
        "saves": plan.saved_values(),
        "members": list(members_of(op)),
    }


def _lines(entry: dict[str, object]) -> list[str]:
    """One for each field, but the two that say where the op is found share theirs."""
    fields = {key: f'"{key}": {json.dumps(value)}' for key, value in entry.items()}
    fields["namespaces"] += f", {fields.pop('faces')}"
    return list(fields.values())


def emit(plan: PackPlan) -> Iterator[Output]:
    ops = {op.op.name: _lines(describe(op)) for op in plan.ops if op.op.is_public}
    yield render("manifest.json.j2", "manifest.json", plan, format=MANIFEST_FORMAT, ops=ops)
