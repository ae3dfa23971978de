"""Writing the C that a team of threads runs on one block.

A small array is in registers, and each thread computes all of its own copy. Any other is in
memory, where the threads share each pass, a group at a time, between barriers. A team may be a
single thread.

Several teams may each take a part of one long block. A barrier can't join those, so each pass is a
stage with a launch of its own, which works out all the small values before it again.
"""

import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product

from opforge_codegen.identifiers import Names
from opforge_codegen.ir import dtypes
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.targets.c.functions import c_type
from opforge_codegen.targets.c.nests import Indices, Integer, count_of, is_unrolled, times
from opforge_codegen.targets.gpu.arrays import Array, Operand, Registers, last_axis

_BARRIER = "if (OF_SELF_has_team) OF_BARRIER();"
WIDTH = "OF_SELF_width"  # of a group. The runtime decides it, by the dtypes in memory.


def width_of(extents: Indices) -> Integer:
    """Of the groups of a pass."""
    axis = last_axis(extents)
    return 1 if axis is None or is_unrolled(extents[axis:]) else WIDTH


@dataclass
class Group:
    """The neighbours that a thread takes at once. Its loads come first, and its stores last."""

    at: Indices  # of the element in hand
    place: Integer = 0  # of that element, in the group
    count: Integer = 1  # which is less than the width at the end of a row
    first: str = ""  # the index of its first element
    index: str = ""  # that of the one in hand
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    loaded: dict[tuple[Array, Indices], str] = field(default_factory=dict)

    def start_in(self, array: Array, at: Indices) -> Indices | None:
        """Where the array's own group starts, if `at` steps along its last axis with this one."""
        axis = last_axis(array.extents)
        if axis is None or is_unrolled(array.extents):
            return None
        others = (*at[:axis], str(at[axis]).removesuffix(self.index))
        is_step = at[axis] == self.index or str(at[axis]).endswith(f" + {self.index}")
        if not is_step or self.index in re.findall(r"\w+", " ".join(map(str, others))):
            return None
        return (*at[:axis], f"{others[-1]}{self.first}", *at[axis + 1 :])


class Writer:
    def __init__(self, names: Names, can_split: bool) -> None:
        self.names, self.can_split = names, can_split
        self.stages = 0
        self.lines: list[str] = []
        self.shared_passes: list[Indices] = []  # the extents of each
        self.moved_in_groups: dict[Array, None] = {}
        self.weight = 0  # of all that is repeated for each element of a group
        self._group: Group | None = None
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

    def weigh(self, weight: int) -> None:
        self.weight += weight if self._group else 0

    def load(self, array: Array, at: Indices) -> str:
        """Of an element that is known to be in range."""
        if (group := self._group) and (start := group.start_in(array, at)):
            if (array, start) not in group.loaded:
                name = group.loaded[array, start] = self.names.fresh("group")
                group.before.append(self._loading(array, name, start, group.count))
            return array.value_of(f"{group.loaded[array, start]}.at[{group.place}]")
        if isinstance(array, Operand) and array.row_length and isinstance(at[-1], int):
            row, length = (*at[:-1], 0), array.row_length

            def load_row() -> str:
                self.line(self._loading(array, name := self.names.fresh("group"), row, length))
                return name

            return array.value_of(f"{self.once((array, row), load_row)}.at[{at[-1]}]")
        return array.load(at)

    def _loading(self, array: Array, name: str, start: Indices, count: Integer) -> str:
        self.moved_in_groups[array] = None
        return f"const {array.stored_group} {name} = {array.load_group(start, count)};"

    def store(self, array: Array, at: Indices, value: str) -> None:
        """In a pass that goes by groups, every element must reach this statement."""
        if not (group := self._group) or not (start := group.start_in(array, at)):
            self.line(array.store(at, value))
            return
        name, self.moved_in_groups[array] = self.names.fresh("group"), None
        group.before.append(f"{array.value_group} {name} = {{0}};")
        self.line(f"{name}.at[{group.place}] = {value};")
        group.after.append(array.store_group(start, group.count, name))

    def store_row(self, array: Operand, at: Indices, values: list[str]) -> None:
        name, self.moved_in_groups[array] = self.names.fresh("group"), None
        self.line(f"{array.value_group} {name};")
        self.line(*(f"{name}.at[{i}] = {value};" for i, value in enumerate(values)))
        self.line(array.store_group((*at, 0), len(values), name))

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

    @contextmanager
    def stage(self) -> Iterator[None]:
        if not self.can_split:
            yield
            return
        self.stages += 1
        self.line(f"if (OF_SELF_is_split && stage < {self.stages}) return;")
        with self.block(f"if (!OF_SELF_is_split || stage == {self.stages})"):
            yield
            self.line("if (OF_SELF_is_split) return;")

    def share(self, team: str = "team") -> tuple[str, str]:
        """A thread's first step of a pass, and the distance to its next."""
        if self.can_split:
            return f"part * {team}.lanes + {team}.lane", f"parts * {team}.lanes"
        return f"{team}.lane", f"{team}.lanes"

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

    def in_groups(self, extents: Indices) -> Indices:
        """How many groups there are along each axis."""
        if (axis := last_axis(extents)) is None or width_of(extents) == 1:
            return extents
        count = self.value(dtypes.INT64, f"({extents[axis]} + {WIDTH} - 1) / {WIDTH}", "groups")
        return (*extents[:axis], count, *extents[axis + 1 :])

    @contextmanager
    def group(self, which: Indices, extents: Indices) -> Iterator[Group]:
        """What is written within is repeated for each element of that group."""
        if (axis := last_axis(extents)) is None or width_of(extents) == 1:
            yield Group(which)
            return
        first = self.value(dtypes.INT64, f"{which[axis]} * {WIDTH}", "first")
        count, place, index = map(self.names.fresh, ("count", "j", "i"))
        self.line(f"const int {count} = (int)of_least({extents[axis]} - {first}, {WIDTH});")
        at, start = (*which[:axis], index, *which[axis + 1 :]), len(self.lines)
        group = self._group = Group(at, place, count, first, index)
        each = f"OF_UNROLLED for (int {place} = 0; {place} < {WIDTH}; {place}++)"
        with self.block(f"{each} if ({place} < {count})"):
            self.line(f"const int64_t {index} = {first} + {place};")
            yield group
        self._group = None
        self.lines[start:start] = group.before
        self.line(*group.after)

    def _loop(self, extents: Indices, body: Callable[[Indices], None], is_shared: bool) -> None:
        i = self.names.fresh("i")
        first, step = self.share() if is_shared else ("0", "1")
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
        is_scattered: bool = False,
    ) -> None:
        """A pass that writes to `target`. If its steps may collide, one thread takes them all.

        It goes by groups, unless the body computes where its elements are scattered.
        """

        def each_of_group(which: Indices) -> None:
            with self.group(which, extents) as group:
                body(group.at)

        with self.writing(target):
            if isinstance(target, Registers):
                self.in_order(extents, body)
            elif may_collide or is_unrolled(extents):
                with self.block("if (leads)"):
                    self.in_order(extents, body)
            elif is_scattered:
                self._loop(extents, body, is_shared=True)
            else:
                self.shared_passes.append(extents)
                with self.stage():
                    self._loop(self.in_groups(extents), each_of_group, is_shared=True)
