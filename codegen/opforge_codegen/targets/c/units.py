"""All the C that one op needs: its functions, those that they call, and its loops."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

from opforge_codegen.identifiers import Names
from opforge_codegen.ir.scalar import Function
from opforge_codegen.passes.hoisting import hoist
from opforge_codegen.passes.planning.plan import OpPlan
from opforge_codegen.passes.unrolling import unrolled_combines, unrolled_runs
from opforge_codegen.targets.c import loops
from opforge_codegen.targets.c.block_folds import tree_definition
from opforge_codegen.targets.c.block_lanes import LanePrinter, runs_in_lanes
from opforge_codegen.targets.c.blocks import BlockPrinter
from opforge_codegen.targets.c.functions import CPrinter, c_name, definition
from opforge_codegen.targets.c.groups import group_definition
from opforge_codegen.targets.c.sweeps import DIRECTIONS, sweeps_of


@dataclass(frozen=True)
class Definition:
    text: str
    callees: tuple[str, ...]


@dataclass(frozen=True)
class Unit:
    functions: Mapping[str, Definition]  # callees first
    loops: Mapping[str, str]  # their definitions, by their functions' names
    table: Mapping[str, str]  # from the name that the runtime seeks to the loop's own in C
    uses_arrays: bool
    header: str
    called: tuple[str, ...] = ()  # the functions that its loop nests and sweeps call

    @cached_property
    def digest(self) -> str:
        """Of all of it, whichever file a function is written to."""
        texts = [function.text for function in self.functions.values()]
        content = repr((texts, list(self.loops.values()), self.table))
        return hashlib.sha256(content.encode()).hexdigest()[:16]


@cache
def unit_of(op: OpPlan) -> Unit:
    return _with_core_dimensions(op) if op.block_loops else _elementwise(op)


def _nameless(text: str, name: str) -> str:
    return text.replace(f" {c_name(name)}(", " (", 1)


def _without_twins(given: Mapping[Function, str]) -> tuple[dict[Function, str], CPrinter]:
    """The loops of one op share most of their pieces. Each takes the name of its first twin."""
    names, first_of = dict(given), dict[str, str]()
    printer = CPrinter(names)
    for function, name in given.items():  # callees first
        names[function] = first_of.setdefault(_nameless(definition(printer, function), name), name)
    return names, printer


def _with_core_dimensions(op: OpPlan) -> Unit:
    names, printer = _without_twins(op.function_names)
    nests, table, trees = {}, {}, dict[Function, str]()
    for loop, name in op.loop_names.items():
        forms = {name: BlockPrinter(loop, names)}
        if runs_in_lanes(loop):
            forms[f"{name}_in_lanes"] = LanePrinter(loop, names)
        for sought, nest in forms.items():
            table[sought] = f"loop_{c_name(sought)}"
            nests[f"nest {sought}"] = nest.definition(table[sought])
            trees |= nest.trees
            if not nest.writer.has_loops:  # it is vectorised across the batch already
                break
    called = dict.fromkeys(names[each] for loop in op.block_loops for each in loop.functions)
    return Unit(
        functions={
            name: Definition(definition(printer, each), tuple(names[c] for c in each.callees))
            for each, name in names.items()
            if name == op.function_names[each]
        },
        loops={f"tree {name}": tree_definition(name, each) for each, name in trees.items()} | nests,
        table=table,
        uses_arrays=False,
        header="blocks",
        called=tuple(called),
    )


def _elementwise(op: OpPlan) -> Unit:
    unrolled, runs = unrolled_combines(op), unrolled_runs(op)
    names = op.function_names | unrolled | {run.function: name for name, run in runs.items()}
    parameters = {parameter.name for parameter in op.op.scalars}
    hoisted = {kernel: parts for kernel in op.kernels if (parts := hoist(kernel, parameters))}
    halves = [half for parts in hoisted.values() for half in (parts.once, parts.each)]
    free = Names(names.values())
    names |= {half: free.fresh(half.name) for half in halves}
    printer = CPrinter(names)
    texts = {function: definition(printer, function) for function in names}

    sought = {kernel: loops.loop(kernel) for kernel in op.kernels if kernel not in hoisted}
    sought |= {combine: loops.loop_on_eight_states(combine) for combine in unrolled}
    sought |= {run.function: loops.run_loop(run) for run in runs.values()}
    # Stages often come out the same for several dtypes, and then share the first one's loop.
    first_of: dict[tuple[str, loops.Loop], Function] = {}
    stand_ins = {kernel: kernel for kernel in hoisted}
    for function, loop in sought.items():
        nameless = _nameless(texts[function], names[function])
        stand_ins[function] = first_of.setdefault((nameless, loop), function)
    compiled = {function: sought[function] for function in first_of.values()}
    compiled |= {half: loops.loop(half) for half in halves}

    needed = {function for function, loop in compiled.items() if not loop.is_on_arrays}
    sweeps = sweeps_of(op)
    needed.update(sweeps, filter(None, (each.finish for each in sweeps.values())))
    for function in reversed(names):  # callers first
        if function in needed:
            needed.update(function.callees)
    compiled |= {each: loops.hoisted_loop(each, parts, names) for each, parts in hoisted.items()}
    defined = {names[each]: _loop_text(each, loop, names) for each, loop in compiled.items()}
    table = {names[each]: f"loop_{c_name(names[twin])}" for each, twin in stand_ins.items()}
    table |= {f"{names[k]}_with_singles": f"{table[names[k]]}_with_singles" for k in hoisted}
    for combine, each in sweeps.items():
        name = names[combine]
        defined[f"sweeps {name}"] = each.loop.definition(name)
        table |= {f"{name}_{way}": f"loop_{c_name(name)}_{way}" for way in DIRECTIONS}
    return Unit(
        functions={
            names[each]: Definition(texts[each], tuple(names[callee] for callee in each.callees))
            for each in names
            if each in needed
        },
        loops=defined,
        table=table,
        uses_arrays=any(loop.is_on_arrays for loop in compiled.values()),
        header="hoisted" if hoisted else "loops",
        called=tuple(names[f] for c, each in sweeps.items() for f in (c, each.finish) if f),
    )


def _loop_text(function: Function, loop: loops.Loop, names: Mapping[Function, str]) -> str:
    text = loop.definition(names[function])
    return f"\n{group_definition(function, names)}\n{text}" if loop.is_on_groups else text
