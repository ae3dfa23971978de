"""The rows of an op's dispatcher tables. A row stands once for all the dtypes that share it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from opforge_codegen.ir.blocks import fixed_size
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.formula import Formula
from opforge_codegen.ir.model import Kind, Op, Parameter, Promotion, Role
from opforge_codegen.ir.scalar import Function
from opforge_codegen.outputs.c_kernels import digest_of
from opforge_codegen.outputs.dtype_rows import dtype_list, merged, words_for
from opforge_codegen.passes.library import Scope
from opforge_codegen.passes.planning.plan import OpPlan, Signature
from opforge_codegen.targets.python.data import Code, Construct, one_line, source
from opforge_codegen.targets.python.generics import scalar_type
from opforge_codegen.targets.python.kernels import PythonKernel


def _arrow(words: Sequence[str], inputs: int) -> str:
    return " ".join([*words[:inputs], "->", *words[inputs:]])


def _call(method: str, *positional: object, **keywords: object) -> Construct:
    given = {name: value for name, value in keywords.items() if value}
    return Construct(f"_op.{method}", positional, given)


def _dispatch_role(op: Op, parameter: Parameter) -> str:
    """Which settings the dispatcher itself acts on."""
    if parameter.role is not Role.SETTING:
        return parameter.role.value
    if parameter.type in ("number", "dtype", "device") or op.kind is Kind.ELEMENTWISE:
        return parameter.type
    if parameter.type == "axes":
        return "axes"
    return "keepdims" if op.kind is Kind.REDUCTION else "plain"


def _formula(formula: Formula | None) -> Code | None:
    return Code(f"_formula_{formula.name}") if formula else None


class Tables:
    """Each method gives statements that call the runtime's `Definer`."""

    def __init__(
        self, scope: Scope, plan: OpPlan, kernels: Mapping[Function, PythonKernel]
    ) -> None:
        self._scope = scope
        self._plan = plan
        self._op = plan.op
        self._python = kernels

    def start(self) -> str:
        op = self._op
        options: dict[str, object] = {}
        if len(op.results) > 1:
            options["results"] = " ".join(result.name for result in op.results)
        if self._plan.has_loops:
            options["digest"] = digest_of(self._plan)
        definer = Construct("_assembler.Definer", (Code("__name__"), op.kind.value), options)
        return source(definer, "_op = ")

    def rows(self) -> list[str]:
        calls = [*self._parameters(), *self._conditions(), *self._kernels(), *self._signatures()]
        calls += self._fused() if self._plan.fused else self._gradients()
        return list(map(one_line, calls))

    def finish(self) -> str:
        op, plan = self._op, self._plan
        promoted: dict[str, list[DType]] = {}
        for dtype, compute in op.compute_dtypes.items():
            if compute is not dtype:
                promoted.setdefault(compute.name, []).append(dtype)
        call = _call(
            "finish",
            out=op.has_out,
            promotion={compute: dtype_list(*given) for compute, given in promoted.items()},
            compares_order=op.promotion is Promotion.ORDER,
            shape_needs_values=plan.shape_needs_values,
            keeps_halves=plan.keeps_halves,
            body=_formula(plan.body),
            length=_formula(plan.length),
            forms=op.is_variadic and " ".join("key" if p.is_key else p.form for p in op.tensors),
            function=op.function,
            portable=_formula(plan.portable),
        )
        return source(call, "DEFINITION = ")

    def _loop_name(self, kernel: Function | None, dtype: DType) -> str | None:
        """With a star for the suffix of the dtype, so that it is the same for others."""
        if kernel is None:
            return None
        name = self._plan.function_names[kernel]
        stem, _, suffix = name.rpartition("_")
        return f"{stem}_*" if suffix == words_for(dtype)["*"] else name

    def _parameters(self) -> Iterator[Construct]:
        for parameter in self._op.parameters:
            options = {} if parameter.required else {"default": parameter.default}
            if parameter.choices:
                options["choices"] = parameter.choices
            if parameter.aliases:
                options["aliases"] = parameter.aliases
            if parameter.flag_of:
                owner = self._op.parameters[self._op.positions[parameter.flag_of]]
                options["stand_in"] = owner.stand_in
            role = _dispatch_role(self._op, parameter)
            yield Construct("_op.parameter", (parameter.name, role, parameter.type), options)

    def _kernels(self) -> Iterator[Construct]:
        # The last dtype to use a kernel is its own: float32 rather than float16.
        users = {k: s.dtype for s in self._plan.signatures for k in OpPlan.kernels_of([s])}
        entries = [
            (
                (self._python[k], self._loop_name(k, dtype), len(k.parameters), len(k.dtypes)),
                dtype,
                (*k.dtypes, scalar_type(k)) if self._python[k].takes_type else k.dtypes,
            )
            for k, dtype in users.items()
        ]
        for (python, name, inputs, count), row in merged(entries):
            types = _arrow(row.words[:count], inputs)
            scalar = python.takes_type and row.words[count]
            yield _call("kernel", dtype_list(*row.listed), types, name, Code(python.name), T=scalar)

    def _signatures(self) -> Iterator[Construct]:
        op, entries = self._op, []
        for signature in self._plan.signatures:
            dtype = signature.dtype
            types = [self._scope.operand_dtype(parameter, dtype) for parameter in op.operands]
            types += [result.dtype(dtype) for result in op.results]
            stages = tuple([self._loop_name(kernel, dtype) for kernel in signature.kernels])
            quick = tuple([self._loop_name(kernel, dtype) for kernel in signature.quick])
            entries.append(((stages, quick), dtype, types))
        for (stages, quick), row in merged(entries):
            arrow = _arrow(row.words, len(op.operands))
            yield _call("signature", dtype_list(*row.listed), arrow, *stages, quick=quick)

    def _gradients(self) -> Iterator[Construct]:
        entries = [
            ((g.targets, g.sources, self._loop_name(g.kernel, s.dtype), g.formula), s.dtype, ())
            for s in self._plan.signatures
            for g in s.all_gradients
        ]
        for (targets, sources, kernel, formula), row in merged(entries):
            arrow = _arrow([*sources, *targets], len(sources))
            listed = dtype_list(*row.listed)
            yield _call("gradient", listed, arrow, kernel, _formula(formula))
        for name in self._op.backward.unimplemented:
            inexact = (dtype for dtype in self._op.dtypes if dtype.is_inexact)
            yield _call("unimplemented_gradient", dtype_list(*inexact), name)

    def _conditions(self) -> Iterator[Construct]:
        plan = self._plan
        for key, each in (
            ("requires", plan.requires),
            ("assumes", plan.fused and plan.fused.assumes),
        ):
            if each:
                texts = [
                    (condition.text, " ".join(condition.names)) for condition in each.conditions
                ]
                yield _call("conditions", key, _formula(each.formula), *texts)

    def _fused_forward(self, signature: Signature, listed: str) -> Construct:
        loop, formula, results = signature.loop, signature.formula, len(self._op.results)
        assert formula
        if loop is None:
            checks_indices = len(formula.root.operands) > results
            return _call("fused", listed, "", _formula(formula), checks_indices=checks_indices)
        operands = zip(
            [*loop.inputs, *(node for node, _ in loop.outputs)],
            [each.name for each in (*self._scope.operands, *self._scope.results)],
            strict=False,
        )
        return _call(
            "fused",
            listed,
            self._plan.loop_names[loop],
            _formula(formula),
            saved={name: loop.dtypes[node].name for node, name in loop.outputs[results:]},
            packed=" ".join(name for node, name in operands if fixed_size(loop.shapes[node])),
            checks_indices=loop.failure is not None,
        )

    def _fused(self) -> Iterator[Construct]:
        plan, core = self._plan, self._op.core
        assert plan.fused and core
        yield _call(
            "core_dimensions",
            str(core),
            _formula(plan.fused.uniforms),
            dimensions=_formula(plan.fused.dimensions),
            takes_axis=core.takes_axis,
            saves_copies=" ".join(self._op.saves_copies),
        )
        for _, group in groupby(plan.signatures, lambda each: each.dtype.working):
            signature, *others = group
            listed = dtype_list(*(each.dtype for each in (signature, *others)))
            yield self._fused_forward(signature, listed)
            for gradient in signature.all_gradients:
                read = list(gradient.loop.inputs.values()) if gradient.loop else []
                yield _call(
                    "fused_gradient",
                    listed,
                    _arrow([*read, *gradient.targets], len(read)),
                    gradient.loop and plan.loop_names[gradient.loop],
                    formula=_formula(gradient.formula),
                    also=" ".join(name for name in gradient.sources if name not in read),
                )
