"""Which scans get the loops of include/opforge/sweeps.h."""

from typing import NamedTuple

from opforge_codegen.ir.model import Kind
from opforge_codegen.ir.scalar import Function
from opforge_codegen.passes.planning.plan import OpPlan
from opforge_codegen.passes.unrolling import is_cheap
from opforge_codegen.targets.c.functions import c_name
from opforge_codegen.targets.c.loops import Loop, gives

DIRECTIONS = ("up", "down")


class Sweeps(NamedTuple):
    loop: Loop
    finish: Function | None


def sweeps_of(op: OpPlan) -> dict[Function, Sweeps]:
    """By `combine`. Only cheap stages on real numbers spend more on memory than on arithmetic."""
    forms = [stages for each in op.signatures for stages in (each.kernels, each.quick) if stages]
    found = {}
    for _, combine, finish, _ in forms if op.op.kind is Kind.SCAN else ():
        assert combine is not None
        is_real = all(d.category == "real" for f in (combine, finish or combine) for d in f.dtypes)
        has_parameters = finish and len(finish.parameters) > len(combine.results)
        if is_real and not has_parameters and is_cheap(combine) and is_cheap(finish):
            name = c_name(op.function_names[finish]) if finish else "of_same_state"
            loop = Loop("OF_SWEEPS", (gives(combine), name, gives(finish or combine)))
            found[combine] = Sweeps(loop, finish)
    return found
