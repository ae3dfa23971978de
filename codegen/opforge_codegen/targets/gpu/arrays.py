"""Where the arrays of one block lie on a GPU, and the C that loads and stores their elements.

A group is some neighbours along an array's last axis, which one instruction can move.
"""

from dataclasses import dataclass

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


def last_axis(extents: Indices) -> int | None:
    """Of those that aren't 1."""
    return max((axis for axis, extent in enumerate(extents) if extent != 1), default=None)


def group_type(dtype: DType) -> str:
    return f"OF_SELF_{dtype.suffix}_group"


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

    def _group_place(self, at: Indices) -> str:
        """Its address, and the bytes from one element to the next."""
        return f"(OF_GLOBAL char *)&{self._element(at)}, sizeof({stored_type(self.dtype)})"

    @property
    def stored_group(self) -> str:
        """The type of a group that was loaded."""
        return group_type(self.dtype)

    @property
    def value_group(self) -> str:
        """The type of a group that is to be stored."""
        return group_type(self.dtype)

    def value_of(self, element: str) -> str:
        """Of a loaded group's element."""
        return element

    def load_group(self, at: Indices, count: Integer) -> str:
        return f"{self.stored_group}_load({self._group_place(at)}, {count})"

    def store_group(self, at: Indices, count: Integer, group: str) -> str:
        return f"{self.value_group}_store({self._group_place(at)}, {count}, {group});"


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

    @property
    def row_length(self) -> int:
        """Of a small fixed block whose rows may be aligned, and so are its groups; or else 0."""
        length = int(self.extents[-1]) if self.extents and is_unrolled(self.extents) else 0
        return length if length % 2 == 0 else 0

    def _group_place(self, at: Indices) -> str:
        return f"{self._address(at)}, {self.strides[last_axis(self.extents) or 0]}"

    @property
    def stored_group(self) -> str:
        return super().stored_group if self.is_exact else f"OF_SELF_group{self.number}"

    @property
    def value_group(self) -> str:
        return super().value_group if self.is_exact else f"OF_SELF_values{self.number}"

    def value_of(self, element: str) -> str:
        return element if self.is_exact else f"OF_SELF_value{self.number}({element})"

    def store_group(self, at: Indices, count: Integer, group: str) -> str:
        if self.is_exact:
            return super().store_group(at, count, group)
        arguments = f"{self._group_place(at)}, {count}, {group}, summed"
        return f"OF_SELF_store_group{self.number}({arguments});"
