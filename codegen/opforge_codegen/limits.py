"""Bounds on a spec, far above real use, so that a runaway one is refused quickly."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

FILE_BYTES = 16 << 20
YAML_DEPTH = 32
YAML_NODES = 1_000_000  # with aliases expanded
YAML_CHARACTERS = 4 * FILE_BYTES  # likewise
INCLUDE_DEPTH = 16
NAME_LENGTH = 100
EXPRESSION_CHARACTERS = 20_000
EXPRESSION_DEPTH = 200  # through locals and helpers
EXPRESSION_NODES = 20_000  # in one op, with its helpers expanded and its derivatives
EXPANSION_STEPS = 500_000  # to get there, with repeats counted each time
CALL_DEPTH = 32  # helpers within helpers, or kernels within kernels
COMPOSITE_DEPTH = 1_000  # composites within composites
LOOP_DEPTH = 6  # loops within loops, through helpers too
RANGE_STEPS = 2**62  # of a constant range
WHILE_STEPS = 10_000  # after which a `while` gives up, as it runs
INLINED_OPERATIONS = 20_000  # in one kernel
MISTAKES = 1_000  # reported in one run

# Several passes recurse over expressions, which the bounds above keep well within this.
_RECURSION_LIMIT = 50_000


@contextmanager
def room_to_recurse() -> Iterator[None]:
    previous = sys.getrecursionlimit()
    sys.setrecursionlimit(max(previous, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(previous)
