"""The C loop of a kernel with core dimensions.

It takes one block at a time, and makes a vectorised pass along the last axis for each value that
is stored, while the block is in cache. A block of a small fixed size has no passes: it is
unrolled, and the loop over the batch is vectorised instead.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from opforge_codegen.identifiers import Names
from opforge_codegen.ir import blocks, dtypes, graph
from opforge_codegen.ir.blocks import BlockLoop, Pick
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.scalar import Function, Value
from opforge_codegen.targets.c.block_folds import FoldPass
from opforge_codegen.targets.c.block_plans import has_only_plain_passes, kept_in_output
from opforge_codegen.targets.c.functions import CPrinter, c_name, c_type
from opforge_codegen.targets.c.nests import (
    Array,
    Indices,
    Integer,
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


class BlockPrinter:
    writer_type, fold_type, has_numbers = Writer, FoldPass, True

    def __init__(self, loop: BlockLoop, function_names: Mapping[Function, str]) -> None:
        self._loop = loop
        self._printer = CPrinter(function_names)
        self._function_names = function_names
        taken = [*_OWN_NAMES, *map(c_name, function_names.values())]
        self.writer = self.writer_type(Names(taken, CPrinter.reserved), self._can_share_passes())
        self.trees: dict[Function, str] = {}  # the folds that it takes in chunks
        self._tree_variables: dict[str, str] = {}
        self._before: list[str] = []  # the loop over the blocks
        self._uniforms: dict[Node, str] = {}
        self._arrays: dict[Node, Array] = {}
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

    def _fresh(self, label: str) -> str:
        return self.writer.names.fresh(self._printer.identifier(label))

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
        if self.writer.shares_passes and not is_output and dtype.category == "real":
            self.writer.ahead = self.writer.ahead or f"{name}, {step}"
        if is_output and self._loop.may_be_summed:
            self._adds[array] = f"{step} == 0"
        return array

    def _uniform(self, node: Node) -> str:
        if isinstance(node, graph.Constant):
            assert isinstance(node.value, int | float)
            dtype = dtypes.FLOAT64 if isinstance(node.value, float) else dtypes.INT64
            return self._printer.literal(Value("literal", dtype, number=node.value + 0), False)
        if node not in self._uniforms:
            is_real, number = self._loop.sizes.places[node]
            name = self._fresh(node.name if isinstance(node, graph.Setting) else "size")
            kind, table = ("double", "reals") if is_real else ("int64_t", "integers")
            self._before.append(f"OF_UNUSED const {kind} {name} = call->{table}[{number}];")
            self._uniforms[node] = name
        return self._uniforms[node]

    def _extents(self, node: Node) -> Indices:
        extents = self._loop.sizes.extents
        return tuple(
            n if isinstance(n, int) else self._uniform(extents[n]) for n in self._loop.shapes[node]
        )

    def _picked(self, picks: Sequence[Pick], at: Indices) -> Indices:
        def index(pick: Pick) -> Integer:
            start = pick.start
            first = (
                start if isinstance(start, int) else self._uniform(self._loop.sizes.offsets[start])
            )
            return first if pick.axis is None else plus(first, times(pick.step, at[pick.axis]))

        return tuple(map(index, picks))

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

    def _read(self, node: Node, at: Indices, is_valid: str | None = None) -> str:
        """One element. `at` may be for a larger shape that the node broadcasts to."""
        if node not in self._loop.shapes:
            return self._uniform(node)
        shape = self._loop.shapes[node]
        at = tuple(
            0 if n == 1 else i for n, i in zip(shape, at[len(at) - len(shape) :], strict=True)
        )
        if node in self._arrays:
            return self._arrays[node].load(at, is_valid)
        return self._compute(node, at, is_valid)

    def _compute(self, node: Node, at: Indices, is_valid: str | None = None) -> str:
        if isinstance(node, blocks.Arange):
            return f"(int64_t)({at[0]})"
        if isinstance(node, blocks.View):
            return self._read(node.operands[0], self._picked(node.picks, at), is_valid)
        if isinstance(node, blocks.Gather):
            source, *indices = node.operands
            return self._read(source, *self._checked(indices, self._extents(source), at, is_valid))
        function, leaves = self._loop.pieces[node]
        arguments = [self._read(leaf, at, is_valid) for leaf in leaves]
        return self.call(function, arguments, self._loop.labels.get(node, "t"))[0]

    def _checked(
        self, indices: Sequence[Node], extents: Indices, at: Indices, is_valid: str | None
    ) -> tuple[Indices, str]:
        """Indices that count from the start, and whether they are all in range."""
        value, found = self.writer.value, []
        tests = [is_valid] if is_valid else []
        for node, extent in zip(indices, extents, strict=True):
            given = self._read(node, at, is_valid)
            found.append(index := value(dtypes.INT64, f"of_wrapped({given}, {extent})", "index"))
            tests.append(f"of_is_within({index}, {extent})")
        is_within = value(dtypes.BOOL, " & ".join(tests) or "true", "is_within")
        return tuple(
            value(dtypes.INT64, f"of_zero_unless({is_within}, {i})", "index") for i in found
        ), is_within

    def _added(self, array: Array, at: Indices, value: str) -> str:
        (total,) = self.call(self._loop.additions[array.dtype], [array.load(at), value])
        return total

    @contextmanager
    def _writing(self, array: Array) -> Iterator[Array]:
        """Where to write all of it. A shared gradient is written apart and then added, so that
        one that isn't shared is never read."""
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

    def _fill(self, array: Array, node: Node) -> None:
        with self._writing(array) as target:
            store = self.writer.store
            self.writer.each(array.extents, lambda at: store(target, at, self._read(node, at)))

    def _store(self, node: Node, output: Array | None) -> None:
        loop = self._loop
        if node in loop.folds:
            self._fold(node, output)
            return
        label = loop.labels.get(node, "t")
        dtype, extents = loop.dtypes[node], self._extents(node)
        if self.has_numbers and node in loop.pieces and not output and count_of(extents) == 1:
            value = self.writer.value(dtype, self._read(node, (0,) * len(extents)))
            self._arrays[node] = Number(value, dtype, extents)
            return
        array = output or self.array(label, dtype, extents)
        if isinstance(node, blocks.Concat):
            with self._writing(array) as target:
                self._concatenate(target, node)
        elif isinstance(node, blocks.Accumulate):
            self._accumulate(array, node.operands)
        else:
            self._fill(array, node)
        self._arrays[node] = array

    def _concatenate(self, array: Array, node: blocks.Concat) -> None:
        start: Integer = 0
        for part in node.operands:

            def copy(at: Indices, part: Node = part, start: Integer = start) -> None:
                place = (*at[: node.axis], plus(start, at[node.axis]), *at[node.axis + 1 :])
                self.writer.store(array, place, self._read(part, at))

            self.writer.each(self._extents(part), copy)
            start = plus(start, self._extents(part)[node.axis])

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

            def add(at: Indices, term: Node = term) -> None:
                value, place, is_within = self._addend(term, array, at)
                with self.writer.block(is_within and f"if ({is_within})"):
                    self.writer.store(array, place, self._added(array, place, value))

            extents, is_place = self._extents(term.operands[0]), isinstance(term, blocks.Place)
            self.writer.each(extents, add, is_parallel=is_place, is_repeatable=False)

    def _clear(self, array: Array) -> None:
        writer, zero = self.writer, f"({c_type(array.dtype)}){{0}}"
        with writer.block(f"if (!({self._adds[array]}))" if array in self._adds else ""):
            writer.each(array.extents, lambda at: writer.line(array.store(at, zero)))

    def _addend(self, term: Node, array: Array, at: Indices) -> tuple[str, Indices, str]:
        """Its value, its place, and whether that is in range, unless it always is."""
        values, *indices = term.operands
        value = self._read(values, at)
        if isinstance(term, blocks.Place):
            return value, self._picked(term.picks, at), ""
        return value, *self._checked(indices, array.extents, at, None)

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

    def _fold(self, node: Node, output: Array | None) -> None:
        loop, tensors, scalars = self._loop, list(node.operands), []
        items: dict[int, Node] = {0: node}
        stages = loop.folds[node]
        if isinstance(node, graph.Call):
            given = dict(zip(node.op.parameters, node.operands, strict=True))
            tensors = [given[parameter] for parameter in node.op.tensors]
            scalars = [self._uniform(given[parameter]) for parameter in node.op.scalars]
            if len(node.op.results) > 1:
                items = {
                    n.index: n
                    for n in loop.shapes
                    if isinstance(n, graph.Item) and n.operands[0] is node
                }
        label, extents = loop.labels.get(node, "t"), self._extents(node)
        made = (stages.finish or stages.combine).results
        results = [output] if output else [self.array(label, v.dtype, extents) for v in made]

        def read(at: Indices) -> list[str]:
            return [self._read(tensor, at) for tensor in tensors]

        domain = self._extents(tensors[0])
        source = None if tensors[1:] else self._arrays.get(tensors[0])
        self.fold_type(self, stages, domain, read, scalars, results, source).write()
        self._arrays |= {item: results[index] for index, item in items.items()}
