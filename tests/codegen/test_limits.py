"""A runaway spec is refused by name, and below the limits the work grows linearly."""

import sys

import pytest

from opforge_codegen import limits

KEYS = {
    "LOOP": "doc: F, args: x, dtypes: int8",
    "AUTO": "doc: F, args: x, dtypes: float32, backward: auto",
    "WHOLE": "doc: F, kind: composite, args: x, dtypes: int8",
}


def pack(body):
    for word, keys in KEYS.items():
        body = body.replace(word, keys)
    return f"format: 1\npack: p\n{body}"


def repeat(count, text, backwards=False):
    """In the text, THIS is each number from 1, and LAST the one before."""
    numbers = sorted(range(1, count + 1), reverse=backwards)
    return "".join(text.replace("THIS", str(n)).replace("LAST", str(n - 1)) for n in numbers)


def helpers(count, first, each):
    chain = repeat(count, f"  hTHIS(v): {each}\n")
    return f"helpers:\n  h0(v): {first}\n{chain}ops: {{f: {{LOOP, kernel: h{count}(x)}}}}"


def ops(count, keys, first, each, backwards=False):
    chain = repeat(count, f"  fTHIS: {{{keys}, kernel: {each}}}\n", backwards)
    return f"ops:\n{chain}  f0: {{{keys}, kernel: {first}}}\n"


def op(keys, kernel):
    return f"ops: {{f: {{{keys}, kernel: '{kernel}'}}}}"


RUNAWAYS = [
    ("is over 16 MiB", "#" * limits.FILE_BYTES),
    ("values, with aliases", "x-0: &a0 [1]\n" + repeat(30, "x-THIS: &aTHIS [*aLAST, *aLAST]\n")),
    ("text, with aliases", f"x-a: &a {'a' * 2**20}\nx-b: [{'*a, ' * 64}]"),
    ("deep, with aliases", "x-0: &a0 [1]\n" + repeat(40, "x-THIS: &aTHIS [*aLAST]\n")),
    ("levels deep", "x-deep: " + "[" * 500 + "]" * 500),
    ("at most 20,000 characters", op("LOOP", "x" + " " * 20_000)),
    ("in a row", op("LOOP", "x + " * 1000 + "x")),
    ("expand each other without end", helpers(1, "h1(v)", "hLAST(v)")),
    ("expand each other over 32 deep", helpers(40, "v", "hLAST(v)")),
    ("unknown name 'w'", helpers(30, "w", "hLAST(v) + hLAST(v)")),
    ("grow past", helpers(30, "v", "hLAST(v + 1) + hLAST(v * 2)")),
    ("calls are inlined", ops(30, "LOOP", "x * x + x", "fLAST(fLAST(x))")),
    ("inline each other over 32 deep", ops(40, "LOOP", "x", "fLAST(x) + 1")),
    ("inline each other over 32 deep", ops(40, "LOOP", "x", "fLAST(x) + 1", backwards=True)),
    ("inline each other without end: f1 -> f0 -> f1", ops(1, "LOOP", "f1(x)", "f0(x)")),
    ("call each other without end: f1 -> f0 -> f1", ops(1, "WHOLE", "f1(x)", "f0(x)")),
    ("call each other over 1,000 deep", ops(1000, "WHOLE", "x", "fLAST(x)")),
    ("the rest was not checked", op("LOOP", repeat(1001, "aTHIS, "))),
]


@pytest.mark.parametrize(("message", "body"), RUNAWAYS, ids=[message for message, _ in RUNAWAYS])
def test_a_runaway_spec_is_refused(run, write, message, body):
    write(pack(body))
    status, _, errors = run("check", "p.yaml")
    assert status == 1
    assert message in errors


def test_work_that_doubles_without_growing_is_refused(run, write, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_STEPS", 10_000)  # the real bound only takes longer
    write(pack(op("LOOP", "a = x; " + "a = a, a; " * 60 + "b = a if x > 0 else a; x")))
    assert "grow past" in run("check", "p.yaml")[2]


def test_includes_nest_only_so_deep(run, write):
    write(pack("include: 0.yaml"))
    for number in range(limits.INCLUDE_DEPTH + 1):
        write(f"include: {number + 1}.yaml", f"{number}.yaml")
    assert "includes nest at most 16 deep" in run("check", "p.yaml")[2]


@pytest.mark.parametrize(
    "body",
    [
        ops(30, "AUTO", "x", "fLAST(fLAST(x))"),
        op("WHOLE", repeat(190, "x + THIS if x.ndim == THIS else ") + "x"),
        "ops:\n"
        "  f: {doc: F, args: x, dtypes: floats, kernel: sin(x), backward: {x: grad * g(x)}}\n"
        "  g: {doc: G, args: x, dtypes: floats, kernel: cos(x), backward: {x: -grad * f(x)}}",
    ],
    ids=["doubling copies", "nested choices", "gradients that call each other"],
)
def test_a_spec_within_the_limits_generates(run, write, tmp_path, body):
    write(pack(body))
    assert run("generate", "p.yaml", "-o", "out")[::2] == (0, "")
    for module in (tmp_path / "out/p/_ops").iterdir():
        compile(module.read_bytes(), module.name, "exec")


def test_work_grows_linearly(run, write):
    entries = (
        "  fTHIS: {WHOLE, namespace: nTHIS, kernel: fLAST(x) + 1}\n"
        "  gTHIS: {AUTO, kernel: x * x if x > THIS else x}\n"
    )

    def calls(count):
        write(pack("ops:\n  f0: {WHOLE, kernel: x}\n" + repeat(count, entries)))
        events = []
        sys.setprofile(lambda *_: events.append(None))
        try:
            assert run("generate", "p.yaml", "-o", f"out{count}")[0] == 0
        finally:
            sys.setprofile(None)
        return len(events)

    write(pack("ops:\n  f0: {WHOLE, kernel: x}\n" + repeat(1, entries)))
    run("generate", "p.yaml", "-o", "out")  # compiles the templates
    few, more, most = map(calls, (2, 12, 62))
    assert (most - more) / 50 < 1.05 * (more - few) / 10
