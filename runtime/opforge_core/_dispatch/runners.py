"""Completing an assembled op's tables with the Python that the dispatcher runs for it."""

from collections.abc import Sequence
from functools import partial

from opforge_core._C import Replayed
from opforge_core._dispatch.folds import Settings, scan
from opforge_core._dispatch.keys import run_with_key
from opforge_core._dispatch.parameters import UNCHANGED
from opforge_core._tables import Definition, Function, Parameter


def with_runner(
    definition: Definition,
    operands: Sequence[str],
    settings: Settings,
    body: Function | None,
    length: Function | None,
    forms: str | None,
    function: str | None,
) -> Definition:
    """`forms` has a word for each tensor argument.

    Only an op with a length, or with an optional, `like`, list or variadic argument, gives them.
    """
    types, form_of = dict(settings), dict(zip(operands, (forms or "").split(), strict=False))

    if body and definition.facts.kind == "composite":
        body = Replayed(body)
    key = next((name for name, form in form_of.items() if form == "key"), "")
    if key and body:
        form_of[key], names = "optional", [*operands, *types]
        device = next(map(names.index, definition.facts.device_parameters), None)
        body = partial(run_with_key, body, names.index(key), device)

    def completed(parameter: Parameter) -> Parameter:
        type_name = types.get(parameter.name, "")
        return parameter._replace(
            form=form_of.get(parameter.name, "single"),
            unchanged=UNCHANGED.get(type_name, ()),
            is_key=parameter.name == key,
            is_index=type_name == "index",
        )

    return definition._replace(
        parameters=tuple(map(completed, definition.parameters)),
        compares_order=definition.compares_order and forms is None,
        run=partial(scan, settings) if definition.facts.kind == "scan" else None,
        facts=definition.facts._replace(function=function or ""),
        body=body,
        length=length,
        keywords=tuple(name for name, type_name in settings if type_name != "device"),
        fills_settings=forms is not None or (definition.facts.kind == "composite" and not operands),
    )
