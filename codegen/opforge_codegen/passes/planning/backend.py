"""Reading which ops and dtypes a plug-in has, and seeing that they hold together."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from opforge_codegen import limits
from opforge_codegen.diagnostics import Diagnostics, Location, SpecError, one_of, suggest
from opforge_codegen.ir import dtypes
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.formula import Formula
from opforge_codegen.ir.graph import BlockStep
from opforge_codegen.ir.loops import with_bodies
from opforge_codegen.ir.model import BUILTIN_DEVICES, Kind, Op, Pack
from opforge_codegen.passes.library import Library
from opforge_codegen.passes.namespace import Namespace
from opforge_codegen.passes.planning import large_kernels, plan_op
from opforge_codegen.passes.planning.plan import OpPlan
from opforge_codegen.spec.document import Node, Table
from opforge_codegen.spec.loader import Spec, check_format
from opforge_codegen.spec.values import (
    as_bool,
    as_choice,
    as_dotted_name,
    as_dtype_name,
    as_list,
    as_name,
    as_pairs,
    as_table,
    as_text,
)

KEYS = ("format", "backend", "dtypes", "kinds", "ops", "packs", "note")
_REQUIRED = KEYS[:3]
_PORTABLE_FUNCTIONS = ("opforge_core._C.concatenate",)  # the runtime has a form for any device


@dataclass(frozen=True)
class Support:
    plan: OpPlan
    dtypes: tuple[DType, ...]  # those it computes in
    function: str | None
    where: Location


@dataclass(frozen=True)
class BackendPlan:
    device: str
    spec_name: str
    dtypes: tuple[DType, ...]
    ops: Mapping[str, Support]
    builtins: Pack
    runs_packs: bool
    note: str  # for the support table


def plan_backend(spec: Spec, builtins: Pack) -> BackendPlan:
    """Raises CommandError with all the spec's mistakes, if it has any."""
    top, diagnostics = spec.top, spec.diagnostics
    for name, key in top.keys.items():
        if name not in KEYS and not name.startswith("x-"):
            diagnostics.report(key.where, "", f"unknown key '{name}'{one_of(name, KEYS)}")
    for name in (name for name in _REQUIRED if name not in top.keys):
        diagnostics.report(top.where, "", f"missing key '{name}'")
    device, runs_packs, note = "", False, ""
    with diagnostics.catching():
        device = _read_heading(top)
    with diagnostics.catching():
        runs_packs = as_bool(top.values.get("packs"), "packs")
    with diagnostics.catching():
        if node := top.values.get("note"):
            note = " ".join(as_text(node, "note").value.split())
    with limits.room_to_recurse():
        reader = _Reader(builtins, diagnostics, top)
    diagnostics.raise_if_any()
    return BackendPlan(
        device, spec.path.name, reader.dtypes, reader.ops, builtins, runs_packs, note
    )


def _read_heading(top: Table) -> str:
    check_format(top.values.get("format"))
    device = as_name(top.values["backend"], "a device's name")
    if device in BUILTIN_DEVICES:
        raise SpecError(top.values["backend"].where, f"'{device}' is a built-in device")
    return device


def _named_dtypes(node: Node) -> tuple[DType, ...]:
    name = as_dtype_name(node, "dtype", [*dtypes.BY_NAME, *dtypes.GROUPS])
    return dtypes.named(name)


def _needs_function(op: Op) -> bool:
    is_portable = op.function in _PORTABLE_FUNCTIONS or "portable" in op.expressions
    return op.kind is Kind.EXTERNAL and bool(op.tensors) and not is_portable


def _runs_on_host(op: Op) -> bool:
    """With no tensor to start from, its result is computed there and uploaded."""
    return op.kind in (Kind.COMPOSITE, Kind.EXTERNAL) and not op.tensors


def _block_step_ops(formula: Formula) -> Iterator[str]:
    """What its steps on blocks call. One element of a block can be found without `take`."""
    for step in (node for node in with_bodies(formula.nodes) if isinstance(node, BlockStep)):
        if step.name == "scatter":
            yield "scatter_add"
        elif step.name == "concat":
            yield "concat"
        elif step.name == "gather" and getattr(step.operands[0], "value", None):
            yield "take"


class _Reader:
    """Plans only the built-in ops that it must, since a plug-in may have few of them."""

    def __init__(self, builtins: Pack, diagnostics: Diagnostics, top: Table) -> None:
        own_mistakes = Diagnostics()
        self._library = Library(Namespace(builtins, builtins, own_mistakes), own_mistakes)
        self._builtins = builtins.ops
        self._plans: dict[Op, OpPlan] = {}
        self._diagnostics = diagnostics
        self.dtypes = self._read_dtypes(top.values.get("dtypes"))
        self._listed: dict[str, Support] = {}
        self._named: set[str] = set()  # the others come with a kind
        for node in as_list(top.values.get("kinds")):
            with diagnostics.catching():
                self._read_kind(node)
        with diagnostics.catching():
            for key, entry in as_pairs(top.values.get("ops"), "ops"):
                with diagnostics.catching(key.value):
                    self._read_op(key.value, key.where, entry)
        for name, support in list(self._listed.items()):
            is_formula = support.plan.op.kind is Kind.COMPOSITE or support.plan.portable
            if is_formula or name not in self._named:
                self._bring_callees(name, support.where)
        self._leave_out_unrunnable()
        for name, op in self._builtins.items():
            if op.comes_with and self._listed.keys() >= set(op.comes_with):
                self._bring_callees(name, top.where)
        for name, support in self._listed.items():
            if missing := sorted(self._lacking(name)):
                message = f"it or its derivatives call {', '.join(missing)}; list those too"
                diagnostics.report(support.where, name, message)
        ops = {
            name: self._listed.get(name) or self._in_full(op, top.where)
            for name, op in self._builtins.items()
            if name in self._listed or self._comes_along(op)
        }
        # An op's digest is that of its C, which calls these as it does in the whole pack.
        owners = (op for op in self._library.ops_with_large_kernels() if op.name in self._builtins)
        linked = dict(each for op in owners for each in large_kernels(self._plan(op)))
        self.ops = {n: replace(s, plan=replace(s.plan, linked=linked)) for n, s in ops.items()}

    def _plan(self, op: Op) -> OpPlan:
        if op not in self._plans:
            with self._library.diagnostics.catching(op.name):
                self._plans[op] = plan_op(self._library.scope(op))
            self._library.diagnostics.raise_if_any()
        return self._plans[op]

    def _in_full(self, op: Op, where: Location) -> Support:
        return Support(self._plan(op), self._possible(op), None, where)

    def _read_dtypes(self, node: Node | None) -> tuple[DType, ...]:
        found: list[DType] = []
        for item in as_list(node):
            with self._diagnostics.catching():
                found += _named_dtypes(item)
        needed = {d.real.working for d in found} | {dtypes.BOOL, dtypes.INT64}
        if node and (missing := dtypes.in_order(needed - set(found))):
            names = ", ".join(map(str, missing))
            self._diagnostics.report(node.where, "", f"kernels of these dtypes also need {names}")
        return dtypes.in_order(found)

    def _possible(self, op: Op) -> tuple[DType, ...]:
        scope = self._library.scope(op)

        def is_held(dtype: DType) -> bool:
            operands = (scope.operand_dtype(parameter, dtype) for parameter in op.operands)
            return set(self.dtypes) >= {dtype, *operands, *(r.dtype(dtype) for r in op.results)}

        return tuple(filter(is_held, op.dtypes))

    def _read_kind(self, node: Node) -> None:
        kind = as_choice(node, "kind", (kind for kind in Kind if kind.has_kernels))
        for name, op in self._builtins.items():
            if op.kind == kind and op.is_public and self._possible(op):
                self._listed[name] = self._in_full(op, node.where)

    def _read_op(self, name: str, where: Location, node: Node | None) -> None:
        public = [other for other, op in self._builtins.items() if op.is_public]
        if name not in public:
            raise SpecError(where, f"there is no such op{suggest(name, public)}")
        plan = self._plan(self._builtins[name])
        entry = as_table(node, "an op's entry") if node else None
        values, choices = entry.values if entry else {}, ("dtypes", "function")
        for key in entry.keys.values() if entry else ():
            if key.value not in choices:
                raise SpecError(key.where, f"unknown key '{key.value}'{one_of(key.value, choices)}")
        chosen = possible = self._possible(plan.op)
        if "dtypes" in values:
            chosen = self._chosen(values["dtypes"], possible)
        if not chosen:
            raise SpecError(where, "the op computes in none of the device's dtypes")
        if plan.shape_needs_values:
            raise SpecError(where, "its shape depends on its values, so it can't run on a plug-in")
        function = as_dotted_name(values["function"], "function") if "function" in values else None
        if function and plan.op.kind is Kind.COMPOSITE:  # a release may have had it as external
            self._diagnostics.warn(where, name, "it is a composite, so its function is unused")
            function = None
        is_external = plan.op.kind is Kind.EXTERNAL and bool(plan.op.tensors)
        if (function and not is_external) or (not function and _needs_function(plan.op)):
            raise SpecError(
                where, "an op has a 'function' exactly if it is external and takes tensors"
            )
        if function:
            plan = self._plans[plan.op] = replace(plan, portable=None)
        self._listed[name] = Support(plan, chosen, function, where)
        self._named.add(name)

    def _chosen(self, node: Node, possible: tuple[DType, ...]) -> tuple[DType, ...]:
        for item in as_list(node):
            if set(_named_dtypes(item)).isdisjoint(possible):
                names = ", ".join(map(str, possible))
                raise SpecError(item.where, f"on this device the op can compute only in {names}")
        named = {dtype for item in as_list(node) for dtype in _named_dtypes(item)}
        return tuple(dtype for dtype in possible if dtype in named)

    def _bring_callees(self, name: str, where: Location) -> None:
        """What a composite calls may change between releases, so a plug-in needn't list it."""
        for callee in sorted(self._lacking(name)):
            op = self._builtins[callee]
            if callee not in self._listed and self._possible(op) and not _needs_function(op):
                self._listed[callee] = self._in_full(op, where)
                self._bring_callees(callee, where)

    def _leave_out_unrunnable(self) -> None:
        """A kind gains ops with each release, and one may need a function that a plug-in lacks."""
        while unrunnable := [
            name
            for name, support in self._listed.items()
            if support.plan.op.kind.has_kernels and name not in self._named and self._lacking(name)
        ]:
            for name in unrunnable:
                del self._listed[name]

    def _comes_along(self, op: Op) -> bool:
        """Private ops aren't listed. A device has each one that it can run."""
        if op.is_public or (op.kind is Kind.EXTERNAL and not _runs_on_host(op)):
            return False
        return bool(self._possible(op)) and not self._lacking(op.name)

    def _lacking(self, name: str) -> set[str]:
        return {
            callee for callee in self._public_callees(name, {name}) if callee not in self._listed
        }

    def _public_callees(self, name: str, seen: set[str]) -> Iterator[str]:
        plan = self._plan(self._builtins[name])
        held = tuple(each for each in plan.signatures if each.dtype in self.dtypes)
        formulas = [] if _runs_on_host(plan.op) else [*replace(plan, signatures=held).formulas()]
        yield from (name for formula in formulas for name in _block_step_ops(formula))
        if plan.fused and "axis" in plan.op.positions:  # a call moves that axis last
            yield "permute_dims"
        for callee in [op for formula in formulas for op in formula.callees]:
            if callee.is_public:
                yield callee.name
            elif callee.name not in seen:
                seen.add(callee.name)
                yield from self._public_callees(callee.name, seen)
