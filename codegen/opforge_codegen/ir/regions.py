"""Where a value is needed: everywhere, in one branch of a choice, or in any of several.

Giving each value one region, instead of following each path to it, keeps derivatives and printed
branches linear in the size of an expression.
"""

from collections.abc import Iterable, Sequence

from opforge_codegen.ir.graph import Node


class Region:
    """A part of its parent. Equal regions are one object, and `Region()` is everywhere."""

    def __init__(self, parent: "Region | None" = None) -> None:
        self.parent = parent
        self.path: tuple[Region, ...] = (*parent.path, self) if parent else (self,)
        self._children: dict[object, Region] = {}

    @property
    def pieces(self) -> Sequence["Region"]:
        """Regions that are no unions, and together make up this one."""
        return (self,)

    def branch(self, condition: Node, holds: bool) -> "Region":
        if (condition, holds) not in self._children:
            self._children[condition, holds] = Branch(self, condition, holds)
        return self._children[condition, holds]

    def is_within(self, other: "Region") -> bool:
        return other in self.path or any(piece in self.path for piece in other.pieces)


class Branch(Region):
    parent: Region

    def __init__(self, parent: Region, condition: Node, holds: bool) -> None:
        super().__init__(parent)
        self.condition = condition
        self.holds = holds

    @property
    def opposite(self) -> Region:
        return self.parent.branch(self.condition, not self.holds)


class Union(Region):
    """`members` may be unions themselves, so that a test for each builds on an earlier one."""

    def __init__(self, parent: Region, members: Sequence[Region], pieces: Sequence[Region]) -> None:
        super().__init__(parent)
        self.members = members
        self._pieces = pieces

    @property
    def pieces(self) -> Sequence[Region]:
        return self._pieces


def enclosing(regions: Iterable[Region]) -> Region:
    """The nearest ancestor that they share."""
    levels = zip(*(region.path for region in regions), strict=False)
    shared: list[Region] = [level[0] for level in levels if len(set(level)) == 1]
    return shared[-1]


def by_child(top: Region, regions: Iterable[Region]) -> dict[Region, list[Region]]:
    """The regions below `top`, by the child of it that they are in."""
    groups: dict[Region, list[Region]] = {}
    for region in regions:
        if region is not top:
            groups.setdefault(region.path[len(top.path)], []).append(region)
    return groups


def union(regions: Iterable[Region]) -> Region:
    members = _fewest(list(dict.fromkeys(regions)))
    if len(members) == 1:
        return members[0]
    pieces = _fewest(list(dict.fromkeys(piece for each in members for piece in each.pieces)))
    if len(pieces) == 1:
        return pieces[0]
    top, key = enclosing(pieces), frozenset(pieces)
    if key not in top._children:
        top._children[key] = Union(top, members, pieces)
    return top._children[key]


def _fewest(regions: list[Region]) -> list[Region]:
    """Without those that lie within another, and with both branches of a choice as their parent."""
    if len(regions) == 1:
        return regions
    if (top := enclosing(regions)) in regions:
        return [top]
    found = [each for group in by_child(top, regions).values() for each in _fewest(group)]
    for each in found:
        if isinstance(each, Branch) and each.parent is top and each.opposite in found:
            return [top]
    return found
