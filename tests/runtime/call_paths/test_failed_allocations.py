"""Each allocation of each path fails in turn."""

import _testcapi
import contextvars
import itertools
import sys
from functools import partial

import pytest

import opforge as of
from opforge_core import _C

ROUNDS = 30
ALL_IN_C = """
    contiguous scalar strided several_results several_outs overlapping_out graph_dropped
    list long_list list_graph_dropped
"""

through_python = pytest.mark.skipif(
    sys.version_info >= (3, 12), reason="CPython itself crashes if it can't allocate a closure"
)


def starved(position, call, *arguments):
    """The call's result or exception, when only its allocation at `position` fails."""
    _testcapi.set_nomemory(position, position + 1)
    try:
        return call(*arguments)
    except Exception as error:
        return error.with_traceback(None)
    finally:
        _testcapi.remove_mem_hooks()


def sweep(attempt, rounds=1):
    """Until well past the last allocation. Gives the number of positions that raised."""
    failed = [0]
    for position in itertools.takewhile(lambda n: n < failed[-1] + 30, itertools.count()):
        if sum(attempt(position) for _ in range(rounds)) < rounds:
            failed.append(position)
    return len(failed) - 1


def attempt_on(path, operands, position):
    # Leaving a `with` block allocates too, so a mode can outlast it. The context is empty, since
    # CPython leaks when it fails to set a variable whose address hashes like another's there.
    outcome = contextvars.Context().run(starved, position, path.call, operands)
    # CPython loses an exception that is on its way if it can't allocate a frame for the traceback.
    may_lose_it = path.expected == [] or path.uses_numpys_iterator
    errors = (MemoryError, SystemError) if may_lose_it else MemoryError
    assert isinstance(outcome, errors) or path.is_right(outcome)
    return not isinstance(outcome, errors)


@through_python
def test_the_right_result_or_a_memory_error(path):
    operands = path.operands()
    sweep(partial(attempt_on, path, operands))
    assert path.is_right(path.call(operands))


# CPython itself leaks when it can't finish setting up a frame, so these two run no Python code.
@pytest.mark.unsanitized
@pytest.mark.parametrize("path", ALL_IN_C.split(), indirect=True)
def test_a_failed_call_leaks_nothing(path, growth):
    operands = path.operands()
    work = partial(sweep, partial(attempt_on, path, operands), ROUNDS)
    assert work() and growth(work, operands) < ROUNDS // 2


@pytest.mark.unsanitized
@pytest.mark.parametrize("path", ["backward"], indirect=True)
def test_a_failed_pass_leaks_nothing(path, growth):
    t = path.operands()
    y = t.deep
    for _ in range(8):
        y = y * y / t.deep

    def attempt(position):
        passes = [((y,), (t.turned,), inputs, True) for inputs in (None, (t.deep,))]
        outcomes = [starved(position, _C.run_backward, *each) for each in passes]
        t.deep.grad = None
        return MemoryError not in map(type, outcomes)

    with of.no_grad():
        work = partial(sweep, attempt, ROUNDS)
        assert work() and growth(work, t) < ROUNDS // 2


@through_python
@pytest.mark.parametrize("key", [0, ..., [0]])
def test_a_failed_write_leaves_values_and_history_in_step(key):
    def attempt(position):
        x = of.ones((1,) * 5 + (2,)).requires_grad_()
        h, value = x * 2, (x * 3)[key]
        outcome = starved(position, h.__setitem__, key, value)
        assert of.autograd.grad(h.sum(), x)[0].tolist() == h.tolist()
        return outcome is None

    assert sweep(attempt) > 10


@pytest.mark.parametrize(
    "call",
    [
        lambda huge: huge + 1,
        lambda huge: huge.astype(of.int8),
        lambda huge: huge.sum(axis=0),
        lambda huge: of.cumulative_sum(huge, axis=0),
        lambda huge: of.reshape(huge, -1, copy=True),
        lambda huge: of.concat([huge, huge]),
        lambda huge: of.sort(huge),
        lambda huge: huge[[0, 1]],
        lambda huge: huge.to_device("numpy" if huge.device == "cpu" else "cpu"),
        lambda huge: of.zeros(huge.shape, device=huge.device),
    ],
)
def test_a_request_beyond_any_address_space(call, device):
    x = of.ones(1, device=device).requires_grad_()
    with pytest.raises(MemoryError):
        call(of.broadcast_to(x, (2, 2**57)))
