"""Reading a manifest, from its file or from the spec that it would be made of."""

import json
from pathlib import Path
from typing import Any

from opforge_codegen.diagnostics import CommandError
from opforge_codegen.ir.model import NOT_IMPLEMENTED
from opforge_codegen.outputs.manifest import MANIFEST_FORMAT, describe
from opforge_codegen.passes.planning import analyse

Manifest = dict[str, Any]
_OP_FIELDS = {
    "kind": str,
    "namespaces": list,
    "parameters": list,
    "results": list,
    "out": bool,
    "shape_needs_values": bool,
    "dtypes": dict,
    "derivatives": dict,
    "members": list,
}


def of_spec(spec: Path) -> Manifest:
    plan = analyse(spec)
    ops = {each.op.name: describe(each) for each in plan.ops if each.op.is_public}
    return {"pack": plan.pack.name, "ops": json.loads(json.dumps(ops))}


def read(path: Path) -> Manifest:
    """A pack's, or with the key "device" a plug-in's. A YAML file is taken for a pack's spec."""
    if path.suffix.lower() in (".yaml", ".yml"):
        return of_spec(path)
    try:
        manifest = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise CommandError(f"{path}: error: this is not JSON: {error}") from None
    if not isinstance(manifest, dict) or not isinstance(manifest.get("ops"), dict):
        raise CommandError(f"{path}: error: this is not an opforge manifest")
    if manifest.get("format") != MANIFEST_FORMAT:
        raise CommandError(
            f"{path}: error: manifest format {manifest.get('format')!r} is unknown; this opforge "
            f"reads {MANIFEST_FORMAT}"
        )
    for name, entry in manifest["ops"].items():
        if not (isinstance(entry, list) if "device" in manifest else _is_op(entry)):
            raise CommandError(f"{path}: error: the entry of '{name}' is damaged")
    return manifest


def _is_op(entry: Any) -> bool:
    if not isinstance(entry, dict):
        return False
    if not all(isinstance(entry.get(key), kind) for key, kind in _OP_FIELDS.items()):
        return False
    parameters = entry["parameters"]
    if not all(isinstance(p, dict) and {"name", "type", "role"} <= p.keys() for p in parameters):
        return False
    lists = [entry.get("faces", []), *(each.get("aliases", []) for each in (entry, *parameters))]
    return all(isinstance(names, list) and {*map(type, names)} <= {str} for names in lists)


def differentiable(entry: dict[str, Any]) -> list[str]:
    formulas = entry["derivatives"].items()
    return [name for name, formula in formulas if formula not in ("none", NOT_IMPLEMENTED)]
