"""`opforge init`: a project that pip builds into a pack."""

from pathlib import Path

from opforge_codegen.diagnostics import CommandError, Location, SourceFile, SpecError
from opforge_codegen.ir.model import BUILTIN_PACK, Text
from opforge_codegen.outputs.rendering import fill
from opforge_codegen.spec.loader import as_pack_name
from opforge_codegen.spec.schema import schema_text

_TEMPLATES = {
    "ops.yaml": "ops.yaml.j2",
    "pyproject.toml": "pyproject.toml.j2",
    "setup.py": "setup.py.j2",
    "MANIFEST.in": "MANIFEST.in.j2",
    "README.md": "README.md.j2",
    ".gitignore": "gitignore.j2",
}


def create_project(folder: Path) -> None:
    name = folder.resolve().name.replace("-", "_")
    try:
        pack = as_pack_name(Text(name, Location(SourceFile(name, ()), 0, 0)))
    except SpecError as error:
        raise CommandError(f"opforge: error: {error.message}") from None
    if pack == BUILTIN_PACK:
        raise CommandError(f"opforge: error: '{pack}' is the built-in pack; choose another name")
    files = {path: fill(f"starter/{template}", pack=pack) for path, template in _TEMPLATES.items()}
    files["ops.schema.json"] = schema_text()
    if existing := [path for path in files if (folder / path).exists()]:
        raise CommandError(
            f"{folder}: error: already has {', '.join(existing)}; nothing was written"
        )
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        (folder / path).write_text(content, encoding="utf-8")
