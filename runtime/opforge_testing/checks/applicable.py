"""The checks that apply to an op."""

from collections.abc import Callable, Iterator
from functools import partial

from opforge_testing import closed_forms
from opforge_testing.checks import (
    branches,
    contracts,
    derivatives,
    examples,
    laws,
    layouts,
    preconditions,
    repeats,
    residuals,
    values,
    variants,
)
from opforge_testing.checks.trials import differentiable_calls
from opforge_testing.description import DEVICES, FOLDS, DType, Op
from opforge_testing.inputs.cases import input_dtypes, ordinary_calls
from opforge_testing.inputs.forms import forms_by_suffix

Check = Callable[[], None]


def checks_of(op: Op) -> dict[str, Check]:
    """By id, as `values-float32-cpu`."""
    forms = forms_by_suffix(op)
    found = {
        name + suffix: check
        for suffix, form in forms.items()
        for name, check in _of_form(form).items()
    }
    if branches.has_branches(op) and not op.is_sampled:  # so few points would miss many
        found["branches"] = partial(branches.check_branches, list(forms.values()))
    for number, example in enumerate(op.examples, 1):
        form = op
        if op.is_variadic:
            example = example._replace(
                arguments=closed_forms.flattened(op, example.arguments),
                gradients=closed_forms.flattened(op, example.gradients),
            )
            form = closed_forms.closed(op, example.arguments)
        stem = f"example{number}-{examples.example_dtype(form, example)}"
        found |= {f"{stem}-{d}": partial(examples.check_example, form, example, d) for d in DEVICES}
    return found


def _of_form(op: Op) -> dict[str, Check]:
    found: dict[str, Check] = {}
    for dtype in (dtype for dtype in input_dtypes(op) if ordinary_calls(op, dtype)):
        for name, check in _on_each_device(op, dtype):
            found |= {f"{name}-{dtype}-{d}": partial(check, op, dtype, d) for d in DEVICES}
        found[f"agreement-{dtype}-cpu-numpy-meta"] = partial(values.check_devices_agree, op, dtype)
        if op.kind in FOLDS and dtype in op.declared_dtypes:
            found[f"laws-{dtype}"] = partial(laws.check_laws, op, dtype)
        if dtype.kind == "c" and op.kind == "elementwise" and variants.mixed_variants(op):
            found[f"variants-{dtype}"] = partial(variants.check_variants, op, dtype)
    if (repeated := repeats.repeated_dtype(op)) is not None:
        found[f"repeats-{repeated}-cpu"] = partial(repeats.check_repeats, op, repeated)
    for device in (*DEVICES, "meta"):
        found[f"refusals-{device}"] = partial(contracts.check_refusals, op, device)
        if op.requires or op.signature:
            found[f"preconditions-{device}"] = partial(
                preconditions.check_preconditions, op, device
            )
    return found


def _on_each_device(op: Op, dtype: DType) -> Iterator[tuple[str, Callable[[Op, DType, str], None]]]:
    yield "values", values.check_values
    if op.has_residual:
        yield "residual", residuals.check_residual
    if values.has_special_values(op, dtype):
        yield "special", values.check_special_values
    if differentiable_calls(op, dtype):
        yield "gradient", derivatives.check_first
        yield "second_order", derivatives.check_second
    if op.tensors:
        yield "layouts", layouts.check_layouts
    if op.has_out:
        yield "out", contracts.check_out
