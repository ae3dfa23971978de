"""An op in words, for its docstring, the reference, the manifest and `opforge explain`."""

from collections.abc import Sequence
from functools import lru_cache

from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.model import NOT_IMPLEMENTED, Form, Kind, Op, Parameter, Result
from opforge_codegen.passes.planning.plan import OpPlan


def signature(op: Op) -> str:
    parameters = op.public_parameters
    words = [p.name if p.required else f"{p.name}={p.default!r}" for p in parameters]
    keywords = ["out=None"] if op.has_out else []
    return f"{op.name}({with_stars(parameters, words, keywords)})"


def with_stars(parameters: Sequence[Parameter], words: list[str], keywords: list[str]) -> str:
    """A parameter list, from a word for each parameter and those that go by keyword only."""
    pairs = zip(parameters, words, strict=True)
    positional = [f"*{word}" if p.form is Form.VARIADIC else word for p, word in pairs]
    if keywords and not any(p.form is Form.VARIADIC for p in parameters):
        positional.append("*")
    return ", ".join([*positional, *keywords])


def result_dtypes(op: Op) -> dict[str, list[str]]:
    """For each dtype that the inputs may promote to, the dtypes of the results."""
    computed = op.compute_dtypes.items()
    return {d.name: [r.dtype(compute).name for r in op.results] for d, compute in computed}


def dtype_summary(op: Op) -> str:
    return _summary(tuple(op.compute_dtypes.items()), op.results)


@lru_cache  # many ops have the same table
def _summary(computed: tuple[tuple[DType, DType], ...], rules: tuple[Result, ...]) -> str:
    groups: dict[tuple[str, ...], list[str]] = {}
    for dtype, compute in computed:
        given, results = dtype.name, [rule.dtype(compute).name for rule in rules]
        groups.setdefault(() if set(results) == {given} else tuple(results), []).append(given)
    return "; ".join(
        ", ".join(given) + (f" -> {', '.join(results)}" if results else "")
        for results, given in groups.items()
    )


def derivatives(op: Op) -> dict[str, str]:
    """For each argument that could have a gradient: its formula, or where it comes from."""
    found = {}
    is_floating = any(r.dtype(d).is_inexact for r in op.results for d in op.dtypes if d.is_inexact)
    for name in (p.name for p in op.tensors if p.carries_gradient):
        if name in op.backward.formulas:
            found[name] = op.backward.formulas[name].value.strip()
        elif name in op.backward.unimplemented:
            found[name] = NOT_IMPLEMENTED
        elif op.kind is Kind.COMPOSITE and is_floating:
            found[name] = "from the ops that it calls"
        else:
            found[name] = "auto" if name in op.backward.automatic else "none"
    return found


def docstring(op: Op) -> str:
    aliases = f" Aliases: {', '.join(found)}." if (found := alias_list(op)) else ""
    return f"{op.doc}\n\nDtypes: {dtype_summary(op)}.{aliases}"


def in_place_docstring(op: Op) -> str:
    return f"{op.name}, written into its first argument, which is returned."


def alias_list(op: Op) -> list[str]:
    keywords = [f"{alias}= for {p.name}=" for p in op.parameters for alias in p.aliases]
    return [*(alias.value for alias in op.aliases), *keywords]


def saved_summary(plan: OpPlan) -> dict[str, str]:
    def shown(value: str) -> str:
        kind, _, fold = value.rpartition(":")[0].partition(":")
        return f"a number for each block from {fold}" if kind == "saved" else value

    return {
        name: ", ".join(map(shown, values)) or "nothing"
        for name, values in plan.saved_values().items()
    }
