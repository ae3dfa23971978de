"""`x[key]` on a block, with NumPy's meaning."""

from collections.abc import Sequence

from opforge_codegen.diagnostics import Location, SpecError
from opforge_codegen.ir import blocks, dtypes, graph, lengths
from opforge_codegen.ir.blocks import Pick
from opforge_codegen.ir.dtypes import Rank
from opforge_codegen.ir.graph import Constant, Node
from opforge_codegen.ir.lengths import Size
from opforge_codegen.ir.model import BUILTIN_PACK
from opforge_codegen.passes.blocks.arrays import Arrays


def indexed(arrays: Arrays, array: Node, key: Sequence[Node], where: Location) -> Node:
    source = arrays.shape(array)
    key = _with_every_axis(arrays, key, len(source), where)
    shape: list[Size] = []
    picks: list[Pick] = []
    computed: dict[int, Node] = {}  # by the axis of the view that it indexes
    integers = []  # their places in the key
    for place, item in enumerate(key):
        if graph.is_none(item):
            shape.append(1)
            continue
        length = source[len(picks)]
        if isinstance(item, graph.Slice):
            start, count, step = _sliced(arrays, item, length, where)
            picks.append(Pick(len(shape), start, step))
            shape.append(count)
            continue
        integers.append(place)
        if arrays.rank(item) == Rank.BOOL:
            raise SpecError(where, "a mask can't be an index; write 'x if mask else 0'")
        if arrays.rank(item) != Rank.INT:
            raise SpecError(
                where, 'an index must be an integer; convert a float with astype(i, "int64")'
            )
        if isinstance(item, Constant) and isinstance(length, int):
            assert isinstance(item.value, int)
            if not -length <= item.value < length:
                raise SpecError(where, f"index {item.value} is outside an axis of length {length}")
            picks.append(Pick(None, item.value % length))
        else:
            computed[len(shape)] = arrays.cast(item, dtypes.INT64)
            picks.append(Pick(len(shape)))
            shape.append(length)
    view = arrays.view(array, tuple(shape), picks)
    if not computed:
        return view
    are_adjacent = integers[-1] - integers[0] < len(integers)
    return _gathered(arrays, view, computed, min(computed) if are_adjacent else 0, where)


def _with_every_axis(arrays: Arrays, key: Sequence[Node], rank: int, where: Location) -> list[Node]:
    dots = [place for place, item in enumerate(key) if graph.is_constant(item, ...)]
    used = len([item for item in key if not graph.is_none(item)]) - len(dots)
    if used > rank or len(dots) > 1:
        raise SpecError(where, f"too many indices for a block with {rank} core dimension(s)")
    whole = arrays.graph.add(graph.Slice(where, (arrays.graph.constant(where, None),) * 3))
    place = dots[0] if dots else len(key)
    return [*key[:place], *[whole] * (rank - used), *key[place + 1 :]]


def _sliced(arrays: Arrays, item: Node, length: Size, where: Location) -> tuple[Size, Size, int]:
    """The first index, the number of them, and their step.

    NumPy cuts a slice off at the axis's ends. Its length would then be no polynomial, so here a
    call in which that would happen is refused.
    """
    dimensions = arrays.dimensions
    first, last, step = (None if graph.is_none(e) else dimensions.size(e) for e in item.operands)
    step = 1 if step is None else step
    if not isinstance(step, int) or step == 0:
        raise SpecError(where, "a slice's step must be a number other than 0")
    if isinstance(first, int | None) and isinstance(last, int | None) and isinstance(length, int):
        indices = range(length)[slice(first, last, step)]
        return indices[0] if indices else 0, len(indices), step
    subject = f"the slice on line {where.resolve()[0] + 1}"
    problem = f"{subject} must lie within its axis"
    wrong_sign = f"a bound of {subject} must be negative just if it is written with a minus"

    def bound(given: Size | None, default: Size) -> Size:
        if given is None:
            return default
        if all(factor < 0 for _, factor in lengths.terms_of(given)):
            dimensions.imply(dimensions.at_least(-given, 1), wrong_sign, where)
            return length + given
        dimensions.imply(dimensions.at_least(given, 0), wrong_sign, where)
        return given

    if step > 0:
        start = low = bound(first, 0)
        high = bound(last, length)
    else:
        start = bound(first, length - 1)
        low, high = bound(last, -1) + 1, start + 1
    ends = [dimensions.at_least(low, 0), dimensions.at_least(length - high, 0)]
    is_empty = dimensions.at_least(low - high, 0)
    for end in (end for end in ends if not graph.is_constant(end, True)):
        dimensions.imply(dimensions.operate("or", end, is_empty), problem, where)
    count = dimensions.quotient(high - low + abs(step) - 1, abs(step))
    return start, max(count, 0) if isinstance(count, int) else count, step


def _gathered(
    arrays: Arrays, array: Node, computed: dict[int, Node], place: int, where: Location
) -> Node:
    """The indices' own axes stand at `place` among the others."""
    source, own = arrays.shape(array), arrays.common_shape(list(computed.values()), where)
    others = [n for axis, n in enumerate(source) if axis not in computed]
    shape = (*others[:place], *own, *others[place:])
    kept = (axis for axis in range(len(shape)) if not place <= axis < place + len(own))
    indices = []
    for axis, length in enumerate(source):
        if axis in computed:
            index, axes = arrays.broadcast(computed[axis], own), range(place, place + len(own))
        else:
            first = next(kept)
            index, axes = (
                arrays.graph.add(blocks.Arange(where, (), (length,))),
                range(first, first + 1),
            )
        indices.append(arrays.view(index, shape, list(map(Pick, axes))))
    is_safe = all(_wraps_at(arrays, index, source[axis]) for axis, index in computed.items())
    kind = blocks.SafeGather if is_safe else blocks.Gather
    return arrays.graph.add(kind(where, (array, *indices), shape))


def _wraps_at(arrays: Arrays, index: Node, length: Size) -> bool:
    """Whether it is `i % length`, for a length that can't be 0."""
    while isinstance(index, blocks.View):
        index = index.operands[0]
    if not isinstance(index, graph.Call) or index.op.operator != "%":
        return False
    dimensions, divisor = arrays.dimensions, index.operands[1]
    if isinstance(divisor, graph.Convert) and divisor.name == "int64":
        divisor = divisor.operands[0]
    is_length = dimensions.rank(divisor) == Rank.INT and dimensions.size(divisor) == length
    return is_length and dimensions.is_positive(length) and index.op.pack == BUILTIN_PACK
