"""A thread may start with a copy of its creator's context, as in free-threaded Python 3.14."""

import asyncio
import contextvars
from concurrent.futures import ThreadPoolExecutor

import pytest

import opforge as of
from opforge.autograd import Function, detect_anomaly, saved_tensors_hooks
from opforge.backends import cpu_fallback
from opforge_core import _C
from opforge_core._devices.registry import falls_back


@pytest.fixture
def start():
    """Starts a thread that inherits the context on any Python; gives a way to call in it."""
    with ThreadPoolExecutor(1) as pool:

        def start():
            context = contextvars.copy_context()
            pool.submit(int).result()
            return lambda function: pool.submit(context.run, function).result()

        yield start


def records():
    return of.exp(of.ones(1).requires_grad_()).requires_grad


def test_a_thread_started_under_no_grad_records_afterwards(start):
    with of.no_grad():
        with of.no_grad():
            call = start()
        assert not call(records)
    assert call(records) and call(of.is_grad_enabled)
    assert not call(of.no_grad()(records)) and call(records)


def test_so_does_one_started_in_a_functions_forward(start):
    calls = []

    class Starting(Function):
        @staticmethod
        def forward(ctx, x):
            calls.append(start())
            return x * 2

    Starting.apply(of.ones(1).requires_grad_())
    assert calls[0](records)


def test_the_other_modes_end_too(start):
    with detect_anomaly(), saved_tensors_hooks(abs, abs), cpu_fallback():
        call = start()
    switches = _C.anomaly_mode, _C.saved_hooks, falls_back
    assert [call(switch.get) for switch in switches] == [False, None, False]


def test_async_work_keeps_the_mode_that_it_was_given():
    async def later():
        return records()

    async def main():
        with of.no_grad():
            task, in_thread = asyncio.create_task(later()), await asyncio.to_thread(records)
            unstarted = asyncio.create_task(later())
        return await task, in_thread, await unstarted

    assert asyncio.run(main()) == (False, False, False)
