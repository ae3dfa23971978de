"""From a spec to a plan for each op, with every mistake found on the way."""

import sys
from collections.abc import Callable
from pathlib import Path

from opforge_codegen.analysis import elementwise, folds, whole_tensor
from opforge_codegen.analysis.plan import OpPlan, PackPlan
from opforge_codegen.diagnostics import Diagnostics
from opforge_codegen.language.library import Library, Scope
from opforge_codegen.language.namespace import Namespace
from opforge_codegen.model import BUILTIN_PACK, Kind
from opforge_codegen.spec.loader import builtin_spec, load_pack

_PLANNERS: dict[Kind, Callable[[Scope], OpPlan]] = {
    Kind.ELEMENTWISE: elementwise.plan,
    Kind.REDUCTION: folds.plan,
    Kind.SCAN: folds.plan,
    Kind.VIEW: whole_tensor.plan_view,
    Kind.COMPOSITE: whole_tensor.plan_composite,
    Kind.EXTERNAL: whole_tensor.plan_external,
}

# Several passes recurse over expressions, which limits.py keeps well within this.
_RECURSION_LIMIT = 50_000


def analyse(spec: Path) -> PackPlan:
    """Raises CommandError with all the spec's mistakes, if it has any."""
    diagnostics = Diagnostics()
    pack = load_pack(spec, diagnostics)
    builtins = pack if pack.name == BUILTIN_PACK else load_pack(builtin_spec(), diagnostics)
    library = Library(Namespace(pack, builtins, diagnostics), diagnostics)
    plans = []
    previous_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(previous_limit, _RECURSION_LIMIT))
    try:
        for op in pack.ops.values():
            with diagnostics.catching(op.name):
                plans.append(_PLANNERS[op.kind](library.scope(op)))
    finally:
        sys.setrecursionlimit(previous_limit)
    diagnostics.raise_if_any()
    return PackPlan(pack, tuple(plans), library)
