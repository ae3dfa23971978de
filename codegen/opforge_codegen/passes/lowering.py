"""Type-checking an expression graph for given dtypes, which turns it into a scalar function."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import TypeAlias, TypeGuard

from opforge_codegen import limits
from opforge_codegen.diagnostics import Diagnostics, Location, SpecError
from opforge_codegen.ir import dtypes, graph, primitives
from opforge_codegen.ir.dtypes import DType, Rank
from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.model import Kind, Op, Promotion, Role
from opforge_codegen.ir.scalar import Function, Value, branch, dependencies
from opforge_codegen.passes import literals
from opforge_codegen.passes.gating import gated_values
from opforge_codegen.passes.invariance import Invariants
from opforge_codegen.passes.loop_lowering import LoweredLoop
from opforge_codegen.passes.pruning import pruned
from opforge_codegen.passes.shortcuts import CoherentFunction, with_shortcuts

Number: TypeAlias = bool | int | float | complex
Operand: TypeAlias = Value | Number  # a Python number is a literal that has no dtype yet

# The kernel of an op for a compute dtype and a variant such as "complex_real".
KernelSource: TypeAlias = Callable[[Op, DType, str, Location], Function]

# What plan_call found, by what the caller computes in, and then by the op and its operands' types.
CallPlans: TypeAlias = dict[Hashable, dict[object, tuple[DType, str]]]

_WEAK_RANKS = {bool: Rank.BOOL, int: Rank.INT, float: Rank.REAL, complex: Rank.COMPLEX}
_COMPUTATIONS = (graph.Call, graph.Primitive, graph.Item)
_SIGN = dtypes.SIGNED[0]
_ROUND_FIRST = "use prim.rounded() first"


def _is_extended(operand: Operand) -> TypeGuard[Value]:
    return isinstance(operand, Value) and operand.dtype.is_extended


def rank_of(operand: Operand) -> int:
    return operand.dtype.rank if isinstance(operand, Value) else _WEAK_RANKS[type(operand)]


def _mixes_signs(operands: Sequence[Operand]) -> bool:
    """Whether these are integers that only float64 holds together."""
    given = [operand.dtype for operand in operands if isinstance(operand, Value)]
    if dtypes.UINT64 not in given or max(map(rank_of, operands)) > Rank.INT:
        return False
    return dtypes.promote(given).is_inexact


def _call_key(call: graph.Call, operands: list[Operand]) -> tuple[object, ...]:
    return call.op, *[o.dtype if type(o) is Value else type(o) for o in operands]


class Builder:
    """Makes one function. `working` is the dtype that its op computes in.

    What depends only on the `unrounded` parameters gets the dtype that any value would, but is
    computed by a twin of the builder that works in float64, and converted.
    """

    def __init__(
        self,
        op: Op,
        working: DType,
        names: Mapping[Node, str],
        kernels: KernelSource,
        call_plans: CallPlans,
        diagnostics: Diagnostics,
        unrounded: Sequence[Node],
    ) -> None:
        self.working = working
        self._op = op
        self._precision = working.real if working.is_inexact else dtypes.FLOAT64
        self._counts = "int" in [result.dtype(working).category for result in op.results]
        self._names = names
        self._kernels = kernels
        self._call_plans = call_plans.setdefault((working, self._counts), {})
        self._values: dict[Hashable, Value] = {}
        self._callees: dict[object, tuple[Function, bool]] = {}
        self._branches: dict[object, tuple[Value, ...]] = {}
        self._coherent: dict[Value, None] = {}  # the conditions so marked, in order
        self.labels: dict[Value, str] = {}
        self._inputs: set[Node] = set()
        self._lowered: dict[Node, Operand] = {}
        self._results_of: dict[Node, tuple[Value, ...]] = {}
        self._bodies: dict[Node, Builder] = {}
        self._is_in_loop = False
        self._diagnostics = diagnostics
        self._limits = self._precision.limits
        self._invariants = Invariants(unrounded)
        self._twin: Builder | None = None
        if unrounded and self._precision is dtypes.FLOAT32:
            self._twin = self._in_float64(call_plans)

    def _in_float64(self, call_plans: CallPlans) -> "Builder":
        """It shares this builder's values, and keeps its `eps`."""
        twin = copy(self)
        twin.working = dtypes.promote([self.working, dtypes.FLOAT64])
        twin._precision = dtypes.FLOAT64
        twin._call_plans = call_plans.setdefault((twin.working, self._counts), {})
        twin._callees, twin._lowered, twin._results_of, twin._bodies = {}, {}, {}, {}
        return twin

    def within(self, loop: graph.Loop, variables: Mapping[Node, Operand]) -> "Builder":
        """For a loop's body. It shares this builder's values."""
        inner = copy(self)
        inner._lowered, inner._results_of, inner._bodies = dict(variables), {}, {}
        inner._is_in_loop = True
        if self._twin:
            sources = self._invariants.sources
            exact = [(local, node) for local, node in loop.outside if node in sources]
            inner._invariants = Invariants()
            inner._invariants.sources = sources | {local: sources[node] for local, node in exact}
            unrounded: dict[Node, Operand] = {
                local: self._unrounded(node, variables[local]) for local, node in exact
            }
            inner._twin = self._twin.within(loop, unrounded)
        return inner

    def body_of(self, loop: graph.Loop) -> "Builder":
        """The builder that has the types of the loop's own nodes."""
        self.lower(loop)
        return self._bodies[loop]

    def name_for(self, part: str) -> str:
        return f"{self._op.name}_{part}_{self.working.suffix}"

    def _function(
        self, name: str, parameters: Sequence[Value], results: Sequence[Value], is_fallback: bool
    ) -> Function:
        function = Function(name, tuple(parameters), tuple(results), self.labels, is_fallback)
        if function.callees and any(step.has_items for step in function.steps):
            results = pruned(results, self.labels)
            results = gated_values(results, self.labels) if is_fallback else results
            function = Function(name, tuple(parameters), results, self.labels, is_fallback)
        if is_fallback:
            return function
        return with_shortcuts(function, self._coherent, [p.name for p in self._op.scalars])

    def parameter(self, variable: Node, dtype: DType, name: str = "") -> Value:
        """`dtype` is the one that expressions see, and an unrounded float arrives in float64."""
        twin = self._twin if self._invariants.of(variable) else None
        given = dtypes.FLOAT64 if twin and dtype.is_inexact else dtype
        if not name and isinstance(variable, graph.Named):
            name = variable.name
        value = self._add(Value("parameter", given, name=name))
        self._inputs.add(variable)
        self._lowered[variable] = self.convert(value, dtype, variable.where)
        if twin:
            twin._lowered[variable] = value
        return value

    def finish(
        self, name: str, parameters: Sequence[Value], results: Sequence[Value], where: Location
    ) -> Function:
        function = self._function(name, parameters, results, is_fallback=False)
        if function.size > limits.INLINED_OPERATIONS:
            raise SpecError(
                where, f"over {limits.INLINED_OPERATIONS:,} operations once its calls are inlined"
            )
        return function

    def lower(self, root: Node) -> Operand:
        lowered = self._lowered
        if root in lowered:
            return lowered[root]
        for node in graph.walk_until(root, lowered):
            if node not in lowered:
                value = self._lower(node)
                if self._twin and self._invariants.add([node]).of(node):
                    if isinstance(value, Value) and isinstance(node, _COMPUTATIONS):
                        dtype = self._rounded_dtype(node, value.dtype)
                        value = self.convert(self._unrounded(node, value), dtype, node.where)
                lowered[node] = value
                if node in self._names and isinstance(value, Value) and value.operands:
                    self.labels.setdefault(value, self._names[node])
        return self._lowered[root]

    def _rounded_dtype(self, invariant: Node, dtype: DType) -> DType:
        """An `int` parameter doesn't widen a `float` one, as in `beta ** step`."""
        operands = (self._lowered[operand] for operand in invariant.operands)
        floats = [o.dtype for o in operands if isinstance(o, Value) and o.dtype.is_inexact]
        if not dtype.is_inexact or not floats or any(f.real is not self._precision for f in floats):
            return dtype
        return self._precision.complex if dtype.category == "complex" else self._precision

    def _unrounded(self, node: Node, rounded: Operand) -> Operand:
        if self._twin and node in self._invariants.sources:
            with suppress(SpecError):  # it calls an op that has no float64
                return self._twin.lower(node)
        return rounded

    def lower_as(self, root: Node, dtype: DType, what: str, text: Location) -> Value:
        """`text` is the expression's place: a leaf has only that of its first use in the op."""
        where = root.where if root.operands and root not in self._inputs else text
        operand = self.lower(root)
        if isinstance(operand, Value) and operand.dtype is dtype:
            return operand
        if rank_of(operand) > dtype.rank:
            found = dtypes.CATEGORIES[rank_of(operand)]
            hint = "take real() or abs(), or " if found == "complex" else ""
            raise SpecError(
                where,
                f"for {self.working} input this is {found}, but {what} is {dtype}; "
                f"{hint}declare another dtype",
            )
        return self.convert(operand, dtype, where)

    def common_dtype(self, operands: Sequence[Operand]) -> DType:
        """NumPy's promotion, except that a literal widens no further than the op's precision."""
        given = [o.dtype for o in operands if isinstance(o, Value)]
        strong, rank = dtypes.promote(given), max(map(rank_of, operands), default=0)
        if extended := [dtype for dtype in given if dtype.is_extended]:
            return dtypes.WIDE if dtypes.WIDE in extended else extended[0]
        if rank <= strong.rank:
            return strong
        if strong.is_inexact:
            return strong.complex
        if self.working.is_inexact and not (rank == Rank.INT and self._counts):
            return self.working.complex if rank == Rank.COMPLEX else self.working.real
        if rank == Rank.INT:
            return self.working if self.working.category == "int" else dtypes.INT64
        return dtypes.COMPLEX128 if rank == Rank.COMPLEX else dtypes.FLOAT64

    def convert(self, operand: Operand, dtype: DType, where: Location) -> Value:
        if isinstance(operand, Value) and operand.dtype is dtype:
            return operand
        if dtype.is_extended:
            return self._extend(operand, dtype, where)
        if _is_extended(operand):
            rounded = self._add(Value("convert", self._precision, (operand,)))
            return self.convert(rounded, dtype, where)
        if dtype.category == "complex":
            halves: Sequence[Operand] = (operand, 0)
            if rank_of(operand) == Rank.COMPLEX:
                halves = self._split(operand)
            return self._primitive("complex", [self.convert(h, dtype.real, where) for h in halves])
        if isinstance(operand, Value):
            return self._add(Value("convert", dtype.working, (operand,)))
        assert not isinstance(operand, complex)
        if dtype.category == "int" and not dtype.holds(int(operand)):
            raise SpecError(where, f"{operand} does not fit {dtype}, which the op declares")
        number = float(operand) if dtype.is_inexact else int(operand)
        if dtype.bits <= 32 and abs(number) >= 2.0**128 - 2.0**103:
            number = math.copysign(math.inf, number)
        return self._add(Value("literal", dtype, number=number))

    def _extend(self, operand: Operand, dtype: DType, where: Location) -> Value:
        if rank_of(operand) == Rank.COMPLEX or _is_extended(operand):
            other = operand.dtype if _is_extended(operand) else "complex"
            raise SpecError(where, f"{dtype} numbers don't mix with {other} ones; {_ROUND_FIRST}")
        if isinstance(operand, Value):
            plain = self.convert(operand, self._precision, where)
            return self._add(Value("convert", dtype, (plain,)))
        assert not isinstance(operand, complex)
        total, *rest = (
            self._extend(self.convert(term, self._precision, where), dtype, where)
            for term in literals.as_sum(operand, self._precision)
        )
        for term in rest:
            total = self._primitive("add", [total, term])
        return total

    def real_part(self, operand: Operand) -> Operand:
        return self._split(operand)[0] if rank_of(operand) == Rank.COMPLEX else operand

    def plan_call(self, call: graph.Call) -> tuple[DType, str]:
        """The dtype that a called op computes in, and which variant of its kernel applies."""
        operands = [self.lower(node) for node in call.operands]
        return self._planned(call, operands, _call_key(call, operands))

    def _planned(self, call: graph.Call, operands: list[Operand], key: object) -> tuple[DType, str]:
        if (plan := self._call_plans.get(key)) is None:
            plan = self._call_plans[key] = self._plan_call(call, operands)
        return plan

    def _plan_call(self, call: graph.Call, operands: list[Operand]) -> tuple[DType, str]:
        op = call.op
        if op.kind is not Kind.ELEMENTWISE or op.settings:
            reason = "has settings" if op.kind is Kind.ELEMENTWISE else f"is of kind {op.kind}"
            raise SpecError(
                call.where,
                f"{op.name} {reason}, so it can't go in a kernel on single numbers; to work on "
                "rows give the op a 'signature', and on whole tensors 'kind: composite'",
            )
        roles = [parameter.role for parameter in op.parameters]
        promoting = [
            o for o, r in zip(operands, roles, strict=True) if r in (Role.SHARED, Role.REAL)
        ]
        promoted = self.common_dtype(promoting)
        if promoted.is_extended:
            promoted = self._precision
        if (
            promoted is dtypes.BOOL
            and self.working is not dtypes.BOOL
            and op.operator in ("+", "-")
        ):
            raise SpecError(
                call.where,
                f"'{op.operator}' on bools means one thing in Python and another in NumPy; write "
                "'1 * (a)' to count a condition, or use 'or'",
            )
        compute = op.compute_dtype(promoted)
        if compute is None:
            hint = (
                "; compare or use real(), imag() or abs()" if promoted.rank == Rank.COMPLEX else ""
            )
            hint = "; a power is written '**'" if op.operator == "^" else hint
            accepted = ", ".join(map(str, op.accepted_dtypes))
            raise SpecError(call.where, f"{op.name} takes {accepted}, not {promoted}{hint}")
        if not promoted.is_inexact and compute.is_inexact and self.working.is_inexact:
            compute = self.working.real if self.working.real in op.dtypes else compute
        mixed = "_".join(
            "complex" if rank_of(operand) == Rank.COMPLEX else "real" for operand in operands
        )
        kernel = op.expressions.get("kernel")
        is_mixed = compute.category == "complex" and kernel and mixed in kernel.texts
        return compute.working, mixed if is_mixed else compute.category

    def _add(self, value: Value) -> Value:
        key = (
            value.form,
            value.dtype,
            value.operands,
            value.name,
            repr(value.number),
            value.function,
            value.iteration,
        )
        return self._values.setdefault(key, value)

    def _split(self, operand: Operand) -> tuple[Operand, Operand]:
        if not isinstance(operand, Value):
            return operand.real, operand.imag
        return self._primitive("real", [operand]), self._primitive("imag", [operand])

    def _primitive(self, name: str, operands: Sequence[Value]) -> Value:
        first = operands[0]
        if name in ("real", "imag") and first.primitive and first.name == "complex":
            return first.operands[name == "imag"]
        if first.form == "literal" and (holds := literals.compare(name, operands)) is not None:
            return self._add(Value("literal", dtypes.BOOL, number=int(holds)))
        key = name, *operands
        if (value := self._values.get(key)) is None:
            dtype, rule = first.dtype, primitives.SCALAR[name].result
            if rule != "same":
                dtype = {"bool": dtypes.BOOL, "real": dtype.real, "complex": dtype.complex}[rule]
            value = self._values[key] = Value("primitive", dtype, tuple(operands), name)
        return value

    def _lower(self, node: Node) -> Operand:
        if type(node) is graph.Constant and type(node.value) in _WEAK_RANKS:
            return node.value  # type: ignore[return-value]
        operands = list(map(self._lowered.__getitem__, node.operands))
        if isinstance(node, graph.Call):
            results = self._results_of[node] = self._lower_call(node, operands)
            return results[0]
        precision = self._precision
        match node:
            case graph.Select():
                return self._lower_select(node, operands)
            case graph.Primitive(name=name) if name in primitives.SCALAR:
                return self._lower_primitive(node, operands)
            case graph.Limit(name=name):
                return self.convert(self._limits[name], precision, node.where)
            case graph.Loop():
                loop = LoweredLoop(self, node, operands)
                self._bodies[node], self._results_of[node] = loop.inner, loop.results
                return loop.results[0]
            case graph.Convert(name="integer"):
                if rank_of(operands[0]) > Rank.INT:
                    raise SpecError(node.where, 'range takes integers; use astype(..., "int64")')
                return self.convert(operands[0], dtypes.INT64, node.where)
            case graph.Convert(name="float"):
                is_integer = isinstance(operands[0], Value) and rank_of(operands[0]) == Rank.INT
                return (
                    self.convert(operands[0], dtypes.FLOAT64, node.where)
                    if is_integer
                    else operands[0]
                )
            case graph.Convert(name=name) if name in dtypes.BY_NAME:
                return self._cast(operands[0], dtypes.BY_NAME[name], node.where)
            case graph.Convert(name=name):
                if name == "complex":
                    return self.convert(operands[0], precision.complex, node.where)
                return self.convert(self.real_part(operands[0]), precision, node.where)
            case graph.Item(index=index):
                return self._results_of[node.operands[0]][index]
            case graph.Group():
                raise SpecError(node.where, "expected one number here, not a tuple")
            case graph.Query(name="absent"):
                raise SpecError(node.where, "this is never None, unless it is declared 'optional'")
        raise SpecError(
            node.where,
            "a kernel sees single numbers; to work on rows give the op a 'signature', and on "
            "whole tensors 'kind: composite'",
        )

    def _cast(self, operand: Operand, dtype: DType, where: Location) -> Value:
        """As `astype` does: a float is truncated, and gives 0 if it is NaN or beyond 64 bits."""
        if rank_of(operand) == Rank.COMPLEX and dtype.category != "complex":
            raise SpecError(where, f"{dtype} can't hold a complex number; take real() or abs()")
        if rank_of(operand) > Rank.BOOL and dtype is dtypes.BOOL:
            raise SpecError(where, "to get a bool, compare: 'x != 0'")
        if rank_of(operand) != Rank.REAL or dtype.category != "int":
            return self.convert(operand, dtype, where)
        if dtype is dtypes.UINT64:
            raise SpecError(where, 'a kernel converts a float to "int64" or a narrower integer')
        real = self.common_dtype([operand]) if not _is_extended(operand) else self._precision
        value, low, high, zero, one = (
            self.convert(x, real, where) for x in (operand, -(2.0**63), 2.0**63, 0, 1)
        )
        bounds = self._primitive("less_equal", [low, value]), self._primitive("less", [value, high])
        # GCC makes `trunc` of a conversion there and back, which would give -0.0 for -0.5.
        is_nonzero = self._primitive("less_equal", [one, self._primitive("abs", [value])])
        is_kept = self._primitive("bit_and", [self._primitive("bit_and", bounds), is_nonzero])
        safe = self._add(Value("select", real, (is_kept, value, zero)))
        return self.convert(self.convert(safe, dtypes.INT64, where), dtype, where)

    def _lower_primitive(self, node: graph.Primitive, operands: list[Operand]) -> Value:
        name, where, first = node.name, node.where, operands[0]
        if name in ("doubled", "rounded") and rank_of(first) < Rank.COMPLEX:
            target = dtypes.DOUBLED[self._precision] if name == "doubled" else self._precision
            return self.convert(first, target, where)
        dtype = dtypes.WIDE if name == "widened" else self.common_dtype(operands)
        primitive = primitives.SCALAR[name]
        if not (primitive.extends if dtype.is_extended else dtype.category in primitive.accepts):
            accepted = " or ".join(primitive.accepts or ("doubled", "widened"))
            hint = f"; {_ROUND_FIRST}" if dtype.is_extended else ""
            raise SpecError(where, f"prim.{name} takes {accepted}, not {dtype}{hint}")
        values = [self.convert(operand, dtype, where) for operand in operands]
        if name == "coherent":
            self._coherent[values[0]] = None
        return values[0] if name in primitives.HINTS else self._primitive(name, values)

    def _lower_select(self, node: Node, operands: list[Operand]) -> Value:
        if rank_of(operands[0]) != Rank.BOOL:
            raise SpecError(node.where, "the condition must be bool; compare it, as in 'x != 0'")
        dtype = self.common_dtype(operands[1:])
        self._warn_if_rounded(operands[1:], node.where)
        types = (dtypes.BOOL, dtype, dtype)
        condition, then, usual = map(self.convert, operands, types, [node.where] * 3)
        if condition.form == "literal":
            return then if condition.number else usual
        if isinstance(test := node.operands[0], graph.Primitive) and test.name == "rarely":
            return self._fall_back(condition, then, usual, node.where)
        return self._add(Value("select", dtype, (condition, then, usual)))

    def _fall_back(self, condition: Value, then: Value, usual: Value, where: Location) -> Value:
        """The rare branch becomes a function that starts again from the arguments."""
        if then.dtype.is_extended:
            raise SpecError(where, f"the branches of prim.rarely are {then.dtype}; {_ROUND_FIRST}")
        inputs = tuple(step for step in dependencies([then]) if step.form == "parameter")
        function = self._function(self.name_for("rare"), inputs, [then], is_fallback=True)
        operands = (condition, usual, *inputs)
        return self._add(Value("fallback", then.dtype, operands, function=function))

    def _lower_call(self, call: graph.Call, operands: list[Operand]) -> tuple[Value, ...]:
        op = call.op
        key = _call_key(call, operands)
        if dtypes.UINT64 in key and _mixes_signs(operands) and dtypes.UINT64 in op.dtypes:
            pairs = zip(op.parameters, operands, strict=True)
            shared = [operand for parameter, operand in pairs if parameter.role is Role.SHARED]
            if op.promotion is Promotion.ORDER and len(operands) == 2 and _SIGN in op.dtypes:
                operands = self._order_of(operands, call.where)
                key = _call_key(call, operands)
            else:
                self._warn_if_rounded(shared, call.where)
        if (known := self._callees.get(key)) is None:
            callee = self._kernels(op, *self._planned(call, operands, key), call.where)
            known = self._callees[key] = callee, any(map(_is_extended, operands))
        callee, has_extended = known
        if has_extended:
            return (self._lower_extended_call(call, callee, operands),)
        arguments = []
        for parameter in callee.parameters:
            operand = operands[position := op.positions[parameter.name]]
            if parameter.dtype is dtypes.FLOAT64 and op.parameters[position].role is Role.SCALAR:
                operand = self._unrounded(call.operands[position], operand)
            if isinstance(operand, Value) and operand.dtype is parameter.dtype:
                arguments.append(operand)
                continue
            if rank_of(operand) > parameter.dtype.rank:
                raise SpecError(
                    call.where,
                    f"'{parameter.name}' of {op.name} must be {parameter.dtype.category}",
                )
            arguments.append(self.convert(operand, parameter.dtype, call.where))
        if isinstance(callee, CoherentFunction):
            if (shortcut := callee.shortcut_for(arguments)) and not shortcut.is_large:
                return self._inline(shortcut, arguments)
        if callee.size > 1 and callee.is_large and self._may_call(callee):
            key = callee, *arguments
            if key not in self._branches:
                self._branches[key] = tuple(branch(callee, arguments))
            return self._branches[key]
        if callee.size > 1 and len(callee.results) == 1 and not callee.has_long_loops:
            dtype = callee.results[0].dtype
            return (self._add(Value("invoke", dtype, tuple(arguments), function=callee)),)
        return self._inline(callee, arguments)

    def _may_call(self, callee: Function) -> bool:
        """Loops within a loop are vectorised only if they stand in its own body."""
        return not (self._is_in_loop and callee.has_long_loops)

    def _order_of(self, pair: list[Operand], where: Location) -> list[Operand]:
        """As the dispatcher compares uint64 with a signed integer: by their difference's sign."""
        left, right = (self.convert(each, dtypes.UINT64, where) for each in pair)
        below, zero, above = (self.convert(number, _SIGN, where) for number in (-1, 0, 1))
        choices = [(self._primitive("less", [left, right]), below)]
        choices += [(self._primitive("less", [right, left]), above)]
        for operand, outcome in zip(pair, (below, above), strict=True):
            if isinstance(operand, Value) and operand.dtype.signed:
                origin = self.convert(0, operand.dtype, where)
                choices += [(self._primitive("less", [operand, origin]), outcome)]
        sign = zero
        for condition, outcome in choices:
            sign = self._add(Value("select", _SIGN, (condition, outcome, sign)))
        return [sign, zero]

    def _warn_if_rounded(self, operands: Sequence[Operand], where: Location) -> None:
        if _mixes_signs(operands):
            self._diagnostics.warn(
                where,
                self._op.name,
                "no integer dtype holds both uint64 and a signed integer, so for uint64 input this "
                "is computed in float64, and rounds beyond 2**53; leave uint64 out of dtypes",
            )

    def _lower_extended_call(
        self, call: graph.Call, callee: Function, operands: list[Operand]
    ) -> Value:
        """An op takes extended numbers if all that it does is a primitive which does."""
        dtype, (step, *others) = self.common_dtype(operands), callee.results
        values = [self.convert(operand, dtype, call.where) for operand in operands]
        if (
            others
            or step.operands != callee.parameters
            or not getattr(step.primitive, "extends", 0)
        ):
            raise SpecError(call.where, f"{call.op.name} takes no {dtype} numbers; {_ROUND_FIRST}")
        return self._primitive(step.name, values)

    def _inline(self, callee: Function, arguments: list[Value]) -> tuple[Value, ...]:
        only = callee.results[0]
        if only.primitive and only.operands == callee.parameters and len(callee.results) == 1:
            return (self._primitive(only.name, arguments),)  # as most operators are
        copies = dict(zip(callee.parameters, arguments, strict=True))
        opened: dict[Value, tuple[Value, ...]] = {}
        for step in callee.steps:
            if step.form == "parameter":
                continue
            if step.form == "item" and step.operands[0] in opened:
                copies[step] = opened[step.operands[0]][int(step.number) - 1]
                continue
            operands = tuple([copies[operand] for operand in step.operands])
            if step.form == "branch" and step.function and not self._may_call(step.function):
                given = operands[1 + len(step.function.results) :]
                opened[step] = self._inline(step.function, list(given))
                continue
            copies[step] = (
                self._primitive(step.name, operands)
                if step.primitive
                else self._add(step.on(operands))
            )
        return tuple([copies[result] for result in callee.results])
