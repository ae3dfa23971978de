"""`opforge build`, `explain`, `schema` and `init`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

ROOT = Path(__file__).parents[2]


def python(code):
    environment = os.environ | {"PYTHONPATH": "out"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    return (done.stdout + done.stderr).decode().strip().splitlines()[-1]


def test_a_rebuild_compiles_what_changed_and_a_stale_one_is_refused(run, write, spec):
    write(spec)
    assert "compiled" in run("build", "p.yaml", "-o", "out")[2]
    assert run("build", "p.yaml", "-o", "out")[::2] == (0, "")
    write(spec.replace("2 * ", "3 * "))
    run("generate", "p.yaml", "-o", "out")
    assert "run `opforge build` again" in python("import p; p.f(1.0)")
    run("build", "p.yaml", "-o", "out")
    assert python("import p; print(p.f(1.0).item())") == "3.0"


def test_without_a_compiler(run, write, spec, monkeypatch):
    write(spec)
    monkeypatch.setenv("CC", "no-such-compiler")
    status, _, errors = run("build", "p.yaml", "-o", "out")
    assert status == 1
    assert "no C compiler found" in errors
    assert "--no-c" in errors
    assert not Path("out").exists()
    assert run("build", "p.yaml", "-o", "out", "--no-c")[0] == 0
    code = "import p, opforge; x = opforge.asarray(1.0, requires_grad=True); p.f(x).backward()"
    assert python(f"{code}; print(x.grad)") == "Tensor(2., dtype=float64)"


def test_a_pack_that_was_only_generated(run, write, spec):
    write(spec)
    run("generate", "p.yaml", "-o", "out")
    assert "not compiled for this Python" in python("import p; p.f(1.0)")


def test_a_pack_for_another_abi(run, write, spec, monkeypatch):
    write(spec)
    monkeypatch.setattr("opforge_codegen.targets.c.toolchain.ABI", 99)
    run("build", "p.yaml", "-o", "out", "--no-c")
    assert python("import p").startswith("ImportError: the pack 'p' was built for opforge runtime")


def test_two_packs_with_one_op_name_in_one_folder(run, write, spec):
    for pack, factor in (("p", "2"), ("q", "3")):
        write(spec.replace("pack: p", f"pack: {pack}").replace("2 * ", f"{factor} * "))
        run("build", "p.yaml", "-o", "out")
    assert python("import p, q; print(p.f(1.0).item(), q.f(1.0).item())") == "2.0 3.0"
    assert "write 'p.f' or 'q.f'" in python("import p, q, opforge; opforge.supported_dtypes('f')")


def test_explain(run):
    builtin = run("explain", "log1p")[1]
    assert "int8         float64      float64" in builtin
    assert "float16      float32      float16" in builtin
    assert "x: grad / conj(1 + x)" in builtin
    assert "opforge_ops/_c/log1p.c" in builtin
    own = run("explain", "soft_threshold", str(ROOT / "examples/example-pack.yaml"))[1]
    assert "for lam: z, lam" in own
    assert "grad_z_complex(grad, z, lam):" in own
    assert "did you mean 'log1p'" in run("explain", "log1pp")[2]


@pytest.mark.parametrize("path", ["ops.yaml", "ops/nn.yaml", "examples/example-pack.yaml"])
def test_the_schema_takes_our_specs(run, path):
    schema = json.loads(run("schema")[1])
    jsonschema.validate(yaml.safe_load((ROOT / path).read_bytes()), schema)


@pytest.mark.parametrize(
    ("old", "new"), [("doc", "dok"), ("float32", "float31"), ("kernel", "combine"), ("true", "3")]
)
def test_the_schema_refuses_mistakes(run, spec, old, new):
    schema = json.loads(run("schema")[1])
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(spec.replace(old, new)), schema)


def test_init(run):
    assert run("init", "my-ops")[0] == 0
    assert run("check", "my-ops/ops.yaml")[0] == 0
    assert "nothing was written" in run("init", "my-ops")[2]
    assert "would hide that module" in run("init", "math")[2]
    assert not Path("math").exists()


@pytest.mark.peers
def test_a_starter_wheel_is_refused_if_opforge_belongs_to_another_python(run):
    assert run("init", "my_ops")[0] == 0
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    other = Path("other/opforge").absolute()
    other.parent.mkdir()
    other.write_text(
        '#!/bin/sh\n[ "$1" = --help ] && exit\n'
        'mkdir -p "$4/my_ops" && touch "$4/my_ops/_kernels.cpython-39-other.so"\n'
    )
    other.chmod(0o755)
    environment = os.environ | {"PATH": f"{other.parent}:{os.environ['PATH']}"}
    command = ["env/bin/python", "-m", "pip", "wheel", "./my_ops"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode and "belongs to another Python" in done.stdout + done.stderr
    assert not list(Path().glob("*.whl"))
