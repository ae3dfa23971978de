"""The condition that tells whether an element is in a region."""

from functools import reduce
from typing import NamedTuple

from opforge_codegen.ir.graph import Node
from opforge_codegen.ir.regions import Branch, Region, Union
from opforge_codegen.passes.graph_builder import GraphBuilder


class Test(NamedTuple):
    condition: Node
    holds: bool


class Conditions:
    """Each region's test is one operation on those of its parent or members."""

    def __init__(self, builder: GraphBuilder) -> None:
        self._builder = builder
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
            joined = reduce(
                lambda a, b: self._builder.apply(symbol, a, b), map(self.as_node, tests)
            )
            self._tests[region] = Test(joined, True)
        return self._tests[region]

    def as_node(self, test: Test) -> Node:
        return test.condition if test.holds else self._builder.apply("not", test.condition)
