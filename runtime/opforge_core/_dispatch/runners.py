"""Giving an assembled op the Python that runs it, if its kind has any."""

from collections.abc import Sequence

from opforge_core._dispatch import kinds, open_calls
from opforge_core._dispatch.folds import Settings
from opforge_core._tables import ROLES, Definition, Function

# Mirrored in src/dispatch/op.h.
KINDS = {"elementwise": 0, "reduction": 1, "view": 2, "composite": 3, "scan": 4, "external": 4}
_OPEN = 5


def with_runner(
    definition: Definition,
    operands: Sequence[str],
    settings: Settings,
    body: Function | None,
    length: Function | None,
    forms: str | None,
    function: str | None,
) -> Definition:
    facts = definition.facts
    definition = definition._replace(run=kinds.runner(facts, settings, body, function))
    if forms is None:
        return definition
    assert body is not None
    tensors = (p for p in definition.parameters if p.name in operands)
    arguments = [
        open_calls.Argument(p.name, ROLES[p.role], form)
        for p, form in zip(tensors, forms.split(), strict=True)
    ]
    run = open_calls.OpenOp(facts.name, definition, arguments, settings, body, length, function)
    return definition._replace(kind=_OPEN, run=run)
