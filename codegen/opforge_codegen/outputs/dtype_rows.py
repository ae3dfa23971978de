"""Writing one row of a table for several dtypes, with words such as `same` in place of names."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from opforge_codegen.ir import dtypes
from opforge_codegen.ir.dtypes import DType

Key = TypeVar("Key", bound=Hashable)
Choices = tuple[tuple[str, ...], ...]  # for each of several types, the words that name it

GROUPS = {**dtypes.GROUPS, "complexes": dtypes.COMPLEXES}


@cache
def words_for(dtype: DType) -> dict[str, str]:
    """What a row's words mean for one of its dtypes. The pack hands these to the assembler."""
    return {
        "same": dtype.name,
        "real": dtype.real.name,
        "complex": dtype.complex.name,
        "float": (dtype.real.working if dtype.is_inexact else dtypes.FLOAT64).name,
        "*": dtype.working.suffix,
    }


@cache
def _ways_to_say(types: tuple[DType, ...], row_dtype: DType) -> Choices:
    meanings = words_for(row_dtype).items()
    return tuple((t.name, *(word for word, name in meanings if name == t.name)) for t in types)


@cache
def _in_common(first: Choices, second: Choices) -> Choices:
    pairs = zip(first, second, strict=True)
    return tuple(tuple(word for word in one if word in other) for one, other in pairs)


@cache
def dtype_list(*listed: DType) -> str:
    words = {dtype: dtype.name for dtype in dtypes.in_order(listed)}
    for name, group in GROUPS.items():
        if all(dtype in words for dtype in group):
            words |= dict.fromkeys(group, name)
    return " ".join(dict.fromkeys(words.values()))


@dataclass
class Row:
    listed: list[DType]
    choices: Choices  # that fit every listed dtype

    @property
    def words(self) -> list[str]:
        return [choice[0] for choice in self.choices]


def merged(entries: Iterable[tuple[Key, DType, Sequence[DType]]]) -> Iterator[tuple[Key, Row]]:
    """Entries share a row if they have the same key, and the same words give all their types."""
    rows: dict[Key, list[Row]] = {}
    for key, dtype, types in entries:
        own = _ways_to_say(tuple(types), dtype)
        for row in rows.setdefault(key, []):
            if all(common := _in_common(row.choices, own)):
                row.listed.append(dtype)
                row.choices = common
                break
        else:
            rows[key].append(Row([dtype], own))
    return ((key, row) for key in rows for row in rows[key])
