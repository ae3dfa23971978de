"""`opforge explain`: what the generator makes of one op."""

import re
from dataclasses import replace
from pathlib import Path

from opforge_codegen.diagnostics import CommandError, suggest
from opforge_codegen.ir.formula import Formula
from opforge_codegen.ir.model import Kind
from opforge_codegen.outputs import descriptions, emit_all
from opforge_codegen.outputs.rendering import fill
from opforge_codegen.passes.planning import analyse
from opforge_codegen.passes.planning.plan import OpPlan, PackPlan
from opforge_codegen.passes.verification import verify
from opforge_codegen.spec.loader import builtin_spec
from opforge_codegen.targets.listing import function_listing, kernel_listing
from opforge_codegen.targets.python.formulas import PythonFunction, print_formula


def explain(name: str, spec: Path | None, as_ir: bool = False) -> str:
    """Without a spec, looks in ./ops.yaml and then among the built-in ops."""
    specs = (
        [spec] if spec else [path for path in (Path("ops.yaml"), builtin_spec()) if path.exists()]
    )
    known = []
    for pack in (analyse(each, only=name.rpartition(".")[2]) for each in specs):
        for plan in pack.ops:
            if name in (plan.op.name, f"{pack.pack.name}.{plan.op.name}"):
                return _list_ir(plan) if as_ir else _describe(pack, plan)
        known += list(pack.pack.ops)
    where = spec or "./ops.yaml or the built-in ops"
    hint = suggest(name, known, f"name its spec, as in `opforge explain {name} my-pack.yaml`")
    raise CommandError(f"opforge: error: no op '{name}' in {where}{hint}")


def _list_ir(plan: OpPlan) -> str:
    verify(plan)
    gradients = {
        gradient.untyped.results: (gradient, signature.dtype)
        for signature in reversed(plan.signatures)
        for gradient in signature.gradients
        if gradient.untyped.results
    }
    listings = [kernel_listing(f"kernel {name}", kernel) for name, kernel in plan.variants.items()]
    for gradient, dtype in reversed(gradients.values()):
        is_derived = gradient.targets[0] in plan.op.backward.automatic
        title = f"gradient {gradient.targets[0]}" + (f" {dtype.category}" if is_derived else "")
        listings.append(kernel_listing(title, gradient.untyped))
    pieces = (piece.function for loop in plan.block_loops for piece in loop.pieces.values())
    listings += map(function_listing, (*plan.kernels, *pieces))
    if not listings:
        return f"{plan.op.name} has no IR: it calls {plan.op.function}, and has no gradient\n"
    return "\n".join("".join(f"{line}\n" for line in listing) for listing in listings)


def _readable(formula: Formula) -> PythonFunction:
    """With bare names, as in a spec."""
    function = print_formula(formula)
    lines = (re.sub(r"\b_(builtin|own|rules)\.", "", line) for line in function.lines)
    return replace(function, lines=tuple(lines))


def _describe(pack: PackPlan, plan: OpPlan) -> str:
    op = plan.op
    results = descriptions.result_dtypes(op)
    rows = [
        (dtype.name, compute.working.name, ", ".join(results[dtype.name]))
        for dtype in op.accepted_dtypes
        if (compute := op.compute_dtype(dtype))
    ]
    derived = [
        gradient.formula
        for signature in plan.signatures
        for gradient in signature.gradients
        if gradient.formula and gradient.targets[0] in op.backward.automatic
    ]
    files = [o.path for o in emit_all(pack) if Path(o.path).stem in (op.name, f"test_{op.name}")]
    return fill(
        "explain.txt.j2",
        op=op,
        signature=descriptions.signature(op),
        rows=rows,
        derivatives=descriptions.derivatives(op),
        derived=map(_readable, dict.fromkeys(derived)),
        saved=descriptions.saved_summary(plan),
        is_joint=any(signature.joint for signature in plan.signatures),
        backward_form="loop" if op.kind is Kind.ELEMENTWISE else "formula",
        obstacle=plan.fused and plan.fused.obstacle,
        files=files,
    )
