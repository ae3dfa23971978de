"""A kernel with branches, as loops that take turns on a block; see include/opforge/stages.h.

Each branch's function has a loop of its own, and so has each part of the kernel between them.
A kernel with shortcuts has a loop for each, and picks one for each block.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from opforge_codegen.identifiers import Names
from opforge_codegen.ir.dtypes import BOOL, WIDE, DType
from opforge_codegen.ir.scalar import (
    Function,
    Value,
    constant_steps,
    cut,
    dependencies,
    name_of,
    producer,
)
from opforge_codegen.passes.hoisting import MOST_OPERANDS
from opforge_codegen.passes.outlining import mask_type
from opforge_codegen.passes.rare_branches import with_packed_rare_branches
from opforge_codegen.passes.shortcuts import CoherentFunction
from opforge_codegen.targets.c.functions import CPrinter, c_name

_BLOCK = 256  # as in stages.h
_MOST_STACK_BYTES = 384 << 10
_STAGES = "void of_stages"


@dataclass(frozen=True)
class Buffer:
    """A block of one value."""

    name: str
    dtype: DType


@dataclass(frozen=True)
class Stage:
    function: Function
    buffers: tuple[Buffer, ...]  # its inputs, then its outputs
    condition: Buffer | None = None


@dataclass(frozen=True)
class Schedule:
    operands: tuple[Buffer, ...]
    stages: tuple[Stage, ...]

    @cached_property
    def homes(self) -> dict[Buffer, Buffer]:
        """Whose memory each temporary uses: its own, or that of one that is no longer read.
        Only those of one dtype share, as C's aliasing rules ask."""
        last = {
            b: i for i, stage in enumerate(self.stages) for b in (*stage.buffers, stage.condition)
        }
        homes: dict[Buffer, Buffer] = {}
        busy_until: dict[Buffer, int] = {}
        for index, stage in enumerate(self.stages):
            for buffer in stage.buffers:
                if buffer not in homes and buffer not in self.operands:
                    free = (home for home, end in busy_until.items() if end < index)
                    homes[buffer] = next((h for h in free if h.dtype is buffer.dtype), buffer)
                    busy_until[homes[buffer]] = last[buffer]
        return homes

    @property
    def stack_bytes(self) -> int:
        def of_stage(stage: Stage) -> int:
            inner = schedule_of(stage.function)
            packed = _bytes(stage.buffers) if stage.condition else 0
            return packed + (inner.stack_bytes if inner else 0)

        return _bytes(set(self.homes.values())) + max(map(of_stage, self.stages))

    def definition(
        self, name: str, names: Mapping[Function, str], padding: Mapping[Function, int]
    ) -> str:
        """`padding` is the multiple of elements that a function's loop is quickest on."""
        lines = [f"char *const {b.name} = operands[{i}];" for i, b in enumerate(self.operands)]
        used = {buffer for stage in self.stages for buffer in (*stage.buffers, stage.condition)}
        lines += [f"(void){buffer.name};" for buffer in self.operands if buffer not in used]
        lines += [
            f"OF_BUFFER({b.name}, {b.dtype.suffix})"
            if b == home
            else f"char *const {b.name} = {home.name};"
            for b, home in self.homes.items()
        ]
        for stage in self.stages:
            function = stage.function
            callee, arrays = c_name(names[function]), ", ".join(b.name for b in stage.buffers)
            if stage.condition is None:
                lines.append(f"OF_STAGE({callee}, {arrays})")
                continue
            # Elements that don't take it could keep a loop running, or call for the slow path.
            is_harmless = not (function.has_long_loops or function.has_rare_inputs)
            test = f"{stage.condition.name}, {stage.condition.dtype.suffix}"
            types = f"({', '.join(dtype.suffix for dtype in function.dtypes)})"
            facts = f"{len(function.parameters)}, {padding[function]}, {str(is_harmless).lower()}"
            lines.append(f"OF_BRANCH({test}, {callee}, {types}, {facts}, {arrays})")
        return _on_operands(_STAGES, name, lines)

    def own_loop(self, name: str) -> str | None:
        """What stands for OF_STAGED_LOOP, if anything."""
        return None


@dataclass(frozen=True)
class _Choice(Schedule):
    """One loop computes the whole block: a shortcut if the block allows it, or the kernel in full.

    The stages are the chooser, the first test, the kernel in full, and then the shortcuts.
    """

    @classmethod
    def of(cls, function: CoherentFunction) -> "_Choice":
        values = enumerate((*function.parameters, *function.results))
        operands = tuple(Buffer(f"operands[{i}]", value.dtype) for i, value in values)
        inputs = dict(zip(function.parameters, operands, strict=False))
        places = Buffer("(char *)places", function.chooser.results[0].dtype)
        tests = [
            Stage(test, (*map(inputs.__getitem__, test.parameters), places))
            for test in (function.chooser, function.first_test)
        ]
        forms = [Stage(form, operands) for form in (function.in_full, *function.shortcuts)]
        return cls(operands, (*tests, *forms))

    def definition(
        self, name: str, names: Mapping[Function, str], padding: Mapping[Function, int]
    ) -> str:
        chooser, first_test, in_full, *shortcuts = (
            f"loop_{c_name(names[stage.function])}" for stage in self.stages
        )
        choosing, testing = (", ".join(b.name for b in stage.buffers) for stage in self.stages[:2])
        varies = " || ".join(
            f"__builtin_memcmp({b.name}, {b.name} + {size}, (size_t)(n - 1) * {size})"
            for b in self.stages[0].buffers[:-1]
            for size in [f"sizeof(of_{b.dtype.suffix})"]
        )
        once = [
            f"static const of_loop shortcuts[] = {{{', '.join(shortcuts)}}};",
            "int32_t places[1];",
            f"if (!n || {varies})",
            "    return false;",
            f"{chooser}(1, (char *const[]){{{choosing}}});",
            "shortcuts[places[0]](n, operands);",
            "return true;",
        ]
        block = [
            "_Alignas(64) int32_t places[OF_STAGE_BLOCK], differs = 0;",
            f"if (of_chosen_once_{c_name(name)}(n, operands))",
            "    return;",
            # Mixed data usually shows in the first elements.
            "for (ptrdiff_t tested = 0; tested < n && !differs;) {",
            "    tested = tested || n < 16 ? n : 16;",
            f"    {first_test}(tested, (char *const[]){{{testing}}});",
            "    for (ptrdiff_t i = 0; i < tested; i++)",
            "        differs |= places[i];",
            "}",
            f"(differs ? {in_full} : {shortcuts[0]})(n, operands);",
        ]
        functions = (
            _on_operands("bool of_chosen_once", name, once),
            _on_operands(_STAGES, name, block),
        )
        return "\n".join(functions)

    def own_loop(self, name: str) -> str | None:
        own = c_name(name)
        sizes = ", ".join(f"sizeof(of_{each.dtype.suffix})" for each in self.operands)
        lines = [
            f"static const uint8_t itemsizes[] = {{{sizes}}};",
            f"if (!of_chosen_once_{own}(n, operands))",
            f"    of_run_stages(of_stages_{own}, n, operands, sizeof itemsizes, itemsizes);",
        ]
        return _on_operands("void loop", name, lines)


def _on_operands(prefix: str, name: str, lines: Sequence[str]) -> str:
    heading = f"static {prefix}_{c_name(name)}(ptrdiff_t n, char *const *operands)"
    return "\n".join([heading, "{", *(f"    {line}" for line in lines), "}"])


def _bytes(buffers: Iterable[Buffer]) -> int:
    return _BLOCK * sum(each.dtype.itemsize << each.dtype.is_extended for each in buffers)


@lru_cache(maxsize=4096)
def schedule_of(function: Function) -> Schedule | None:
    """None if it has neither branches nor shortcuts, or if their values wouldn't fit."""
    if isinstance(function, CoherentFunction):
        schedule: Schedule = _Choice.of(function)
    elif (packed := with_packed_rare_branches(function)).has_branches:
        schedule = _Scheduler(packed).schedule()
    else:
        return None
    for stage in schedule.stages:
        if len(stage.buffers) > MOST_OPERANDS or any(b.dtype is WIDE for b in stage.buffers):
            return None
    return schedule if schedule.stack_bytes <= _MOST_STACK_BYTES else None


def _arguments(branch: Value) -> Sequence[Value]:
    assert branch.function
    return branch.operands[1 + len(branch.function.results) :]


def _is_certain(branch: Value) -> bool:
    return branch.operands[0].form == "literal" and bool(branch.operands[0].number)


class _Scheduler:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._mask = mask_type(function)
        self._constants = constant_steps(function.steps)
        self._names = Names(("n", "operands"), CPrinter.reserved)
        self._known = {value: self._buffer(value, value.dtype) for value in function.parameters}
        self._done: set[Value] = set()
        self._stages: list[Stage] = []

    def schedule(self) -> Schedule:
        function = self._function
        waiting = [step for step in function.steps if step.form == "branch"]
        while waiting:
            blocked = set(waiting)
            for step in function.steps:
                if not blocked.isdisjoint(step.operands):
                    blocked.add(step)
            ready = [step for step in waiting if blocked.isdisjoint(step.operands)]
            self._run(ready)
            waiting = [step for step in waiting if step not in ready]
        results = [Buffer(self._names.fresh("result"), value.dtype) for value in function.results]
        self._part(list(zip(function.results, results, strict=True)))
        given = [self._known[value] for value in function.parameters]
        return Schedule((*given, *results), tuple(self._stages))

    def _buffer(self, value: Value, dtype: DType) -> Buffer:
        name = CPrinter({}).identifier(name_of(value, self._function.labels))
        return Buffer(self._names.fresh(c_name(name)), dtype)  # which can't hide a stage's loop

    def _carrier(self, value: Value) -> DType:
        return self._mask if value.dtype is BOOL else value.dtype

    def _run(self, branches: list[Value]) -> None:
        """With the part of the kernel that gives their operands."""
        conditions = {b: (b.operands[0], self._mask) for b in branches if not _is_certain(b)}
        arguments = [(value, value.dtype) for each in branches for value in _arguments(each)]
        buffers = {(value, buffer.dtype): buffer for value, buffer in self._known.items()}
        wanted = [
            key for key in dict.fromkeys([*conditions.values(), *arguments]) if key not in buffers
        ]
        computed = self._computed([value for value, _ in wanted])
        self._done |= computed | set(branches)
        later = (step for step in self._function.steps if step not in self._done)
        read = [*(value for step in later for value in step.operands), *self._function.results]
        kept = [value for value in dict.fromkeys(read) if value in computed and not value.has_items]
        keys = dict.fromkeys([*wanted, *((value, self._carrier(value)) for value in kept)])
        buffers |= {key: self._buffer(*key) for key in keys}
        if keys:
            self._part([(key[0], buffers[key]) for key in keys])
        self._known |= {value: buffers[value, self._carrier(value)] for value in kept}

        for each in branches:
            assert each.function
            items = [s for s in self._function.steps if s.form == "item" and s.operands[0] is each]
            named = {int(item.number): item for item in items}
            results = [
                self._buffer(named.get(number, each), value.dtype)
                for number, value in enumerate(each.function.results, 1)
            ]
            self._known |= {item: results[int(item.number) - 1] for item in items}
            self._done.update(items)
            given = [buffers[value, value.dtype] for value in _arguments(each)]
            condition = buffers[conditions[each]] if each in conditions else None
            self._stages.append(Stage(each.function, (*given, *results), condition))

    def _computed(self, values: Sequence[Value]) -> set[Value]:
        """The steps that they take, and all the items of those that are loops."""
        found = set(dependencies(values, known=self._known)) - self._constants
        return {step for step in self._function.steps if producer(step) in found}

    def _part(self, outputs: Sequence[tuple[Value, Buffer]]) -> None:
        values, known = [value for value, _ in outputs], self._known
        read = [*values, *(o for s in dependencies(values, known=known) for o in s.operands)]
        inputs = [value for value in dict.fromkeys(read) if value in known]
        stem, _, suffix = self._function.name.rpartition("_")
        buffers = (*(known[value] for value in inputs), *(buffer for _, buffer in outputs))
        name = f"{stem}_part{len(self._stages) + 1}_{suffix}"
        part = cut(name, inputs, values, self._function.labels, [each.dtype for each in buffers])
        self._stages.append(Stage(part, buffers))
