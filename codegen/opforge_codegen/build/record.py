"""What a package was last generated from, and what that gave: enough to see that nothing changed.

It holds digests of contents, never times or outside paths. Losing it only costs a full run.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from opforge_codegen.build import writer
from opforge_codegen.diagnostics import SourceFile

_PATH = f"{writer.UNSHIPPED}/opforge-record.json"
_GENERATOR = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Record:
    inputs: str
    summary: str
    digests: Mapping[str, str]  # of each generated file
    has_warnings: bool = False  # then the spec is read again, so that each run shows them


def digest_of_inputs(spec_name: str, sources: Iterable[SourceFile]) -> str:
    """All that output depends on: the specs, and the generator's code, templates and headers."""
    inputs = json.dumps([spec_name, [source.digest for source in sources], _own_digests()])
    return hashlib.sha256(inputs.encode()).hexdigest()


@cache
def _own_digests() -> list[tuple[str, str]]:
    """Read once, as the code that runs was."""
    names = writer.files_under(_GENERATOR)
    return [(name, writer.digest((_GENERATOR / name).read_bytes())) for name in names]


def read(package: Path) -> Record | None:
    try:
        fields = json.loads((package / _PATH).read_bytes())
        digests = dict(fields["digests"])
        return Record(
            fields["inputs"], fields["summary"], digests, bool(fields.get("has_warnings"))
        )
    except (OSError, ValueError, TypeError, KeyError):
        return None


def write(package: Path, record: Record) -> None:
    """A record cut short is no JSON, and so counts as none."""
    with suppress(OSError):
        (package / _PATH).parent.mkdir(exist_ok=True)
        (package / _PATH).write_text(json.dumps(asdict(record), indent=0), encoding="ascii")
