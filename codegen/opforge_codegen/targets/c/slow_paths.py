"""Which slow paths of include/opforge/slow_path.h the compiler can vectorise."""

from opforge_codegen.ir.scalar import Function

_STRAIGHT_LINE = frozenset(("sin", "cos", "tan", "pow"))  # on real numbers


def has_vector_slow_path(function: Function) -> bool:
    """Whether none of its rare inputs needs a loop, or the branch of a `prim.rarely`."""
    for step in function.steps:
        if step.form == "fallback":
            return False
        if step.primitive and step.has_rare_inputs:
            if step.name not in _STRAIGHT_LINE or step.dtype.category != "real":
                return False
    return all(has_vector_slow_path(each) for each in function.callees if each.has_rare_inputs)
