"""Writing the C that a team of threads runs on one block, and the arrays that it walks.

A small array is in registers, and each thread computes all of its own copy. Any other is in
memory, where the threads share each pass, between barriers. A team may be a single thread.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product

from opforge_codegen.identifiers import Names
from opforge_codegen.ir import dtypes
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.targets.c.functions import c_type
from opforge_codegen.targets.c.nests import (
    Elements,
    Indices,
    Integer,
    count_of,
    is_unrolled,
    offset_of,
    plus,
    times,
)

_BARRIER = "if (OF_SELF_has_team) OF_BARRIER();"


def stored_type(dtype: DType) -> str:
    return "uint8_t" if dtype is dtypes.BOOL else c_type(dtype)


def zero_of(dtype: DType) -> str:
    return f"({c_type(dtype)}){{0}}"


@dataclass(frozen=True)
class Array(Elements):
    """In the team's scratch memory."""

    def _element(self, at: Indices) -> str:
        return f"{self.name}[{offset_of(at, self.extents)}]"

    def load(self, at: Indices) -> str:
        return self._element(at)

    def store(self, at: Indices, value: str) -> str:
        return f"{self._element(at)} = {value};"


class Registers(Array):
    """A computed index chooses among them, since using it would put them on the stack."""

    def load(self, at: Indices) -> str:
        if isinstance(offset := offset_of(at, self.extents), int):
            return self._element(at)
        choices = (f"{offset} == {i} ? {self.name}[{i}] : " for i in self._places[1:])
        return f"({''.join(choices)}{self.name}[0])"

    def store(self, at: Indices, value: str) -> str:
        if isinstance(offset := offset_of(at, self.extents), int):
            return super().store(at, value)
        return " ".join(f"if ({offset} == {i}) {self.name}[{i}] = {value};" for i in self._places)

    @property
    def _places(self) -> range:
        return range(int(count_of(self.extents)))


@dataclass(frozen=True)
class Operand(Array):
    """The runtime defines how it is converted, and whether storing adds to it."""

    number: int
    strides: Indices  # in bytes
    is_exact: bool = False  # so it is held in the dtype that the loop computes in

    def _address(self, at: Indices) -> Integer:
        address: Integer = self.name
        for index, stride in zip(at, self.strides, strict=True):
            address = plus(address, times(index, stride))
        return address

    def _element(self, at: Indices) -> str:
        return f"*(OF_GLOBAL {stored_type(self.dtype)} *)({self._address(at)})"

    def load(self, at: Indices) -> str:
        if self.is_exact:
            return super().load(at)
        return f"OF_SELF_load{self.number}({self._address(at)})"

    def store(self, at: Indices, value: str) -> str:
        if self.is_exact:
            return super().store(at, value)
        return f"OF_SELF_store{self.number}({self._address(at)}, {value}, summed);"


class Writer:
    def __init__(self, names: Names) -> None:
        self.names = names
        self.lines: list[str] = []
        self.shared_passes: list[Indices] = []  # the extents of each
        self._known: list[dict[Hashable, str]] = [{}]

    def line(self, *texts: str) -> None:
        self.lines += texts

    def value(self, dtype: DType, code: str, label: str = "t") -> str:
        name = self.names.fresh(label)
        self.line(f"const {c_type(dtype)} {name} = {code};")
        return name

    def once(self, key: Hashable, compute: Callable[[], str]) -> str:
        """A value that is computed once, for the rest of its C block."""
        if key not in self._known[-1]:
            self._known[-1][key] = compute()
        return self._known[-1][key]

    @contextmanager
    def block(self, heading: str) -> Iterator[None]:
        outer, self.lines = self.lines, []
        self._known.append(dict(self._known[-1]))
        yield
        self._known.pop()
        self.lines = [*outer, f"{heading} {{".lstrip(), *(f"    {x}" for x in self.lines), "}"]

    def barrier(self) -> None:
        if self.lines[-1:] != [_BARRIER]:
            self.line(_BARRIER)

    @contextmanager
    def writing(self, array: Array) -> Iterator[None]:
        """No thread may still be reading what was there, nor read the new values too early."""
        is_private = isinstance(array, Registers) or (
            isinstance(array, Operand) and not array.is_exact
        )
        if not is_private:
            self.barrier()
        yield
        if not is_private:
            self.barrier()

    def unflattened(self, flat: str, extents: Indices) -> Indices:
        """The indices of an element, from its number in C order."""
        axes = [axis for axis, extent in enumerate(extents) if extent != 1]
        found: list[Integer] = [0] * len(extents)
        for axis in reversed(axes[1:]):
            rest = self.value(dtypes.INT64, f"of_quotient({flat}, {extents[axis]})", "rest")
            found[axis] = self.value(dtypes.INT64, f"{flat} - {times(rest, extents[axis])}", "i")
            flat = rest
        if axes:
            found[axes[0]] = flat
        return tuple(found)

    def _loop(self, extents: Indices, body: Callable[[Indices], None], is_shared: bool) -> None:
        i = self.names.fresh("i")
        first, step = ("team.lane", "team.lanes") if is_shared else ("0", "1")
        with self.block(f"for (int64_t {i} = {first}; {i} < {count_of(extents)}; {i} += {step})"):
            body(self.unflattened(i, extents))

    def in_order(self, extents: Indices, body: Callable[[Indices], None]) -> None:
        if is_unrolled(extents):
            for at in product(*(range(int(extent)) for extent in extents)):
                body(at)
        else:
            self._loop(extents, body, is_shared=False)

    def each(
        self,
        target: Array,
        extents: Indices,
        body: Callable[[Indices], None],
        *,
        may_collide: bool = False,
    ) -> None:
        """A pass that writes to `target`. If its steps may collide, one thread takes them all."""
        with self.writing(target):
            if isinstance(target, Registers):
                self.in_order(extents, body)
            elif may_collide or is_unrolled(extents):
                with self.block("if (team.lane == 0)"):
                    self.in_order(extents, body)
            else:
                self.shared_passes.append(extents)
                self._loop(extents, body, is_shared=True)
