"""A C function that several ops call is written once, and an edit reaches only its callers."""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import opforge

SPEC = """
    format: 1
    pack: p
    ops:
      base: {doc: F, args: x, dtypes: int32, kernel: x * x + 11}
      middle: {doc: F, args: x, dtypes: int32, kernel: 2 * base(x)}
      top: {doc: F, args: x, dtypes: int32, kernel: middle(x) + 1}
      apart: {doc: F, args: x, dtypes: int32, kernel: x * x}
    """
BUILD = ("build", "p.yaml", "-o", "out", "--native")


def call(op):
    code = f"import opforge, p; print(p.{op}(opforge.asarray(1, 'int32')).item())"
    done = subprocess.run([sys.executable, "-c", code], cwd="out", capture_output=True, text=True)
    return (done.stdout + done.stderr).splitlines()[-1]


def test_no_built_in_function_is_written_twice():
    sources = (Path(__file__).parents[2] / "generated/opforge_ops/_c").rglob("*.[ch]")
    function = re.compile(r"(?ms)^OF_(?:INLINE|FALLBACK) \w+ (\w+)(\(.*?^})")
    found = defaultdict(list)
    for path in sources:
        for name, text in function.findall(path.read_text("utf-8")):
            found[name].append((path.stem.lstrip("_"), text))
    assert len(found) > 1000
    for name, places in found.items():
        # A name in C has no leading underscore, so the ops `f` and `_f` may each have their own.
        ops, texts = map(set, zip(*places, strict=True))
        assert len(ops) == 1, name
        assert len(texts) == len(places), name


def test_an_edit_reaches_the_callers_and_no_others(run, write):
    def objects():
        return set(Path("out/p/__pycache__").rglob("*.o"))

    write(SPEC)
    run(*BUILD)
    before = objects()
    assert call("top") == "25"
    write(SPEC.replace("11", "12"))
    run("generate", "p.yaml", "-o", "out")
    assert "12" in Path("out/p/_c/shared/base_i32.h").read_text()
    assert "run `opforge build` again" in call("top")
    assert call("apart") == "1"
    run(*BUILD)
    assert len(objects() - before) == 3
    assert call("top") == "27"


def test_an_op_and_the_built_in_that_it_hides_stay_apart(build_pack):
    pack = build_pack(
        """
        format: 1
        pack: hiding
        ops:
          minimum: {doc: F, args: [a, b], dtypes: float64, backward: none, kernel: a + b * b}
          own: {doc: F, args: x, dtypes: float64, backward: none, kernel: "minimum(x, x)"}
          built_in: {doc: F, args: x, dtypes: float64, backward: none, kernel: erfc(x)}
          two: {doc: F, args: x, dtypes: float64, backward: none, kernel: "minimum(x, x) + erfc(x)"}
        """,
        native=True,
    )
    x = opforge.asarray(0.5)
    assert "minimum_f64" in (Path(pack.__file__).parent / "_c/built_in.c").read_text()
    assert pack.own(x).item() == 0.75
    assert pack.built_in(x).item() == opforge.erfc(x).item()
    assert pack.two(x).item() == 0.75 + opforge.erfc(x).item()


def test_the_widest_kernel_and_the_widest_state_have_loops(build_pack):
    names = [f"x{i}" for i in range(16)]
    pack = build_pack(
        f"""
        format: 1
        pack: widest
        ops:
          spread:
            doc: F
            args: [{", ".join(names)}]
            results: [{", ".join(f"y{i}" for i in range(8))}]
            dtypes: int32
            kernel: {", ".join(f"x{i} - 2 * x{i + 8}" for i in range(8))}
          multiples:
            doc: F
            kind: reduction
            args: x
            dtypes: int64
            element: {", ".join(f"{i + 1} * x" for i in range(8))}
            start: {", ".join("0" * 8)}
            combine: {", ".join(f"left[{i}] + right[{i}]" for i in range(8))}
            finish: state[7] - state[1]
        """,
        native=True,
    )
    results = pack.spread(*(opforge.asarray(i * i, "int32") for i in range(16)))
    assert [y.item() for y in results] == [i * i - 2 * (i + 8) ** 2 for i in range(8)]
    assert pack.multiples(opforge.arange(5000)).item() == 6 * sum(range(5000))
    columns = pack.multiples(opforge.arange(5000).reshape((100, 50)), axis=0)
    assert columns.tolist() == [6 * sum(range(i, 5000, 50)) for i in range(50)]
