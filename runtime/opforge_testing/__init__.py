"""The harness that the generated parity tests run on. docs/testing.md says what it checks.

It has no public interface. It needs pytest, so `import opforge` never loads it.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pytest

from opforge_testing import closed_forms
from opforge_testing.checks import (
    branches,
    contracts,
    derivatives,
    examples,
    laws,
    layouts,
    values,
    variants,
)
from opforge_testing.checks.trials import differentiable_calls
from opforge_testing.description import DEVICES, FOLDS, DType, Example, Op, Parameter
from opforge_testing.inputs.cases import input_dtypes, ordinary_calls
from opforge_testing.notation import program

__all__ = ["Example", "Op", "Parameter", "checks_for", "program"]


def checks_for(op: Op) -> list[Any]:
    """A pytest parameter for each check that applies to the op; calling it runs the check."""
    found = {
        name + f"-form{number}" * op.is_open: check
        for number, form in enumerate(forms_of(op), 1)
        for name, check in _checks_of(form).items()
    }
    for number, example in enumerate(op.examples, 1):
        form = op
        if op.is_open:
            example = example._replace(
                arguments=closed_forms.flattened(op, example.arguments),
                gradients=closed_forms.flattened(op, example.gradients),
            )
            form = closed_forms.closed(op, example.arguments)
        stem = f"example{number}-{examples.example_dtype(form, example)}"
        found |= {f"{stem}-{d}": partial(examples.check_example, form, example, d) for d in DEVICES}
    return [pytest.param(check, id=name) for name, check in found.items()]


def forms_of(op: Op) -> list[Op]:
    if not op.is_open:
        return [op]
    forms: dict[object, Op] = {}
    for given in op.cases or closed_forms.default_cases(op):
        case = closed_forms.flattened(op, given)
        form = replace(closed_forms.closed(op, case), cases=(case,))
        if op.has_length:  # the values check compares this count with the reference's
            call = next(c for dtype in input_dtypes(form) for c in ordinary_calls(form, dtype))
            form = replace(form, results=op.results * len(call.run("numpy")))
        key = tuple(parameter.name for parameter in form.tensors), form.results
        forms[key] = replace(form, cases=(*forms[key].cases, case)) if key in forms else form
    return list(forms.values())


def _checks_of(op: Op) -> dict[str, Callable[[], None]]:
    found: dict[str, Callable[[], None]] = {}
    for dtype in (dtype for dtype in input_dtypes(op) if ordinary_calls(op, dtype)):
        for name, check in _on_each_device(op, dtype):
            found |= {f"{name}-{dtype}-{d}": partial(check, op, dtype, d) for d in DEVICES}
        found[f"agreement-{dtype}-cpu-numpy-meta"] = partial(values.check_devices_agree, op, dtype)
        if op.kind in FOLDS and dtype in op.declared_dtypes:
            found[f"laws-{dtype}"] = partial(laws.check_laws, op, dtype)
        if dtype.kind == "c" and op.kind == "elementwise" and variants.mixed_variants(op):
            found[f"variants-{dtype}"] = partial(variants.check_variants, op, dtype)
    if branches.has_branches(op):
        found["branches"] = partial(branches.check_branches, op)
    for device in (*DEVICES, "meta"):
        found[f"refusals-{device}"] = partial(contracts.check_refusals, op, device)
    return found


def _on_each_device(op: Op, dtype: DType) -> Iterator[tuple[str, Callable[[Op, DType, str], None]]]:
    yield "values", values.check_values
    if values.has_special_values(op, dtype):
        yield "special", values.check_special_values
    if differentiable_calls(op, dtype):
        yield "gradient", derivatives.check_first
        yield "second_order", derivatives.check_second
    if op.tensors:
        yield "layouts", layouts.check_layouts
    if op.has_out:
        yield "out", contracts.check_out
