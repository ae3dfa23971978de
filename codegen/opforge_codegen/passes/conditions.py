"""The condition that tells whether an element is in a region."""

from functools import reduce
from typing import NamedTuple

from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.operators import BY_SYMBOL
from opforge_codegen.ir.regions import Branch, Region, Union
from opforge_codegen.passes.resolver import Resolver


class Test(NamedTuple):
    condition: Node
    holds: bool


class Conditions:
    """Each region's test is one operation on those of its parent or members."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._tests: dict[Region, Test] = {}

    def test(self, region: Region, given: Region | None = None) -> Test:
        """`given` is a larger region that the element is known to be in."""
        if isinstance(region, Branch) and (region.parent is given or not region.parent.parent):
            return Test(region.condition, region.holds)
        if region not in self._tests:
            if isinstance(region, Branch):
                symbol, tests = "and", [self.test(region.parent), self.test(region, region.parent)]
            else:
                assert isinstance(region, Union)
                symbol, tests = "or", [self.test(member) for member in region.members]
            joined = reduce(lambda a, b: self._operate(symbol, a, b), map(self.as_node, tests))
            self._tests[region] = Test(joined, True)
        return self._tests[region]

    def as_node(self, test: Test) -> Node:
        return test.condition if test.holds else self._operate("not", test.condition)

    def _operate(self, symbol: str, *operands: Node) -> Node:
        operator = BY_SYMBOL[symbol, len(operands)]
        return self._resolver.operate(operator, operands[0].where, *operands)
