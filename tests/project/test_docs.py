"""The samples in the docs run, and print what their comments say."""

import ast
import doctest
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from opforge_codegen.cli import main
from opforge_codegen.ir import primitives, shape_functions
from opforge_codegen.spec import keys
from opforge_core import _shapes
from opforge_testing import checks_for
from opforge_testing.description import described

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL, COOKBOOK = ROOT / "docs/tutorial.md", ROOT / "docs/cookbook.md"
EXAMPLE_PACKS = sorted((ROOT / "examples").glob("*.yaml"))


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def check_printed(code, capsys):
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


def samples():
    for page in PAGES:
        if page in (TUTORIAL, COOKBOOK):  # they need packs of their own
            continue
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
    check_printed(with_fused_example(code, build_pack), capsys)


def apply_diff(diff, path):
    old, new = ("".join(re.findall(rf"^[{sign}](.*\n)", diff, re.MULTILINE)) for sign in "-+")
    text = path.read_text(encoding="utf-8")
    assert text.count(old) == 1
    path.write_text(text.replace(old, new), encoding="utf-8")


def check_command(command, shown, monkeypatch):
    """`...` in the output that is shown stands for anything, as does what follows its end."""
    match command.split():
        case ["cd", folder]:
            return monkeypatch.chdir(folder)
        case ["export", setting]:
            return monkeypatch.setenv(*setting.split("="))
        case ["opforge", "bench", *_]:
            command += " --size 4096 --rounds 1"  # the page shows no timings
    done = subprocess.run(
        command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(f"{shown.strip()}...", done.stdout, flags), (
        f"$ {command}\n{done.stdout}"
    )
    assert done.returncode == bool(re.search("error:|FAILED", shown)), done.stdout


@pytest.mark.peers
def test_the_tutorial_can_be_followed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")  # so that errors keep their place in the output
    for block in blocks(TUTORIAL, "(yaml|diff|console)"):
        match block:
            case "yaml", spec:
                Path("ops.yaml").write_text(spec, encoding="utf-8")
            case "diff", diff:
                apply_diff(diff, Path("ops.yaml"))
            case "console", session:
                for step in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
                    check_command(*step.split("\n", 1), monkeypatch)
    monkeypatch.syspath_prepend(Path(os.environ["PYTHONPATH"]).resolve())
    code = "\n".join(blocks(TUTORIAL, "python"))
    # Inductor would double this test's time, and the faces' tests run it.
    check_printed(code.replace("fullgraph=True", "fullgraph=True, backend='aot_eager'"), capsys)


@pytest.mark.peers  # the faces' tests build the same fused pack
def test_the_cookbook_prints_what_it_says(build_pack, capsys):
    for path in EXAMPLE_PACKS:
        # No other test keeps a build of optics.
        build_pack(path.read_text(encoding="utf-8"), no_c=path.stem == "optics")
    check_printed("\n".join(blocks(COOKBOOK, "python")), capsys)


def test_the_cookbook_links_quotes_and_calls_every_example_op():
    page = COOKBOOK.read_text(encoding="utf-8")
    recipes = dict(re.findall(r"^### (\w+)\n(.*?^```$)", page, re.DOTALL | re.MULTILINE))
    for path in EXAMPLE_PACKS:
        text = path.read_text(encoding="utf-8")
        entries = dict(re.findall(r"^  (\w+):\n((?:    .*\n)+)", text, re.MULTILINE))
        assert list(entries) == list(yaml.safe_load(text)["ops"])
        for name, entry in entries.items():
            prose, code = recipes.pop(name).split("```python")
            assert f"(../examples/{path.name})" in prose
            assert [quote for quote in re.findall("`(.*?)`", prose) if quote not in entry] == []
            assert f".{name}(" in code
    assert not recipes


def yaml_of(*names):
    return [text for name in names for text in blocks(f"docs/{name}.md", "yaml")]


def is_whole(text):
    return text.startswith("format:")


def spec_of(entries):
    return f"format: 1\npack: from_docs\nops:\n{entries}"


SPEC_PAGES = ("spec", "kinds", "expressions", "derivatives")
SHOWN = yaml_of(*SPEC_PAGES, "add-an-op", "special", "random", "shape-functions")
SPEC = spec_of("".join(text for text in SHOWN if not is_whole(text)))
ONLY_CHECKED = [*filter(is_whole, SHOWN), *map(spec_of, yaml_of("core-dimensions", "testing"))]


@pytest.mark.parametrize("spec", ONLY_CHECKED, ids=lambda spec: min(yaml.safe_load(spec)["ops"]))
def test_the_other_entries_in_the_docs_have_no_mistake(spec, tmp_path):
    (tmp_path / "ops.yaml").write_text(spec, encoding="utf-8")
    assert main(["check", str(tmp_path / "ops.yaml")]) == 0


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
    pages = ((ROOT / f"docs/{name}.md").read_text(encoding="utf-8") for name in SPEC_PAGES)
    words = set(re.findall(r"\w+", " ".join(pages)))
    tables = (keys.TOP_LEVEL, keys.ENTRY, keys.PARAMETER_TYPES, primitives.SCALAR)
    assert {name for table in tables for name in table} - words == set()


def source_signature(name):
    function = getattr(_shapes, name)
    if inspect.isbuiltin(function):  # written in C, so only its stub names the arguments
        source = Path(_shapes.__file__).parents[1].joinpath("_C.pyi").read_text(encoding="utf-8")
    else:
        source = inspect.getsource(function)
    (given,) = (node.args for node in ast.parse(source).body if getattr(node, "name", "") == name)
    names = [argument.arg for argument in (*given.posonlyargs, *given.args)]
    if given.vararg:
        names.append(f"*{given.vararg.arg}")
    return f"{name}({', '.join(names)})"


def test_every_shape_function_is_listed_once_with_its_signature():
    page = (ROOT / "docs/shape-functions.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| `(.*?)` \| \S", page, re.MULTILINE)
    assert sorted(listed) == sorted(map(source_signature, shape_functions.ARITIES))


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.M)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def is_there(name, anchor):
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not is_there(*link)] == []


def test_the_readme_and_the_site_list_every_page():
    names = {page.name for page in PAGES[1:]}
    table = PAGES[0].read_text(encoding="utf-8").partition("## Docs")[2]
    assert names - set(re.findall(r"docs/([\w-]+\.md)", table)) == set()
    site = (ROOT / "mkdocs.yml").read_text(encoding="utf-8")
    assert names - set(re.findall(r"[\w-]+\.md", site)) == set()
