"""Costly work on parameters alone, as a function of its own that a loop needn't repeat."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from opforge_codegen.ir.scalar import Function, Value, dependencies, is_costly

_MOST_VALUES = 16  # as in hoisted.h
MOST_OPERANDS = 48  # as in whole_vectors.h
# Each is an array to a plain loop. A short kernel's hoisted loop keeps them in registers.
_MANY_PARAMETERS, _LONGEST_SHORT_KERNEL = 4, 32


@dataclass(frozen=True)
class Hoisted:
    """`each(*arguments, *once(*parameters))` is the kernel."""

    once: Function
    each: Function
    parameters: tuple[int, ...]  # their places among the kernel's


def hoist(kernel: Function, names: Collection[str]) -> Hoisted | None:
    """`names` are those of the op's parameters. None if it wouldn't pay."""
    given = [value for value in kernel.parameters if value.name in names]
    is_short = kernel.size <= _LONGEST_SHORT_KERNEL and not kernel.has_rare_inputs
    is_costly_to_read = is_short and len(given) >= _MANY_PARAMETERS
    if not (is_costly_to_read or (given and _has_costly_invariant(kernel, given))):
        return None
    labels = dict(kernel.labels)
    results = _opened(kernel, kernel.parameters, set(given), labels)
    steps = dependencies(results)
    invariant = _invariant_steps(steps, given)
    read = [operand for step in steps if step not in invariant for operand in step.operands]
    fixed = invariant if is_costly_to_read else invariant.difference(given)
    values = [v for v in dict.fromkeys([*read, *results]) if v in fixed]
    if not 0 < len(values) <= min(_MOST_VALUES, MOST_OPERANDS - len(kernel.dtypes)):
        return None
    copies = {v: Value("parameter", v.dtype, name=labels.get(v, "fixed")) for v in values}
    parameters = (*kernel.parameters, *copies.values())
    for step in steps:
        if step.operands and step not in copies:
            copies[step] = step.on(tuple(copies.get(o, o) for o in step.operands))
    moved = {new: labels[old] for old, new in copies.items() if old in labels and new.operands}
    return Hoisted(
        Function(f"{kernel.name}_once", tuple(given), tuple(values), labels),
        Function(
            f"{kernel.name}_each", parameters, tuple(copies.get(r, r) for r in results), moved
        ),
        tuple(map(kernel.parameters.index, given)),
    )


def _invariant_steps(steps: Sequence[Value], given: Collection[Value]) -> set[Value]:
    """Those that the given values decide, less the constants and what no array can hold."""
    constant: set[Value] = set()
    known = set(given)
    for step in steps:
        if step.form != "parameter" and known.issuperset(step.operands):
            if constant.issuperset(step.operands):
                constant.add(step)
            held = step.operands if step.has_items else (step,)
            if step in constant or not any(each.dtype.is_extended for each in held):
                known.add(step)
    return known - constant


def _has_costly_invariant(function: Function, given: Collection[Value]) -> bool:
    invariant = _invariant_steps(function.steps, given)
    return any(
        is_costly(step) if step in invariant else _hides_costly_invariant(step, invariant)
        for step in function.steps
    )


def _hides_costly_invariant(step: Value, invariant: Collection[Value]) -> bool:
    if step.form != "invoke" or not step.function:
        return False
    pairs = zip(step.function.parameters, step.operands, strict=True)
    given = [parameter for parameter, operand in pairs if operand in invariant]
    return bool(given) and _has_costly_invariant(step.function, given)


def _opened(
    function: Function, arguments: Sequence[Value], given: set[Value], labels: dict[Value, str]
) -> tuple[Value, ...]:
    """The results, with each callee inlined that has such work. `given` is of its parameters."""
    invariant = _invariant_steps(function.steps, given)
    copies = dict(zip(function.parameters, arguments, strict=True))
    for step in function.steps:
        if step in copies:
            continue
        operands = tuple(copies[operand] for operand in step.operands)
        if step.function and step not in invariant and _hides_costly_invariant(step, invariant):
            pairs = zip(step.function.parameters, step.operands, strict=True)
            passed = {parameter for parameter, operand in pairs if operand in invariant}
            (copies[step],) = _opened(step.function, operands, passed, labels)
        else:
            copies[step] = step.on(operands)
        if step in function.labels and copies[step].operands:
            labels[copies[step]] = function.labels[step]
    return tuple(copies[result] for result in function.results)
