"""A mistake in an entry with a signature is reported where it stands."""

import pytest

from opforge_codegen.diagnostics import CommandError
from opforge_codegen.outputs.explain import explain
from opforge_codegen.passes.planning import analyse
from opforge_codegen.passes.verification import verify

# The signature of x and y, the kernel, the text that the error points at, and its words.
MISTAKES = [
    ("n,n->n", "x", "n,n", "a bracket for each argument"),
    ("(n)->(n)", "x", "(n)->", "has 1 argument(s), but the op 2"),
    ("(n),(x)->(n)", "x", "(n),", "the name 'x' is taken"),
    ("(n),(0)->(n)", "x", "0)", "a fixed size is from 1"),
    ("(n),(n)->(m)", "x", "(n),", "nothing defines the dimension 'm'"),
    ("(n),(n)->()", "x * y", "x * y", "has the shape (n,), but the signature says ()"),
    ("(n),(n)->(n)", "x[1:]", "x[1:]", "has the shape (n - 1,), but the signature says (n,)"),
    ("(n),(m)->(n)", "2 * (x + y)", "x + y", "(n,) and (m,) don't broadcast"),
    ("(n),()->()", "x[y]", "x[y]", "an index must be an integer"),
    ("(3),()->()", "x[3]", "x[3]", "index 3 is outside an axis of length 3"),
    ("(n),()->()", "x[0, 0]", "x[0, 0]", "too many indices"),
    ("(3),()->()", "a, b = x; a", "a, b", "cannot unpack the shape (3,) into 2 names"),
    ("(n),()->()", "sum(x, axis=1)", "sum(", "axis 1 is out of range for 1 core dimension"),
    ("(n),()->(n)", "sort(x)", "sort(", "sort can't go in a kernel with a signature"),
    ("(n),(m)->()", "x @ y", "x @ y", "matmul: the shapes (n,) and (m,) don't"),
    ("(n),()->(n)", "prim.exp(x)", "prim.", "put it in an elementwise op"),
    ("(n),()->(n)", "x if prim.rarely(x > y) else y", "prim.", "one bool for the whole block"),
    ("(n),()->(n)", "x if prim.rarely(y) else y", "prim.", "prim.rarely takes bool, not float32"),
    ("(n),()->(n)", "x[::n]", "x[::n]", "step must be a number"),
    ("(n),()->(n)", "x + 1j", "x + 1j", "this is complex, but the result is float32"),
    ("(n),()->(n)", 'astype(x, "int")', "astype", "takes a dtype's name in quotes"),
    ("(n),()->(n)", "f(x, y)", "f(x", "inline each other without end"),
    ("(n),()->(n)", "full((n, -1), y)", "full", "(n, -1) is no shape"),
    ("(m,n),(k,n)->()", "sum(g(x, y))", "g(x", "(m,) and (k,), before the core dimensions of g"),
]
# The line before a loop, its heading, its body, the text that the error points at, and its words.
LOOP_MISTAKES = [
    ("i = 0", "while x > i", "i += sum(x * i)", "x > i", "use any(...) or all(...)"),
    ("i = 0", "while sum(x)", "x = x / 2", "sum(x)", "the condition must be bool"),
    ("i = 0", "for i in range(y)", "x = x / 2", "y)", "range takes integers"),
    ("i = 0", "for i in range(n)", "x = x[1:]", "x = ", "'x' has the shape (n,) before a step"),
    ("i = 0", "for i in range(n)", "x = sum(x)", "x = ", "but () after it"),
    ("i = 0", "for i in range(n)", "x = x + sum(x[:i])", ":i", "x if arange(n) < i else 0"),
    ("i = argmax(x)", "for j in range(n)", "i = i + x[i]", "i = ", "'i' is int before the loop"),
    ("v = i = 1", "for i in range(n)", "x = v = x / sum(v)", "sum(v)", "multiply it by ones((n,))"),
]
PEAK = """
  peak: {doc: P, kind: scan, args: x, dtypes: float32, combine: "maximum(left, right)",
    backward: auto}
"""
DOT = """
  g: {doc: G, signature: "(n),(n)->()", args: [x, y], dtypes: float32, backward: auto,
    kernel: x @ y}
"""


def spec(signature, kernel, more=""):
    return (
        f"format: 1\npack: p\nops:\n  f:\n    doc: F\n    signature: {signature}\n"
        f"    args: [x, y]\n    dtypes: float32\n    backward: auto\n    kernel: {kernel}\n{more}"
    )


def message_for(text, tmp_path):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(CommandError) as caught:
        analyse(tmp_path / "p.yaml")
    return str(caught.value)


@pytest.mark.parametrize(("signature", "kernel", "place", "words"), MISTAKES)
def test_a_mistake_is_located(tmp_path, signature, kernel, place, words):
    heading, line, marks, *_ = message_for(spec(signature, kernel, DOT), tmp_path).splitlines()
    assert words in heading
    assert line[marks.index("^") :].startswith(place)


@pytest.mark.parametrize(("first", "heading", "body", "place", "words"), LOOP_MISTAKES)
def test_a_mistake_in_a_loop_is_located(tmp_path, first, heading, body, place, words):
    kernel = "\n      ".join(["|", first, f"{heading}:", f"  {body}", "return x * i"])
    test_a_mistake_is_located(tmp_path, "(n),()->(n)", kernel, place, words)


def test_explain_shows_a_loop_and_its_undoing(tmp_path):
    kernel = "|\n      for i in range(n):\n        y = y * x[i]\n      y"
    (path := tmp_path / "p.yaml").write_text(spec("(n),()->()", kernel))
    assert "op by op" not in explain("f", path)
    assert "undo(" in explain("f", path, as_ir=True)


def test_explain_says_why_a_gradient_is_not_fused(tmp_path):
    (path := tmp_path / "p.yaml").write_text(spec("(n),()->(n)", "peak(x)", PEAK))
    assert "it passes through peak, whose own backward is auto" in explain("f", path)


@pytest.mark.parametrize(
    ("condition", "words"),
    [("x > 0", "and no tensor"), ("n + 1", "needs a condition"), ("k > 0", "unknown name 'k'")],
)
def test_requires(tmp_path, condition, words):
    text = spec("(n),(n)->(n)", "x", f"    requires: {condition}")
    assert words in message_for(text, tmp_path)


def test_the_ir_of_a_sound_entry_is_valid(tmp_path):
    kernel = 'concat((x[1:], x[:1])) * max(x) + x[astype(y, "int64")]'
    (tmp_path / "p.yaml").write_text(spec("(n),()->(n)", kernel))
    (plan,) = analyse(tmp_path / "p.yaml").ops
    assert len(plan.block_loops) == 4
    verify(plan)
