"""MkDocs hooks that bring the README, the generated pages and linked sources into the site.

The pages link to each other as files in the repository, so that they read well there too.
"""

import os
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
OUTSIDE = {
    ROOT / "README.md": "index.md",
    ROOT / "generated/opforge_ops/reference.md": "reference.md",
    ROOT / "generated/support.md": "support.md",
    ROOT / "generated/core-aten.md": "core-aten.md",
}
_LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#\s]+")


def _page_for(path: Path) -> str:
    if path.parent == ROOT / "docs":
        return path.name
    return OUTSIDE.get(path) or f"sources/{path.relative_to(ROOT).as_posix().replace('/', '-')}.md"


def _listing(path: Path) -> str:
    sources = sorted(path.glob("*.py")) if path.is_dir() else [path]
    form = "# {}\n\n````{}\n{}````\n"
    blocks = (form.format(p.relative_to(ROOT), p.suffix[1:], p.read_text("utf-8")) for p in sources)
    return "---\nsearch:\n  exclude: true\n---\n" + "\n".join(blocks)


def on_files(files: Any, config: Any) -> Any:
    linked: set[Path] = set()

    def relinked(page: Path) -> str:
        def target(match: re.Match[str]) -> str:
            linked.add(path := Path(os.path.normpath(page.parent / match[0])))
            return _page_for(path)

        return _LINK.sub(target, page.read_text("utf-8"))

    pages = {_page_for(page): relinked(page) for page in (*(ROOT / "docs").glob("*.md"), *OUTSIDE)}
    sources = (path for path in linked if path.parent != ROOT / "docs" and path not in OUTSIDE)
    pages |= {_page_for(path): _listing(path) for path in sources}
    for name, content in pages.items():
        if known := files.get_file_from_path(name):
            files.remove(known)
        files.append(File.generated(config, name, content=content))
    return files
