"""A Python module for each op: its NumPy kernels, its formulas, and its dispatcher tables."""

from collections.abc import Iterator

from opforge_codegen.ir import dtypes
from opforge_codegen.ir.model import BUILTIN_PACK
from opforge_codegen.outputs.dtype_rows import GROUPS, words_for
from opforge_codegen.outputs.rendering import Output, render
from opforge_codegen.outputs.tables import Tables
from opforge_codegen.passes.planning.plan import OpPlan, PackPlan
from opforge_codegen.targets.python.data import source
from opforge_codegen.targets.python.formulas import print_formula
from opforge_codegen.targets.python.generics import Generics
from opforge_codegen.targets.python.kernels import TYPE_PARAMETER, PythonKernels

# Every global in these modules starts with an underscore, and no name from a spec does.
_IMPORTS = {
    "_builtins": "import builtins as _builtins",
    "_functools": "import functools as _functools",
    "_math": "import math as _math",
    "_np": "import numpy as _np",
    "_builtin": f"import {BUILTIN_PACK} as _builtin",
    "_own": "import {pack} as _own",
    "_ops": "from {pack} import _ops",
}
_RUNTIME = {
    "_absence": "absence",
    "_assembler": "assembler",
    "_blocks": "blocks",
    "_branches": "branches",
    "_extended": "extended",
    "_iteration": "iteration",
    "_layouts": "layouts",
    "_loops": "loops",
    "_prim": "primitives",
    "_rules": "rules",
    "_shapes": "shapes",
}
_GLOBALS = (*_IMPORTS, *_RUNTIME, "_op", TYPE_PARAMETER)


def _is_reserved(name: str) -> bool:
    return name in _GLOBALS or f"{name}_".startswith("_formula_")


def _module(pack: PackPlan, plan: OpPlan, generics: Generics, printed: PythonKernels) -> Output:
    op = plan.op
    functions = [printed[generic] for generic in generics.by_module[op.name]]
    formulas = [print_formula(formula) for formula in plan.formulas()]
    kernels = {kernel: printed[generics.of(op.name, kernel)] for kernel in plan.kernels}
    used = {"_assembler"}.union(*(f.modules for f in functions), *(f.modules for f in formulas))
    return render(
        "op.py.j2",
        f"_ops/{op.name}.py",
        pack,
        imports=[line.format(pack=op.pack) for alias, line in _IMPORTS.items() if alias in used],
        runtime=[f"{name} as {alias}" for alias, name in _RUNTIME.items() if alias in used],
        functions=functions,
        formulas=formulas,
        tables=Tables(pack.library.scope(op), plan, kernels),
    )


def emit(pack: PackPlan) -> Iterator[Output]:
    yield render(
        "ops_init.py.j2",
        "_ops/__init__.py",
        pack,
        words={dtype.name: source(words_for(dtype)) for dtype in dtypes.ALL},
        groups={name: " ".join(map(str, group)) for name, group in GROUPS.items()},
    )
    generics = Generics({plan.op.name: plan.kernels for plan in pack.ops}, _is_reserved)
    printed = PythonKernels()
    for plan in pack.ops:
        yield _module(pack, plan, generics, printed)
