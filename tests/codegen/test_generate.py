"""`opforge generate`: what it writes, and what it leaves alone."""

import codecs
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

SECOND_OP = "  g: {doc: G, args: [x], dtypes: int8, kernel: -x}\n"


def test_a_second_run_writes_nothing(run, write, spec):
    write(spec)
    run("generate", "p.yaml", "-o", "out")
    assert "(0 written, 0 removed)" in run("generate", "p.yaml", "-o", "out")[1]
    assert run("generate", "p.yaml", "-o", "out", "--check")[0] == 0


def test_the_output_is_the_same_in_any_process_and_folder(tmp_path, snapshot):
    spec = Path(__file__).parents[2] / "examples" / "example-pack.yaml"
    for seed in "12":
        command = [sys.executable, "-m", "opforge_codegen", "generate", spec, "-o", tmp_path / seed]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONHASHSEED": seed})
    assert snapshot(tmp_path / "1") == snapshot(tmp_path / "2") != {}


def test_check_notices_a_hand_edit_and_writes_nothing(run, write, spec):
    write(spec)
    assert run("generate", "p.yaml", "-o", "out", "--check")[0] == 1
    assert not Path("out").exists()
    run("generate", "p.yaml", "-o", "out")
    Path("out/p/_c/f.c").write_text("edited")
    status, _, errors = run("generate", "p.yaml", "-o", "out", "--check")
    assert status == 1
    assert "out/p/_c/f.c: out of date" in errors
    assert "(1 written" in run("generate", "p.yaml", "-o", "out")[1]


def test_a_mistake_leaves_the_earlier_output(run, write, spec, snapshot):
    write(spec)
    run("generate", "p.yaml", "-o", "out")
    before = snapshot("out")
    write(spec.replace("2 * x", "3 * x") + SECOND_OP.replace("-x", "-y"))
    assert run("generate", "p.yaml", "-o", "out")[0] == 1
    assert snapshot("out") == before


def test_orphans_go_and_the_users_files_stay(run, write, spec, snapshot):
    write(spec)
    run("generate", "p.yaml", "-o", "out")
    alone = snapshot("out")
    write(spec + SECOND_OP)
    run("generate", "p.yaml", "-o", "out")
    both = snapshot("out")
    assert all(both[name] == alone[name] for name in alone if Path(name).stem == "f")
    Path("out/p/_c/mine.c").write_bytes(both["p/_c/g.c"])
    write(spec)
    run("generate", "p.yaml", "-o", "out")
    assert snapshot("out") == alone | {"p/_c/mine.c": both["p/_c/g.c"]}


def test_a_package_of_the_users_own_is_not_overwritten(run, write, spec, snapshot):
    write(spec)
    write("mine = 1", "out/p/__init__.py")
    status, _, errors = run("generate", "p.yaml", "-o", "out")
    assert status == 1
    assert "--force" in errors
    assert snapshot("out") == {"p/__init__.py": b"mine = 1"}


@pytest.mark.parametrize("name", ["tests/test_g.py", "_c/g.c/notes.txt"])
def test_a_new_op_does_not_replace_the_users_file(run, write, spec, snapshot, name):
    write(spec)
    run("generate", "p.yaml", "-o", "out")
    write("mine = 1", f"out/p/{name}")
    before = snapshot("out")
    write(spec + SECOND_OP)
    status, _, errors = run("generate", "p.yaml", "-o", "out")
    assert status == 1
    assert name.removesuffix("/notes.txt") in errors
    assert snapshot("out") == before
    is_in_a_folder = name.endswith("notes.txt")
    assert run("generate", "p.yaml", "-o", "out", "--force")[0] == is_in_a_folder


def resaved(text, **style):
    return yaml.safe_dump(yaml.safe_load(text), sort_keys=False, **style).encode()


SAVED_AS = {
    "flow": lambda text: resaved(text, default_flow_style=True),
    "block": lambda text: resaved(text, default_flow_style=False),
    "all quoted and tagged": lambda text: resaved(text, default_style='"'),
    "null for no type": lambda text: text.replace("[x]", "{x: null}").encode(),
    "method: no": lambda text: f"{text}    method: no\n".encode(),
    "padded name": lambda text: text.replace("  f:", '  "f ":').encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "markers": lambda text: f"---\n{text}...\n".encode(),
    "quoted": lambda text: text.replace("true", '"True"').replace(": 1", ': "1"').encode(),
    "dtypes": lambda text: text.replace("float32, float64", "Float64, float32").encode(),
    "bare argument": lambda text: text.replace("[x]", "x").encode(),
    "merged": lambda text: (
        "x-shared: &shared {complex: yes}\n" + text.replace("complex: true", "<<: *shared")
    ).encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_spec_as_people_save_it(run, write, spec, form):
    write(spec)
    run("generate", "p.yaml", "-o", "out")
    Path("p.yaml").write_bytes(SAVED_AS[form](spec))
    assert run("generate", "p.yaml", "-o", "out", "--check")[::2] == (0, "")


def test_a_back_ends_spec_as_people_save_it(run, write):
    write("format: 1\nbackend: toy\ndtypes: [bool, int64]\nops: [logical_not]", "b.yaml")
    assert run("generate", "b.yaml", "-o", "clean")[0] == 0
    text = "---\r\n{format: 1.0, backend: toy, dtypes: [Int64, Bool], ops: {logical_not: ~}}"
    Path("b.yaml").write_text(text, encoding="utf-16")
    assert run("generate", "b.yaml", "-o", "clean", "--check")[::2] == (0, "")
    assert "a back end's spec, not a pack's" in run("build", "b.yaml", "-o", "built")[2]


def test_a_spec_from_a_pipe(run, spec):
    reading, writing = os.pipe()
    os.write(writing, spec.encode())
    os.close(writing)
    assert run("check", f"/dev/fd/{reading}")[::2] == (0, "")
    os.close(reading)


def test_include_gives_what_one_file_would(run, write, spec):
    write(spec + SECOND_OP)
    run("generate", "p.yaml", "-o", "out")
    write("include: f.yaml", "parts/all.yaml")
    write(spec, "parts/f.yaml")
    write("format: 1\npack: p\ninclude: [parts/all.yaml, parts/f.yaml]\nops:\n" + SECOND_OP)
    assert run("generate", "p.yaml", "-o", "out", "--check")[::2] == (0, "")


@pytest.mark.parametrize(
    ("included", "message"),
    [
        ("include: p.yaml", "more.yaml:1:10: error: including p.yaml here makes a cycle"),
        ("include: no.yaml", "more.yaml:1:10: error: cannot read no.yaml"),
        ("ops: {f: {doc: F, args: x, dtypes: int8, kernel: x}}", "as 'f' at more.yaml:1:7"),
        ("ops: {g: {doc: G, args: x, dtypes: int8, kernel: y}}", "more.yaml:1:50: error: g: "),
    ],
)
def test_mistakes_in_included_files(run, write, spec, included, message):
    write(spec + "include: more.yaml\n")
    write(included, "more.yaml")
    assert message in run("check", "p.yaml")[2]
