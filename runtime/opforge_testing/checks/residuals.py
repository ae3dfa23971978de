"""Whether an op's result is a root of what it `solves`, whatever its reference says."""

from collections import Counter

import mpmath
import numpy as np

from opforge_testing import findings
from opforge_testing.calls import Call
from opforge_testing.description import DType, Op
from opforge_testing.dtypes import finfo
from opforge_testing.findings import Reason
from opforge_testing.inputs.cases import pointwise_calls, prepared
from opforge_testing.inputs.samples import Sampler
from opforge_testing.oracles.numbers import UndefinedError, is_finite, to_number
from opforge_testing.oracles.scalar_model import ScalarModel
from opforge_testing.oracles.sites import Sites, precision

_POINTS = 32


def check_residual(op: Op, dtype: DType, device: str) -> None:
    """To half the digits. The last ones are for the check of values."""
    sampler = Sampler(op.name, dtype.name, "residual")
    for call in pointwise_calls(op, dtype):
        arrays = {
            name: sampler.ordinary(array.dtype, (_POINTS,), op.domain.get(name))
            for name, array in call.arrays.items()
        }
        _check(prepared(call.with_arrays(arrays)), device)


def _check(call: Call, device: str) -> None:
    (actual,), sites, model = call.run(device), Sites(call, "formula"), ScalarModel(call.compute)
    tolerance, left_out = float(finfo(actual.dtype).eps) ** 0.5, Counter[Reason]()
    for row, index in enumerate(np.ndindex(actual.shape)):
        given, result = (call.op, call.compute, sites[row].point), to_number(actual[index].item())
        with precision(sites[row].bits):
            try:
                residual = model.residual(*given, result) if is_finite(result) else result
            except UndefinedError:
                residual = mpmath.nan
            if not is_finite(residual):
                left_out[Reason.NO_VALUE] += 1
                continue
            try:
                distance = abs(model.root_near(*given, result) - result)
            except UndefinedError:  # as at a double root
                distance = abs(residual)
        if distance > tolerance * max(abs(result), 1):
            note = f"`solves` is not 0 at the result, {actual[index]}"
            raise call.mismatch("residual", device, index, 0, mpmath.nstr(residual, 6), note)
    findings.current().count("residual", actual.size, left_out)
