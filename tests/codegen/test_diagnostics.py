"""Each mistake gets its place, its cause and the likely fix."""

import pytest

MISTAKES = [
    ("2 * grad", "grad * slef", "11:17", "unknown name 'slef' in backward"),
    ("2 * grad", "grad / conj(1 + xx)", "11:26", "did you mean 'x'?"),
    ("2 * grad", "(grad * 2", "11:10", "'(' was never closed"),
    ("2 * grad", "2 * x", "11:10", "doesn't use 'grad'"),
    ("2 * grad", "grad * prim.exp(x.real)", "11:17", "primitive has no derivative"),
    ("2 * grad", "sum(grad)", "11:10", "kind: composite"),
    ("x: 2 * grad", "y: 2 * grad", "11:7", "'y' is no argument"),
    ("2 * x", "lgo(x)", "9:13", "did you mean 'log'?"),
    ("2 * x", "|\n      alpha = 2\n      alfa * x", "11:7", "did you mean 'alpha'?"),
    ("2 * x", "np.log(x)", "9:13", "did you mean 'log'?"),
    ("2 * x", "log(x, x)", "9:13", "too many arguments"),
    ("2 * x", "x if x > 0 else 0", "9:18", "not complex64"),
    ("2 * x", "x if x else 0", "9:13", "condition must be bool"),
    ("2 * x", "x * (1 / 0)", "9:18", "division by zero"),
    ("2 * x", "x * 9 ** 9 ** 9", "9:17", "too large"),
    ("2 * x", "x * ((x == 0) + (x == 1))", "9:18", "'+' on bools"),
    ("args: [x]", "args: x, y", "6:11", "goes in brackets"),
    ("2 * x", "x ^ 2", "9:13", "a power is written '**'"),
    ("2 * x", "f(x)", "9:13", "inline each other without end: f -> f"),
    ("2 * x", "x, x", "9:13", "2 value(s) for 1 result"),
    ("2 * x", "__import__('os')", "9:13", "unknown op"),
    ("2 * x", "'[a for a in x]'", "9:14", "no comprehensions"),
    ("2 * x", "|\n      r = 2\n      r * y", "11:11", "unknown name 'y'"),
    ("2 * x", "|\n      r = x\n      s = r", "11:7", "no value is given"),
    ("2 * x", "{real: 2 * x}", "9:13", "no 'complex' variant"),
    ("complex: true", "complex: maybe", "8:14", "must be true or false"),
    ("complex: true", "complx: true", "8:5", "did you mean 'complex'?"),
    ("complex: true", "complex: true\n    result: real", "10:13", "this is complex"),
    ("complex: true", "kind: elementwize", "8:11", "did you mean 'elementwise'?"),
    ("complex: true", "combine: left", "8:5", "not a key of kind elementwise"),
    ("complex: true", "domain: {x: [2, 1]}", "8:17", "low < high"),
    ("complex: true", "params: {k: float = abc}", "8:25", "must be a value"),
    ("complex: true", "doc: Again.", "8:5", "on line 5 and again on line 8"),
    ("float32,", "flaot32,", "7:14", "did you mean 'float32'?"),
    ("float32,", "complex64,", "7:14", "complex: true"),
    ("args: [x]", "args: [lambda]", "6:12", "Python keyword"),
    ("args: [x]", "args: [x, out]", "6:15", "the out= argument"),
    ("args: [x]", "args: [x, x]", "6:15", "already an argument"),
    ("args: [x]", "args: [x, y]", "10:5", "no gradient for 'y'"),
    ("  f:", "  lambda:", "4:3", "Python keyword"),
    ("    doc: Twice x.\n", "", "4:3", "missing key 'doc'"),
    ("    backward:\n      x: 2 * grad\n", "", "4:3", "missing key 'backward'"),
    ("Twice x.", "a: b: c", "5:11", "quote text"),
    ("    args", "\targs", "6:1", "spaces, not tabs"),
    ("pack: p", "pack: ../p", "2:7", "can't be a pack name"),
    ("pack: p", "pack: json", "2:7", "would hide that module"),
    ("pack: p", "pack: /tmp/p", "2:7", "can't be a pack name"),
    ("pack: p", "pack: sitecustomize", "2:7", "would hide that module"),
    ("2 * x", "{real: x, complex: x, Real: -x}", "9:35", "already on line 9"),
    ("complex: true", "<<: {out: true}\n    <<: {out: false}", "9:5", "an earlier '<<' gives"),
    ("complex: true", "params: {k: int = 0x" + "f" * 4000 + "}", "8:23", "must be a value"),
    ("complex: true", '"\\e[2J\\n": 1', "8:5", "unknown key '\\x1b[2J\\n'"),
    ("2 * x", '"a = 1\\rx * b"', "9:25", "unknown name 'b'"),
    ("doc: ", "doc:\xa0", "6:9", "no-break space"),
    ("format: 1", "format: 2", "1:9", "unknown format 2"),
]


@pytest.mark.parametrize(("old", "new", "place", "message"), MISTAKES, ids=lambda text: text[:40])
def test_mistake(run, write, spec, old, new, place, message):
    write(spec.replace(old, new))
    status, _, errors = run("check", "p.yaml")
    reports = [line for line in errors.splitlines() if ": error: " in line]
    assert status == 1
    assert reports[0].startswith(f"p.yaml:{place}: error: "), errors
    assert message in reports[0]
    assert len(reports) == 1 or "__import__" in new, errors


def test_a_report_shows_the_line_and_the_token(run, write, spec):
    write(spec.replace("2 * grad", "grad / conj(1 + xx)"))
    assert run("check", "p.yaml")[2] == (
        "p.yaml:11:26: error: f: unknown name 'xx' in backward; did you mean 'x'?\n"
        "      x: grad / conj(1 + xx)\n"
        "                         ^~\n"
        "1 mistake found\n"
    )


def test_all_mistakes_come_in_one_run(run, write, spec):
    broken = spec.replace("2 * x", "a * b").replace("2 * grad", "c").replace("doc:", "dok:")
    write(broken + "  g: 3\n  h: {doc: H, args: [x], dtypes: int8, kernel: g(x) + zz}\n")
    places = [line.split(": ")[0] for line in run("check", "p.yaml")[2].splitlines()[:-1:3]]
    assert places == [f"p.yaml:{p}" for p in ("5:5", "9:13", "9:17", "11:10", "12:6", "13:55")]


@pytest.mark.parametrize(
    "content", [b"", b"- 1", b"\xff\xfe\x00", b"a: \xe9", b"a: \x07", b"a: *b"]
)
def test_a_file_that_is_no_spec(run, tmp_path, content):
    (tmp_path / "p.yaml").write_bytes(content)
    status, _, errors = run("check", "p.yaml")
    assert status == 1
    assert errors.startswith("p.yaml:1:")


def test_a_missing_file(run):
    assert run("check", "none.yaml")[::2] == (
        1,
        "none.yaml: error: cannot read the spec: No such file or directory\n",
    )


def test_a_comma_that_cuts_an_expression_short(run, write):
    write("format: 1\npack: p\nops: {f: {doc: F, args: x, dtypes: floats, kernel: atan2(x, 1)}}")
    assert "put quotes around text that has a comma" in run("check", "p.yaml")[2]
