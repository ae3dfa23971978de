"""The instruction sets that kernels are compiled for, and the flags that they rely on."""

from pathlib import Path

# Raise this when generated packs and the runtime stop fitting each other.
ABI = 2

INCLUDE_DIRECTORY = Path(__file__).resolve().parents[2] / "include"

# Operations stay in the order written, so every target gives the same bits: no contraction, and
# never -ffast-math. The other two let the compiler compute both sides of a selection.
FLAGS = ("-O3", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math")

# A second, narrower vector loop for the tail nearly doubles GCC's compile time. Scheduling
# interleaves the independent chains of a kernel that is too long for the CPU to reorder.
# A short loop is slower if it crosses a cache line.
GCC_FLAGS = (
    "--param=vect-epilogues-nomask=0",
    "-fschedule-insns",
    "-fsched-pressure",
    "-falign-loops=32",
)

_AVX2 = ("-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mtune=haswell")
_AVX512 = ("-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq", "-mavx512cd")

# From the lowest up. Elsewhere there is only the baseline.
X86_64 = {
    # Only CPUs without AVX2 run it, so it is compiled in half the time. It has the same bits.
    "baseline": ("-O1", "-ftree-vectorize"),
    "avx2": _AVX2,
    "avx512": (*_AVX2[:-1], *_AVX512, "-mtune=skylake-avx512", "-mprefer-vector-width=512"),
}


def features(flags: tuple[str, ...]) -> list[str]:
    """What a CPU must have to run code that was compiled with an instruction set's flags."""
    return [flag.removeprefix("-m") for flag in flags if flag.startswith("-m") and "=" not in flag]
