"""The support table as JSON, and as Markdown."""

import json
from typing import Any

from opforge_codegen.face_rules import FACES
from opforge_codegen.ir import dtypes
from opforge_codegen.releases.support import Table

_GROUPS = {"all": dtypes.ALL, **dtypes.GROUPS, "complex": dtypes.COMPLEXES}
_ABOUT_CELLS = (
    "A cell gives the dtypes that the inputs may have, whether gradients of every order flow "
    "for the floating ones, and whether there is `out=`. `ints` is all eight integers, "
    "`floats` is float16, bfloat16, float32 and float64, and `complex` is complex64 and "
    "complex128."
)
_ABOUT_FACES = (
    "The last columns say whether the pack's module for that framework has the op. "
    "CuPy's runs only what `cuda` has."
)


def as_json(table: Table) -> str:
    return json.dumps(table, indent=1) + "\n"


def _summary(cell: dict[str, Any]) -> str:
    words = list(cell["dtypes"])
    for group, members in _GROUPS.items():
        names = [dtype.name for dtype in members]
        if set(names) <= set(words):
            words[words.index(names[0])] = group
            words = [word for word in words if word not in names]
    parts = [", ".join(words)]
    if cell["gradient"]:
        parts.append("gradient")
    if cell["out"]:
        parts.append("`out=`")
    return "; ".join(parts) if words else "no"


def as_markdown(table: Table) -> str:
    def rows(heading: str, columns: list[str], cells: Table) -> list[str]:
        lines = [f"| {heading} | {' | '.join(columns)} |", "|---" * (len(columns) + 1) + "|"]
        return lines + [f"| `{name}` | {' | '.join(row)} |" for name, row in cells.items()]

    faces = FACES if "faces" in table else {}
    lines = [f"# Support for `{table['pack']}`", ""]
    lines += [f"{_ABOUT_CELLS} {_ABOUT_FACES}" if faces else _ABOUT_CELLS, ""]
    for device, reason in table["unavailable"].items():
        lines += [f"`{device}` is left out: {reason}", ""]
    for device, note in table.get("notes", {}).items():
        lines += [f"`{device}`: {note}", ""]
    summaries = {
        name: [*map(_summary, row.values())]
        + ["yes" if face in table["faces"][name] else "no" for face in faces]
        for name, row in table["ops"].items()
    }
    lines += ["## Ops", "", *rows("Op", [*table["devices"], *faces.values()], summaries)]
    if "apis" in table:
        words = {
            n: ["yes" if has else "no" for has in row.values()] for n, row in table["apis"].items()
        }
        lines += ["", "## Runtime", "", *rows("API", table["devices"], words)]
    return "\n".join(lines) + "\n"
