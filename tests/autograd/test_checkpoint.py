import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opforge as of
from opforge.autograd import checkpoint, grad, gradcheck, gradgradcheck, save_on_disk

pytestmark = pytest.mark.usefixtures("no_collector")


def layer(x, scale=1):
    return of.exp(x * scale) * x


def test_one_recomputation_for_each_pass(leaf):
    x, calls = leaf([1, 2]), []
    y = checkpoint(lambda x: calls.append(1) or layer(x), x).sum()
    for count in (2, 3):
        assert grad(y, x, retain_graph=True)[0].tolist() == grad(layer(x).sum(), x)[0].tolist()
        assert len(calls) == count


def test_closures_and_arguments_of_any_kind(leaf):
    w, x = leaf([1, 2]), leaf([0.5, 1])

    def function(pair, name, *, options):
        return {name: layer(w * pair[0], options["scale"]) * (pair[1] * options["x"])}

    def loss(call):
        return call([x, x], "y", options={"scale": 2, "x": x})["y"].sum()

    loss(lambda *args, **kwargs: checkpoint(function, *args, **kwargs)).backward()
    assert [w.grad.tolist(), x.grad.tolist()] == [g.tolist() for g in grad(loss(function), (w, x))]
    assert grad(checkpoint(lambda: w * w).sum(), w)[0].tolist() == [2, 4]


def test_nesting_and_higher_orders(leaf):
    def nested(z):
        return checkpoint(lambda u: checkpoint(layer, layer(u), 0.1) * u, z)

    assert gradcheck(nested, leaf([0.3 + 0.2j, -1j]))
    assert gradgradcheck(nested, leaf([0.3 + 0.2j, -1j]))


def test_a_function_that_differentiates_within_itself(leaf):
    def slope(x):
        return of.exp(grad(layer(x).sum(), x, create_graph=True)[0])

    x = leaf([0.1, 0.2])
    assert_allclose(grad(checkpoint(slope, x).sum(), x)[0], grad(slope(x).sum(), x)[0])


def test_outer_hooks_get_the_inputs_alone(leaf, tmp_path):
    x = leaf(np.random.default_rng(0).random((40, 60)))
    with save_on_disk(tmp_path):
        y = checkpoint(lambda v: layer(v.mean(axis=0)), x.mT[::-2]).sum()
    assert len(list(tmp_path.iterdir())) == 1
    assert_allclose(grad(y, x)[0], grad(layer(x.mT[::-2].mean(axis=0)).sum(), x)[0])
    assert not list(tmp_path.iterdir())


def test_inputs_are_freed_by_backward(leaf):
    array = np.ones(2)
    alive = weakref.ref(array)
    y = checkpoint(layer, leaf([1, 2]), of.asarray(array)).sum()
    del array
    assert alive() is not None
    y.backward()
    assert alive() is None


def test_a_written_input_is_an_error(leaf):
    h = leaf([1]) * 1
    y = checkpoint(lambda h: of.exp(h + 1), h)
    h += 1
    with pytest.raises(RuntimeError, match=r"checkpoint.*modified"):
        y.sum().backward()


def test_a_written_variable_of_the_closure_is_an_error(leaf):
    bias = leaf([1])
    y = checkpoint(lambda x: of.exp(x + bias), leaf([1]))
    bias.data += 1
    with pytest.raises(RuntimeError, match="other numbers"):
        y.sum().backward()


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (lambda x: x + 1, "0 values, not 1"),
        (lambda x: of.exp(of.exp(x)), "2 values, not 1"),
        (lambda x: of.exp(x[:1]), r"shape \(1,\)"),
        (of.sqrt, "other numbers"),
    ],
)
def test_a_different_recomputation_is_an_error(leaf, second, message):
    runs = iter([of.exp, second])
    y = checkpoint(lambda x: next(runs)(x), leaf([1, 2]))
    with pytest.raises(RuntimeError, match=f"checkpoint.*{message}"):
        y.sum().backward()


def test_checksums_can_be_turned_off(leaf):
    x, scales = leaf(1), iter([1, 0])
    y = checkpoint(lambda x: of.exp(x * next(scales)), x, determinism_check="none")
    assert grad(y, x)[0].item() == 1


def test_the_example_saves_fourfold(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # its threads crawl on a busy machine
    example = Path(__file__).resolve().parents[2] / "examples" / "memory_saving.py"
    report = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True)
    rows = {name: rest for name, *rest in map(str.split, report.stdout.splitlines()[1:])}
    for name in ("save_on_disk", "checkpoint"):
        assert float(rows[name][0]) * 4 <= float(rows["plain"][0])
        assert rows[name][-1] == "identical"
