"""The compiler has vectorised every loop that it should, by the evidence of the machine code."""

import os
import platform
import re
import subprocess
from pathlib import Path

import pytest

from opforge_codegen.targets.c import toolchain
from opforge_ops import _kernels

pytestmark = [
    pytest.mark.editable,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 machine code"),
]


def loops_in(binary):
    command = ["objdump", "--disassemble", "--no-show-raw-insn", binary]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    functions = dict(
        re.findall(r"(?ms)^\w+ <((?:loop|block|shorten)_\w+)>:$(.*?)^$", listing + "\n")
    )
    # A kernel with shortcuts only picks one of its forms, each a loop with a name of its own. Its
    # other work on elements is the test of each block, in its stages.
    pieces = re.findall(r"(?ms)^\w+ <of_stages_(\w+)[.\w]*>:$(.*?)^$", listing + "\n")
    for name in list(functions):
        if match := re.fullmatch(r"loop_(\w+)_in_full_([a-z]\d*)", name):
            assert name.replace("_in_full_", "_shortcut1_") in functions
            kernel = "_".join(match.groups())
            functions[f"loop_{kernel}"] = "".join(code for of, code in pieces if of == kernel)
            assert functions[f"loop_{kernel}"]
    # A long kernel's loop only hands its block to the driver. A plain sum's calls `shorten` for
    # each chunk, and has no other work on elements.
    return {
        name: code + "".join(functions[n] for n in re.findall(r"\tcall .*<(shorten_\w+)>", code))
        for name, code in functions.items()
        if not name.startswith("shorten_") and f"block_{name[5:]}" not in functions
    }


def scalar_ones(loops):
    # A constant result becomes a jump to memset, and a duplicate a jump to its twin. A start of
    # several zeros calls memset for each.
    loops = {n: code for n, code in loops.items() if not ("_start_" in n and "\tcall" in code)}
    return {
        name
        for name, code in loops.items()
        if not re.search(r"%[yz]mm", code) and len(re.findall(r"\tj[a-ln-z]\w* ", code)) > 1
    }


@pytest.mark.parametrize("instruction_set", ["avx2", "avx512"])
def test_no_loop_stays_scalar(instruction_set):
    if instruction_set not in _kernels.instruction_sets.split():
        assert os.environ.get("OPFORGE_ALL_INSTRUCTION_SETS", "0") in ("", "0"), "it is missing"
        pytest.skip("compiled only with OPFORGE_ALL_INSTRUCTION_SETS=1")
    loops = loops_in(Path(_kernels.__file__).with_name(f"lib{instruction_set}.a"))
    assert len(loops) > 1000
    # All that these do is add at computed places, which may repeat, so they must go in order.
    serial = r"loop_(picked|pick|blend)_grad_x_f(32|64)(_in_lanes)?"
    serial += r"|loop_\w+_in_series"  # each step of such a scan needs the last
    if instruction_set == "avx2":  # it has no instruction to store, or load pairs, at a given step
        serial += "|loop_added_windows_(f32|f64|grad_x_c128)"
    scalar = {name for name in scalar_ones(loops) if not re.fullmatch(serial, name)}
    assert scalar == set()


def scalar_without_vectoriser(op, folder):
    source = Path(__file__).parents[2] / f"generated/opforge_ops/_c/{op}.c"
    flags = [*toolchain.FLAGS, *toolchain.X86_64["avx2"], "-O1", "-fno-tree-vectorize"]
    flags += [f"-I{toolchain.INCLUDE_DIRECTORY}", "-DOF_TARGET=avx2"]
    subprocess.run(["cc", *flags, "-c", source, "-o", folder / "op.o"], check=True)
    return scalar_ones(loops_in(folder / "op.o"))


def test_a_scalar_loop_would_be_seen(tmp_path):
    assert {"block_sin_f32", "block_sin_f64"} <= scalar_without_vectoriser("sin", tmp_path)


def test_a_scalar_shortcut_would_be_seen(tmp_path):
    forms = {"loop_elu_f32", "block_elu_in_full_f32", "loop_elu_shortcut1_f32"}
    assert forms <= scalar_without_vectoriser("elu", tmp_path)
