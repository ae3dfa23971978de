"""All the C that one op needs: its functions, those that they call, and its loops."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from opforge_codegen.identifiers import Names
from opforge_codegen.ir.scalar import Function
from opforge_codegen.passes.hoisting import hoist
from opforge_codegen.passes.planning.plan import OpPlan
from opforge_codegen.targets.c import loops
from opforge_codegen.targets.c.block_folds import tree_definition
from opforge_codegen.targets.c.block_lanes import LanePrinter, runs_in_lanes
from opforge_codegen.targets.c.blocks import BlockPrinter
from opforge_codegen.targets.c.folds import FoldLoop, fold_loops
from opforge_codegen.targets.c.functions import CPrinter, c_name, definition
from opforge_codegen.targets.c.groups import group_definition
from opforge_codegen.targets.c.stages import schedule_of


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
    headers: tuple[str, ...]
    called: tuple[str, ...] = ()  # the functions that its loop nests and a fold's own loops call
    imported: tuple[str, ...] = ()  # the text of the functions whose loops other files hold

    @cached_property
    def digest(self) -> str:
        """Of all of it, whichever file a function is written to."""
        texts = [function.text for function in self.functions.values()] + list(self.imported)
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
        headers=("blocks",),
        called=tuple(called),
    )


def _elementwise(op: OpPlan) -> Unit:
    folds, names = fold_loops(op), dict(op.function_names)
    names |= {f: names[each.combine] + ending for each in folds for f, ending in each.made.items()}
    parameters = {parameter.name for parameter in op.op.scalars}
    hoisted = {kernel: parts for kernel in op.kernels if (parts := hoist(kernel, parameters))}
    halves = [half for parts in hoisted.values() for half in (parts.once, parts.each)]
    free = Names(names.values())
    names |= {half: free.fresh(half.name) for half in halves}
    sought = {kernel: loops.loop(kernel) for kernel in op.kernels if kernel not in hoisted}
    called = _stage_loops(op, [*sought, *halves])
    declared = [kernel for kernel in hoisted if called.pop(kernel, None)]  # and defined last
    names |= {part: free.fresh(part.name) for part in called if part not in names}
    printer = CPrinter(names)
    texts = {function: definition(printer, function) for function in names}
    texts |= {f: definition(each.printer(names), f) for each in folds for f in each.made}
    fold_texts, fold_table, in_folds = _fold_loops(folds, names, texts)

    # Stages often come out the same for several dtypes, and then share the first one's loop.
    first_of: dict[tuple[str, loops.Loop], Function] = {}
    stand_ins = {kernel: kernel for kernel in hoisted}
    for function, loop in sought.items():
        nameless = _nameless(texts[function], names[function])
        stand_ins[function] = first_of.setdefault((nameless, loop), function)
    compiled = called | {function: sought[function] for function in first_of.values()}
    compiled |= {half: loops.loop(half) for half in halves}

    needed = {function for function, loop in compiled.items() if loop.inlines_function}
    needed.update(in_folds)
    for function in reversed(names):  # callers first
        if function in needed:
            needed.update(function.callees)
    compiled |= {each: loops.hoisted_loop(each, parts, names) for each, parts in hoisted.items()}
    defined = {f"declare {names[k]}": f"OF_DECLARE_LOOP({c_name(names[k])})" for k in declared}
    defined |= {names[each]: _loop_text(each, loop, names) for each, loop in compiled.items()}
    exported = {kernel: op.linked[kernel] for kernel in op.kernels if kernel in op.linked}
    for kernel, symbol in exported.items():
        defined[f"export {symbol}"] = (
            f"OF_EXPORT_LOOP({c_name(names[stand_ins[kernel]])}, {symbol})"
        )
    table = {names[each]: f"loop_{c_name(names[twin])}" for each, twin in stand_ins.items()}
    table |= {f"{names[k]}_with_singles": f"{table[names[k]]}_with_singles" for k in hoisted}
    header = "hoisted" if hoisted else "stages" if called or exported else "loops"
    updates = any(loop.macro == "OF_UPDATING_LOOP" for loop in compiled.values())
    extras = {"updates": updates, "folds": bool(folds)}
    return Unit(
        functions={
            names[each]: Definition(texts[each], tuple(names[callee] for callee in each.callees))
            for each in names
            if each in needed
        },
        loops=defined | fold_texts,
        table=table | fold_table,
        uses_arrays=any(loop.is_on_arrays for loop in compiled.values()),
        headers=(header, *(name for name, is_used in extras.items() if is_used)),
        called=tuple(names[each] for each in in_folds),
        imported=tuple(texts[each] for each in names if called and each not in needed),
    )


def _fold_loops(
    folds: Sequence[FoldLoop], names: Mapping[Function, str], texts: Mapping[Function, str]
) -> tuple[dict[str, str], dict[str, str], list[Function]]:
    """Their definitions, their part of the table, and what they call. Twins share one loop."""
    first_of: dict[tuple[str, ...], FoldLoop] = {}
    table = {}
    for each in folds:
        content = [
            word if isinstance(word, str) else _nameless(texts[word], names[word])
            for word in (each.macro, each.combine, *each.arguments)
        ]
        twin = first_of.setdefault(tuple(content), each)
        for ending in (each.ending + variant for variant in each.variants):
            table[names[each.combine] + ending] = f"loop_{c_name(names[twin.combine])}{ending}"
    kept = first_of.values()
    defined = {f"{each.macro} {names[each.combine]}": each.definition(names) for each in kept}
    return defined, table, [f for each in kept for f in (each.combine, *each.functions)]


def _stage_loops(op: OpPlan, functions: Sequence[Function]) -> dict[Function, loops.Loop]:
    """Those that the functions' own loops call, each after those that it calls."""
    found: dict[Function, loops.Loop] = {}

    def visit(caller: Function) -> None:
        schedule = schedule_of(caller)
        for function in (stage.function for stage in schedule.stages) if schedule else ():
            if function in op.linked and function not in op.kernels:
                found[function] = loops.imported_loop(function, op.linked[function])
            elif function not in found:
                visit(function)
                found[function] = loops.inlining_loop(function)

    for function in functions:
        visit(function)
    return found


def _loop_text(function: Function, loop: loops.Loop, names: Mapping[Function, str]) -> str:
    text = loop.definition(names[function])
    if loop.is_staged and (schedule := schedule_of(function)):
        lanes = {
            stage.function: loops.inlining_loop(stage.function).lanes for stage in schedule.stages
        }
        text = schedule.own_loop(names[function]) or text
        return f"\n{schedule.definition(names[function], names, lanes)}\n{text}"
    return f"\n{group_definition(function, names)}\n{text}" if loop.is_on_groups else text
