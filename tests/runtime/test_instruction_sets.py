"""Every compiled loop gives the same bits on each instruction set, so testing one tests all.

The exceptions are the array primitives, whose parity tests `.ci/run` repeats on each.
"""

import inspect
import io
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import opforge
import opforge_ops
from opforge_codegen.targets.c import toolchain
from opforge_core import _C
from opforge_core._catalogue import builtin_op
from opforge_core._tensor.rules import joined
from opforge_ops import _kernels
from opforge_testing.calls import identical
from opforge_testing.description import described
from opforge_testing.inputs.samples import Sampler

SOURCES = Path(__file__).parents[2] / "generated" / opforge_ops.__name__ / "_c"
OTHERS = [name for name in _C.instruction_sets() if name != opforge.cpu_instruction_set()]
WANTS_ALL = os.environ.get("OPFORGE_ALL_INSTRUCTION_SETS", "0") not in ("", "0")


def kernels_of(name):
    for signature in builtin_op(name)._definition.signatures:
        gradients = filter(None, (*signature.gradients, signature.joint))
        yield from filter(None, (*signature.kernels, *(g.kernel for g in gradients)))


def whole_numbers_in_domain(name):
    """Those of an op's `int` parameters. One may count the steps of a `for`, which has no cap."""
    op = described(f"opforge_ops.{name}")
    spans = [op.domain[p.name] for p in op.parameters if p.type == "int" and p.name in op.domain]
    if op.kind != "elementwise" or not spans or not np.isfinite(spans).all():
        return range(0)
    return range(int(np.min(spans)), int(np.max(spans)) + 1)


def all_calls():
    """Each kernel by its loop's name, with inputs and room for the outputs."""
    for path in sorted(SOURCES.glob("*.c")):
        has_array_form = f"of_{path.stem}_array_" in path.read_text(encoding="utf-8")
        kernels = dict.fromkeys(kernels_of(path.stem))
        for kernel in (k for k in kernels if k.inputs > 1 or not has_array_form):
            sampler, dtypes = Sampler("instruction sets"), kernel.dtypes[: kernel.inputs]
            ranged = sampler.whole_range(dtypes, [None] * len(dtypes), ())
            inputs = list(map(np.concatenate, zip(ranged, sampler.special(dtypes), strict=True)))
            if counts := whole_numbers_in_domain(path.stem):
                inputs = [x % len(counts) + counts[0] if x.dtype == np.int64 else x for x in inputs]
            shape = inputs[0].shape if inputs else (17,)
            outputs = [np.zeros(shape, dtype) for dtype in kernel.dtypes[kernel.inputs :]]
            yield kernel.function.__name__.removeprefix("_"), kernel, inputs, outputs


def all_results():
    results = {}
    for name, kernel, inputs, outputs in all_calls():
        kernel(*map(opforge.asarray, [*inputs, *outputs]))
        results[name] = outputs
    return results


def reduction_results():
    """The loops of rows, which only a whole reduction reaches."""
    random, results = np.random.default_rng(0), {}
    for path in sorted(SOURCES.glob("*.c")):
        if "_of_rows" not in path.read_text(encoding="utf-8"):
            continue
        op = builtin_op(path.stem)
        tensors = list(inspect.signature(op).parameters).index("axis")
        for signature in op._definition.signatures:
            operands = []
            for dtype in signature.operands[:tensors]:
                real, imag = random.normal(0, 0.01, (2, 70, 1100))
                values = {"f": 1 + real, "c": 1 + real + 1j * imag}.get(dtype.kind)
                values = random.integers(0, 99, real.shape) if values is None else values
                operands.append(values.astype(dtype))
            found = joined(tuple(op(*operands, axis=axis) for axis in (0, 1)))
            results[f"{path.stem} {signature.dtype}"] = [each.numpy() for each in found]
    assert results
    return results


def assert_same_bits(ours, theirs):
    assert len(ours) > 1000
    differing = [
        name
        for name, results in ours.items()
        if not all(identical(a, b).all() for a, b in zip(results, theirs[name], strict=True))
    ]
    assert differing == []


@pytest.mark.unsanitized  # that build has one instruction set
@pytest.mark.parametrize("instruction_set", OTHERS)
def test_loops_agree_bit_for_bit(instruction_set, tmp_path):
    if instruction_set not in _kernels.instruction_sets.split() and not WANTS_ALL:
        pytest.skip("compiled only with OPFORGE_ALL_INSTRUCTION_SETS=1")
    environment = os.environ | {"OPFORGE_CPU": instruction_set}
    subprocess.run([sys.executable, __file__, tmp_path / "results"], env=environment, check=True)
    theirs = pickle.loads((tmp_path / "results").read_bytes())
    assert_same_bits(all_results() | reduction_results(), theirs)


def build_for_aarch64(folder):
    sources = sorted(SOURCES.glob("*.c"))
    compiler = ["aarch64-linux-gnu-gcc", "-std=c11", "-Wall", "-Wextra", "-Werror"]
    compiler += [*toolchain.FLAGS, *toolchain.GCC_FLAGS, f"-I{toolchain.INCLUDE_DIRECTORY}"]
    commands = [[*compiler, "-DOF_TARGET=baseline", "-c", source] for source in sources]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(partial(subprocess.run, cwd=folder, check=True), commands))
    each_op = "-DEACH_OP(X)=" + " ".join(f"X({source.stem}_op)" for source in sources)
    inputs = [Path(__file__).with_name("loop_server.c"), *folder.glob("*.o"), "-lm"]
    subprocess.run([*compiler, each_op, "-static", *inputs, "-o", folder / "server"], check=True)
    return folder / "server"


@pytest.mark.emulated
def test_loops_agree_bit_for_bit_on_aarch64(tmp_path):
    requests, theirs = [], {}
    for name, _, inputs, outputs in all_calls():
        sizes = " ".join(str(array.nbytes) for array in (*inputs, *outputs))
        requests.append(f"{name} {outputs[0].size} {len(inputs)} {len(outputs)} {sizes}\n".encode())
        requests += [array.tobytes() for array in inputs]
        theirs[name] = outputs
    command = ["qemu-aarch64", build_for_aarch64(tmp_path)]
    answers = io.BytesIO(subprocess.check_output(command, input=b"".join(requests)))
    for outputs in theirs.values():
        for array in outputs:
            assert answers.readinto(array) == array.nbytes
    assert_same_bits(all_results(), theirs)


if __name__ == "__main__":
    assert opforge.cpu_instruction_set() == os.environ["OPFORGE_CPU"]
    Path(sys.argv[1]).write_bytes(pickle.dumps(all_results() | reduction_results()))
