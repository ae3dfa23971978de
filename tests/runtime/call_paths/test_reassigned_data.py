"""Wherever Python code can run within a call, another thread or a finalizer can assign `.data`.

The result is then anyone's guess, but no memory may be touched that isn't the tensors'.
"""

import contextlib
import gc
import itertools
import mmap
import sys

import numpy as np

import opforge as of

READ_ONLY_PAGE = mmap.mmap(-1, 4096, access=mmap.ACCESS_READ)  # a write to it is a crash

REPLACEMENTS = {
    "larger": lambda x: of.ones((7,) * 3 + (1,) * 5, x.dtype),
    "smaller": lambda x: of.ones((), of.float16),
    "meta": lambda x: of.empty(x.shape, x.dtype, "meta"),
    "read_only": lambda x: of.asarray(np.ndarray(x.shape, x.dtype, READ_ONLY_PAGE)),
}


@contextlib.contextmanager
def at_each_python_call(action):
    sys.setprofile(lambda frame, event, _: event == "call" and action())
    try:
        yield
    finally:
        sys.setprofile(None)


@contextlib.contextmanager
def at_each_collection(action):
    def callback(phase, info):
        if phase == "stop":
            kept.extend([Filler(), Filler()])  # so that the very next allocation collects again
            action()

    class Filler:
        pass

    kept, thresholds = [], gc.get_threshold()
    gc.callbacks.append(callback)
    gc.set_threshold(1, 10**9, 10**9)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(callback)


def disturbed_at(position, path, moments, replacement):
    """Whether the call lasted until that moment."""
    operands = path.operands()
    changes = [(tensor, replacement(tensor)) for tensor in operands.tensors()]
    left = [position]

    def action():
        left[0] -= 1
        for tensor, data in changes if left[0] == -1 else ():
            tensor.data = data

    with contextlib.suppress(Exception), moments(action):
        path.call(operands)
    return left[0] < 0


def test_the_process_survives(path):
    disturbances = 0
    for way in itertools.product([at_each_python_call, at_each_collection], REPLACEMENTS.values()):
        position = 0
        while disturbed_at(position, path, *way):
            position += 1
        disturbances += position
    assert disturbances and path.is_right(path.call(path.operands()))
