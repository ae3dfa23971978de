"""`solves`: the implicit function theorem, in terms of gradients.

The residual stays 0 as the arguments move. So a gradient may be sent into it freely, and the one
that cancels `grad` at the result leaves the arguments' own.
"""

from collections.abc import Callable

from opforge_codegen.diagnostics import SpecError
from opforge_codegen.ir import dtypes, graph
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.graph import Convert, Node
from opforge_codegen.passes.kernels import expression_for
from opforge_codegen.passes.library import Scope
from opforge_codegen.passes.lowering import rank_of


def check_residual(scope: Scope, dtype: DType) -> None:
    op, residual = scope.op, scope.residual(dtype.category)
    where, wanted = expression_for(op, "solves", dtype.category).where, op.results[0].dtype(dtype)
    if not wanted.is_inexact:
        raise SpecError(where, f"solves is for a floating result, but for {dtype} it is {wanted}")
    if scope.results[0] not in graph.walk_all(residual.results):
        raise SpecError(where, "solves must use 'result': it is an expression that is 0 there")
    builder = scope.builder(dtype)
    types = (wanted, *(parameter.dtype(dtype) for parameter in op.operands))
    for variable, given in zip(residual.arguments, types, strict=True):
        builder.parameter(variable, given.working)
    found = dtypes.CATEGORIES[rank_of(builder.lower(residual.results[0]))]
    if found != wanted.category:
        hint = "; write 'a - b' for 'a == b'" if found == "bool" else ""
        problem = (
            f"for {dtype} input solves is {found}, but must be {wanted.category} like the result"
        )
        raise SpecError(where, problem + hint)


def residual_gradient(scope: Scope, dtype: DType, to_result: Callable[[Node], Node]) -> Node:
    """The one that `to_result` turns into `-grad`."""
    where = expression_for(scope.op, "solves", dtype.category).where

    def operate(symbol: str, *operands: Node) -> Node:
        return scope.resolver.apply(symbol, *operands, where=where)

    def part(name: str, z: Node) -> Node:
        op = scope.library.namespace.for_property(name)
        assert op, "the built-in ops have both"
        return scope.resolver.call(op, where, [z], {})

    def cross(u: Node, v: Node) -> Node:
        products = (operate("*", part("real", a), part("imag", b)) for a, b in ((u, v), (v, u)))
        return operate("-", *products)

    one, i = (scope.graph.constant(where, number) for number in (1.0, 1j))
    slope, target = to_result(one), operate("-", scope.grads[0])
    if graph.is_number(slope, 0):
        raise SpecError(where, "solves has no derivative with respect to 'result'")
    if scope.op.results[0].dtype(dtype).category == "real":
        return operate("/", target, slope)
    # Two real equations, since the residual needn't be holomorphic. Scaled, they can't overflow.
    columns = [
        scope.graph.add(Convert(where, (each,), "complex")) for each in (slope, to_result(i))
    ]
    a, b, target = (operate("/", z, operate("abs", columns[0])) for z in (*columns, target))
    solution = operate("+", cross(target, b), operate("*", i, cross(a, target)))
    return operate("/", solution, cross(a, b))
