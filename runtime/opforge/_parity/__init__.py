"""The harness that the generated parity tests run on. docs/testing.md says what it checks.

It needs pytest and mpmath, so `import opforge` never loads it.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pytest

from opforge._parity import contracts, derivatives, examples, layouts, values
from opforge._parity.cases import input_dtypes, ordinary_calls
from opforge._parity.description import DEVICES, DType, Example, Op, Parameter, Program
from opforge._parity.numerical import differentiable_calls

__all__ = ["Example", "Op", "Parameter", "Program", "checks"]


def checks(op: Op) -> list[Any]:
    """A pytest parameter for each check that applies to the op; calling it runs the check."""
    found: dict[str, Callable[[], None]] = {}
    for dtype in (dtype for dtype in input_dtypes(op) if ordinary_calls(op, dtype)):
        for name, check in _on_each_device(op, dtype):
            found |= {f"{name}-{dtype}-{d}": partial(check, op, dtype, d) for d in DEVICES}
        found[f"agreement-{dtype}-cpu-numpy-meta"] = partial(values.check_devices_agree, op, dtype)
    for device in (*DEVICES, "meta"):
        found[f"refusals-{device}"] = partial(contracts.check_refusals, op, device)
    for number, example in enumerate(op.examples, 1):
        stem = f"example{number}-{examples.example_dtype(op, example)}"
        found |= {f"{stem}-{d}": partial(examples.check_example, op, example, d) for d in DEVICES}
    return [pytest.param(check, id=name) for name, check in found.items()]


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
