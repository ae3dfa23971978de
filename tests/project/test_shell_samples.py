"""Each shell command in the docs runs here, or is listed with the reason why it doesn't."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from opforge_codegen.cli import main

ROOT = Path(__file__).parents[2]
# test_docs.py follows the tutorial, and checks its output too.
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {ROOT / "docs/tutorial.md"})]
SHELLS = {"sh", "bash", "shell", "console"}

RUN_HERE = r"(\w+=\S+ )*(opforge|python -c|cd) .*"
NOT_RUN_HERE = {
    r'pip install (\.|"\.\[test\]")': "test_installation.py installs opforge, and a project",
    r"pip install \./backends/\w+": "the plug-ins' own targets install them",
    r"make (generate|test|test-cuda)": ".ci/run runs it",
    r"make bench.*": "it takes minutes, and a quiet machine; test_benchmarks.py makes its calls",
    r"make test OP=\w+": "it rebuilds the checkout, which other tests are using",
    r"opforge (test|bench) .*--device cuda.*": "it needs a GPU",
    r"opforge build .*--cuda .*": "it needs NVRTC; the plug-in's test_compiled.py runs it",
    r"pip install torch transformers|python examples/pretrained/compare\.py .*": (
        "it downloads a model; test_pretrained.py compares the same models with random weights"
    ),
    r".* pytest array_api_tests .*": "it runs in a clone of another project",
    r"python tests/runtime/test_logarithms\.py": "its tests make the same measurement, smaller",
}
# Other tests run these commands at full size.
SHORTENED = {
    "build": "--native",
    "test": "--check gradient-float32-cpu",
    "bench": "--size 4096 --rounds 1 --skip torch --skip jax",
}


def fenced(page):
    """The language and the text of each code block."""
    text = page.read_text(encoding="utf-8")
    return re.findall(r"^ *```(\w*)\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)


def commands(page):
    for language, text in fenced(page):
        if language in SHELLS:
            prompt = r"\$ " if language == "console" else ""
            for line in re.findall(rf"^ *{prompt}([^#\s].*)", text.replace("\\\n", ""), re.M):
                yield re.sub(r"\s+# .*", "", line).removeprefix(".venv/bin/")


def is_listed(command):
    return any(re.fullmatch(pattern, command) for pattern in NOT_RUN_HERE)


def script_of(page):
    runnable = (c for c in commands(page) if re.fullmatch(RUN_HERE, c) and not is_listed(c))
    return "\n".join(map(shortened, runnable))


def shortened(command):
    found = re.search(r"\bopforge (\w+)", command)
    return f"{command} {SHORTENED.get(found[1], '')}" if found else command


def lay_out(folder, page, script):
    """The example specs, and an ops.yaml with the page's entries that the script names."""

    def write(spec, path):
        # `opforge build` compiles every op of its spec.
        named = {name: op for name, op in spec["ops"].items() if re.search(rf"\b{name}\b", script)}
        text = yaml.safe_dump(spec | {"ops": named or spec["ops"]}, sort_keys=False)
        path.write_text(text, encoding="utf-8")

    assert main(["init", str(folder)]) == 0
    (folder / "examples").mkdir()
    for path in ROOT.glob("examples/*.yaml"):
        write(yaml.safe_load(path.read_text(encoding="utf-8")), folder / "examples" / path.name)
    spec = yaml.safe_load((folder / "ops.yaml").read_text(encoding="utf-8"))
    for language, text in fenced(page):
        if language == "yaml" and text.startswith("  "):
            spec["ops"] |= {n: op for n, op in yaml.safe_load(text).items() if n in script.split()}
    write(spec, folder / "ops.yaml")


@pytest.mark.harness
@pytest.mark.parametrize("page", list(filter(script_of, PAGES)), ids=lambda page: page.name)
def test_the_commands_succeed(page, tmp_path, monkeypatch):
    script, folder = script_of(page), tmp_path / "project"
    lay_out(folder, page, script)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    done = subprocess.run(["sh", "-exc", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_command_is_overlooked(page):
    assert [text for language, text in fenced(page) if not language] == [], "name its language"
    assert [c for c in commands(page) if not re.fullmatch(RUN_HERE, c) and not is_listed(c)] == []


def test_every_reason_is_still_needed():
    shown = [command for page in PAGES for command in commands(page)]
    assert [each for each in NOT_RUN_HERE if not any(re.fullmatch(each, c) for c in shown)] == []


def test_ci_runs_the_targets_that_are_left_to_it():
    lines = re.findall(r"^make (.*)", (ROOT / ".ci/run").read_text(encoding="utf-8"), re.M)
    (left,) = (pattern for pattern, why in NOT_RUN_HERE.items() if why.startswith(".ci/run"))
    shown = {c.split()[1] for page in PAGES for c in commands(page) if re.fullmatch(left, c)}
    assert shown <= set(" ".join(lines).split())
