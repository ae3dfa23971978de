"""`opforge diff`: what one release adds to another, and what would break a caller."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from opforge_codegen.diagnostics import CommandError
from opforge_codegen.face_rules import FACES
from opforge_codegen.releases.faces import faces_of
from opforge_codegen.releases.manifests import Manifest, differentiable

Entry = dict[str, Any]


class Change(NamedTuple):
    breaks: bool
    text: str


def differences(old: Manifest, new: Manifest) -> list[Change]:
    if old.get("device") != new.get("device"):
        raise CommandError("opforge: error: one manifest is a device's, and the other is not its")
    old_ops, new_ops = _by_any_name(old), _by_any_name(new)
    changes = list(_members("op", old_ops, new_ops))
    if old.get("pack") != new.get("pack"):
        changes.append(Change(True, f"the pack {old.get('pack')} is now {new.get('pack')}"))
    for name in (name for name in old_ops if name in new_ops):
        before, after = old_ops[name], new_ops[name]
        if name not in old["ops"] and any(
            old["ops"][own] is before and new_ops.get(own) is after for own in old["ops"]
        ):
            continue  # an alias, whose changes are listed under the op's own name
        found = _members("dtype", before, after) if "device" in old else _of_op(before, after)
        changes += [Change(change.breaks, f"{name}: {change.text}") for change in found]
    return changes


def _by_any_name(manifest: Manifest) -> dict[str, Any]:
    """So that a renamed op breaks nobody, if its old name stays as an alias."""
    ops: dict[str, Any] = manifest["ops"]
    if "device" in manifest:
        return ops
    return ops | {alias: entry for entry in ops.values() for alias in entry.get("aliases", [])}


def _members(what: str, old: Iterable[str], new: Iterable[str]) -> Iterator[Change]:
    old, new = list(old), list(new)
    yield from (Change(True, f"removed {what} {name}") for name in old if name not in new)
    yield from (Change(False, f"added {what} {name}") for name in new if name not in old)


def _of_op(old: Entry, new: Entry) -> Iterator[Change]:
    yield from _members("dtype", old["dtypes"], new["dtypes"])
    for dtype, results in old["dtypes"].items():
        if (now := new["dtypes"].get(dtype, results)) != results:
            yield Change(True, f"{dtype} gives {', '.join(now)}, not {', '.join(results)}")
    yield from _members("argument", _out(old), _out(new))
    yield from _members("gradient of", _differentiable_as_in(new, old), differentiable(new))
    yield from _members("Tensor member", old["members"], new["members"])
    yield from _members("namespace", old["namespaces"], new["namespaces"])
    yield from _members("support for", _abilities(old), _abilities(new))
    if old["results"] != new["results"]:
        yield Change(True, f"the results are {new['results']}, not {old['results']}")
    if (old["kind"] == "view") != (new["kind"] == "view"):
        yield Change(
            True, f"it is of kind {new['kind']}, not {old['kind']}, which changes aliasing"
        )
    if _core_dimensions(old) != _core_dimensions(new):
        now, was = (each.get("core_dimensions", "none") for each in (new, old))
        yield Change(True, f"the core dimensions are {now}, not {was}")
    yield from _of_parameters(old["parameters"], new["parameters"])


def _out(entry: Entry) -> list[str]:
    return ["out="] if entry["out"] else []


def _core_dimensions(entry: Entry) -> str:
    """With the names numbered, since a caller doesn't see them."""
    numbers: dict[str, str] = {}
    return re.sub(
        r"[^\W\d]\w*",
        lambda name: numbers.setdefault(name[0], f"#{len(numbers)}"),
        str(entry.get("core_dimensions", "")),
    )


def _differentiable_as_in(new: Entry, old: Entry) -> list[str]:
    """The old entry's, by the names that the new one has for them."""
    own_names = _own_names(new["parameters"])
    return [own_names.get(name, name) for name in differentiable(old)]


def _own_names(parameters: list[Entry]) -> dict[str, str]:
    return {name: parameter["name"] for parameter in parameters for name in _keywords(parameter)}


def _abilities(entry: Entry) -> list[str]:
    parameters = entry["parameters"]
    is_plain = entry["kind"] == "elementwise" and all(p["role"] != "setting" for p in parameters)
    has_loop = is_plain or entry["kind"] == "fused"
    abilities = {
        "meta": not entry["shape_needs_values"],
        **{FACES.get(face, face): True for face in faces_of(entry)},
        "calls as a ufunc": has_loop and all(p.get("default") != "None" for p in parameters),
        "calls in place": entry.get("inplace"),
    }
    return [name for name, has in abilities.items() if has]


def _of_parameters(old: list[Entry], new: list[Entry]) -> Iterator[Change]:
    places = {parameter["name"]: place for place, parameter in enumerate(new)}
    own_names = _own_names(new)
    for place, before in enumerate(old):
        name = before["name"]
        if own_names.get(name) not in places:
            yield Change(True, f"removed parameter {name}")
            continue
        after = new[places.pop(own_names[name])]
        yield from _members(f"alias of {name}:", _keywords(before), _keywords(after))
        if new.index(after) != place:
            yield Change(True, f"moved parameter {name} from place {place} to {new.index(after)}")
        if before.get("default") != after.get("default"):
            defaults = (each.get("default", "absent") for each in (after, before))
            yield Change(
                "default" in before, "the default of {} is {}, not {}".format(name, *defaults)
            )
        was, now = _type_of(before), _type_of(after)
        if was != now:
            yield Change(now != f"optional {was}", f"parameter {name} is {now}, not {was}")
        yield from _members(
            f"choice for {name}:", before.get("choices", []), after.get("choices", [])
        )
    for name, place in places.items():
        if "default" in new[place]:
            yield Change(False, f"added parameter {name}")
        else:
            yield Change(True, f"added required parameter {name}")


def _keywords(parameter: Entry) -> list[str]:
    return [parameter["name"], *parameter.get("aliases", [])]


def _type_of(parameter: Entry) -> str:
    role = parameter["role"] if parameter["role"] not in ("shared", "scalar", "setting") else None
    return " ".join(filter(None, (parameter.get("form"), role, parameter["type"])))
