"""The C loop of a kernel with core dimensions.

It takes one block at a time, and makes a vectorised pass along the last axis for each value that
is stored, while the block is in cache. A block of a small fixed size has no passes: it is
unrolled, and the loop over the batch is vectorised instead.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from opforge_codegen.identifiers import Names
from opforge_codegen.ir import blocks, graph
from opforge_codegen.ir.blocks import BlockLoop
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.scalar import Function
from opforge_codegen.targets.c.block_folds import FoldPass
from opforge_codegen.targets.c.block_plans import has_only_plain_passes, kept_in_output
from opforge_codegen.targets.c.block_stages import Fold
from opforge_codegen.targets.c.block_steps import Stepping
from opforge_codegen.targets.c.functions import CPrinter, c_name, c_type
from opforge_codegen.targets.c.nests import (
    Array,
    Indices,
    Number,
    Writer,
    count_of,
    is_unrolled,
    offset_of,
    plus,
    times,
)

_OWN_NAMES = "rows row operands call scratch failed first lanes lane chunk descent".split()
_TILE = 128  # rows, whose additions at computed indices wait for a loop of their own
_MOST_WAITING = 32  # such additions in a row, since their places and values are on the stack


class BlockPrinter(Stepping[Array]):
    writer: Writer
    writer_type, fold_type, has_numbers = Writer, FoldPass, True

    def __init__(self, loop: BlockLoop, function_names: Mapping[Function, str]) -> None:
        super().__init__(loop, CPrinter(function_names))
        self._function_names = function_names
        taken = [*_OWN_NAMES, *map(c_name, function_names.values())]
        self.writer = self.writer_type(Names(taken, CPrinter.reserved), self._can_share_passes())
        self.trees: dict[Function, str] = {}  # the folds that it takes in chunks
        self._tree_variables: dict[str, str] = {}
        self._before: list[str] = []  # the loop over the blocks
        self._uniforms: dict[Node, str] = {}
        self._scratch: list[Array] = []
        self._states: dict[tuple[int, DType, Indices], Array] = {}
        self._adds: dict[Array, str] = {}  # whether the batch shares the gradient
        self._waiting: list[str] = []  # the declarations of a tile's places and values
        self._after: list[str] = []  # what adds them, for one row

    def _can_share_passes(self) -> bool:
        return has_only_plain_passes(self._loop)

    def definition(self, name: str) -> str:
        loop, writer = self._loop, self.writer
        with writer.captured() as body:
            self._write_block()
        has_rare = writer.uses_slow_path
        is_shareable = writer.shares_passes and writer.has_loops
        call = "of_shareable(operands[0])" if is_shareable else "(of_blocks *)operands[0]"
        writer.line(f"OF_UNUSED of_blocks *const call = {call};")
        writer.shares_passes = False
        writer.line(*self._before, *self._reserve(), *["uint32_t failed = 0;"] * bool(loop.failure))
        if self._after:
            row = "OF_UNUSED const ptrdiff_t row = first + lane;"
            with writer.block(f"for (ptrdiff_t first = 0; first < rows; first += {_TILE})"):
                writer.line(f"const ptrdiff_t lanes = of_fewer(rows - first, {_TILE});")
                writer.line(*self._waiting)
                self._each_row("lane", "lanes", [row, *body], has_rare)
                writer.braced("for (ptrdiff_t lane = 0; lane < lanes; lane++)", [row, *self._after])
        else:
            self._each_row("row", "rows", body, has_rare)
        if loop.failure:
            writer.line("call->failed |= failed;")
        heading = f"static void {name}(OF_UNUSED ptrdiff_t rows, char *const *operands)"
        return "\n".join([heading, "{", *(f"    {line}" for line in writer.lines), "}\n"])

    def _each_row(self, index: str, count: str, body: Sequence[str], has_rare: bool) -> None:
        writer = self.writer
        if writer.has_loops or self._adds or self._scratch:
            careful = ["of_slow_path slow_path = {.enabled = true};"] if has_rare else []
            heading = f"for (ptrdiff_t {index} = 0; {index} < {count}; {index}++)"
            writer.braced(heading, [*careful, *body])
            return

        def repeat_body() -> None:
            writer.line(*body)
            writer.uses_slow_path = has_rare

        writer.vector_loop(index, count, repeat_body, is_repeatable=not self._loop.failure)

    def _write_block(self) -> None:
        loop = self._loop
        for number, (node, label) in enumerate(loop.inputs.items()):
            self._arrays[node] = self._operand(number, node, label, is_output=False)
        outputs = [
            (node, self._operand(len(loop.inputs) + number, node, label, is_output=True))
            for number, (node, label) in enumerate(loop.outputs)
        ]
        # A gradient that is added to can't be read back, so it serves only a value that isn't.
        read = {operand for node in loop.shapes for operand in node.operands}
        counts = [node for node, _ in outputs]
        direct = {
            node: array
            for node, array in outputs
            if not is_unrolled(array.extents) and counts.count(node) == 1
            if array not in self._adds or (node not in read and node not in loop.folds)
        }
        rooms = {kept_in_output(loop, root): array for root, array in outputs}
        for node in loop.stored:
            self._store(node, direct.get(node) or rooms.get(node))
        left = [(n, array) for n, array in outputs if n not in loop.stored or n not in direct]
        numbers = [(node, array) for node, array in left if not array.extents]
        for node, array in left:
            if array.extents:
                self._fill(array, node)

        def store_numbers() -> None:
            for node, array in numbers:
                self.writer.store(array, (), self._read(node, ()))

        if numbers:
            self.writer.each((), lambda _: store_numbers())
        if failure := loop.failure:
            self.writer.once(
                lambda: self.writer.line(
                    f"failed |= of_select_u32({self._read(failure, ())}, 1, 0);"
                )
            )

    def _declare_operand(self, number: int, node: Node, label: str, is_output: bool) -> str:
        name, suffix = self._fresh(label), self._loop.dtypes[node].suffix
        macro = "OF_FILLS" if is_output else "OF_READS"
        self._before.append(f"{macro}({suffix}, {name}, {number});")
        return name

    def _operand(self, number: int, node: Node, label: str, is_output: bool) -> Array:
        """Small blocks lie side by side. Others have a step, which is 0 if they are shared."""
        line, name = len(self._before), self._declare_operand(number, node, label, is_output)
        dtype, extents = self._loop.dtypes[node], self._extents(node)
        if blocks.fixed_size(self._loop.shapes[node]):
            return Array(name, dtype, extents, times("row", count_of(extents)))
        step = self._fresh(f"{name}_step")
        self._before[line] += f" OF_UNUSED const ptrdiff_t {step} = call->steps[{number}];"
        array = Array(name, dtype, extents, f"row * {step}")
        is_row = self.writer.shares_passes or len(extents) == 1
        if is_row and not is_output and dtype.category == "real":
            self.writer.ahead = self.writer.ahead or (f"{name}, {step}", count_of(extents))
        if is_output and self._loop.may_be_summed:
            self._adds[array] = f"{step} == 0"
        return array

    def _given(self, node: Node) -> str:
        if node not in self._uniforms:
            is_real, number = self._loop.sizes.places[node]
            name = self._fresh(node.name if isinstance(node, graph.Setting) else "size")
            kind, table = ("double", "reals") if is_real else ("int64_t", "integers")
            self._before.append(f"OF_UNUSED const {kind} {name} = call->{table}[{number}];")
            self._uniforms[node] = name
        return self._uniforms[node]

    def array(self, label: str, dtype: DType, extents: Indices) -> Array:
        name = self._fresh(label)
        if is_unrolled(extents):
            self.writer.line(f"{c_type(dtype)} {name}[{count_of(extents) or 1}] = {{0}};")
            return Array(name, dtype, extents, is_local=True)
        self._scratch.append(array := Array(name, dtype, extents))
        return array

    def states(self, parts: Sequence[DType], extents: Indices) -> list[Array]:
        """Room for a fold's work. Folds take turns with scratch memory, which keeps it in cache."""
        keys = [(number, dtype, extents) for number, dtype in enumerate(parts)]
        for key in keys:
            if key not in self._states or is_unrolled(extents):
                self._states[key] = self.array("state", key[1], extents)
        return [self._states[key] for key in keys]

    def _reserve(self) -> list[str]:
        lines, total = [], ""
        pointers = []
        for array in self._scratch:
            size = f"sizeof(of_{array.dtype.suffix})"
            for extent in (each for each in array.stored_extents if each != 1):
                size = f"of_times({size}, {extent})"
            end = self._fresh(f"{array.name}_end")
            lines.append(f"const size_t {end} = {plus(total or 0, f'of_whole_lines({size})')};")
            kind = f"of_stored_{array.dtype.suffix} *const restrict"
            pointers.append(f"{kind} {array.name} = (void *)({plus('scratch', total or 0)});")
            total = end
        if not lines:
            return []
        reserve = f"char *const scratch = call->reserve(call, {total});"
        return [*lines, reserve, "if (!scratch)", "    return;", *pointers]

    def tree(self, combine: Function) -> tuple[str, str]:
        """The name of its functions, and the variable that such folds take turns with."""
        name = self.trees.setdefault(combine, c_name(self._function_names[combine]))
        if name not in self._tree_variables:
            self._tree_variables[name] = variable = self._fresh("tree")
            self._before.append(f"tree_{name} {variable};")
        return name, self._tree_variables[name]

    def call(self, function: Function, arguments: Sequence[str], label: str = "t") -> list[str]:
        writer = self.writer
        writer.uses_slow_path |= function.has_rare_inputs
        writer.is_costly |= function.is_costly
        if len(function.results) == 1:
            code = self._printer.call_of(function, arguments, "&slow_path")
            return [writer.value(function.results[0].dtype, code, self._printer.identifier(label))]
        results = [self._fresh("t") for _ in function.results]
        pairs = zip(function.results, results, strict=True)
        writer.line(" ".join(f"{c_type(value.dtype)} {each};" for value, each in pairs))
        writer.line(self._printer.invocation(function, arguments, results, "&slow_path"))
        return results

    def _pass(self, target: Array, extents: Indices, body: Callable[[Indices], None]) -> None:
        is_in_place = any(target is array for array in self._arrays.values())
        self.writer.each(extents, body, is_repeatable=not is_in_place)

    def _load(self, array: Array, at: Indices, is_valid: str | None = None) -> str:
        return array.load(at, is_valid)

    def _put(self, array: Array, at: Indices, value: str) -> None:
        self.writer.store(array, at, value)

    @contextmanager
    def _writing(self, array: Array) -> Iterator[Array]:
        """A shared gradient is written apart and then added, so that no other is ever read."""
        if not (adds := self._adds.get(array)):
            yield array
            return
        spare = self.array(f"{array.name}_term", array.dtype, (*array.extents, f"({adds})"))
        target = Array(self._fresh(f"{array.name}_target"), array.dtype, array.extents)
        pointer = f"of_stored_{array.dtype.suffix} *const {target.name}"
        self.writer.line(f"{pointer} = {adds} ? {spare.name} : {array.address};")
        yield target

        def add(at: Indices) -> None:
            self.writer.store(array, at, self._added(array, at, target.load(at)))

        with self.writer.block(f"if ({adds})"):
            self.writer.each(array.extents, add, is_repeatable=False)

    def _store(self, node: Node, output: Array | None) -> None:
        if self.has_numbers and node in self._loop.pieces and not output:
            dtype, extents = self._loop.dtypes[node], self._extents(node)
            if count_of(extents) == 1:
                value = self.writer.value(dtype, self._read(node, (0,) * len(extents)))
                self._arrays[node] = Number(value, dtype, extents)
                return
        super()._store(node, output)

    def _accumulate(self, array: Array, terms: Sequence[Node]) -> None:
        if self._can_wait(array, terms):
            self._accumulate_later(array, terms)
            return
        if not isinstance(terms[0], blocks.Place | blocks.Scatter):
            self._fill(array, terms[0])
            terms = terms[1:]
        elif not array.is_local:
            self._clear(array)
        for term in terms:
            add = partial(self._add, array, term)
            extents = self._extents(term.operands[0])
            # Along any one axis, the elements of windows lie at different places.
            is_apart = isinstance(term, blocks.WindowScatter) and not is_unrolled(extents[-1:])
            is_apart |= isinstance(term, blocks.Place)
            self.writer.each(extents, add, is_parallel=is_apart, is_repeatable=False)

    def _clear(self, array: Array) -> None:
        writer, zero = self.writer, f"({c_type(array.dtype)}){{0}}"
        with writer.block(f"if (!({self._adds[array]}))" if array in self._adds else ""):
            writer.each(array.extents, lambda at: writer.line(array.store(at, zero)))

    def _can_wait(self, array: Array, terms: Sequence[Node]) -> bool:
        """Whether a row adds just a few numbers to a gradient, which nothing else reads."""
        if array not in self._adds or self.writer.has_loops:
            return False
        if not all(isinstance(term, blocks.Place | blocks.Scatter) for term in terms):
            return False
        sizes = [blocks.fixed_size(self._loop.shapes.get(term.operands[0], ())) for term in terms]
        return None not in sizes and len(self._waiting) + sum(filter(None, sizes)) <= _MOST_WAITING

    def _accumulate_later(self, array: Array, terms: Sequence[Node]) -> None:
        """Rows may add at one place, which would keep the rest from being vectorised."""
        writer, notes = self.writer, []
        for term in terms:

            def note(at: Indices, term: Node = term) -> None:
                value, place, is_within = self._addend(term, array, at)
                values, places = self._fresh("values"), self._fresh("places")
                self._waiting.append(
                    f"of_{array.dtype.suffix} {values}[{_TILE}]; int64_t {places}[{_TILE}];"
                )
                offset = offset_of(place, array.extents)
                writer.line(f"{values}[lane] = {value};")
                writer.line(
                    f"{places}[lane] = of_zero_unless({is_within or 'true'}, {offset} + 1);"
                )
                notes.append((f"{values}[lane]", f"{places}[lane] - 1"))

            writer.each(self._extents(term.operands[0]), note)
        flat = Array(array.name, array.dtype, (count_of(array.extents),), array.start)
        has_loops = writer.has_loops
        with writer.captured() as lines:
            self._clear(array)
            for value, place in notes:
                with writer.block(f"if ({place} >= 0)"):
                    writer.store(flat, (place,), self._added(flat, (place,), value))
        writer.has_loops = has_loops
        self._after += lines
        del self._adds[array]

    def _write_fold(self, fold: Fold, tensors: Sequence[Node], results: Sequence[Array]) -> None:
        source = None if tensors[1:] else self._arrays.get(tensors[0])
        self.fold_type(self, fold, results, source).write()

    def _repeat(self, loop: blocks.Repeat) -> None:
        self.writer.has_loops = True
        super()._repeat(loop)

    def _slot(self, array: Array, label: str, slot: str) -> Array:
        tape = self.array(label, array.dtype, ("OF_TAPE_LENGTH", *array.extents))
        return replace(tape, extents=array.extents, start=times(slot, count_of(array.extents)))
