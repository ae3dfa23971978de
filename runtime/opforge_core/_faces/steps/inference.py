"""The shapes and dtypes of any op's results, from lengths and numbers that may be symbolic.

Each kind has a rule, and a composite's body runs on stand-ins. A symbolic number records every
question that it is asked, so its framework keeps the answer only for values that would give the
same. Where a rule needs plain integers, it gets them, and the answer holds for those alone.
"""

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from opforge_core import _C
from opforge_core._C import Tensor
from opforge_core._constants import ROLES
from opforge_core._dispatch.fused import tables_of
from opforge_core._dispatch.fused.call import with_dimensions
from opforge_core._dispatch.views import sole_primitive
from opforge_core._dtypes import DType, working_dtype
from opforge_core._faces.steps.blocks import absent_blocks
from opforge_core._faces.steps.forms import leaves, mapped
from opforge_core._faces.steps.lengths import Dims, Lengths
from opforge_core._faces.steps.step import located
from opforge_core._faces.steps.views import view_shape
from opforge_core._modes import call_with
from opforge_core._tables import Parameter, Signature
from opforge_core._tensor.lists import TensorList

Values = tuple[Any, ...]  # one for each parameter
_REQUIRING_WITHIN = ("composite", "fused")  # their calls, or their loops, have a `requires`


class StandIn(Tensor):
    """A tensor on `meta` whose shape is only for Python to read. The core sees lengths of 1."""

    lengths: Dims

    @property
    def shape(self) -> Dims:
        return self.lengths

    @property
    def size(self) -> int:
        return math.prod(self.lengths)


def stand_in(shape: Sequence[int], dtype: DType) -> StandIn:
    made = StandIn(_C.empty((1,) * len(shape), dtype, "meta"))
    made.lengths = tuple(shape)
    return made


def infer(
    op: _C.Op, values: Values, lengths: Lengths, has_guesses: bool = False
) -> tuple[Tensor, ...]:
    """A tensor on `meta` for each result. A guess stands for a number that isn't known yet."""
    inference = _Inference(lengths, has_guesses)
    results = call_with(_C.grad_mode, False, inference.call, op, values, None)
    return (results,) if isinstance(results, Tensor) else tuple(results)


def resolved(op: _C.Op, values: Values, lengths: Lengths) -> tuple[Signature, list[Any]]:
    """The op's signature and its converted settings, in which symbolic numbers stay."""
    parameters = op._definition.parameters
    values = tuple(
        value if takes_symbols(p) else mapped(partial(_fixed, lengths), value)
        for p, value in zip(parameters, values, strict=True)
    )

    def example(item: Any) -> Any:
        return kind(1) if (kind := lengths.symbol_type(item)) else item

    signature, converted = op._resolve(mapped(example, values))
    given = [(p, v) for p, v in zip(parameters, values, strict=True) if is_setting(p)]
    return signature, [
        _like(setting, value) if any(map(lengths.symbol_type, leaves(value))) else setting
        for (_, value), setting in zip(given, converted, strict=True)
    ]


def _like(converted: Any, value: Any) -> Any:
    """`value` in the form that its example was given. Of an array, only the shape matters."""
    if isinstance(converted, np.ndarray):
        return converted
    if not isinstance(converted, tuple):
        return value * 1.0 if isinstance(converted, float) else value
    is_array = any(isinstance(item, np.ndarray) for item in converted)
    is_sequence = isinstance(value, tuple) or (isinstance(value, list) and not is_array)
    return tuple(map(_like, converted, value if is_sequence else (value,)))


def is_setting(parameter: Parameter) -> bool:
    return parameter.role > ROLES.index("scalar")


def takes_symbols(parameter: Parameter) -> bool:
    """An axis or a choice is converted by its value."""
    is_numeric = not {int, float, tuple}.isdisjoint(parameter.unchanged)
    return not is_setting(parameter) or is_numeric or parameter.is_index


def _fixed(lengths: Lengths, item: Any) -> Any:
    return kind(item) if (kind := lengths.symbol_type(item)) else item


class _Inference:
    def __init__(self, lengths: Lengths, has_guesses: bool) -> None:
        self._lengths, self._has_guesses = lengths, has_guesses

    def call(self, op: _C.Op, values: Values, out: object) -> Any:
        needs_values = op._definition.facts.shape_needs_values
        if out is None and (needs_values or any(map(self._is_symbolic, leaves(values)))):
            try:
                return self._by_rule(op, values)
            except (TypeError, ValueError, IndexError):
                if needs_values:
                    raise
        # The runtime either manages, or says what is wrong.
        try:
            return op._apply(mapped(self._plain, values), out)
        except ValueError:
            may_require = op._definition.requires or op._definition.facts.kind in _REQUIRING_WITHIN
            if not (self._has_guesses and may_require and out is None):
                raise
        # A guess needn't meet `requires`, which the program checks on the real number.
        with located(op.__name__):
            return self._by_rule(op, values)

    def _is_symbolic(self, item: Any) -> bool:
        items = item.shape if isinstance(item, StandIn) else (item,)
        return any(map(self._lengths.symbol_type, items))

    def _plain(self, item: Any) -> Any:
        if isinstance(item, StandIn):
            return _C.empty(tuple(map(operator.index, item.shape)), item.dtype, "meta")
        return _fixed(self._lengths, item)

    def _by_rule(self, op: _C.Op, values: Values) -> Any:
        definition = op._definition
        kind, pairs = definition.facts.kind, list(zip(definition.parameters, values, strict=True))
        signature, settings = resolved(op, values, self._lengths)
        named = dict(zip((p.name for p, _ in pairs if is_setting(p)), settings, strict=True))
        tensors = [(p, value) for p, value in pairs if not p.convert]
        operands = [
            self._operand(op, parameter, value, dtype)
            for (parameter, value), dtype in zip(tensors, signature.operands, strict=False)
        ]
        if kind == "composite" and definition.length:
            count = definition.length(*operands, *settings)
            return tuple(op._trace_body(self.call, *operands, *settings, i) for i in range(count))
        if kind == "composite":
            found = op._trace_body(self.call, *operands, *settings)
            shapes = [each.shape for each in (found if isinstance(found, tuple) else [found])]
        elif kind == "external":
            shapes = self._of_external(op, (*operands, *settings))
        elif kind == "view":
            if not (primitive := sole_primitive(op, operands[0], settings)):
                raise ValueError("a view that chains layout primitives needs plain lengths")
            name, arguments = primitive
            shapes = [view_shape(name, operands[0].shape, arguments, self._lengths)]
        elif kind == "fused":
            shapes = self._of_blocks(op, operands, named)
        else:
            shape = self._lengths.broadcast(*(each.shape for each in operands))
            stated = next((named[p.name] for p, _ in pairs if ROLES[p.role] == "shape"), None)
            shapes = [_of_loop(kind, shape, named) if stated is None else stated]
            shapes *= definition.result_count
        dtypes = signature.results * (len(shapes) if definition.length else 1)
        results = tuple(stand_in(*pair) for pair in zip(shapes, dtypes, strict=True))
        if definition.result_tuple:
            return definition.result_tuple(*results)
        return results if definition.length else results[0]

    def _operand(self, op: _C.Op, parameter: Parameter, value: Any, dtype: DType) -> Any:
        """As the op's body sees it."""
        definition = op._definition
        keeps_dtype = definition.length or ROLES[parameter.role] == "like"
        is_cast = definition.facts.kind == "composite" and not keeps_dtype

        def seen(item: Any) -> Tensor:
            if not isinstance(item, Tensor):
                own = np.dtype(self._lengths.symbol_type(item) or type(item))
                item = stand_in((), own if keeps_dtype else dtype)
            return stand_in(item.shape, working_dtype(dtype) if is_cast else item.dtype)

        if parameter.is_list:
            return TensorList(map(seen, value))
        return None if value is None else seen(value)

    def _of_external(self, op: _C.Op, arguments: Values) -> list[Dims]:
        definition = op._definition
        assert definition.body
        if definition.length:
            rules = [definition.body(*arguments, i) for i in range(definition.length(*arguments))]
        else:
            rules = definition.body(*arguments)
            rules = rules if definition.result_count > 1 else [rules]
        return [tuple(self._lengths.unknown() if n is None else n for n in rule) for rule in rules]

    def _of_blocks(self, op: _C.Op, operands: list[Tensor], named: dict[str, Any]) -> list[Dims]:
        tables = tables_of(op._definition)
        axis = named.pop("axis") if tables.takes_axis else -1
        axis = axis if isinstance(axis, tuple) else operator.index(axis)
        stated = tuple((name, named[name]) for name in tables.shapes.dimensions if name in named)
        given = {name: each.shape for name, each in zip(tables.tensors, operands, strict=True)}
        shapes = tuple((given | absent_blocks(tables, given, named)).values())
        layout = tables.shapes.find_layout(shapes, axis, stated, self._lengths.broadcast)
        found = layout.dimensions
        if not found.keys() >= set(tables.shapes.dimensions):
            found = with_dimensions(tables, named, found)
        results = []
        for names in tables.shapes.results:
            core = tuple(found[each] if isinstance(each, str) else each for each in names)
            results.append(layout.result(core, axis)[0])
        return results


def _of_loop(kind: str, shape: Dims, settings: dict[str, Any]) -> Dims:
    if kind == "elementwise":
        return shape
    axis = settings["axis"]
    if kind == "scan":
        if axis is None and len(shape) != 1:
            raise ValueError
        added = settings.get("include_initial", False)
        return tuple(n + 1 if added and i == (axis or 0) else n for i, n in enumerate(shape))
    is_folded = [axis is None or i in axis for i in range(len(shape))]
    pairs = zip(shape, is_folded, strict=True)
    return tuple(1 if folded else n for n, folded in pairs if settings["keepdims"] or not folded)
