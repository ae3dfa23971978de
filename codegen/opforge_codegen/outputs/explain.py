"""`opforge explain`: what the generator makes of one op."""

from pathlib import Path

from opforge_codegen.diagnostics import CommandError, suggest
from opforge_codegen.outputs import descriptions, emit_all
from opforge_codegen.outputs.rendering import fill
from opforge_codegen.passes.planning import analyse
from opforge_codegen.passes.planning.plan import OpPlan, PackPlan
from opforge_codegen.spec.loader import builtin_spec


def explain(name: str, spec: Path | None) -> str:
    """Without a spec, looks in ./ops.yaml and then among the built-in ops."""
    specs = (
        [spec] if spec else [path for path in (Path("ops.yaml"), builtin_spec()) if path.exists()]
    )
    known = []
    for pack in map(analyse, specs):
        for plan in pack.ops:
            if name in (plan.op.name, f"{pack.pack.name}.{plan.op.name}"):
                return _describe(pack, plan)
        known += list(pack.pack.ops)
    where = spec or "./ops.yaml or the built-in ops"
    hint = suggest(name, known, f"name its spec, as in `opforge explain {name} my-pack.yaml`")
    raise CommandError(f"opforge: error: no op '{name}' in {where}{hint}")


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
        derived=dict.fromkeys(derived),
        saved=descriptions.saved_summary(plan),
        is_joint=any(signature.joint for signature in plan.signatures),
        files=files,
    )
