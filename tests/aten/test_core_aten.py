"""Every row of the Core ATen table, against PyTorch's own operator."""

import functools
import sys
from pathlib import Path

import numpy as np
import pytest

import opforge

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / "tools"), str(Path(__file__).parent)]
import core_aten  # noqa: E402

ROWS = {row.key: row for row in core_aten.rows()}
MAPPED = [key for key, row in ROWS.items() if row.expression]
UNSET = ("empty", "empty_strided")
RANDOM = ("rand", "randn", "randperm", "native_dropout")
TOLERANCE = {"rtol": 1e-11, "atol": 1e-12}


def test_the_generated_page_is_current():
    assert (ROOT / "generated/core-aten.md").read_text(encoding="utf-8") == core_aten.page()


@functools.cache
def overloads():
    import torch

    registered = (name.split("::") for name in torch._C._dispatch_get_all_op_names())
    names = {name.partition(".")[0] for space, name in registered if space == "aten"}
    packets = (getattr(torch.ops.aten, name) for name in sorted(names))
    every = (getattr(packet, each) for packet in packets for each in packet.overloads())
    return {each.__name__: each for each in every if torch.Tag.core in each.tags}


def entry_for(overload, table):
    return table.get(overload) or table[overload.partition(".")[0]]


@functools.cache
def calls():
    import aten_samples
    import torch

    torch.manual_seed(0)
    return {key: list(each) for key, each in aten_samples.samples().items()}


def leaves(value):
    is_sequence = isinstance(value, list | tuple)
    return [leaf for each in value for leaf in leaves(each)] if is_sequence else [value]


def both_forms(value, pairs, needs_gradient):
    """A copy for PyTorch and one for opforge, with the same strides. `pairs` gets the tensors."""
    import torch

    if isinstance(value, list):
        copies = [both_forms(each, pairs, needs_gradient) for each in value]
        return [theirs for theirs, _ in copies], tuple(ours for _, ours in copies)
    if isinstance(value, torch.dtype):
        return value, str(value).removeprefix("torch.")
    if not isinstance(value, torch.Tensor):
        return value, value
    pairs.append(pair := (value.clone(), opforge.asarray(value.clone().numpy())))
    for each in pair:
        each.requires_grad_(needs_gradient and (value.is_floating_point() or value.is_complex()))
    return pair


def run(op, row, args, kwargs):
    """Each side's results, and the pairs of their tensor arguments."""
    import aten_samples

    names = [each.name for each in op._schema.arguments]
    given = dict(zip(names, args, strict=False)) | kwargs
    ours = {each.name: each.default_value for each in op._schema.arguments}
    ours["eps"] = ours.get("eps") or aten_samples.EPS
    # PyTorch differentiates neither its `copy` nor a call with `out`.
    is_differentiable = not (row.name.endswith("_backward") or row.name == "copy" or "out" in given)
    pairs, theirs = [], {}
    for name, value in given.items():
        needs_gradient = is_differentiable and not name.startswith("running_")
        theirs[name], ours[name] = both_forms(value, pairs, needs_gradient)
    positional = [theirs.pop(name) for name in names[: len(args)]]
    expected, actual = leaves(op(*positional, **theirs)), leaves(row.evaluate(ours))
    if "other results" in row.note or row.name == "native_dropout":
        expected = expected[:1]
    return list(zip(expected, actual, strict=True)), pairs


def as_array(value):
    value = value.detach() if hasattr(value, "detach") else value
    return np.asarray(value.resolve_conj() if hasattr(value, "resolve_conj") else value)


def assert_same(expected, actual):
    np.testing.assert_allclose(as_array(actual), as_array(expected), **TOLERANCE, strict=True)


def assert_same_distribution(expected, actual):
    from scipy import stats

    assert stats.ks_2samp(expected.ravel(), actual.ravel()).pvalue > 1e-4
    neighbours = np.corrcoef(actual.ravel()[1:], actual.ravel()[:-1])[0, 1]
    assert abs(neighbours) < 5 / np.sqrt(actual.size)


def assert_same_gradients(results, pairs):
    import torch

    results = [pair for pair in results if getattr(pair[0], "requires_grad", False)]
    upstream = [torch.randn_like(expected) for expected, _ in results]
    if not results or not all(theirs.isfinite().all() for theirs, _ in pairs):
        return
    torch.autograd.backward([expected for expected, _ in results], upstream)
    for (_, actual), gradient in zip(results, upstream, strict=True):
        if actual.requires_grad:
            actual.backward(opforge.asarray(gradient.numpy()), retain_graph=True)
    for theirs, ours in pairs:
        found = (np.zeros_like(as_array(x)) if x.grad is None else x.grad for x in (theirs, ours))
        assert_same(*found)


def check(row):
    chosen = [name for name in overloads() if entry_for(name, ROWS).key == row.key]
    assert chosen
    for name in chosen:
        for args, kwargs in entry_for(name, calls()):
            results, pairs = run(overloads()[name], row, args, kwargs)
            for expected, actual in results:
                expected, actual = as_array(expected), as_array(actual)
                assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
                if row.name in RANDOM:
                    assert_same_distribution(expected, actual)
                elif row.name not in UNSET:
                    assert_same(expected, actual)
            for pair in pairs:  # as they were, or changed alike
                assert_same(*pair)
            if row.name not in RANDOM:
                assert_same_gradients(results, pairs)


@pytest.mark.peers
def test_the_table_has_every_overload_and_nothing_else():
    assert {entry_for(name, ROWS).key for name in overloads()} == ROWS.keys()


@pytest.mark.peers
@pytest.mark.parametrize("key", MAPPED)
def test_an_operator_agrees_with_pytorch(key):
    check(ROWS[key])


@pytest.mark.peers
@pytest.mark.parametrize(
    ("key", "expression"),
    [
        ("fmod", "remainder(self, other)"),
        ("tanh", "tanh(self).detach() + 0 * relu(self).clip(0, 1)"),
        ("argmax", "argmax(self, dim, keepdim).int()"),
        ("randn", "rand(size, dtype=dtype) * 2 - 1"),
        ("randperm", "arange(n, dtype=dtype)"),
    ],
)
def test_a_wrong_row_fails(key, expression):
    with pytest.raises(AssertionError):
        check(core_aten.Row(key, expression, ""))
