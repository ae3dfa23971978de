import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opforge as of

THREADS = 8


@pytest.fixture
def at_once():
    def run(work):
        start = threading.Barrier(THREADS)
        with ThreadPoolExecutor(THREADS, initializer=start.wait) as pool:
            return list(pool.map(work, range(THREADS)))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield run
    sys.setswitchinterval(interval)


def test_every_path(all_paths, at_once):
    def work(thread):
        turn = all_paths[7 * thread :] + all_paths[: 7 * thread]
        return [path.call for path in turn * 3 if not path.is_right(path.call(path.operands()))]

    assert at_once(work) == [[]] * THREADS


def test_long_loops_on_shared_tensors(at_once):
    """These release the GIL, share the pool, and reuse each other's freed blocks."""
    array = np.arange(300.0 * 500).reshape(300, 500) % 97
    x, rows = of.asarray(array, requires_grad=True), of.zeros((THREADS, 500, 300))

    def work(thread):
        for _ in range(4):
            y = x.mT * thread
            y.sum(axis=0).sum().backward()
            of.add(y.data, 1, out=rows[thread])
        return y.sum().item()

    assert at_once(work) == [array.sum() * thread for thread in range(THREADS)]
    assert (x.grad == 4 * sum(range(THREADS))).all()
    assert all((rows[thread] == array.T * thread + 1).all() for thread in range(THREADS))


def test_the_first_calls_of_a_process():
    """Each op loads its tables then."""
    program = f"""if True:
        import sys, threading, concurrent.futures, opforge as of
        sys.setswitchinterval(1e-5)
        def work(_):
            x = of.asarray([1.0, 4.0], requires_grad=True)
            of.concat([of.sqrt(x) @ of.eye(2), x[:1]]).max().backward()
            return x.grad.tolist()
        start = threading.Barrier({THREADS})
        with concurrent.futures.ThreadPoolExecutor({THREADS}, initializer=start.wait) as pool:
            assert list(pool.map(work, range({THREADS}))) == [[0, 0.25]] * {THREADS}
    """
    subprocess.run([sys.executable, "-c", program], check=True)
