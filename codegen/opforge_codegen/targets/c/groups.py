"""A kernel with long loops, as a function on a group of elements; see include/opforge/groups.h.

The kernel is cut at its loops. Each part between them, and each step, is a function on single
elements that runs over the lanes of the group.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from opforge_codegen.identifiers import Names
from opforge_codegen.ir.dtypes import BOOL, WIDE, DType
from opforge_codegen.ir.scalar import Function, Iteration, Value, cut, dependencies, name_of
from opforge_codegen.targets.c.functions import CPrinter, c_name, c_type, definition
from opforge_codegen.targets.c.iterations import Frame, block

LANES, _TAPE_LENGTH = 32, 48  # as in groups.h and tape.h
_MOST_TAPE_BYTES = 256 << 10  # on a thread's stack

# From the code for each result at one lane, to the lines that store them.
Store = Callable[[Sequence[str]], list[str]]


def runs_in_groups(function: Function) -> bool:
    return (
        bool(_long_loops(function))
        and _fits(function)
        and _tape_bytes(function) <= _MOST_TAPE_BYTES
    )


def _fits(function: Function) -> bool:
    """Widened numbers are not vectorised in any case, nor are the loops of a branch."""
    if any(s.function.has_long_loops for s in function.steps if s.function and s.has_items):
        return False
    bodies = (body for loop in _long_loops(function) for body in loop.bodies)
    return all(step.dtype is not WIDE for step in function.steps) and all(map(_fits, bodies))


def _tape_bytes(function: Function) -> int:
    loops = _long_loops(function)
    saved = (result.dtype for loop in loops if loop.undo for result in loop.step.results)
    own = LANES * _TAPE_LENGTH * sum(max(dtype.itemsize, 4) for dtype in saved)
    return own + sum(_tape_bytes(body) for loop in loops for body in loop.bodies)


def _long_loops(function: Function) -> list[Iteration]:
    return [s.iteration for s in function.steps if s.iteration and not s.iteration.is_short]


def group_definition(kernel: Function, names: Mapping[Function, str]) -> str:
    return _GroupPrinter(kernel, names).definition()


class _Place(NamedTuple):
    """Where a value is kept."""

    read: str  # at `lane`
    is_in_array: bool = False  # one of the loop's operands, which is too slow to read at each step


def _in_group(group: str, dtype: DType) -> _Place:
    return _Place(f"of_lane_{dtype.suffix}(&{group}, lane)")


def _set(group: str, dtype: DType, code: str) -> str:
    return f"of_set_lane_{dtype.suffix}(&{group}, lane, {code});"


class _GroupPrinter:
    def __init__(self, kernel: Function, names: Mapping[Function, str]) -> None:
        self._kernel = kernel
        self._function_names = dict(names)
        self._printer = CPrinter(self._function_names)
        taken = ("operands", "start", "lane", "rare", *map(c_name, names.values()))
        self._names = Names(taken, CPrinter.reserved)
        self._parts: list[Function] = []

    def definition(self) -> str:
        kernel, name = self._kernel, c_name(self._function_names[self._kernel])
        lines, arrays = [], []
        for position, dtype in enumerate(kernel.dtypes):
            is_input = position < len(kernel.parameters)
            pointer = f"{'const ' if is_input else ''}of_stored_{dtype.suffix} *"
            arrays.append(self._names.fresh("input" if is_input else "output"))
            lines.append(f"{pointer}{arrays[-1]} = ({pointer})operands[{position}];")
        pairs = list(zip(arrays, kernel.dtypes, strict=True))
        inputs, outputs = pairs[: len(kernel.parameters)], pairs[len(kernel.parameters) :]
        given = [_Place(f"of_load_{t.suffix}({array}, start + lane)", True) for array, t in inputs]
        used = zip(inputs, kernel.parameters, strict=True)
        lines += [f"(void){array};" for (array, _), value in used if value not in kernel.steps]

        def store(results: Sequence[str]) -> list[str]:
            return [
                f"of_store_{dtype.suffix}({array}, start + lane, {code});"
                for (array, dtype), code in zip(outputs, results, strict=True)
            ]

        lines += self._run(kernel, given, store)
        rare = ", uint32_t *rare" if kernel.has_rare_inputs else ""
        heading = (
            f"OF_INLINE void of_run_group_{name}(char *const *operands, ptrdiff_t start{rare})"
        )
        own = "\n".join([heading, "{", *(f"    {line}" for line in lines), "}\n"])
        return "\n".join([*(definition(self._printer, part) for part in self._parts), own])

    def _fresh(self, wanted: str) -> str:
        return self._names.fresh(self._printer.identifier(wanted))

    def _run(self, function: Function, given: Sequence[_Place], store: Store) -> list[str]:
        if not function.has_long_loops:
            lines, results = self._call(function, [place.read for place in given])
            return block("OF_EACH_LANE", [*lines, *store(results)])
        known, lines = dict(zip(function.parameters, given, strict=True)), []
        for step in function.steps:
            if step.iteration and not step.iteration.is_short:
                lines += self._loop(function, step, step.iteration, known)
        computed, results = self._part(function, function.results, known)
        return lines + block("OF_EACH_LANE", [*computed, *store(results)])

    def _call(self, function: Function, arguments: list[str]) -> tuple[list[str], list[str]]:
        """The lines, and the names of the results."""
        results = [self._fresh("t") for _ in function.results]
        pairs = zip(function.results, results, strict=True)
        lines = [" ".join(f"{c_type(value.dtype)} {name};" for value, name in pairs)]
        lines.append(self._printer.invocation(function, arguments, results, "&slow_path"))
        if function.has_rare_inputs:
            lines.insert(0, "of_slow_path slow_path = {.enabled = false};")
            lines.append("rare[lane] |= of_select_u32(slow_path.needed, 1, 0);")
        return lines, results

    def _part(
        self, function: Function, wanted: Sequence[Value], known: Mapping[Value, _Place]
    ) -> tuple[list[str], list[str]]:
        """The lines that compute these values at one lane, and the code for each."""
        codes = {value: place.read for value, place in known.items()}
        codes |= {v: self._printer.literal(v, False) for v in wanted if v.form == "literal"}
        lines: list[str] = []
        if new := [value for value in dict.fromkeys(wanted) if value not in codes]:
            read = (each for step in dependencies(new, known=known) for each in step.operands)
            inputs = [value for value in dict.fromkeys(read) if value in known]
            name = f"of_part{len(self._parts) + 1}_{self._function_names[self._kernel]}"
            self._parts.append(part := cut(name, inputs, new, function.labels))
            self._function_names[part] = name
            lines, results = self._call(part, [codes[value] for value in inputs])
            codes |= zip(new, results, strict=True)
        return lines, [codes[value] for value in wanted]

    def _to_keep(
        self, function: Function, loop: Value, own: int, known: Mapping[Value, _Place]
    ) -> list[Value]:
        """Of what is computed before a loop, all that it or a later part reads."""
        before = set(dependencies(loop.operands, known=known))
        before |= {s for s in function.steps if s.form == "item" and s.operands[0] in before}
        later = (s for s in function.steps if s not in before and s not in known and s is not loop)
        read = [*(each for step in later for each in step.operands), *function.results]
        kept = [value for value in read if value in before and value.form != "literal"]
        kept += [v for v in loop.operands[own:] if v not in known or known[v].is_in_array]
        return list(dict.fromkeys(kept))

    def _loop(
        self, function: Function, loop: Value, iteration: Iteration, known: dict[Value, _Place]
    ) -> list[str]:
        frame = Frame.of(iteration, self._fresh("loop"), self._names)
        fields = self._printer.fields(iteration)
        starts, variables = loop.operands[: len(fields)], frame.variables(fields)
        kept = self._to_keep(function, loop, len(fields), known)
        groups = [self._fresh(name_of(value, function.labels)) for value in kept]

        members = [f"of_group_{v.dtype.suffix} {f}" for v, f in zip(starts, fields, strict=True)]
        lines = frame.declarations(members)
        lines += [f"of_group_{v.dtype.suffix} {g};" for v, g in zip(kept, groups, strict=True)]
        computed, codes = self._part(function, [*starts, *kept], known)
        types = [value.dtype for value in (*starts, *kept)]
        lines += block("OF_EACH_LANE", [*computed, *map(_set, variables + groups, types, codes)])
        known |= {v: _in_group(group, v.dtype) for v, group in zip(kept, groups, strict=True)}

        places = list(map(_in_group, variables, types))
        places += [known[value] for value in loop.operands[len(fields) :]]

        def body(of: Function, targets: Sequence[str]) -> list[str]:
            def store(results: Sequence[str]) -> list[str]:
                triples = list(zip(targets, (r.dtype for r in of.results), results, strict=True))
                if iteration.is_uniform:
                    return [_set(*each) for each in triples if each[0] != variables[0]]
                running = self._fresh("running")
                return [f"const bool {running} = {places[0].read};"] + [
                    _set(target, t, f"of_select_{t.suffix}({running}, {new}, {old})")
                    for target, t, new in triples
                    for old in [_in_group(target, t).read]
                ]

            given = [_Place(frame.steps_taken), *(places[i] for i in iteration.places(of))]
            return self._run(of, given, store)

        step = body(iteration.step, variables[: iteration.carried])
        undo = body(iteration.undo, variables[iteration.carried :]) if iteration.undo else []
        always = iteration.is_uniform and starts[0].form == "literal" and starts[0].number
        lines += frame.lines("" if always else f"of_any_lane(&{variables[0]})", step, undo)
        for item in (s for s in function.steps if s.form == "item" and s.operands[0] is loop):
            known[item] = _in_group(f"{frame.results}.{fields[int(item.number)]}", item.dtype)
        known[loop] = _in_group(variables[0], BOOL)
        return lines
