"""The compiler has vectorised every loop that it should, by the evidence of the machine code."""

import platform
import re
import subprocess
from pathlib import Path

import pytest

from opforge_ops import _kernels

# x86 has no vector division of integers, and an integer power loops over its own bits.
SCALAR = re.compile(r"loop_(floor_divide|remainder|pow)_[iu]\d+")


def loops_of(instruction_set):
    library = Path(_kernels.__file__).with_name(f"lib{instruction_set}.a")
    command = ["objdump", "--disassemble", "--no-show-raw-insn", library]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return dict(re.findall(r"(?ms)^\w+ <(loop_\w+)>:$(.*?)^$", listing + "\n"))


@pytest.mark.editable
@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 machine code")
@pytest.mark.parametrize("instruction_set", ["avx2", "avx512"])
def test_no_loop_stays_scalar(instruction_set):
    loops = loops_of(instruction_set)
    assert len(loops) > 1000
    scalar = {name for name, code in loops.items() if not re.search(r"%[yz]mm", code)}
    # A constant result becomes a jump to memset, and a duplicate a jump to its twin.
    looping = {name for name in scalar if len(re.findall(r"\tj[a-ln-z]\w* ", loops[name])) > 1}
    assert {name for name in looping if not SCALAR.fullmatch(name)} == set()
    assert looping, "the known scalar loops should show, or this test has gone blind"
