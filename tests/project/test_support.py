"""`opforge support` tells the truth, and `opforge diff` finds what would break a caller."""

import inspect
import json
import re
import sys
from operator import attrgetter
from pathlib import Path

import pytest

import opforge
from opforge import _runtime_apis, nn
from opforge_codegen.cli import main
from opforge_testing.checks import api_probes
from opforge_testing.checks.devices import check_api
from opforge_testing.checks.tables import check_table

ROOT = Path(__file__).parents[2]
DEVICES = ["cpu", "numpy", "meta"]
SPEC = """\
format: 1
pack: p
ops:
  f:
    doc: Scales.
    args: [x]
    params: {by: float = 2.0}
    dtypes: [float32, float64]
    out: true
    method: true
    kernel: by * x
    backward: auto
"""


@pytest.fixture
def run(capsys):
    return lambda *words: (main(list(map(str, words))), "".join(capsys.readouterr()))


@pytest.mark.parametrize("device", DEVICES)
def test_the_op_table_is_right_in_both_directions(device, run):
    manifest = ROOT / "generated/opforge_ops/manifest.json"
    check_table(json.loads(run("support", "--manifest", manifest, "--format", "json")[1]), device)


@pytest.mark.parametrize(
    ("op", "key", "value"),
    [("abs", "gradient", False), ("abs", "out", False), ("abs", "dtypes", ["bool"])],
)
def test_a_wrong_cell_is_caught(op, key, value, run):
    manifest = ROOT / "generated/opforge_ops/manifest.json"
    table = json.loads(run("support", "--manifest", manifest, "--format", "json")[1])
    table["ops"][op]["cpu"][key] = value
    with pytest.raises(AssertionError, match=op):
        check_table(table, "cpu")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", _runtime_apis.names())
def test_each_runtime_row_is_right(name, device):
    check_api(name, device)


def code_run_by(probe):
    seen = set()
    sys.setprofile(lambda frame, *_: seen.add(frame.f_code))
    try:
        probe("cpu")
    finally:
        sys.setprofile(None)
    return seen


def test_every_runtime_api_has_a_row_and_a_probe_that_uses_it(run):
    rows = json.loads(run("support", "--device", "cpu", "--format", "json")[1])["apis"]
    assert rows.keys() == api_probes.PROBES.keys()
    hooks = [name for name in dir(nn.Module) if re.fullmatch("register_.*_hook", name)]
    assert len(hooks) == 8 and all(f"nn.Module.{name}" in rows for name in hooks)
    sources = (path.read_text("utf-8") for path in Path(api_probes.__file__).parent.glob("*.py"))
    code = re.sub(r'"[^"\n]*"', "", "".join(sources))
    for name in (name for name in rows if not re.search(rf"\b{name.split('.')[-1]}\b", code)):
        used = attrgetter(name)(opforge)  # the layers' probes are a table of names
        function = inspect.unwrap(used.forward if inspect.isclass(used) else used)
        assert function.__code__ in code_run_by(api_probes.PROBES[name]), name


def test_a_packs_table(tmp_path, run):
    (tmp_path / "p.yaml").write_text(SPEC)
    status, text = run("support", tmp_path / "p.yaml", "--device", "numpy")
    assert status == 0 and "| `f` | float32, float64; gradient; `out=` |" in text
    assert run("support", "--manifest", tmp_path / "p.yaml", "--device", "gpu")[0] == 1


@pytest.mark.parametrize(
    ("old", "new", "line", "is_reversible"),
    [
        ("  f:", "  g:", "removed op f", False),
        ("[float32, float64]", "float64", "f: removed dtype float32", True),
        ("    out: true\n", "", "f: removed argument out=", True),
        ("backward: auto", "backward: none", "f: removed gradient of x", True),
        ("    method: true\n", "", "f: removed Tensor member f", True),
        ("float = 2.0", "float = 3.0", "f: the default of by is 3.0, not 2.0", False),
        ("float = 2.0", "float", "f: the default of by is absent, not 2.0", True),
        ("float = 2.0", "int = 2", "f: parameter by is int, not float", False),
        ("{by:", "{n: int = 1, by:", "f: moved parameter by from place 1 to 2", False),
        ("by", "factor", "f: removed parameter by", False),
        (
            "    out:",
            "    result: float64\n    out:",
            "f: float32 gives float64, not float32",
            False,
        ),
        (
            "    out:",
            "    signature: (n)->(n)\n    out:",
            "f: the core dimensions are (n)->(n), not none",
            False,
        ),
        ("2.0}", "2.0, more: float = None}", "f: removed support for calls as a ufunc", False),
        ("    out:", "    namespace: inner\n    out:", "f: removed namespace main", False),
    ],
)
def test_breaks(old, new, line, is_reversible, tmp_path, run):
    for name, text in (("old", SPEC), ("new", SPEC.replace(old, new))):
        (tmp_path / "p.yaml").write_text(text)
        run("generate", tmp_path / "p.yaml", "-o", tmp_path / name)
    before, after = (tmp_path / name / "p/manifest.json" for name in ("old", "new"))
    status, text = run("diff", before, after)
    assert status == 1 and f"BREAKS: {line}\n" in text
    assert run("diff", after, before)[0] == (0 if is_reversible else 1)
    assert run("diff", after, tmp_path / "p.yaml") == (0, "0 additions, 0 breaks\n")


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"{", "not JSON"),
        (b"[]", "not an opforge manifest"),
        (b'{"format": 9, "ops": {}}', "format 9 is unknown"),
        ('{"format": 1, "ops": {"f": {}}}'.encode("utf-16"), "'f' is damaged"),
    ],
)
def test_bad_manifests(content, problem, tmp_path, run):
    (tmp_path / "m.json").write_bytes(content)
    status, text = run("diff", tmp_path / "m.json", tmp_path / "m.json")
    assert status == 1 and problem in text


@pytest.mark.parametrize(
    "release", sorted((ROOT / "releases").glob("[0-9]*")), ids=lambda p: p.name
)
def test_every_release_still_has_its_table(release, run):
    arguments = "--manifest", release / "manifest.json", "--backend", release / "opencl.json"
    status, text = run("support", *arguments)
    assert status == 0 and "| Op | cpu | numpy | meta | opencl |" in text
