"""The samples in the docs run, and print what their comments say."""

import re
from pathlib import Path

import pytest

from opforge_codegen.build.testing import run_tests
from opforge_codegen.ir import primitives, shape_functions
from opforge_codegen.spec import keys

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def samples():
    for page in PAGES:
        if code := "\n".join(blocks(page, "python")):
            yield pytest.param(
                code, id=page.name, marks=[pytest.mark.peers] * ("import torch" in code)
            )


@pytest.mark.parametrize("code", list(samples()))
def test_python_samples(code, shrink, capsys):
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


def test_the_entries_in_the_docs_pass_their_generated_tests(tmp_path):
    entries = blocks("docs/add-an-op.md", "yaml") + blocks("docs/spec.md", "yaml")
    (tmp_path / "docs.yaml").write_text("format: 1\npack: from_docs\nops:\n" + "".join(entries))
    assert run_tests(tmp_path / "docs.yaml", [], no_c=False) == 0


def test_the_readme_shows_the_example_pack():
    example = (ROOT / "examples/example-pack.yaml").read_text(encoding="utf-8").splitlines()
    assert set(blocks("README.md", "yaml")[0].splitlines()) <= set(example)


def test_the_spec_reference_leaves_nothing_out():
    def words(page):
        return set(re.findall(r"\w+", (ROOT / page).read_text(encoding="utf-8")))

    tables = (keys.TOP_LEVEL, keys.ENTRY, keys.PARAMETER_TYPES, primitives.SCALAR)
    assert {name for table in tables for name in table} - words("docs/spec.md") == set()
    assert set(shape_functions.ARITIES) - words("docs/shape-functions.md") == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
