"""The `auto` gradients of a reduction or scan, and the private ops that give them its states."""

from collections.abc import Callable, Collection, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.graph import Node, is_number
from opforge_codegen.ir.kernel import FoldKernel
from opforge_codegen.ir.model import (
    MAIN_NAMESPACE,
    Backward,
    Form,
    Kind,
    Op,
    Parameter,
    Result,
    Role,
)
from opforge_codegen.ir.scalar import Function, Value
from opforge_codegen.passes.fold_adjoints.gradients import FoldAdjoint
from opforge_codegen.passes.library import Scope
from opforge_codegen.passes.planning.plan import Gradient, OpPlan, Signature
from opforge_codegen.passes.planning.whole_tensor import gradient_of
from opforge_codegen.spec.parameters import supplied_by


class TypedFold(NamedTuple):
    """A fold's own stages at one working dtype."""

    functions: tuple[Function | None, ...]
    types: Mapping[Node, DType]  # of the stages' inputs and of the results' nodes


class AutomaticGradients:
    def __init__(self, scope: Scope, typed: Callable[[DType], TypedFold]) -> None:
        self._scope = scope
        self._typed = typed
        self._dtypes: dict[str, list[DType]] = {}  # the working ones, by category
        for dtype in dict.fromkeys(d.working for d in scope.op.dtypes if d.is_inexact):
            self._dtypes.setdefault(dtype.category, []).append(dtype)
        self._states_ops: dict[tuple[str, Kind], Op] = {}
        self._made: dict[tuple[Scope, tuple[str, ...], Node], Gradient] = {}
        self._adjoint = cache(self._own_adjoint)
        self._own = cache(self._own_gradients)

    def added_to(self, signature: Signature) -> Signature:
        dtype = signature.dtype
        single, joint = self._own(dtype.category, True)
        if dtype is not dtype.working:
            single, joint = self._own(dtype.category, False)
        return replace(signature, gradients=(*signature.gradients, *single), joint=joint)

    def states_plans(self) -> Iterator[OpPlan]:
        """Of the ops that the gradients call. Those have gradients too."""
        done: set[Op] = set()
        while waiting := [
            (category, op)
            for (category, _), op in self._states_ops.items()
            if op not in done
            and any(g.formula and op in g.formula.callees for g in self._made.values())
        ]:
            for category, op in waiting:
                done.add(op)
                yield self._states_plan(category, op)

    def _own_adjoint(self, category: str) -> FoldAdjoint:
        scope = self._scope
        return self._adjoint_of(
            scope, scope.fold_kernel(category), category, range(len(scope.grads))
        )

    def _adjoint_of(
        self, scope: Scope, kernel: FoldKernel, category: str, outputs: Collection[int]
    ) -> FoldAdjoint:
        dtype = self._dtypes[category][0]
        states_op = partial(self._states_op, category)
        return FoldAdjoint(scope, dtype, kernel, self._typed(dtype).types, states_op, outputs)

    def _own_gradients(
        self, category: str, is_unrounded: bool
    ) -> tuple[tuple[Gradient, ...], Gradient | None]:
        """A result spares recomputing its node, unless it was rounded or converted."""
        scope, dtypes = self._scope, self._dtypes[category]
        nodes = scope.fold_kernel(category).results
        known: dict[Node, Node] = {
            node: variable
            for node, variable, result in zip(nodes, scope.results, scope.op.results, strict=True)
            if is_unrounded and all(self._keeps(node, result, dtype) for dtype in dtypes)
        }
        suffix = category if is_unrounded else "half"
        return self._gradients(scope, self._adjoint(category).gradients(known), suffix)

    def _keeps(self, node: Node, result: Result, dtype: DType) -> bool:
        own, stored = self._typed(dtype).types.get(node), result.dtype(dtype)
        return own is stored or bool(own and own.rank == stored.rank and stored.real is dtype.real)

    def _gradients(
        self, scope: Scope, formulas: dict[str, Node], suffix: str
    ) -> tuple[tuple[Gradient, ...], Gradient | None]:
        def made(stem: str, targets: tuple[str, ...]) -> Gradient:
            key = scope, targets, scope.bundle([formulas[name] for name in targets])
            if key not in self._made:
                self._made[key] = gradient_of(scope, f"{suffix}_{stem}", targets, key[2])
            return self._made[key]

        shared = tuple(name for name, root in formulas.items() if not is_number(root, 0))
        single = tuple(made(f"grad_{name}", (name,)) for name in formulas)
        return single, made("grads", shared) if len(shared) > 1 else None

    def _states_op(self, category: str, kind: Kind) -> Op:
        if (category, kind) in self._states_ops:
            return self._states_ops[category, kind]
        scope, op, dtypes = self._scope, self._scope.op, self._dtypes[category]
        taken = {name.lower() for name in scope.library.namespace.packs[op.pack].ops}
        name = f"_{category}_{'states' if kind is Kind.SCAN else 'total'}_of_{op.name}"
        while name.lower() in taken:
            name = f"_{name}"
        state = scope.fold_kernel(category).state
        before, after = supplied_by(kind, has_start=False)
        operands: list[Parameter] = [
            replace(p, required=True, form=Form.SINGLE) for p in op.operands
        ]
        made = self._states_ops[category, kind] = Op(
            **{key: getattr(op, key) for key in ("pack", "where", "checks")},
            name=name,
            doc=f"The parts of the state of {op.name}, for its gradient.",
            kind=kind,
            parameters=(*operands, *before, *after),
            results=tuple(
                _result(f"part{part.index}", {d: self._typed(d).types[part] for d in dtypes})
                for part in state
            ),
            dtypes=tuple(dtypes),
            promotion=None,
            has_out=False,
            expressions={},
            function=None,
            backward=Backward({}, op.backward.automatic, op.backward.where),
            operator=None,
            method=None,
            attribute=None,
            namespaces=(MAIN_NAMESPACE,),
        )
        own = scope.library.adopt(scope.beside(made))
        own.parameter_uses, own.exact_parameters = scope.parameter_uses, scope.exact_parameters
        return made

    def _states_plan(self, category: str, op: Op) -> OpPlan:
        scope, original = self._scope.library.scope(op), self._scope.fold_kernel(category)
        kernel = replace(original, results=original.state)
        known: dict[Node, Node] = dict(zip(kernel.state, scope.results, strict=True))
        adjoint = self._adjoint_of(scope, kernel, category, self._adjoint(category).parts)
        single, joint = self._gradients(scope, adjoint.gradients(known), category)
        signatures = []
        for dtype in op.dtypes:
            # Copies, since a kernel belongs to one op's module.
            element, combine, _, start = map(copy, self._typed(dtype).functions)
            stages = element, combine, _identity(scope, dtype), start
            signatures.append(Signature(dtype, stages, single, joint))
        return OpPlan(op, tuple(signatures), {})


def _result(name: str, types: Mapping[DType, DType]) -> Result:
    """`types` has the result's dtype for each that the op computes in."""
    rules = ("same", "real", "complex", *(dtype.name for dtype in types.values()))
    results = (Result(name, rule) for rule in rules)
    return next(r for r in results if all(r.dtype(d) is part for d, part in types.items()))


def _identity(scope: Scope, dtype: DType) -> Function | None:
    """A `finish` that gives the parts as they are."""
    op = scope.op
    if len(op.results) == 1:
        return None
    parts = tuple(Value("parameter", r.dtype(dtype), name=f"state:{r.name}") for r in op.results)
    count = [Parameter("count", Role.SCALAR, "int")] if op.kind is Kind.REDUCTION else []
    unused = [Value("parameter", p.dtype(dtype), name=p.name) for p in (*count, *op.scalars)]
    return Function(f"{op.name}_finish_{dtype.suffix}", (*parts, *unused), parts, {})
