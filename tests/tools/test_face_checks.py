"""`opforge test` holds each face to the runtime, and says which it couldn't."""

import importlib
import re
from pathlib import Path

import numpy as np
import pytest
import yaml

from opforge_codegen.cli import main
from opforge_testing.checks import faces
from opforge_testing.description import described
from opforge_testing.findings import Mismatch

EXAMPLES = Path(__file__).parents[2] / "examples"
SHRINK = EXAMPLES / "example-pack.yaml"


def lines_on_faces(done):
    found = re.findall(r"^(\w+): (?:passed|FAILED).*\n((?: .*\n)*)", done.stdout, re.M)
    return {op: dict(re.findall(r"^  (\w+) face: (.*)", text, re.M)) for op, text in found}


@pytest.mark.peers
@pytest.mark.parametrize("spec", [SHRINK, EXAMPLES / "example-fused.yaml"], ids=lambda p: p.stem)
def test_the_example_packs_pass_in_every_face(command, spec):
    # Its other checks are slow, and tests/parity has them.
    done = command("test", spec, *["--check=face"] * (spec != SHRINK))
    assert done.returncode == 0, done.stdout + done.stderr
    entries, lines = yaml.safe_load(spec.read_text(encoding="utf-8"))["ops"], lines_on_faces(done)
    assert lines.keys() == entries.keys()
    for op, by_face in lines.items():
        gradients = "" if entries[op]["backward"] == "none" else r", \d+ with gradients"
        assert re.fullmatch(r"agrees in \d+ calls", by_face["NumPy"])
        assert re.fullmatch(r"agrees in \d+ calls" + gradients, by_face["PyTorch"])
        assert re.fullmatch(r"agrees in \d+ calls" + gradients, by_face["JAX"])


@pytest.mark.harness
def test_the_report_says_what_it_could_not_check(command, without_frameworks, tmp_path):
    (spec := tmp_path / "ops.yaml").write_text("""
        format: 1
        pack: partly
        ops:
          _double: {doc: Private., args: [x], dtypes: float64, kernel: 2 * x, backward: auto}
          places:
            doc: Its length depends on the values.
            kind: composite
            args: [x]
            dtypes: float64
            kernel: unique_values(x)
    """)
    done = command("test", spec, "--no-c", startup=without_frameworks)
    assert done.returncode == 0, done.stdout
    lines = lines_on_faces(done)
    assert lines["_double"] == {}
    assert lines["places"]["NumPy"].startswith("agrees")
    assert lines["places"]["PyTorch"] == "not checked: PyTorch is not installed"
    assert lines["places"]["JAX"].startswith("not checked: its result's shape depends on values")


@pytest.mark.harness
def test_a_broken_face_fails_the_command(command, tmp_path):
    (tmp_path / "breaking.py").write_text(
        "import numpy, shrink.numpy as f; f.log1p_ratio = numpy.add"
    )
    arguments = ["test", SHRINK, "--no-c", "--op=log1p_ratio", "--check=face-float32-numpy"]
    startup = f"import sys; sys.path.append({str(tmp_path)!r})"
    done = command(*arguments, startup=startup, PYTEST_PLUGINS="breaking")
    assert done.returncode == 1
    assert lines_on_faces(done) == {"log1p_ratio": {"NumPy": "FAILED"}}
    assert "failure: wrong result on shrink.numpy" in done.stdout


def test_an_unknown_face_is_refused(capsys):
    assert main(["test", str(SHRINK), "--faces", "numpy,troch"]) == 1
    assert re.search("no face named 'troch'.*torch", capsys.readouterr().err)


def held(x):
    return (
        x.detach() if hasattr(x, "detach") else importlib.import_module("jax").lax.stop_gradient(x)
    )


def with_conjugate_gradient(op):
    def broken(z, lam):
        result = op(z, lam)
        return held(result) + (result - held(result)).conj()

    return broken


OF_VALUES = {
    "wrong result": lambda op: lambda z, lam: op(z, lam) * (1 + 2**-20),
    "wrong shape or dtype of result": lambda op: lambda z, lam: op(z, lam)[None],
    "wrong call": lambda op: lambda z, lam: op(z),
}
OF_GRADIENTS = {
    "wrong gradient of lam": lambda op: lambda z, lam: op(z, held(lam)),
    "wrong gradient of z": with_conjugate_gradient,
}


@pytest.mark.parametrize(
    ("face", "fault"),
    [
        *(pytest.param("numpy", fault, marks=pytest.mark.harness) for fault in OF_VALUES),
        *(
            pytest.param(face, fault, marks=pytest.mark.peers)
            for face in ("torch", "jax")
            for fault in OF_VALUES | OF_GRADIENTS
        ),
    ],
)
def test_each_fault_of_a_face_is_found(shrink, monkeypatch, face, fault):
    module = importlib.import_module(f"shrink.{face}")
    broken = (OF_VALUES | OF_GRADIENTS)[fault](module.soft_threshold)
    monkeypatch.setattr(module, "soft_threshold", broken)
    with pytest.raises(Mismatch, match=f"{fault} on shrink.{face}"):
        faces.check(described("shrink.soft_threshold"), np.dtype("complex64"), face)
