"""`opforge support`: which ops and runtime APIs each device has, and which ops each face."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from opforge_codegen.diagnostics import CommandError, one_of
from opforge_codegen.face_rules import ONLY_DEVICES
from opforge_codegen.ir.model import BUILTIN_DEVICES, BUILTIN_PACK, MAIN_NAMESPACE
from opforge_codegen.releases import manifests
from opforge_codegen.releases.manifests import Manifest

Table = dict[str, Any]


def support_table(source: Path | None, device: str | None, backends: Sequence[Path]) -> Table:
    """Without a source, of the installed opforge, with its APIs.

    `backends` are plug-ins' manifests, which stand in for the installed plug-ins.
    """
    manifest = manifests.read(source or _installed_manifest())
    plugins = [manifests.read(path) for path in backends]
    if "device" in manifest or any("device" not in plugin for plugin in plugins):
        raise CommandError("opforge: error: --backend takes a plug-in's manifest, and only it does")
    unavailable: dict[str, str] = {}
    # An old release's plug-ins aren't the installed ones.
    if (
        not backends
        and (source is None or source.suffix != ".json")
        and device not in BUILTIN_DEVICES
    ):
        plugins = _installed_plugins(device, unavailable)
    by_device = {plugin["device"]: plugin for plugin in plugins}
    devices = [*BUILTIN_DEVICES, *by_device]
    if device is not None and device not in devices:
        hint = f": {unavailable[device]}" if device in unavailable else one_of(device, devices)
        raise CommandError(f"opforge: error: no device '{device}'{hint}")
    devices = [device] if device else devices
    # A manifest from before the faces had every kind doesn't say what they had.
    has_faces = not device and all("faces" in entry for entry in manifest["ops"].values())
    ops = {
        name: {each: _cell(manifest, name, each, by_device.get(each)) for each in devices}
        for name in manifest["ops"]
    }
    table = {"pack": manifest.get("pack"), "devices": devices, "unavailable": unavailable}
    if notes := {each: note for each in devices if (note := by_device.get(each, {}).get("note"))}:
        table["notes"] = notes
    paths = {name: _path(name, entry) for name, entry in manifest["ops"].items()}
    table["ops"] = {
        paths[name]: ops[name] for name in sorted(ops, key=lambda n: ("." in paths[n], paths[n]))
    }
    if has_faces:
        table["faces"] = {paths[name]: _faces(manifest["ops"][name], ops[name]) for name in ops}
    return table if source else table | {"apis": _apis(ops, devices)}


def _faces(entry: dict[str, Any], cells: Table) -> list[str]:
    lacking = {device for device, cell in cells.items() if not cell["supported"]}
    return [face for face in entry["faces"] if ONLY_DEVICES.get(face) not in lacking]


def _installed_manifest() -> Path:
    return Path(str(import_module(BUILTIN_PACK).__file__)).with_name("manifest.json")


def _path(name: str, entry: dict[str, Any]) -> str:
    return name if MAIN_NAMESPACE in entry["namespaces"] else f"{entry['namespaces'][0]}.{name}"


def _installed_plugins(only: str | None, unavailable: dict[str, str]) -> list[Manifest]:
    """As loaded, since the hardware may lack a dtype."""
    import opforge
    from opforge_core._catalogue import builtin_names
    from opforge_core._devices.registry import loaded

    found = []
    for device in opforge.backends.devices()[len(BUILTIN_DEVICES) :]:
        if only not in (None, device):
            continue
        try:
            ops = {op: opforge.supported_dtypes(op, device) for op in builtin_names()}
        except opforge.backends.DeviceError as error:
            unavailable[device] = str(error)
            continue
        named = {op: [dtype.name for dtype in each] for op, each in ops.items() if each}
        plugin = loaded[device]
        for_packs = [dtype.name for dtype in plugin.dtypes if plugin.runs_packs]
        facts = {"device": device, "pack": BUILTIN_PACK, "note": plugin.note}
        found.append(facts | {"pack_dtypes": for_packs, "ops": named})
    return found


def _cell(manifest: Manifest, name: str, device: str, plugin: Manifest | None) -> dict[str, Any]:
    entry = manifest["ops"][name]
    accepted = [] if device == "meta" and entry["shape_needs_values"] else list(entry["dtypes"])
    has_autograd = True
    if plugin is not None:
        from opforge._runtime_apis import AUTOGRAD

        if plugin.get("pack") == manifest.get("pack"):
            accepted = plugin["ops"].get(name, [])
        else:
            is_host_only = entry.get("kind") == "external" and not entry.get("portable")
            held = set(() if is_host_only else plugin.get("pack_dtypes", ()))
            accepted = [each for each in accepted if held >= {each, *entry["dtypes"][each]}]
        has_autograd = AUTOGRAD <= plugin["ops"].keys()
    is_floating = any(name.startswith(("float", "complex")) for name in accepted)
    return {
        "supported": bool(accepted),
        "dtypes": accepted,
        "gradient": is_floating and has_autograd and bool(manifests.differentiable(entry)),
        "out": bool(accepted) and entry["out"],
    }


def _apis(ops: Table, devices: list[str]) -> Table:
    from opforge import _runtime_apis

    having = {d: {name for name, row in ops.items() if row[d]["supported"]} for d in devices}
    return {
        name: {
            device: _runtime_apis.is_supported(name, device, having[device]) for device in devices
        }
        for name in _runtime_apis.names()
    }
