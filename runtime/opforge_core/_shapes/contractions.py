"""Einstein summation: reading its subscripts, and writing those of its adjoint."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from string import ascii_letters
from typing import NamedTuple

import numpy as np

from opforge_core._shapes.axes import Dims
from opforge_core._shapes.keys import Key

_TERM = r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*"


class Contraction(NamedTuple):
    inputs: tuple[str, ...]  # a letter for each axis, those of `...` included
    output: str
    lengths: dict[str, int]


@lru_cache(maxsize=256)
def read_subscripts(subscripts: str, shapes: tuple[Dims, ...]) -> Contraction:
    text = subscripts.replace(" ", "")
    if not re.fullmatch(f"{_TERM}(,{_TERM})*(->{_TERM})?", text):
        raise ValueError(f"the subscripts {subscripts!r} are not of the form 'ij,...jk->...ik'")
    left, arrow, output = text.partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes):
        raise ValueError(f"{subscripts!r} names {len(terms)} operand(s), but got {len(shapes)}")
    spare = "".join(letter for letter in ascii_letters if letter not in text)
    inputs, lengths, batch = [], dict[str, int](), ""
    for term, shape in zip(terms, shapes, strict=True):
        unnamed = spare[: max(0, len(shape) - len(term.replace(".", "")))][::-1] * ("." in term)
        inputs.append(term.replace("...", unnamed))
        batch = max(batch, unnamed, key=len)
        _note_lengths(inputs[-1], term, shape, lengths)
    if not arrow:
        uses = Counter(re.sub("[.,]", "", left))
        output = "..." + "".join(sorted(letter for letter in uses if uses[letter] == 1))
    output = output.replace("...", batch)
    if len(set(output)) < len(output) or not set(output) <= set(lengths):
        raise ValueError(f"each letter after -> in {subscripts!r} must be an operand's, once")
    return Contraction(tuple(inputs), output, lengths)


def _note_lengths(letters: str, term: str, shape: Dims, lengths: dict[str, int]) -> None:
    own = dict(zip(letters, shape, strict=False))
    if tuple(own.get(letter) for letter in letters) != shape:
        raise ValueError(f"the subscripts {term!r} don't fit shape {shape}")
    for letter, length in own.items():
        known = lengths.get(letter, 1)
        if 1 not in (known, length) and known != length:
            raise ValueError(f"{term!r} has length {length} where another operand has {known}")
        lengths[letter] = length if known == 1 else known


def contracted(subscripts: str, shapes: Sequence[Dims]) -> Dims:
    # Not from the cache, since a framework's symbolic lengths have no hash.
    _, output, lengths = read_subscripts.__wrapped__(subscripts, tuple(shapes))
    return tuple(lengths[letter] for letter in output)


def contraction_adjoint(
    subscripts: str, shapes: Sequence[Dims], position: int
) -> tuple[str, Key, Dims, Key | None]:
    """How one operand's gradient comes from the result's and the other operands.

    Their subscripts; an index and a shape that spread the sum over the operand's distinct letters;
    and, if it repeats a letter, the index of those elements within it.
    """
    inputs, output, lengths = read_subscripts(subscripts, tuple(shapes))
    own, others = inputs[position], (output, *inputs[:position], *inputs[position + 1 :])
    distinct = "".join(dict.fromkeys(own))
    shared = "".join(letter for letter in distinct if letter in "".join(others))
    spread = tuple(slice(None) if letter in shared else None for letter in distinct)
    shape = tuple(lengths[letter] for letter in distinct)
    key = None
    if distinct != own:
        grids = dict(zip(distinct, np.indices(shape, sparse=True), strict=True))
        key = tuple(grids[c] * (n != 1) for c, n in zip(own, shapes[position], strict=True))
    return f"{','.join(others)}->{shared}", spread, shape, key
