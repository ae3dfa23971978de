"""The forms of call that a variadic op is tested in, each as an op with fixed arguments."""

from dataclasses import replace
from functools import cache

from opforge_testing import closed_forms
from opforge_testing.closed_forms import Values
from opforge_testing.description import Op, described
from opforge_testing.inputs.cases import can_meet_requires, input_dtypes, ordinary_calls


def forms_of(op: Op) -> list[Op]:
    op = _with_keys(op) if op.key else op
    if not op.is_variadic:
        return [op]
    if op.flags:
        return _given_and_absent(op)
    forms: dict[object, Op] = {}
    for given in op.cases or closed_forms.default_cases(op):
        case = closed_forms.flattened(op, given)
        form = replace(closed_forms.closed(op, case), cases=(case,))
        if op.has_length:  # the values check compares this count with the reference's
            call = next(c for dtype in input_dtypes(form) for c in ordinary_calls(form, dtype))
            form = replace(form, results=op.results * len(call.run("numpy")))
        key = tuple(parameter.name for parameter in form.tensors), form.results
        forms[key] = replace(form, cases=(*forms[key].cases, case)) if key in forms else form
    return list(forms.values())


def forms_by_suffix(op: Op) -> dict[str, Op]:
    """By what ends the ids of their checks, as `-form2`."""
    numbered = enumerate(forms_of(op), 1)
    return {f"-form{number}" if op.is_variadic else "": form for number, form in numbered}


@cache
def _with_keys(op: Op) -> Op:
    """Without a key, no two calls would agree."""
    cases = op.cases or closed_forms.default_cases(op)
    if op.shaped_as:
        forms = forms_of(described(op.shaped_as))
        calls = [call for form in forms for call in ordinary_calls(form, form.declared_dtypes[-1])]
        shapes = ({name: x.shape for name, x in call.arrays.items()} for call in calls)
        names = [parameter.name for parameter in op.parameters]
        cases = [
            {name: value for name, value in (each | dict(call.settings)).items() if name in names}
            for each, call in zip(shapes, calls, strict=True)
        ]
    keyed = tuple({**case, op.key: ()} for case in cases)
    return replace(op, cases=keyed, domain={op.key: (-9e18, 9e18), **op.domain})


def _given_and_absent(op: Op) -> list[Op]:
    """With all that may be None, with none, with each alone, and as its cases have them."""
    cases = [closed_forms.flattened(op, case) for case in op.cases]
    choices: list[Values] = [op.flags, {}, *({name: None} for name in op.flags), *cases]
    forms = list(dict.fromkeys(closed_forms.closed(op, given) for given in choices))
    return [
        replace(form, cases=tuple(case for case in cases if closed_forms.closed(op, case) is form))
        for form in list(filter(can_meet_requires, forms)) or forms
    ]
