"""A spec's text stays text: intact, and inert in every output."""

import ast
import html
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from opforge_codegen.outputs.reference import as_plain_markdown

DOC = (
    "End */ ''' \"\"\" \\n \\N{x} {{ 7 * 7 }} {% raw %} a | b <script>alert(1)</script> --> &lt;\n"
    "# `c` *d* _e_ [f](g) ![h](i) $j$ ~~k~~ é 数 🚀 \U000e0001 \0 \x1b\n"
    "\n"
    "    <b>indented</b>\n"
    "1. l\r\n"
    "---\n"
    'a quote, and a backslash: "\\'
)


def test_a_doc_and_a_default_in_each_output(write, tmp_path):
    doc = "".join(c if c.isalnum() else f"\\U{ord(c):08x}" for c in DOC)
    write(
        f"""
        format: 1
        pack: p
        ops:
          f: {{doc: "{doc}", args: x, dtypes: int8, kernel: -x}}
          g:
            doc: G
            kind: composite
            args: x
            params: {{label: "str = '🚀\\"{{}}'"}}
            dtypes: int8
            kernel: x if label == '*/ {{0}}' else -x
        """,
        "my specs/a * spec.yaml",
    )
    c_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    def python(*arguments, folder):
        return subprocess.check_output([sys.executable, *arguments], cwd=folder, env=c_locale)

    build = ("build", "my specs/a * spec.yaml", "-o", "out put é")
    python("-m", "opforge_codegen", *build, folder=tmp_path)
    package = tmp_path / "out put é/p"
    if sys.version_info >= (3, 12):  # these load no extension from a path outside the locale
        package = package.parent.rename(tmp_path / "out put") / "p"
    code = "import p, json, numpy; print(json.dumps([p.f.__doc__, p.f(numpy.int8(2)).item()]))"
    docstring, value = json.loads(python("-c", code, folder=package.parent))
    assert docstring.startswith(DOC)
    assert value == -2
    stub = ast.parse((package / "__init__.pyi").read_bytes())
    (function,) = (node for node in stub.body if getattr(node, "name", "") == "f")
    assert ast.get_docstring(function).startswith(DOC)
    for name in ("_ops/g.py", "tests/test_g.py"):
        tree = ast.parse((package / name).read_bytes())
        constants = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
        assert constants >= {'🚀"{}', "*/ {0}"}
    assert as_plain_markdown(DOC) in (package / "reference.md").read_text(encoding="utf-8")
    assert "g" in json.loads((package / "manifest.json").read_bytes())["ops"]


def test_a_doc_in_markdown():
    markdown = as_plain_markdown(DOC)
    active = re.sub(r"\\.|&#?\w+;", "x", markdown)
    assert not re.search(r"(?m)[<>&{}`*_\[\]|#~$\\\0\r]|^ {4}|^-|^\d+\.", active)
    assert "](" not in markdown  # the docs site would look for the file
    shown = re.sub(r"&#(\d+);", lambda m: chr(int(m[1])), re.sub(r"\\(.)", r"\1", markdown))
    assert html.unescape(shown) == DOC.replace("\r", "")


def test_only_the_test_command_runs_what_a_spec_names(run, write, monkeypatch, tmp_path):
    write("open('ran', 'w')", "tripwire.py")
    monkeypatch.syspath_prepend(tmp_path)
    text = """
        format: 1
        pack: p
        ops:
          f: {doc: F, kind: external, args: x, dtypes: int8, shape: x.shape,
              function: tripwire.f, reference: tripwire.f, prepare: tripwire.f}
          g: {doc: G, args: x, dtypes: int8, kernel: x, special_values: tripwire.f}
    """
    write(text)
    assert run("build", "p.yaml", "-o", "out", "--no-c")[0] == 0
    code = "__import__('tripwire')"
    for old, new in [
        ("kernel: x", f"kernel: {code}, params: {{k: int = {code}}}"),
        ("x.shape", f"x.shape, examples: [{{x: {code}, result: 1}}], ulp: {code}"),
        ("doc: G", "doc: !!python/name:tripwire.f"),
    ]:
        write(text.replace(old, new))
        assert run("check", "p.yaml")[0] == 1
    assert not Path("ran").exists()
