"""What a manifest says of its pack's faces."""

import textwrap
from collections.abc import Iterator
from typing import Any

from opforge_codegen.face_rules import FACES, obstacle
from opforge_codegen.releases.manifests import Manifest


def _obstacle(entry: dict[str, Any], face: str) -> str | None:
    takes_tensor = any(parameter["type"] == "tensor" for parameter in entry["parameters"])
    return obstacle(face, takes_tensor, entry["shape_needs_values"])


def faces_of(entry: dict[str, Any]) -> list[str]:
    """For a manifest too old to say: those that the op would have now."""
    return list(entry.get("faces") or (face for face in FACES if not _obstacle(entry, face)))


def summary(manifest: Manifest) -> Iterator[str]:
    """The ops of each face, and why it lacks the others."""
    alike: dict[tuple[tuple[str, str | None], ...], list[str]] = {}
    for face, title in FACES.items():
        reasons = tuple((name, _obstacle(entry, face)) for name, entry in manifest["ops"].items())
        alike.setdefault(reasons, []).append(title)
    for reasons, titles in alike.items():
        names = ", ".join(name for name, reason in reasons if not reason) or "no op"
        yield from textwrap.wrap(f"in {', '.join(titles)}: {names}", 100, subsequent_indent="    ")
        yield from (f"  not {name}: {reason}" for name, reason in reasons if reason)
