"""Writing nested C loops, and the arrays that they walk."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import TypeAlias

from opforge_codegen.identifiers import Names
from opforge_codegen.ir.blocks import LARGEST_UNROLLED
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.targets.c.functions import c_type

Integer: TypeAlias = int | str  # known to the generator, or a C expression
Indices: TypeAlias = tuple[Integer, ...]

_LONGEST_JOINED = 100  # characters of a loop that stands on one line


def plus(a: Integer, b: Integer) -> Integer:
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    return b if a == 0 else a if b == 0 else f"{a} + {b}"


def times(a: Integer, b: Integer) -> Integer:
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    if a == 0 or b == 0:
        return 0
    return b if a == 1 else a if b == 1 else f"{_factor(a)} * {_factor(b)}"


def _factor(value: Integer) -> str:
    return f"({value})" if " + " in str(value) else str(value)


def count_of(extents: Sequence[Integer]) -> Integer:
    total: Integer = 1
    for extent in extents:
        total = times(total, extent)
    return total


def offset_of(indices: Indices, extents: Sequence[Integer]) -> Integer:
    offset: Integer = 0
    for index, extent in zip(indices, extents, strict=True):
        offset = plus(times(offset, extent), index)
    return offset


def is_unrolled(extents: Sequence[Integer]) -> bool:
    count = count_of(extents)
    return all(isinstance(each, int) for each in extents) and int(count) <= LARGEST_UNROLLED


@dataclass(frozen=True)
class Elements:
    """An array, wherever it lies."""

    name: str
    dtype: DType
    extents: Indices

    def store(self, at: Indices, value: str, /) -> str:
        """A statement."""
        raise NotImplementedError


@dataclass(frozen=True)
class Array(Elements):
    start: Integer = 0  # of the current block, in an operand that holds them all
    is_local: bool = False  # so its elements are values, not their stored form

    @property
    def numbers_per_element(self) -> int:
        return 2 if self.dtype.category == "complex" else 1

    @property
    def address(self) -> str:
        """Of the current block."""
        return str(plus(self.name, times(self.numbers_per_element, self.start)))

    @property
    def stored_extents(self) -> Indices:
        return self.extents

    def _offset(self, indices: Indices, is_valid: str | None = None) -> Integer:
        offset = offset_of(indices, self.extents)
        return f"of_zero_unless({is_valid}, {offset})" if is_valid and offset != 0 else offset

    def pointer(self, indices: Indices) -> str:
        """To an element that is one number."""
        return str(plus(self.address, self._offset(indices)))

    def load(self, indices: Indices, is_valid: str | None = None) -> str:
        """Where a computed index isn't valid, it reads the first element."""
        offset = self._offset(indices, is_valid)
        if self.is_local:
            return f"{self.name}[{offset}]"
        return f"of_load_{self.dtype.suffix}({self.name}, {plus(self.start, offset)})"

    def store(self, indices: Indices, value: str) -> str:
        offset = self._offset(indices)
        if self.is_local:
            return f"{self.name}[{offset}] = {value};"
        return f"of_store_{self.dtype.suffix}({self.name}, {plus(self.start, offset)}, {value});"


class Number(Array):
    """An array of one element that never changes, so that a constant can hold it."""

    def load(self, indices: Indices, is_valid: str | None = None) -> str:
        return self.name


def _is_one_statement(lines: Sequence[str]) -> bool:
    """One that needs no braces around it: a call, an assignment or a loop."""
    if not lines or not lines[0].startswith(("of_store_", "tree", "OF_", "for ")):
        return False
    is_alone = all(line.startswith(" ") or line == "}" for line in lines[1:])
    return is_alone and (lines[0].startswith("for ") or lines[0].count(";") <= 1)


class Writer:
    """A function that has rare inputs gets `&slow_path`, which the innermost loop decides.

    With `shares_passes`, threads may share each loop over a block's elements.
    """

    def __init__(self, names: Names, shares_passes: bool = False) -> None:
        self.names = names
        self.shares_passes = shares_passes
        self.lines: list[str] = []
        self.uses_slow_path = False
        self.has_loops = False
        self.is_costly = False  # whether the innermost loop is
        # An input whose next row the first costly pass fetches, with its step; and its length.
        self.ahead: tuple[str, Integer] | None = None
        self._known: list[dict[str, str]] = [{}]

    def line(self, *texts: str) -> None:
        self.lines += texts

    def value(self, dtype: DType, code: str, label: str = "t") -> str:
        """A name for the code, which is computed once in a block."""
        if code.isidentifier():
            return code
        if code not in self._known[-1]:
            name = self._known[-1][code] = self.names.fresh(label)
            self.line(f"const {c_type(dtype)} {name} = {code};")
        return self._known[-1][code]

    def store(self, array: Array, at: Indices, value: str) -> None:
        """A value that the last line computed needs no name."""
        code = next((code for code, name in self._known[-1].items() if name == value), "")
        if code and self.lines and self.lines[-1].endswith(f" {value} = {code};"):
            del self.lines[-1], self._known[-1][code]
            value = code
        self.line(array.store(at, value))

    @contextmanager
    def captured(self) -> Iterator[list[str]]:
        outer, self.lines = self.lines, []
        self._known.append({})
        yield self.lines
        self._known.pop()
        self.lines = outer

    @contextmanager
    def forgetting(self) -> Iterator[None]:
        """For values that the same code won't give again."""
        with self.captured() as lines:
            yield
        self.line(*lines)

    def braced(self, heading: str, body: Sequence[str]) -> None:
        indented = [f"    {line}" for line in body]
        if not heading.startswith(("OF_", "for ")) or not _is_one_statement(body):
            self.line(f"{heading} {{".lstrip(), *indented, "}")
        elif body[0].startswith("OF_FOR") or len(heading + body[0]) <= _LONGEST_JOINED:
            self.line(f"{heading} {body[0]}", *body[1:])
        else:
            self.line(heading, *indented)

    @contextmanager
    def block(self, heading: str) -> Iterator[None]:
        with self.captured() as body:
            yield
        self.braced(heading, body)

    def vector_loop(
        self, index: str, count: Integer, body: Callable[[], None], is_repeatable: bool = True
    ) -> None:
        """Its steps are independent. If it can be run twice, rare inputs wait for that."""
        outer, self.uses_slow_path = self.uses_slow_path, False
        self.is_costly = False
        with self.captured() as lines:
            body()
        heading = f"for (ptrdiff_t {index} = 0; {index} < {count}; {index}++)"
        has_rare, self.uses_slow_path = self.uses_slow_path, outer
        careful = ["of_slow_path slow_path = {.enabled = true};", *lines]
        if has_rare and is_repeatable:
            rare = self.names.fresh("rare")
            self.line(f"uint32_t {rare} = 0;")
            noted = f"{rare} |= of_select_u32(slow_path.needed, 1, 0);"
            quick = ["of_slow_path slow_path = {.enabled = false};", *lines, noted]
            self.braced(self._vectorised(index, count, is_repeatable), quick)
            self.braced(f"if ({rare}) {heading}", careful)
        else:
            vectorised = self._vectorised(index, count, is_repeatable)
            self.braced(vectorised, careful if has_rare else lines)

    def _vectorised(self, index: str, count: Integer, is_repeatable: bool) -> str:
        if self.is_costly and self.ahead and count in ("chunk.count", self.ahead[1]):
            part = "chunk" if count == "chunk.count" else f"of_whole({count})"
            fetched, self.ahead = self.ahead[0], None
            lanes = "OF_REPEATABLE" if is_repeatable else "OF_ONLY_ONCE"
            return f"OF_FOR_AHEAD({index}, {part}, {fetched}, {lanes})"
        return f"OF_FOR({index}, {count})"

    def outer(self, extents: Indices, body: Callable[[Indices], None]) -> None:
        """For a body that has loops of its own."""
        Writer.each(self, extents, body, is_parallel=False)

    def once(self, body: Callable[[], None]) -> None:
        """For a statement on single elements, which stands in no pass."""
        self.each((), lambda _: body(), is_repeatable=False)

    def each(
        self,
        extents: Indices,
        body: Callable[[Indices], None],
        *,
        is_parallel: bool = True,
        is_repeatable: bool = True,
    ) -> None:
        """A small fixed shape is unrolled, so that the loop over the batch can be vectorised."""
        if is_unrolled(extents):
            for indices in product(*(range(int(each)) for each in extents)):
                body(indices)
            return
        self.has_loops = True
        first, rest = extents[0], extents[1:]
        index: Integer = 0 if first == 1 else self.names.fresh("i")

        def inner(start: Integer = 0) -> None:
            options = {"is_parallel": is_parallel, "is_repeatable": is_repeatable}
            Writer.each(self, rest, lambda at: body((plus(start, index), *at)), **options)

        if isinstance(index, int):
            inner()
        elif self.shares_passes:
            with self.block(f"OF_PASS({first})"):
                self.vector_loop(index, "chunk.count", lambda: inner("chunk.start"), is_repeatable)
        elif is_parallel and is_unrolled(rest):
            self.vector_loop(index, first, inner, is_repeatable)
        else:
            with self.block(f"for (ptrdiff_t {index} = 0; {index} < {first}; {index}++)"):
                inner()
