import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opforge as of

VALUES = np.random.default_rng(0).normal(size=1_200_000).astype(np.float32)


@pytest.fixture(autouse=True)
def restore_limit():
    before = of.get_num_threads()
    yield
    of.set_num_threads(before)


def results(x):
    folds = (of.sum, of.var, of.logsumexp, of.argmax)
    found = [of.sin(x), x * x[:1], x.astype(of.float16), *of.modf(x), of.cumulative_sum(x, 0)]
    found += [fold(x, axis) for fold in folds for axis in (None, 0, -1)]
    return [result.numpy().tobytes() for result in found]


@pytest.mark.parametrize(
    "shape", [(1_199_999,), (3, 399_999), (59_999, 20), (1093, 1097), (17, 70_001)]
)
@pytest.mark.parametrize("layout", [lambda a: a, np.transpose, np.flip])
def test_no_result_depends_on_the_number_of_threads(shape, layout):
    x = of.asarray(layout(VALUES[: np.prod(shape)].reshape(shape)))
    of.set_num_threads(1)
    expected = results(x)
    for threads in (2, 7):
        of.set_num_threads(threads)
        assert results(x) == expected


def total(_=None):
    return of.exp(VALUES).sum().item()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_callers_may_share_the_pool_and_fork():
    of.set_num_threads(3)
    expected = total()
    assert expected == pytest.approx(np.exp(VALUES.astype(float)).sum(), rel=1e-6)
    with ThreadPoolExecutor(8) as callers:
        assert set(callers.map(total, range(64))) == {expected}
    with multiprocessing.get_context("fork").Pool(2) as children:
        assert children.map_async(total, range(4)).get(60) == [expected] * 4


@pytest.mark.parametrize(
    ("variable", "expected"), [("3", 3), ("5,2", 5), ("", 1), ("0", 1), ("x", 1)]
)
def test_the_default_follows_the_environment_and_the_affinity(variable, expected):
    program = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
        "import opforge; print(opforge.get_num_threads())"
    )
    environment = os.environ | {"OMP_NUM_THREADS": variable}
    assert (
        int(subprocess.check_output([sys.executable, "-c", program], env=environment)) == expected
    )


def test_a_bad_limit_is_refused():
    with pytest.raises(ValueError, match="at least 1"):
        of.set_num_threads(0)
