"""Freed memory is reused, and never while something still points at it."""

import tracemalloc

import numpy as np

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
