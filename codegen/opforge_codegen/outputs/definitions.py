"""A Python module for each op: its NumPy kernels, its formulas, and its dispatcher tables."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from opforge_codegen.ir.dtypes import BOOL, WIDE
from opforge_codegen.ir.model import BUILTIN_PACK, Kind, Op, Parameter, Promotion, Role
from opforge_codegen.ir.scalar import Function, Value
from opforge_codegen.outputs.c_kernels import digest_of
from opforge_codegen.outputs.rendering import Output, render
from opforge_codegen.passes.planning.plan import Gradient, OpPlan, PackPlan
from opforge_codegen.targets.python.formulas import TensorFunction, python_literal
from opforge_codegen.targets.statements import Speller, shortest_decimal

# Every global in these modules starts with an underscore, and no name from a spec does.
_IMPORTS = {
    "_builtins": "import builtins as _builtins",
    "_math": "import math as _math",
    "_np": "import numpy as _np",
    "_builtin": f"import {BUILTIN_PACK} as _builtin",
    "_own": "import {pack} as _own",
    "_absence": "from opforge_core._registration import absence as _absence",
    "_branches": "from opforge_core._registration import branches as _branches",
    "_extended": "from opforge_core._registration import extended as _extended",
    "_layouts": "from opforge_core._registration import layouts as _layouts",
    "_prim": "from opforge_core._registration import primitives as _prim",
    "_rules": "from opforge_core._registration import rules as _rules",
    "_shapes": "from opforge_core._registration import shapes as _shapes",
}
_USE = r"{0}\.(?<![\w.]{0}\.)"


class _NumPySpeller(Speller):
    def literal(self, value: Value, beside_variable: bool) -> str:
        number = bool(value.number) if value.dtype is BOOL else value.number
        is_decimal = value.dtype.is_inexact and math.isfinite(number)
        code = shortest_decimal(value) if is_decimal else python_literal(number)
        return code if beside_variable else f"_np.{value.dtype}({code})"

    def call(self, value: Value, operands: list[str]) -> str:
        arguments = ", ".join(operands)
        if value.function and value.form == "fallback":
            return f"_prim.fall_back(_{self.function_names[value.function]}, {arguments})"
        if value.function:
            return f"_{self.function_names[value.function]}({arguments})"
        if value.form == "convert" and value.dtype.is_extended:
            return f"_extended.{'Wide' if value.dtype is WIDE else 'Doubled'}.of({arguments})"
        if value.form == "convert" and value.operands[0].dtype.is_extended:
            return f"_extended.rounded({arguments}, _np.{value.dtype})"
        if value.dtype.is_extended:
            return f"_extended.{value.name or value.form}({arguments})"
        if value.form == "convert":
            return f"_np.{value.dtype}({arguments})"
        if value.name in ("real", "imag"):
            return f"{arguments}.{value.name}"
        return f"_prim.{value.name or value.form}({arguments})"


def _python_function(speller: _NumPySpeller, function: Function) -> TensorFunction:
    body = speller.body(function)
    lines = [f"{statement.name} = {statement.code}" for statement in body.statements]
    lines.append(f"return {', '.join(body.results)}")
    return TensorFunction(speller.function_names[function], body.parameters, tuple(lines))


def _dispatch_role(op: Op, parameter: Parameter) -> str:
    """Which settings the dispatcher itself acts on."""
    if parameter.role is not Role.SETTING:
        return parameter.role.value
    if parameter.type in ("number", "dtype", "device") or op.kind is Kind.ELEMENTWISE:
        return parameter.type
    if parameter.type == "axes":
        return "axes"
    return "keepdims" if op.kind is Kind.REDUCTION else "plain"


class _SignatureRow(NamedTuple):
    dtype: str
    operands: str
    results: str
    kernels: str
    gradients: list[str]
    quick: str


def _words(words: Iterable[str]) -> str:
    return f'"{" ".join(words)}"'


def _dtype_words(values: Iterable[Value]) -> str:
    return _words([value.dtype.name for value in values])


def _reference(function: Function | None, names: Mapping[Function, str]) -> str:
    return f"_{names[function]}" if function else "None"


def _gradient(gradient: Gradient, names: Mapping[Function, str]) -> str:
    formula = f"_formula_{gradient.formula.name}" if gradient.formula else "None"
    kernel = _reference(gradient.kernel, names)
    return f"{_words(gradient.targets)}, {_words(gradient.sources)}, {kernel}, {formula}"


def _options(plan: OpPlan) -> dict[str, str]:
    op = plan.op
    options = {"out": str(op.has_out)}
    promoted: dict[str, list[str]] = {}
    for dtype, compute in op.compute_dtypes.items():
        if compute is not dtype:
            promoted.setdefault(compute.name, []).append(dtype.name)
    if promoted:
        rows = ", ".join(f'"{compute}": {_words(given)}' for compute, given in promoted.items())
        options["promotion"] = f"{{{rows}}}"
    if op.promotion is Promotion.ORDER:
        options["compares_order"] = "True"
    if plan.shape_needs_values:
        options["shape_needs_values"] = "True"
    if plan.body:
        options["body"] = f"_formula_{plan.body.name}"
    if plan.length:
        options["length"] = f"_formula_{plan.length.name}"
    if op.is_open:
        options["forms"] = _words(parameter.form for parameter in op.tensors)
    if op.function:
        options["function"] = f'"{op.function}"'
    return options


def _module(pack: PackPlan, plan: OpPlan) -> Output:
    op, names, scope = plan.op, plan.function_names, pack.library.scope(plan.op)
    speller = _NumPySpeller(names)
    functions = [_python_function(speller, function) for function in names]
    formulas = list(plan.tensor_functions())
    parameters = [
        f'"{p.name}", "{_dispatch_role(op, p)}", "{p.type}", '
        + ("_assembler.REQUIRED" if p.required else python_literal(p.default))
        + (f", {python_literal(p.choices)}" if p.choices else "")
        for p in op.parameters
    ]
    code = "\n".join([*parameters, *("\n".join(f.lines) for f in functions + formulas)])
    code += "\n_branches.guarded" * any(formula.is_taped for formula in formulas)
    used = [name for name in _IMPORTS if name in code and re.search(_USE.format(name), code)]
    return render(
        "op.py.j2",
        f"_ops/{op.name}.py",
        pack,
        imports=[_IMPORTS[name].format(pack=op.pack) for name in used],
        functions=functions,
        formulas=formulas,
        kind=op.kind.value,
        parameters=parameters,
        results=[result.name for result in op.results],
        digest=f'"{digest_of(plan)}"' if plan.kernels else None,
        kernels=[
            (names[k], _dtype_words(k.parameters), _dtype_words(k.results)) for k in plan.kernels
        ],
        signatures=[
            _SignatureRow(
                s.dtype.name,
                _words([scope.operand_dtype(p, s.dtype).name for p in op.operands]),
                _words([result.dtype(s.dtype).name for result in op.results]),
                ", ".join([_reference(kernel, names) for kernel in s.kernels]),
                [_gradient(gradient, names) for gradient in s.all_gradients],
                ", ".join([_reference(kernel, names) for kernel in s.quick]),
            )
            for s in plan.signatures
        ],
        options=_options(plan),
    )


def emit(plan: PackPlan) -> Iterator[Output]:
    yield render("empty.py.j2", "_ops/__init__.py", plan)
    for op in plan.ops:
        yield _module(plan, op)
