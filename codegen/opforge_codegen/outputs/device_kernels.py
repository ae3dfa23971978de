"""An op's kernels as source for a plug-in to compile: in a pack, or in a plug-in's registration."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from opforge_codegen.ir import dtypes
from opforge_codegen.ir.blocks import BlockLoop
from opforge_codegen.ir.dtypes import DType
from opforge_codegen.ir.model import BUILTIN_PACK, Kind
from opforge_codegen.ir.scalar import Function
from opforge_codegen.outputs.c_kernels import digest_of
from opforge_codegen.outputs.rendering import Output, render
from opforge_codegen.passes.planning.plan import OpPlan, PackPlan, Signature
from opforge_codegen.targets.c.functions import CPrinter
from opforge_codegen.targets.gpu import elements
from opforge_codegen.targets.gpu.blocks import BlockPrinter, Printed, index_check

TEMPLATE = "backend/kernels.py.j2"


def _words(items: Iterable[object]) -> str:
    return " ".join(map(str, items))


def _kernel_row(kernel: Function, printer: CPrinter) -> tuple[str, ...]:
    inputs, outputs = (_words(v.dtype for v in vs) for vs in (kernel.parameters, kernel.results))
    callees = _words(printer.function_names[each] for each in elements.needed(kernel))
    return inputs, outputs, callees, elements.entry_of(printer, kernel)


def _singles(plan: OpPlan, kernel: Function) -> tuple[int, ...]:
    """The places of the inputs that are the op's parameters, and so one number for a call."""
    scalars = {parameter.name for parameter in plan.op.scalars}
    return tuple(i for i, value in enumerate(kernel.parameters) if value.name in scalars)


def _elementwise_uses(plan: OpPlan, signature: Signature) -> Iterator[tuple[Function, str]]:
    """Each kernel that is launched by itself, with the dtypes that its operands usually have."""
    # A fold of no elements launches its `finish` and `start`.
    own = signature.kernels if plan.op.kind is Kind.ELEMENTWISE else signature.kernels[2:]
    for kernel in filter(None, (*own, *(g.kernel for g in signature.all_gradients))):
        unrounded = set(_singles(plan, kernel))
        if kernel not in own:  # a gradient is rounded later
            unrounded.update(range(len(kernel.parameters), len(kernel.dtypes)))
        stored = (
            signature.dtype if dtype is signature.dtype.working and i not in unrounded else dtype
            for i, dtype in enumerate(kernel.dtypes)
        )
        yield kernel, _words(stored)


def _fold_use(plan: OpPlan, signature: Signature, names: Mapping[Function, str]) -> tuple[str, ...]:
    op, dtype = plan.op, signature.dtype
    stages = (names[stage] if stage else "" for stage in signature.kernels[:3])
    tensors, results = (_words(x.dtype(dtype) for x in xs) for xs in (op.tensors, op.results))
    taken = {v.name: v.dtype for stage in filter(None, signature.kernels) for v in stage.parameters}
    scalars = _words(taken.get(each.name, each.dtype(dtype)) for each in op.scalars)
    return op.kind.value, *stages, tensors, scalars, results


def _loops_of(signature: Signature) -> list[BlockLoop]:
    """Without those that widen, which run op by op."""
    loops = filter(None, (signature.loop, *(each.loop for each in signature.all_gradients)))
    return [loop for loop in loops if not any(map(elements.may_defer, loop.functions))]


def _called_by(loop: BlockLoop) -> dict[Function, None]:
    return {each: None for function in loop.functions for each in elements.needed(function)}


def _loop_row(
    loop: BlockLoop, printed: Printed, names: Mapping[Function, str], is_gradient: bool
) -> tuple[object, ...]:
    called = _called_by(loop)
    inputs = [loop.dtypes[node] for node in loop.inputs]
    outputs = [loop.dtypes[node] for node, _ in loop.outputs]
    needs = {*inputs, *outputs, *(dtype for function in called for dtype in function.dtypes)}
    if any(word[0] == "real" for word in printed.words) or any(map(elements.needs_float64, called)):
        needs.add(dtypes.FLOAT64)
    callees = (names[each] for each in called)
    listed = map(_words, (dtypes.in_order(needs), inputs, outputs, callees))
    return *listed, is_gradient, loop.failure is not None, *printed


def _loop_use(loop: BlockLoop, dtype: DType, exact: Collection[int]) -> str:
    """What a loop saves for backward, or adds to in memory, isn't rounded to half precision."""
    operands = enumerate((*loop.inputs.items(), *loop.outputs))
    return _words(
        dtype
        if loop.dtypes[node] is dtype.working and not label.startswith("saved:") and i not in exact
        else loop.dtypes[node]
        for i, (node, label) in operands
    )


def with_float64(plan: OpPlan) -> list[DType]:
    """The dtypes in which the op's kernels need it."""
    kernels = ((each.dtype, plan.kernels_of([replace(each, quick=())])) for each in plan.signatures)
    return [dtype for dtype, own in kernels if any(map(elements.needs_float64, own))]


def tables_of(plan: OpPlan, computed: Collection[DType]) -> dict[str, object]:
    """What the template lays out, for the dtypes that the op is computed in."""
    names, printer = plan.function_names, CPrinter(plan.function_names)
    signatures = [replace(s, quick=()) for s in plan.signatures if s.dtype in computed]
    kernels = plan.kernels_of(signatures)
    used = {function for kernel in kernels for function in elements.needed(kernel)}
    folds = signatures if plan.op.kind in (Kind.REDUCTION, Kind.SCAN) else []
    uses = [(names[k], stored) for s in signatures for k, stored in _elementwise_uses(plan, s)]
    printed, loops = dict[BlockLoop, Printed](), {}
    for signature, loop in ((s, loop) for s in signatures for loop in _loops_of(s)):
        name = plan.loop_names[loop]
        if loop not in printed:
            printed[loop] = BlockPrinter(loop, printer).printed()
            loops[name] = _loop_row(loop, printed[loop], names, loop is not signature.loop)
            used.update(_called_by(loop))
        uses.append((name, _loop_use(loop, signature.dtype, printed[loop].exact)))
        if loop.failure and signature.gradients:
            check, name = index_check(loop), f"{name}.check"
            if name not in loops:
                loops[name] = _loop_row(check, BlockPrinter(check, printer).printed(), names, False)
            uses.append((name, _loop_use(check, signature.dtype, ())))
    return {
        "digest": digest_of(plan),
        "functions": {n: elements.source_of(printer, f) for f, n in names.items() if f in used},
        "kernels": {names[kernel]: _kernel_row(kernel, printer) for kernel in kernels},
        "traits": {
            names[k]: (elements.weight(k), elements.may_defer(k), _singles(plan, k))
            for k in kernels
        },
        "uses": list(dict.fromkeys(uses)),
        "loops": loops,
        "float64_dtypes": _words(with_float64(plan)),
        "float64_kernels": _words(names[each] for each in filter(elements.needs_float64, kernels)),
        "folds": [_fold_use(plan, signature, names) for signature in folds],
    }


def tables_of_casts(held: Collection[DType]) -> dict[str, object]:
    pairs = {f"{a}_to_{b}": (a, b) for a in held for b in held}
    return {
        "digest": "",
        "functions": {},
        "kernels": {
            name: (a.name, b.name, "", elements.cast_entry(a, b)) for name, (a, b) in pairs.items()
        },
        "traits": dict.fromkeys(pairs, (1, False, ())),
        "uses": [(name, _words(pair)) for name, pair in pairs.items()],
        "folds": [],
        "loops": {},
        "float64_dtypes": "",
        "float64_kernels": "",
    }


def emit(plan: PackPlan) -> Iterator[Output]:
    """The built-in ops' come with each plug-in's registration instead."""
    for op in plan.ops if plan.pack.name != BUILTIN_PACK else ():
        if op.has_loops:
            yield render(TEMPLATE, f"_devices/{op.op.name}.py", plan, **tables_of(op, dtypes.ALL))
