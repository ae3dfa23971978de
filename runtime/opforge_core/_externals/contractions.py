"""Einstein summation. A large one becomes sums, and a matrix product for each pair of operands."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from opforge_core import _C
from opforge_core._catalogue import builtin_op
from opforge_core._dtypes import converted, result_type
from opforge_core._externals.arrays import Array
from opforge_core._externals.matrices import matmul
from opforge_core._shapes.axes import Dims
from opforge_core._shapes.contractions import read_subscripts

Lengths = dict[str, int]

_WORTH_PLANNING = 4_000  # products; below this, NumPy's own loop is quicker
_FEW_TERMS = 8
_shape_of = attrgetter("shape")
_numpy_einsum = getattr(np.einsum, "__wrapped__", np.einsum)  # without its search for overrides


class _Plan(NamedTuple):
    text: str  # the subscripts, with a letter for each axis
    is_large: bool
    is_short: bool  # whether each result sums only a few products of at most two factors


class _Term(NamedTuple):
    array: Array
    letters: str


@lru_cache(maxsize=256)
def _planned(subscripts: str, *shapes: Dims) -> _Plan:
    inputs, output, lengths = read_subscripts(subscripts, shapes)
    terms = math.prod(length for letter, length in lengths.items() if letter not in output)
    is_large = math.prod(lengths.values()) > _WORTH_PLANNING
    return _Plan(f"{','.join(inputs)}->{output}", is_large, terms <= _FEW_TERMS and len(shapes) < 3)


def einsum(operands: Sequence[Array], subscripts: str) -> Any:
    text, is_large, is_short = _planned(subscripts, *map(_shape_of, operands))
    dtype = operands[0].dtype
    if dtype.kind not in "fc" or (is_short and not is_large and dtype.char != "e"):
        return _numpy_einsum(text, *operands)
    if is_large:
        wide = np.dtype(np.float32)
        return _by_pairs([converted(x, wide) if dtype.char == "e" else x for x in operands], text)
    # NumPy's loop adds in sequence, which single precision can't afford.
    return _numpy_einsum(text, *[x.astype(result_type(dtype, np.float64)) for x in operands])


@lru_cache(maxsize=256)
def _path(text: str, *shapes: Dims) -> list[Any]:
    """Which terms to take out of the list at each step. Their product goes at its end."""
    if len(shapes) < 3:
        return [range(len(shapes))]
    models = [np.broadcast_to(0.0, shape) for shape in shapes]
    return np.einsum_path(text, *models, optimize="greedy")[0][1:]


def _by_pairs(operands: Sequence[Array], text: str) -> Any:
    shapes = tuple(x.shape for x in operands)
    inputs, output, lengths = read_subscripts(text, shapes)
    terms = list(map(_distinct, operands, inputs))
    for step in _path(text, *shapes):
        term, *others = (terms.pop(place) for place in sorted(step, reverse=True))
        while others:
            other = others.pop()
            term = _product(other, term, output + "".join(each.letters for each in terms + others))
        terms.append(term)
    array, letters = _summed(terms[0], output)
    shape, order = [lengths[letter] for letter in output], _among(output, letters)
    if letters == order and array.shape == tuple(shape) and array.base is None:
        return array
    result = np.empty(shape, array.dtype)
    source = _arranged(_Term(array, letters), order).reshape(shape)
    _C.copy_into(_C.from_array(result, "cpu"), _C.from_array(source, "cpu"))
    return result


def _among(letters: Iterable[str], others: str) -> str:
    return "".join(letter for letter in dict.fromkeys(letters) if letter in others)


def _distinct(x: Array, letters: str) -> _Term:
    """A view with the diagonal for a repeated letter, and no axis of length 1, which broadcasts."""
    long = "".join(letter for letter, n in zip(letters, x.shape, strict=True) if n != 1)
    distinct = _among(long, long)
    view = x.squeeze()
    return _Term(view if distinct == long else np.einsum(f"{long}->{distinct}", view), distinct)


def _arranged(term: _Term, letters: str) -> Array:
    return term.array.transpose([term.letters.index(letter) for letter in letters])


def _by_op(name: str, shape: Sequence[int], *arrays: Array, **settings: Any) -> Array:
    """Our sums are pairwise along any axis, and our loops are quick on short ones."""
    result = np.empty(shape, arrays[0].dtype)
    tensors = [_C.from_array(array, "cpu") for array in arrays]
    builtin_op(name)(*tensors, **settings, out=_C.from_array(result, "cpu"))
    return result


def _summed(term: _Term, needed: str) -> _Term:
    kept = _among(term.letters, needed)
    if kept == term.letters:
        return term
    axes = tuple(axis for axis, letter in enumerate(term.letters) if letter not in kept)
    shape = [term.array.shape[term.letters.index(letter)] for letter in kept]
    return _Term(_by_op("sum", shape, term.array, axis=axes), kept)


def _fastest_letter(*terms: _Term) -> str:
    """The one along which the largest term's elements are nearest in memory."""
    array, letters = max(terms, key=lambda term: term.array.size)
    return min(zip(map(abs, array.strides), letters, strict=True))[1]


def _elementwise(left: _Term, right: _Term, kept: str, inner: str, lengths: Lengths) -> _Term:
    """For a product with nothing to sum, or with vectors that BLAS would read across memory."""
    letters = kept + inner
    factors = [
        _arranged(term, _among(letters, term.letters)).reshape(
            [lengths[letter] if letter in term.letters else 1 for letter in letters]
        )
        for term in (left, right)
    ]
    if not inner:
        return _Term(_by_op("multiply", [lengths[letter] for letter in kept], *factors), kept)
    tensors = [_C.from_array(factor, "cpu") for factor in factors]
    sums = builtin_op("_sum_of_products")(*tensors, tuple(range(len(kept), len(letters))))
    return _Term(sums.numpy(), kept)


def _product(left: _Term, right: _Term, needed: str) -> _Term:
    """Summed over all but the needed letters, and as nearly in their order as a product allows."""
    left, right = _summed(left, needed + right.letters), _summed(right, needed + left.letters)
    lengths = dict(
        zip(left.letters + right.letters, left.array.shape + right.array.shape, strict=True)
    )
    kept = _among(needed, left.letters + right.letters)
    inner = "".join(letter for letter in left.letters if letter not in kept)
    batch = _among(_among(kept, left.letters), right.letters)
    is_nested = set(left.letters) <= set(right.letters) or set(right.letters) <= set(left.letters)
    if not inner or (is_nested and _fastest_letter(left, right) in batch):
        return _elementwise(left, right, kept, inner, lengths)
    free = "".join(letter for letter in kept if letter not in batch)
    if free[:1] in right.letters:
        left, right = right, left
    rows, columns = _among(free, left.letters), _among(free, right.letters)

    def matrices(term: _Term, *sides: str) -> Array:
        shape = [math.prod(lengths[letter] for letter in each) for each in (*batch, *sides)]
        return _arranged(term, batch + "".join(sides)).reshape(shape)

    product = matmul(matrices(left, rows, inner), matrices(right, inner, columns))
    shape = tuple(lengths[letter] for letter in batch + rows + columns)
    return _Term(
        product if product.shape == shape else product.reshape(shape), batch + rows + columns
    )
