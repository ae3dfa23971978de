"""No path keeps memory or references. `make test-long` makes a million calls of each."""

import itertools

import pytest

import opforge as of

pytestmark = pytest.mark.unsanitized  # with malloc for an allocator, Python counts no blocks

CALLS = 200
CACHED = 50  # the interpreter's own caches; a leak on each call gives at least CALLS


def repeat(call, operands, count):
    for _ in itertools.repeat(None, count):
        call(operands)


@pytest.mark.parametrize("calls", [CALLS, pytest.param(1_000_000, marks=pytest.mark.long)])
def test_calls_leak_nothing(path, growth, calls):
    operands = path.operands()
    repeat(path.call, operands, CALLS)
    assert growth(lambda: repeat(path.call, operands, calls), operands) < CACHED
    assert path.is_right(path.call(operands))


@pytest.mark.parametrize("leaked", [lambda t: t.x.data, lambda t: t.x, lambda t: of.add])
def test_a_leak_would_show(all_paths, growth, leaked):
    operands, kept = all_paths[0].operands(), []
    assert (
        growth(lambda: repeat(lambda t: kept.append(leaked(t)), operands, CALLS), operands) > CACHED
    )
