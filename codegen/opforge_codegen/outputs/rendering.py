"""Filling in a template. Every output opens with one line that says what made it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket

from opforge_codegen.headings import heading
from opforge_codegen.passes.planning.plan import PackPlan
from opforge_codegen.targets.python.data import escaped, string_literal

_TEMPLATES = Path(__file__).resolve().parents[1] / "templates"


@dataclass(frozen=True)
class Output:
    path: str  # within the generated package
    content: str


def python_text(text: str) -> str:
    """A Python literal for any text, with a line of source for each line."""
    lines = text.splitlines(keepends=True) or [""]
    return "\n    ".join(map(string_literal, lines))


def docstring(text: str, indent: int = 4) -> str:
    lines = [(" " * indent + escaped(line)).rstrip() for line in text.split("\n")]
    closing = "\n" + " " * indent if len(lines) > 1 else ""
    return '"""' + "\n".join(lines).lstrip() + closing + '"""'


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Kept as Python keeps its bytecode: beside the sources, if that can be written."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(exist_ok=True)
            super().dump_bytecode(bucket)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        bytecode_cache=_CompiledTemplates(
            str(_TEMPLATES / "__pycache__"), f"%s.jinja-{jinja2.__version__}"
        ),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.globals.clear()  # no template uses them, and each render would copy them
    environment.filters |= {"python_text": python_text, "docstring": docstring}
    return environment


def fill(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def render(template: str, path: str, plan: PackPlan, /, **values: object) -> Output:
    return render_from(plan.pack.spec_name, template, path, **{"pack": plan.pack.name, **values})


def render_from(spec_name: str, template: str, path: str, /, **values: object) -> Output:
    return Output(path, f"{heading(spec_name, template, path)}\n{fill(template, **values)}")
