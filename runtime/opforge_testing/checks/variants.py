"""The mixed variants, such as `complex_real`, which only other kernels call."""

import mpmath
import numpy as np

from opforge_testing.calls import Call
from opforge_testing.description import DType, Op
from opforge_testing.inputs.cases import pointwise_calls
from opforge_testing.inputs.samples import Sampler
from opforge_testing.oracles import conditioning, programs
from opforge_testing.oracles.numbers import UndefinedError
from opforge_testing.oracles.scalar_model import ScalarModel
from opforge_testing.oracles.sites import Sites, precision

_POINTS = 32


def mixed_variants(op: Op) -> list[str]:
    return [name for name in ("complex_real", "real_complex") if f"kernel.{name}" in op.programs]


def check_variants(op: Op, dtype: DType) -> None:
    """In exact arithmetic, each gives what the complex kernel does for that real argument."""
    sampler, call = Sampler(op.name, dtype.name, "variants"), pointwise_calls(op, dtype)[-1]
    for variant in mixed_variants(op):
        real = op.tensors[variant.split("_").index("real")].name
        arrays = {
            name: sampler.scattered(array.dtype, (_POINTS,), -4, 4, op.domain.get(name))
            for name, array in call.arrays.items()
        }
        arrays[real] = arrays[real].real.astype(arrays[real].dtype)
        _check(call.with_arrays(arrays), variant, real)


def _check(call: Call, variant: str, real: str) -> None:
    op, sites, model = call.op, Sites(call, "cuts"), ScalarModel(call.compute)
    tolerance = conditioning.ULPS * float(np.finfo(call.working).eps)
    for row in range(_POINTS):
        pairs = zip(op.operands, sites[row].point, strict=True)
        mixed = [number.real if p.name == real else number for p, number in pairs]
        try:
            with precision(sites[row].bits):
                expected = sites[row].centre()
                found = programs.run(op.programs[f"kernel.{variant}"], mixed, model)
        except UndefinedError:
            continue
        for wanted, actual in zip(expected, found, strict=True):
            if wanted is not None and abs(wanted - actual) > tolerance * abs(wanted):
                texts = mpmath.nstr(wanted, 9), mpmath.nstr(actual, 9)
                raise call.mismatch(f"{variant} variant", "any device", (row,), *texts)
