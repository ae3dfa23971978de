"""`inplace` and `aliases`."""

import ast
import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest

import opforge as of

SPEC = """
format: 1
pack: spelt
ops:
  spelt_scale:
    doc: The square of x, scaled.
    args: [x]
    params: {factor: float, shift: float}
    dtypes: [float64]
    namespace: [main, extra]
    method: true
    inplace: true
    aliases: {names: [spelt_times], params: {alpha: factor}}
    kernel: x * x * factor + shift
    backward: auto
  running:
    doc: Running sums.
    kind: scan
    args: [x]
    dtypes: [float64]
    inplace: true
    aliases: {params: {dim: axis}}
    start: 0
    combine: left + right
    backward: auto
"""


@pytest.fixture(scope="module")
def pack(build_pack):
    return build_pack(SPEC, no_c=True)


def test_in_place_writes_and_returns_the_first_argument(pack):
    x = of.asarray([1.0, 2.0])
    assert pack.spelt_scale_(x, 2, 0) is x
    assert x.spelt_times_(alpha=1, shift=1) is x
    assert pack.running_(x, dim=0).tolist() == x.tolist() == [5, 70]
    assert str(inspect.signature(pack.spelt_scale_)) == "(x, /, factor, shift)"
    assert pickle.loads(pickle.dumps(of.Tensor.spelt_scale_)) is pack.extra.spelt_times_


def test_in_place_has_a_gradient(pack):
    x = of.asarray([3.0], requires_grad=True)
    (x + 0).spelt_scale_(2, 0).sum().backward()
    assert x.grad.tolist() == [12]


def test_in_place_refuses_what_it_cannot_write(pack):
    with pytest.raises(TypeError, match="must be a Tensor, not ndarray"):
        pack.running_(np.ones(2))
    with pytest.raises(TypeError, match="unexpected keyword argument 'out'"):
        pack.running_(x := of.ones(2), out=x)
    with pytest.raises(ValueError, match=r"out has shape \(2,\)"):
        pack.running_(x, include_initial=True)


def test_an_alias_is_the_same_op(pack):
    assert pack.spelt_times is pack.spelt_scale is pack.extra.spelt_times
    assert pack.numpy.spelt_times is pack.numpy.spelt_scale
    assert of.ones(1).spelt_times(shift=1, alpha=3).tolist() == [4]
    for call in (lambda x: pack.running(x, 0, dim=0), lambda x: pack.running(x, dim=0, axis=0)):
        with pytest.raises(TypeError, match=r"multiple values for argument 'axis'.*'dim'"):
            call(of.ones(1))


def test_the_stubs_and_the_reference_have_them(pack):
    folder = Path(pack.__file__).parent
    tree = ast.parse((folder / "__init__.pyi").read_text())
    stubs = {node.name: ast.unparse(node.args) for node in tree.body if hasattr(node, "args")}
    assert set(stubs) == set(pack.__all__)
    assert stubs["spelt_times_"] == (
        "x: _t.Tensor, /, factor: _t.Float=..., shift: _t.Float=..., *, alpha: _t.Float=..."
    )
    assert "- Aliases: dim= for axis=\n- In place: `running_`" in (
        (folder / "reference.md").read_text()
    )


def test_diff_knows_a_harmless_rename(run, write, spec):
    write(spec, "old.yaml")
    renamed = spec.replace("  f:", "  g:").replace("x", "y").replace("compley", "complex")
    write(renamed + "    inplace: true\n    aliases: {names: f, params: {x: y}}\n", "new.yaml")
    status, text, _ = run("diff", "old.yaml", "new.yaml")
    assert (status, "removed" in text, "added op g" in text) == (0, False, True)
    status, text, _ = run("diff", "new.yaml", "old.yaml")
    assert status == 1
    assert "removed op g" in text
    assert "f: removed support for calls in place" in text


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("inplace: true\n    out: false", "12:5: error: f: remove 'inplace': it is out="),
        ("inplace: true\n    results: [a, b]", "can hold only one result"),
        ("inplace: true\n    params: {p: float}\n    order: [p]", "must be one tensor"),
        ("inplace: true\n  f_: {doc: d, args: x, dtypes: bool, kernel: x}", "as 'f_' at p.yaml:12"),
        ("aliases: {names: [F]}", "'F' is already defined, as 'f'"),
        ("aliases: {names: numpy}", "every pack has a 'numpy'"),
        ("aliases: {names: g}\n    namespace: [main, g]", "the namespace 'g' would hide"),
        ("aliases: {names: sum}\n    method: true", "Tensor.sum is already sum"),
        ("aliases: {params: {x: y}}", "'x' is already a parameter"),
        ("aliases: {params: {y: z}}", "there is no parameter 'z'"),
        ("aliases: [g]", "write aliases as in"),
    ],
)
def test_mistakes(run, write, spec, lines, message):
    write(f"{spec}    {lines}\n")
    status, _, errors = run("check", "p.yaml")
    assert status == 1
    assert message in errors
