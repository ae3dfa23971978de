"""An entry with random arguments, as the three ops that carry it out.

`_name_given` is the entry as it is written, and takes those arguments as tensors. `_name_drawn` has
a signature, and works them out from a key and the number of its block. `name` is a composite that
numbers the blocks. So devices, faces and transforms see only ordinary ops, and no position depends
on how they cut up the work. The helpers that the texts call are in ops/random.yaml.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from opforge_codegen.diagnostics import SpecError
from opforge_codegen.identifiers import Names
from opforge_codegen.ir.model import (
    KEY,
    MAIN_NAMESPACE,
    MAX_ARGUMENTS,
    Backward,
    Checks,
    CoreDimensions,
    CoreShape,
    Kind,
    Op,
    Parameter,
    Role,
    Text,
    Variants,
)

_AXIS = Parameter("axis", Role.SETTING, "int", required=False, default=-1)
_ANY_BITS = (-9e18, 9e18)
_DOMAINS = {"uniform": (0.0, 1.0), "normal": (-8.0, 8.0), "bits": _ANY_BITS}


def expanded(op: Op) -> list[Op]:
    """The op that has the entry's name comes first."""
    if not any(parameter.draws for parameter in op.parameters):
        return [op]
    expansion = _Expansion(op)
    return [expansion.wrapper(), expansion.given(), expansion.drawn()]


def _is_optional(parameter: Parameter) -> bool:
    return not parameter.required


def _listed(words: Iterable[str]) -> str:
    return "(" + "".join(f"{word}, " for word in words) + ")"


def _positions(core: CoreShape) -> tuple[str, str]:
    """Those of a block's elements, in C order; and their count."""
    places, count = "0", "1"
    for depth, length in enumerate(core):
        before = f"({places})[{':, ' * depth}None] * {length} + " if depth else ""
        places, count = f"{before}_draw_range({length})", f"{count} * {length}"
    return places, count


class _Expansion:
    def __init__(self, op: Op) -> None:
        self._op, self._stem = op, f"_{op.name.lstrip('_')}"
        self._random = [p for p in op.tensors if p.draws]
        self._tensors = [p for p in op.tensors if not p.draws]
        self._numbers = [
            replace(p, role=Role.SETTING)
            for p in op.parameters
            if not p.is_tensor and not (p.name == _AXIS.name and op.core and op.core.takes_axis)
        ]
        names = Names([*op.positions, *(op.core.names if op.core else ()), KEY.name])
        self._block, self._step, row = map(names.fresh, ("block", "step", "n"))
        written = op.core or CoreDimensions(
            ((row,),) * len(op.tensors), ((row,),) * len(op.results), op.where
        )
        self._cores = dict(zip((p.name for p in op.tensors), written.arguments, strict=True))
        added = (Parameter(name, Role.INT) for name in (KEY.name, self._block))
        self._inputs = sorted([*self._tensors, *added], key=_is_optional)
        arguments = tuple(self._cores.get(p.name, ()) for p in self._inputs)
        self._core = replace(written, arguments=arguments)
        self._has_axis = bool(op.core and op.core.takes_axis and self._core.takes_axis)
        self._check(written)

    def _check(self, written: CoreDimensions) -> None:
        op, problem = self._op, None
        is_real = any(p.role is Role.REAL for p in self._random)
        known = {*self._core.names, *op.positions}
        if not any(p.required for p in self._tensors):
            problem = "needs an argument that is neither random nor optional, to give it a shape"
        elif KEY.name in (*op.positions, *written.names):
            problem = f"gets the parameter '{KEY.name}'; rename your own"
        elif self._core.takes_axis and any(p.name == _AXIS.name for p in self._numbers):
            problem = "can't have its own 'axis'; rename it"
        elif op.backward.unimplemented:
            problem = "can't have a gradient that is not_implemented"
        elif is_real and not all(dtype.is_inexact for dtype in op.dtypes):
            problem = "of type uniform or normal has only floating dtypes; integers can use bits"
        elif op.operator or op.attribute:
            problem = "can't be an operator or a property"
        elif others := [p.type for p in self._numbers if p.type not in ("float", "int", "bool")]:
            problem = f"has no {others[0]} parameter; call it from a composite that has"
        elif lost := [name for name in written.names if name not in known]:
            problem = f"must get the dimension '{lost[0]}' from another argument or a parameter"
        elif len(self._drawn_parameters()) > MAX_ARGUMENTS:
            problem = f"has at most {MAX_ARGUMENTS - 4} other arguments and parameters"
        if problem:
            raise SpecError(op.where, f"an op with a random argument {problem}")

    def _text(self, value: str) -> Text:
        return Text(value, self._op.where)

    def _kernel(self, value: str) -> dict[str, Variants]:
        return {"kernel": Variants({"default": self._text(value)}, self._op.where)}

    def _checks(self, parameters: Sequence[Parameter]) -> Checks:
        """What holds of any op that takes these, and needs no value for a random argument."""
        names = {parameter.name for parameter in parameters}
        domain = {name: span for name, span in self._op.checks.domain.items() if name in names}
        return Checks(None, None, None, None, {}, domain | {KEY.name: _ANY_BITS}, (), ())

    def _private(self, ending: str) -> Op:
        return replace(
            self._op,
            name=f"{self._stem}_{ending}",
            parameters=tuple(replace(p, aliases=(), draws=None) for p in self._op.parameters),
            has_out=False,
            method=None,
            namespaces=(MAIN_NAMESPACE,),
            aliases=(),
            in_place=None,
            part_of=self._op.name,
        )

    def given(self) -> Op:
        domain = {p.name: _DOMAINS[str(p.draws)] for p in self._random}
        checks = replace(self._op.checks, domain=domain | dict(self._op.checks.domain))
        return replace(self._private("given"), checks=checks)

    def _drawn_parameters(self) -> tuple[Parameter, ...]:
        step = Parameter(self._step, Role.SETTING, "int", required=False, default=1)
        parameters = [
            *self._inputs,
            *(p for p in self._numbers if not p.flag_of),
            *([step] if self._has_axis else []),
            *([_AXIS] if self._core.takes_axis else []),
            *(p for p in self._numbers if p.flag_of),
        ]
        return tuple(replace(p, aliases=()) for p in sorted(parameters, key=_is_optional))

    def _value(self, number: int, parameter: Parameter) -> Text:
        """Of a random argument, in one block."""
        core, block, step = self._cores[parameter.name], self._block, self._step
        places, count = _positions(core)
        position = f"{block} * ({count}) + ({places})"
        if self._has_axis and core:  # `step` blocks lie side by side
            position = (
                f"{block} // {step} * ({step} * {count}) + {block} % {step} + {step} * {places}"
            )
        key = f"_draw_subkey({KEY.name}, {number})" if number else KEY.name
        return self._text(f"_draw_{parameter.draws}({key}, {position})")

    def drawn(self) -> Op:
        op, parameters = self._op, self._drawn_parameters()
        checks = self._checks(parameters)
        if self._has_axis:
            checks = replace(checks, domain={**checks.domain, self._step: (1, 5)})
        needed = {self._block: (0, 2.0**40)}
        made = replace(
            self._private("drawn"),
            kind=Kind.FUSED,
            parameters=parameters,
            core=self._core,
            checks=replace(checks, domain={**checks.domain, **needed}),
            draws=tuple((p.name, self._value(i, p)) for i, p in enumerate(self._random)),
        )
        if op.core:
            copied = tuple(name for name in op.saves_copies if name in (*made.positions, "result"))
            return replace(made, saves_copies=copied)
        arguments = ", ".join(p.name for p in op.public_parameters)
        covered = {*op.backward.formulas, *op.backward.automatic}
        return replace(
            made,
            expressions=self._kernel(f"{self._stem}_given({arguments})"),
            backward=Backward({}, frozenset(covered), op.backward.where),
        )

    def _shape(self, parameter: Parameter) -> str:
        name = parameter.name
        return (
            f"{name}.shape" if parameter.required else f"None if {name} is None else {name}.shape"
        )

    def _call(self, changed: dict[str, str]) -> str:
        passed = [*self._tensors, *(p for p in self._numbers if not p.flag_of), KEY]
        given = {p.name: p.name for p in passed} | changed
        return f"{self._stem}_drawn({', '.join(f'{k}={v}' for k, v in given.items())})"

    def _in_rows(self, shapes: str) -> str:
        """The kernel that cuts an elementwise op's arguments into rows."""
        changed = {self._block: f"_draw_blocks(shapes.rows({shapes})[:-1])"}
        for p in self._tensors:
            rows = f"_draw_rows({p.name}, {shapes})"
            changed[p.name] = rows if p.required else f"None if {p.name} is None else {rows}"
        call, count = self._call(changed), len(self._op.results)
        parts = [f"{call}[{i}]" for i in range(count)] if count > 1 else [call]
        return ", ".join(f"_draw_whole({part}, {shapes})" for part in parts)

    def _in_blocks(self, shapes: str) -> str:
        ranks = _listed(str(len(self._cores[p.name])) for p in self._tensors)
        axis = _AXIS.name if self._has_axis else "-1"
        batch = f"shapes.batch({shapes}, {ranks}, {axis})"
        changed = {self._block: f"_draw_blocks({batch})"}
        if self._has_axis:
            changed |= {axis: axis, self._step: f"shapes.side_by_side({batch}, {axis})"}
        return self._call(changed)

    def wrapper(self) -> Op:
        op, shapes = self._op, _listed(map(self._shape, self._tensors))
        parameters = [
            p if p.is_tensor else replace(p, role=Role.SETTING)
            for p in op.public_parameters
            if not p.draws
            and (self._has_axis or p.is_tensor or p.name != _AXIS.name or not op.core)
        ]
        checks = self._checks(parameters)
        # `_name_given` is tried with every index, and 0 is one for any length.
        indices = {p.name: (0, 0.5) for p in self._tensors if op.core and p.role is Role.INT}
        return replace(
            op,
            kind=Kind.COMPOSITE,
            parameters=(*parameters, KEY),
            expressions=self._kernel((self._in_blocks if op.core else self._in_rows)(shapes)),
            backward=Backward({}, frozenset(), op.where),
            checks=replace(checks, domain=indices | dict(checks.domain)),
            core=None,
            requires=() if op.core else op.requires,
            op_by_op=None,
            saves_copies=(),
            comes_with=(),
        )
