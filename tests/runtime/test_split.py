"""Cutting a tensor up: the pieces, and the one history that they share."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opforge as of
from opforge.autograd import gradcheck, gradgradcheck

VALUES = np.arange(30.0).reshape(5, 6)


@pytest.mark.peers
def test_the_pieces_are_pytorchs():
    import torch

    calls = [("split", size) for size in (1, 2, 4, 9, [6], [0, 5, 0, 1])]
    calls += [("chunk", count) for count in (1, 3, 4, 5, 9)]
    empty = [("split", 0), ("split", 2), ("split", []), ("split", [0, 0]), ("chunk", 3)]
    for values, each in ((VALUES, calls), (VALUES[:, :0], empty)):
        for name, argument in each:
            ours = getattr(of.asarray(values), name)(argument, dim=-1)
            theirs = getattr(torch.from_numpy(values), name)(argument, dim=-1)
            assert [piece.tolist() for piece in ours] == [piece.tolist() for piece in theirs]


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda x: x.split([2, 2]), ValueError, "split: the sizes add up to 4, but the axis has"),
        (lambda x: x.split([6, -1]), ValueError, "must not be negative"),
        (lambda x: x.split(0), ValueError, "pieces of size 0"),
        (lambda x: x.split(2.0), TypeError, "must be an int"),
        (lambda x: x.chunk(0), ValueError, "chunk: requires chunks >= 1"),
    ],
)
def test_bad_sizes_are_refused(call, kind, words):
    with pytest.raises(kind, match=words):
        call(of.asarray(VALUES))


def test_numpys_split_keeps_its_meaning():
    for cuts in (2, [1, 5]):
        found, expected = (np.split(x, cuts, 1) for x in (of.asarray(VALUES), VALUES))
        assert [piece.tolist() for piece in found] == [piece.tolist() for piece in expected]


@pytest.mark.parametrize("cut", [lambda x: x.split([1, 0, 3, 2], 1), lambda x: of.unstack(x, 1)])
def test_pieces_share_one_node_and_some_may_go_unused(cut):
    x = of.asarray(VALUES / 9, requires_grad=True)
    assert len({id(piece.grad_fn) for piece in cut(x)}) == 1

    def loss(x):
        pieces = cut(x)
        return (pieces[0] ** 3).sum() * (pieces[2] ** 2).sum()

    assert gradcheck(loss, (x,)) and gradgradcheck(loss, (x,))


def test_a_write_to_a_piece_reaches_the_whole_and_its_gradient():
    x = of.asarray([1.0, 2.0, 3.0], requires_grad=True)
    y = x * 1
    first, rest = y.split([1, 2])
    before = (rest * 5).sum()
    first *= 7
    (before + y.sum() + rest.sum()).backward()
    assert y.tolist() == [7, 2, 3]
    assert_array_equal(x.grad, [7, 7, 7])


def test_slices_that_overlap_or_leave_gaps_keep_their_own_histories(build_pack):
    entry = "{doc: T, kind: composite, args: x, dtypes: float64, length: 2, kernel: '%s'}"
    slices = {"overlap": "x[position:position + 3]", "gap": "x[3 * position]", "twice": "x[:]"}
    lines = "".join(f"  {name}: {entry % kernel}\n" for name, kernel in slices.items())
    pack = build_pack(f"format: 1\npack: cutters\nops:\n{lines}", no_c=True)
    for name, expected in (("overlap", [1, 2, 2, 1]), ("gap", [1, 0, 0, 1]), ("twice", [2] * 4)):
        x = of.asarray(np.ones(4), requires_grad=True)
        sum(piece.sum() for piece in getattr(pack, name)(x)).backward()
        assert x.grad.tolist() == expected
