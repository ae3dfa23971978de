"""Every compiled loop gives the same bits on each instruction set, so testing one tests all.

The exceptions are the array primitives, whose parity tests `.ci/run` repeats on each.
"""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import opforge
import opforge_ops
from opforge._parity.calls import identical
from opforge._parity.samples import Sampler
from opforge_core import _C
from opforge_core._registration import builtin_op

SOURCES = Path(__file__).parents[2] / "generated" / opforge_ops.__name__ / "_c"


def kernels_of(name):
    for signature in builtin_op(name)._definition.signatures:
        gradients = filter(None, (*signature.gradients, signature.joint))
        yield from filter(None, (*signature.kernels, *(g.kernel for g in gradients)))


def run(kernel):
    sampler, dtypes = Sampler("instruction sets"), kernel.dtypes[: kernel.inputs]
    ranged = sampler.whole_range(dtypes, [None] * len(dtypes), ())
    inputs = [np.concatenate(pair) for pair in zip(ranged, sampler.special(dtypes), strict=True)]
    shape = inputs[0].shape if inputs else (17,)
    outputs = [np.zeros(shape, dtype) for dtype in kernel.dtypes[kernel.inputs :]]
    kernel(*map(opforge.asarray, [*inputs, *outputs]))
    return outputs


def all_results():
    return {
        kernel.function.__name__: run(kernel)
        for path in sorted(SOURCES.glob("*.c"))
        for kernel in kernels_of(path.stem)
        if f"of_{path.stem}_array_" not in path.read_text(encoding="utf-8") or kernel.inputs > 1
    }


@pytest.mark.parametrize("instruction_set", _C.instruction_sets()[:-1])
def test_loops_agree_bit_for_bit(instruction_set, tmp_path):
    environment = os.environ | {"OPFORGE_CPU": instruction_set}
    subprocess.run([sys.executable, __file__, tmp_path / "results"], env=environment, check=True)
    theirs, ours = pickle.loads((tmp_path / "results").read_bytes()), all_results()
    assert len(ours) > 1000
    differing = [
        name
        for name, results in ours.items()
        if not all(identical(a, b).all() for a, b in zip(results, theirs[name], strict=True))
    ]
    assert differing == []


if __name__ == "__main__":
    assert opforge.cpu_instruction_set() == os.environ["OPFORGE_CPU"]
    Path(sys.argv[1]).write_bytes(pickle.dumps(all_results()))
