"""Freed memory is reused, and never while something still points at it."""

import json
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import opforge

LARGE = 1 << 16


def test_reused_memory_belongs_to_one_tensor():
    rng = np.random.default_rng(0)
    alive = {}
    for step in range(1, 600):
        size = LARGE + int(rng.integers(3))
        assert not opforge.zeros(size).any()
        alive[step] = opforge.full(size, float(step)).numpy()
        if step % 50 == 0:
            assert all((array == value).all() for value, array in alive.items())
            alive = {value: array for value, array in alive.items() if rng.random() < 0.3}


def test_tracemalloc_counts_only_live_tensors():
    tracemalloc.start()
    try:
        for _ in range(2):
            x = opforge.zeros(LARGE)
            during = tracemalloc.get_traced_memory()[0]
            del x
            assert 8 * LARGE <= during - tracemalloc.get_traced_memory()[0] < 9 * LARGE
    finally:
        tracemalloc.stop()


def test_an_external_op_gets_zeros_from_a_reused_block():
    x = opforge.ones(LARGE).requires_grad_()
    for _ in range(3):
        opforge.full(LARGE, 7.0)
        (gradient,) = opforge.autograd.grad(x[:1].sum(), x)
        assert gradient.sum().item() == 1


def test_an_array_that_an_external_op_made_can_be_resized():
    array = opforge.sort(opforge.arange(LARGE, 0, -1))._storage.owner
    for length in (2 * LARGE, 3):
        array.resize(length, refcheck=False)
        assert array[:3].tolist() == [1, 2, 3] and not array[LARGE:].any()


LOOP = """
import json, resource, sys, opforge

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() / 2**20

def step():
    for mebibytes in (40, 48):
        x = opforge.ones(mebibytes << 20, "uint8")
        y = opforge.concat([x])
        del x, y

opforge.concat([opforge.ones(1, "uint8")])
start = resident()
step(), step(), step()
kept, peak = resident(), int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 2**10
exec(sys.argv[1])
print(json.dumps([each - start for each in (kept, peak, resident())]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.skipif("libasan" in os.environ.get("LD_PRELOAD", ""), reason="free keeps memory")
@pytest.mark.parametrize("end", ["opforge.empty(1 << 27, 'uint8')", "opforge.empty_host_cache()"])
def test_a_loops_blocks_are_kept_within_its_peak_until_a_new_size_or_a_request(end):
    found = json.loads(subprocess.check_output([sys.executable, "-c", LOOP, end]))
    assert found == pytest.approx([96, 96, 0], abs=7)
