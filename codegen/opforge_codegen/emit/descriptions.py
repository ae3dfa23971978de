"""An op in words, for its docstring, the reference, the manifest and `opforge explain`."""

from opforge_codegen.analysis.plan import OpPlan
from opforge_codegen.model import Kind, Op, Role


def signature(op: Op) -> str:
    words = [p.name if p.required else f"{p.name}={p.default!r}" for p in op.parameters]
    return f"{op.name}({', '.join(words + ['*', 'out=None'] * op.has_out)})"


def result_dtypes(op: Op) -> dict[str, list[str]]:
    """For each dtype that the inputs may promote to, the dtypes of the results."""
    computed = {dtype: op.compute_dtype(dtype) or dtype for dtype in op.accepted_dtypes}
    return {str(d): [str(r.dtype(compute)) for r in op.results] for d, compute in computed.items()}


def dtype_summary(op: Op) -> str:
    groups: dict[tuple[str, ...], list[str]] = {}
    for given, results in result_dtypes(op).items():
        groups.setdefault(() if set(results) == {given} else tuple(results), []).append(given)
    return "; ".join(
        ", ".join(given) + (f" -> {', '.join(results)}" if results else "")
        for results, given in groups.items()
    )


def derivatives(op: Op) -> dict[str, str]:
    """For each argument that could have a gradient: its formula, or where it comes from."""
    found = {}
    for name in (p.name for p in op.tensors if p.role is not Role.MASK):
        if name in op.backward.formulas:
            found[name] = op.backward.formulas[name].value.strip()
        elif op.kind is Kind.COMPOSITE:
            found[name] = "from the ops that it calls"
        else:
            found[name] = "auto" if name in op.backward.automatic else "none"
    return found


def docstring(op: Op) -> str:
    return f"{op.doc}\n\nDtypes: {dtype_summary(op)}."


def saved_summary(plan: OpPlan) -> dict[str, str]:
    return {name: ", ".join(values) or "nothing" for name, values in plan.saved_values().items()}
