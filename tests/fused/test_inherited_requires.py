"""A kernel takes on the `requires` of the ops that it inlines."""

import pytest

import opforge as of
from opforge_codegen.diagnostics import CommandError
from opforge_codegen.passes.planning import analyse

pytestmark = pytest.mark.fused

HEAD = "doc: T, args: x, dtypes: float64, backward: auto"
CALLEES = f"""
  scaled: {{{HEAD}, params: {{k: int}}, requires: k > 0, kernel: x / k}}
  halved: {{{HEAD}, params: {{k: int}}, kernel: "scaled(x, k // 2)"}}
"""
CALLERS = {
    "each": 'kernel: "halved(x, j - 1)"',
    "looped": 'kernel: "for _ in range(2):\\n  x = halved(x, j - 1)\\nx"',
    "folded": 'kind: reduction, element: "halved(x, j - 1)", combine: left + right',
    "block": 'signature: (n)->(n), kernel: "halved(x, j - n)"',
}


@pytest.fixture(scope="module")
def pack(build_entries):
    entries = [
        f"  {name}: {{{HEAD}, params: {{j: int = 3}}, {e}}}\n" for name, e in CALLERS.items()
    ]
    guarded = f"""  guarded: {{{HEAD}, params: {{j: int = None}},
    kernel: "x if j is None or j == 0 else scaled(x, j)"}}\n"""
    return build_entries("inherited_requires", [CALLEES, *entries, guarded], no_c=True)


@pytest.mark.parametrize("name", CALLERS)
def test_a_call_checks_it(pack, name):
    assert of.sum(getattr(pack, name)([4.0], j=3)).item() == 4
    with pytest.raises(
        ValueError, match=r"k > 0 in its call of scaled in its call of halved.*j = 2"
    ):
        getattr(pack, name)([4.0], j=2)


def test_only_in_a_branch_that_is_taken(pack):
    assert [pack.guarded(4.0, j).item() for j in (None, 0, 2)] == [4, 4, 2]
    with pytest.raises(ValueError, match="but j = -1"):
        pack.guarded(4.0, -1)


@pytest.mark.parametrize(
    ("kernel", "words"),
    [("halved(x, 1)", "halved requires k > 0"), ("scaled(x, x > 0)", "its 'k' must be a number")],
)
def test_what_the_generator_refuses(tmp_path, kernel, words):
    (path := tmp_path / "p.yaml").write_text(
        f"format: 1\npack: p\nops:{CALLEES}  f: {{{HEAD}, kernel: '{kernel}'}}"
    )
    with pytest.raises(CommandError, match=f"p.yaml:6:.*{words}"):
        analyse(path)
