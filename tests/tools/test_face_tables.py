"""`opforge build`, `support` and `diff` say which ops each face has."""

import json
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest

from opforge_codegen.cli import main

ROOT = Path(__file__).parents[2]
SPEC = """\
format: 1
pack: p
x-op: &op {doc: An op., kind: composite, args: [x], dtypes: float64}
ops:
  plain: {<<: *op, kernel: sum(x)}
  distinct: {<<: *op, kernel: unique_values(x)}
  _hidden: {<<: *op, kernel: sum(x)}
"""


@pytest.fixture
def run(capsys):
    return lambda *words: (main(list(map(str, words))), capsys.readouterr().out)


@pytest.mark.parametrize(
    "face", ["numpy", *(pytest.param(name, marks=pytest.mark.peers) for name in ("torch", "jax"))]
)
def test_the_table_is_right_in_both_directions(run, face):
    manifest = ROOT / "generated/opforge_ops/manifest.json"
    table = json.loads(run("support", "--manifest", manifest, "--format=json")[1])
    module = import_module(f"opforge_ops.{face}")
    assert table["faces"].keys() == table["ops"].keys()
    for path, faces in table["faces"].items():
        *namespaces, name = path.split(".")
        assert hasattr(reduce(getattr, namespaces, module), name) == (face in faces), path


def test_a_pack_is_told_what_each_face_has(run, tmp_path):
    (spec := tmp_path / "p.yaml").write_text(SPEC)
    assert run("build", spec, "-o", tmp_path, "--no-c")[1].splitlines()[1:] == [
        "in NumPy, PyTorch, CuPy: plain, distinct",
        "in JAX: plain",
        "  not distinct: its result's shape depends on values, "
        "and JAX must know shapes before them",
    ]
    manifest = tmp_path / "p/manifest.json"
    header, _, distinct, plain = run("support", "--manifest", manifest)[1].splitlines()[-4:]
    assert header.endswith("| meta | NumPy | PyTorch | JAX | CuPy |")
    assert distinct.endswith("| yes | yes | no | yes |") and plain.endswith("| yes " * 4 + "|")
    spec.write_text(SPEC.replace("sum(x)", "unique_values(x)"))
    status, text = run("diff", manifest, spec)
    assert status == 1 and "BREAKS: plain: removed support for JAX\n" in text


def test_an_old_release_is_not_given_the_present_faces(run):
    assert "JAX" not in run("support", "--manifest", ROOT / "releases/0.1.0/manifest.json")[1]
