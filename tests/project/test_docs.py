"""The samples in the docs run, and print what their comments say."""

import re
from pathlib import Path

import pytest
import yaml

from opforge_codegen.cli import main
from opforge_codegen.ir import primitives, shape_functions
from opforge_codegen.spec import keys
from opforge_testing import checks_for
from opforge_testing.description import described

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def samples():
    for page in PAGES:
        if code := "\n".join(blocks(page, "python")):
            needs_peers = "import torch" in code or "import jax" in code
            yield pytest.param(code, id=page.name, marks=[pytest.mark.peers] * needs_peers)


def with_fused_example(code, build_pack):
    """Only the ops that the code imports are built, so they get a pack of another name."""
    imported = " ".join(re.findall(r"from fused\.\w+ import (.+)", code))
    if names := sorted({name.removesuffix("_") for name in re.findall(r"\w+", imported)}):
        pack = "_".join(["sampled", *names])
        spec = yaml.safe_load((ROOT / "examples/example-fused.yaml").read_text(encoding="utf-8"))
        spec |= {"pack": pack, "ops": {name: spec["ops"][name] for name in names}}
        build_pack(yaml.safe_dump(spec, sort_keys=False))
        return code.replace("from fused.", f"from {pack}.")
    return code


@pytest.mark.parametrize("code", list(samples()))
def test_python_samples(code, shrink, build_pack, capsys):
    code = with_fused_example(code, build_pack)
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


ENTRY_PAGES = ["docs/add-an-op.md", "docs/spec.md", "docs/special.md", "docs/random.md"]
ENTRIES = "".join(entry for page in ENTRY_PAGES for entry in blocks(page, "yaml"))
SPEC = f"format: 1\npack: from_docs\nops:\n{ENTRIES}"


@pytest.fixture(scope="module")
def from_docs(build_pack):
    return build_pack(SPEC)


@pytest.mark.harness
@pytest.mark.parametrize("name", yaml.safe_load(SPEC)["ops"])
def test_the_entries_in_the_docs_pass_their_generated_tests(from_docs, name):
    checks = checks_for(described(f"from_docs.{name}"))
    assert checks
    for (check,) in (each.values for each in checks):
        check()


def test_the_readme_shows_the_example_pack():
    example = (ROOT / "examples/example-pack.yaml").read_text(encoding="utf-8").splitlines()
    assert set(blocks("README.md", "yaml")[0].splitlines()) <= set(example)


def test_the_architecture_page_quotes_real_text(capsys):
    assert main(["explain", "relu", str(ROOT / "ops.yaml"), "--ir"]) == 0
    files = [ROOT / "ops.yaml", *(ROOT / "generated/opforge_ops").glob("**/*relu*.[chp]*")]
    sources = (path.read_text(encoding="utf-8") for path in files if path.suffix != ".pyc")
    real = "\n".join([capsys.readouterr().out, *sources])
    quoted = blocks("docs/architecture.md", "(?:yaml|text|c|py)")
    assert len(quoted) == 10
    assert [text for text in quoted if text not in real] == []


def test_the_architecture_page_names_real_files():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    folders = (ROOT / name for name in ("codegen", "runtime", "generated", "tools"))
    paths = [path.as_posix() for folder in folders for path in folder.rglob("*")]
    named = re.findall(r"`([\w/]+\.(?:py|c|h))`", page)
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in paths)] == []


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
