"""The emulator fails a schedule that is wrong in a way that a GPU might forgive."""

import pytest

SOUND = """
    x = of.asarray(np.arange(2002, dtype=np.float32), device="cuda")
    assert x.sum().item() == 2003001 and (-x[1:]).tolist()[-1] == -2001
"""
SPOILED = {
    "a race": """
    from opforge_cuda import CUDABackend
    CUDABackend.prelude = CUDABackend.prelude.replace("__syncthreads()", "")
    """,
    "two threads use one byte": """
    import pathlib, tempfile  # only the barrier after a read goes
    from opforge_core._devices.gpu import programs
    before, _, after = programs.HEADER.read_text().rpartition("OF_BARRIER();")
    spoiled = tempfile.NamedTemporaryFile()
    programs.HEADER = pathlib.Path(spoiled.name)
    programs.HEADER.write_text(before + after)
    """,
    "a barrier or a shuffle that only some threads reach": """
    from opforge_cuda import CUDABackend
    divergent = "if (OF_THREAD) __syncthreads(); __syncthreads()"
    CUDABackend.prelude = CUDABackend.prelude.replace("__syncthreads()", divergent)
    """,
    "a misaligned load": """
    from opforge_core._devices.gpu import walks
    walks.wide_mask = lambda *_: -1
    """,
    "a store out of bounds": """
    from opforge_cuda import CUDABackend
    allocate = CUDABackend.allocate
    CUDABackend.allocate = lambda self, n: allocate(self, n - 1 if n == 4 * 2001 else n)
    """,
}


def test_the_program_is_sound(on_emulator):
    done = on_emulator(SOUND)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("fault", SPOILED)
def test_it_catches(on_emulator, fault):
    done = on_emulator(SPOILED[fault] + SOUND)
    assert fault in done.stderr.partition("\n")[0]
    assert "CUDAError: CUDA couldn't finish its work" in done.stderr
    assert "A kernel failed" in done.stderr
