"""The compiler has vectorised every loop that it should, by the evidence of the machine code."""

import platform
import re
import subprocess
from pathlib import Path

import pytest

from opforge_ops import _kernels


def loops_of(instruction_set):
    library = Path(_kernels.__file__).with_name(f"lib{instruction_set}.a")
    command = ["objdump", "--disassemble", "--no-show-raw-insn", library]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    functions = dict(re.findall(r"(?ms)^\w+ <((?:loop|block)_\w+)>:$(.*?)^$", listing + "\n"))
    # A long kernel's loop only hands its block to the driver.
    return {n: code for n, code in functions.items() if f"block_{n[5:]}" not in functions}


def scalar_loops(instruction_set):
    loops = loops_of(instruction_set)
    assert len(loops) > 1000
    # A constant result becomes a jump to memset, and a duplicate a jump to its twin. A start of
    # several zeros calls memset for each.
    loops = {n: code for n, code in loops.items() if not ("_start_" in n and "\tcall" in code)}
    return {
        name
        for name, code in loops.items()
        if not re.search(r"%[yz]mm", code) and len(re.findall(r"\tj[a-ln-z]\w* ", code)) > 1
    }


@pytest.mark.editable
@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 machine code")
def test_no_loop_stays_scalar():
    assert scalar_loops("avx2") == scalar_loops("avx512") == set()
    assert len(scalar_loops("baseline")) > 500, (
        "these have no wide vectors; the test has gone blind"
    )
