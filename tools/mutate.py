"""Make one mistake in each of many entries, and count how many the generated tests catch."""

import argparse
import ast
import copy
import importlib
import itertools
import random
import re
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from opforge_codegen.build import compiler
from opforge_codegen.cores import usable_cores
from opforge_codegen.diagnostics import CommandError
from opforge_testing import Op, checks_of

ROOT = Path(__file__).resolve().parents[1]
SPECS = (ROOT / "ops.yaml", *sorted((ROOT / "examples").glob("*.yaml")))
LEAST_SHARE = 0.95

_KEYS = ("kernel", "start", "element", "combine", "finish", "solves", "backward")
_BINDINGS = ("operator", "method", "property", "namespace")  # a copy can't claim them again
# Without a reference, the tests would take a mutant's own formula for the truth.
_STAND_IN = """
import numpy
import opforge
from {pack} import tried

def reference(*arguments, **keywords):
    tensors = (x if x is None else opforge.asarray(x) for x in arguments[:{count}])
    others = (x.item() if isinstance(x, numpy.generic) else x for x in arguments[{count}:])
    found = tried(*tensors, *others, **keywords)
    return [x.numpy()[()] for x in found] if isinstance(found, tuple) else found.numpy()[()]
"""
_OPERATORS: dict[type, type] = {
    **{ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult},
    **{ast.And: ast.Or, ast.Or: ast.And, ast.BitAnd: ast.BitOr, ast.BitOr: ast.BitAnd},
}
_COMPARISONS: dict[type, type] = {
    **{ast.Lt: ast.Gt, ast.Gt: ast.Lt, ast.LtE: ast.GtE, ast.GtE: ast.LtE},
    **{ast.Eq: ast.NotEq, ast.NotEq: ast.Eq},
}


@dataclass(frozen=True)
class Mutant:
    spec: Path
    op: str
    path: tuple[str, ...]  # of keys, from the entry to the expression
    kind: str
    change: str
    text: str  # the whole expression

    def __str__(self) -> str:
        return f"{self.op}.{'.'.join(self.path)}: {self.change}"


@cache
def _loaded(spec: Path) -> dict[str, Any]:
    loaded: dict[str, Any] = yaml.load(spec.read_text(encoding="utf-8"), yaml.CSafeLoader)
    for included in (_loaded(spec.parent / name) for name in loaded.get("include", ())):
        for section in ("helpers", "ops"):
            loaded[section] = loaded.get(section, {}) | included.get(section, {})
    return loaded


def _expressions(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _expressions(inner, (*path, key))
    elif value not in ("auto", "none"):
        yield path, str(value)


def _replacements(node: ast.AST, is_complex: bool) -> Iterator[tuple[str, ast.AST]]:
    changed: Any = copy.deepcopy(node)
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            yield (
                "constant",
                ast.Constant(value + 1 if isinstance(value, int) else value * 1.01 or 1.0),
            )
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            yield "sign", operand
        case ast.Name(id="grad", ctx=ast.Load()):
            yield "sign", ast.UnaryOp(ast.USub(), node)
        case ast.BinOp(op=operator) | ast.BoolOp(op=operator) if type(operator) in _OPERATORS:
            changed.op = _OPERATORS[type(operator)]()
            yield "operator", changed
        case ast.Compare(ops=[first, *_]) if type(first) in _COMPARISONS:
            changed.ops[0] = _COMPARISONS[type(first)]()
            yield "comparison", changed
        case ast.Call(func=ast.Name(id="conj" | "conjugated"), args=[operand]) if is_complex:
            yield "conj", operand


class _Replacing(ast.NodeTransformer):
    def __init__(self, old: ast.AST, new: ast.AST) -> None:
        self._old, self._new = old, new

    def visit(self, node: ast.AST) -> Any:
        return self._new if node is self._old else self.generic_visit(node)


def _mutants_of(spec: Path, op: str) -> Iterator[Mutant]:
    entry = _loaded(spec)["ops"][op]
    for path, text in (
        each for key in _KEYS if key in entry for each in _expressions(entry[key], (key,))
    ):
        nodes = list(ast.walk(ast.parse(text)))
        # The `grad` of `grad.shape` or `grad.name` is no value by itself.
        owners = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}
        for number, node in enumerate(nodes):
            for kind, new in _replacements(node, entry.get("complex", False)):
                if id(node) not in owners or not isinstance(node, ast.Name):
                    tree = ast.parse(text)
                    mutated = _Replacing(list(ast.walk(tree))[number], new).visit(tree)
                    place = f"{getattr(node, 'lineno', 1)}:{getattr(node, 'col_offset', 0) + 1}"
                    change = f"`{ast.unparse(node)}` to `{ast.unparse(new)}` at {place}"
                    yield Mutant(spec, op, path, kind, change, ast.unparse(mutated))


def drawn(seed: int, only: Collection[str] = ()) -> Iterator[Mutant]:
    """One of each entry in turn, so that long kernels don't crowd out the rest."""
    generator = random.Random(seed)
    entries = [(s, op) for s in SPECS for op in _loaded(s)["ops"] if op in only or not only]
    pools = [list(_mutants_of(*each)) for each in entries]
    while pools := [pool for pool in pools if pool]:
        generator.shuffle(pools)
        yield from (pool.pop(generator.randrange(len(pool))) for pool in pools)


def _pack(mutant: Mutant, name: str, is_mutated: bool) -> dict[str, Any]:
    """The entry as `tried`, with the helpers and private ops that it reaches."""
    source = _loaded(mutant.spec)
    entry = copy.deepcopy(source["ops"][mutant.op])
    if is_mutated:
        holder = entry
        for key in mutant.path[:-1]:
            holder = holder[key]
        holder[mutant.path[-1]] = mutant.text
    pack: dict[str, Any] = {"format": 1, "pack": name, "helpers": {}, "ops": {"tried": entry}}
    private = {("ops", key): value for key, value in source["ops"].items() if key[0] == "_"}
    private |= {("helpers", key): value for key, value in source.get("helpers", {}).items()}
    waiting = [entry]
    while waiting:
        words = set(re.findall(r"\w+", yaml.dump(waiting.pop(), width=10**6).replace("\\n", " ")))
        for section, key in [pair for pair in private if pair[1].partition("(")[0] in words]:
            waiting.append(private.pop((section, key)))
            pack[section][key] = waiting[-1]
    for op, each in pack["ops"].items():
        pack["ops"][op] = {key: value for key, value in each.items() if key not in _BINDINGS}
    return {key: value for key, value in pack.items() if value}


def _described(pack: dict[str, Any], folder: Path) -> Op:
    """Built with the Python kernels, which need no compiler."""
    spec = folder / f"{pack['pack']}.yaml"
    spec.write_text(yaml.dump(pack, sort_keys=False), encoding="utf-8")
    compiler.build(spec, folder, no_c=True)
    importlib.invalidate_caches()
    op: Op = importlib.import_module(f"{pack['pack']}.tests.test_tried").OP
    return op


def _reference(mutant: Mutant, name: str, folder: Path) -> dict[str, str]:
    """The key to add to an entry that has no reference: the entry itself, in float64."""
    entry = _loaded(mutant.spec)["ops"][mutant.op]
    if entry.keys() & {"reference", "function"}:
        return {}
    op = _described(_pack(mutant, f"{name}_original", False), folder)
    text = _STAND_IN.format(pack=op.pack, count=len(op.tensors))
    (folder / f"{name}_reference.py").write_text(text, encoding="utf-8")
    return {"reference": f"{name}_reference.reference"}


def _fails(check: Callable[[], None]) -> bool:
    try:
        check()
    except Exception:
        return True
    return False


def killer(mutant: Mutant, name: str) -> str | None:
    """The first check that the mutant fails and its entry passes.

    `name` is for its packs, and must be new to the process. A CommandError is the generator's.
    """
    with tempfile.TemporaryDirectory() as folder:
        sys.path.insert(0, folder)
        try:
            reference = _reference(mutant, name, Path(folder))

            def checks(pack: dict[str, Any]) -> dict[str, Callable[[], None]]:
                pack["ops"]["tried"] |= reference
                return checks_of(_described(pack, Path(folder)))

            sound = cache(lambda: checks(_pack(mutant, f"{name}_sound", False)))
            try:
                mutated = checks(_pack(mutant, name, True))
            except (ValueError, IndexError):  # some ops are called to find their checks
                return "collection" if sound() else None
            # The wider dtypes come last, and show most mistakes.
            failed = (key for key in reversed(mutated) if _fails(mutated[key]))
            return next(
                (key for key in failed if key in sound() and not _fails(sound()[key])), None
            )
        finally:
            sys.path.remove(folder)


def _outcome(numbered: tuple[int, Mutant]) -> tuple[Mutant, str | None] | None:
    number, mutant = numbered
    try:
        return mutant, killer(mutant, f"mutant{number}")
    except CommandError:
        return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--op", action="append", default=[], help="only this entry; repeatable")
    options = parser.parse_args()
    if not any(drawn(options.seed, options.op)):
        parser.error("no entry with such a name has anything to change")
    outcomes: list[tuple[Mutant, str | None]] = []
    mutants = itertools.islice(drawn(options.seed, options.op), 2 * options.count)
    with ProcessPoolExecutor(usable_cores()) as pool:
        # One that the generator refuses never reaches the tests, and isn't counted.
        for mutant, check in filter(None, pool.map(_outcome, enumerate(mutants))):
            print(f"killed by {check}" if check else "SURVIVED", mutant, sep="\t", flush=True)
            outcomes.append((mutant, check))
            if len(outcomes) == options.count:
                pool.shutdown(cancel_futures=True)
                break
    for kind in sorted({mutant.kind for mutant, _ in outcomes}):
        found = [bool(check) for mutant, check in outcomes if mutant.kind == kind]
        print(f"{kind}: {sum(found)} of {len(found)}")
    killed = sum(bool(check) for _, check in outcomes)
    print(f"killed {killed} of {len(outcomes)} ({killed / len(outcomes):.1%})")
    return int(killed < LEAST_SHARE * len(outcomes))


if __name__ == "__main__":
    sys.exit(main())
