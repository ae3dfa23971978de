"""Ctrl-C during backward."""

import _thread
import inspect
import itertools
import signal
import sys
import weakref
from functools import partial

import numpy as np
import pytest

import opforge as of
from opforge.autograd import Function, checkpoint, saved_tensors_hooks
from opforge_core import _C


class Double(Function):
    forward = staticmethod(lambda ctx, x: x * 2)
    backward = staticmethod(lambda ctx, g: g * 2)


def test_a_long_pass_stops_although_it_runs_no_python(leaf, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(partial(signal.signal, signal.SIGINT, before))
    x, factors = leaf(1), [np.ones(()) for _ in range(1000)]
    y = x
    for factor in factors:
        y = y * of.asarray(factor)
    # Backward frees the factors from the last on. The callback is all C, so it handles no signal.
    ctrl_c = partial(next, map(_thread.interrupt_main, [signal.SIGINT]))
    middle, next_one = weakref.ref(factors[500], ctrl_c), weakref.ref(factors[499])
    del factors, factor
    with pytest.raises(KeyboardInterrupt):
        y.backward()
    assert middle() is None and next_one() is not None
    assert x.grad is None and of.is_grad_enabled()


def is_interrupted_at(position, call):
    """Python handles a signal as a function starts, and after a built-in one returns."""
    moments = itertools.count()

    def profile(frame, event, _):
        is_generator = frame.f_code.co_flags & inspect.CO_GENERATOR  # which may be closing, unheard
        if event in ("call", "c_return") and not is_generator and next(moments) == position:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


@pytest.mark.parametrize("chosen", [False, True])
@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.usefixtures("no_collector")  # a finalizer that it ran would swallow the interrupt
def test_a_pass_interrupted_anywhere_can_be_run_again(leaf, create_graph, chosen):
    x = leaf([1, 2])
    with saved_tensors_hooks(lambda t: t, lambda t: t):
        h = Double.apply(x * x)
        h[0] = 0
        y = checkpoint(of.square, h).sum()
        run = partial(y.backward, None, True, create_graph, x if chosen else None)
        run()
        hooks = _C.saved_hooks.get()
        for position in itertools.count():
            x.grad = None
            if not is_interrupted_at(position, run):
                break
            assert x.grad is None or x.grad.tolist() == [0, 128]
            assert of.is_grad_enabled() and _C.saved_hooks.get() is hooks
    assert position > 50 and x.grad.tolist() == [0, 128]
