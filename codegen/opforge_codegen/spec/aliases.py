"""An entry's `inplace` and `aliases`: further ways to call the same op."""

from dataclasses import replace

from opforge_codegen.diagnostics import SpecError, one_of
from opforge_codegen.ir import dtypes
from opforge_codegen.ir.model import Form, Op, Text
from opforge_codegen.spec.document import Node, Table
from opforge_codegen.spec.keys import ALIAS_KEYS
from opforge_codegen.spec.values import as_bool, as_choice, as_list, as_name, as_table, as_text


def with_in_place(op: Op, entry: Table) -> Op:
    if not as_bool(entry.values.get("inplace"), "inplace"):
        return op
    where = entry.keys["inplace"].where
    if problem := _why_not_in_place(op, "out" in entry.values):
        raise SpecError(where, f"remove 'inplace': {problem}")
    return replace(op, has_out=True, in_place=where)


def _why_not_in_place(op: Op, states_out: bool) -> str | None:
    first = op.parameters[0] if op.parameters else None
    if not op.is_public:
        return "only expressions call a private op, and they write nothing"
    if states_out and not op.has_out:
        return "it is out= on the first argument, but 'out' is false"
    if op.results[1:] or op.has_length:
        return "the first argument can hold only one result; use out="
    if not first or not first.is_tensor or first.form is not Form.SINGLE:
        return "the first argument must be one tensor, to write into"
    stored = [(op.results[0].dtype(dtype), first.dtype(dtype)) for dtype in op.dtypes]
    if stored and not any(dtypes.casts_same_kind(*pair) for pair in stored):
        return "'{}' is {}, and can't hold a {} result".format(first.name, *reversed(stored[0]))
    return None


def with_aliases(op: Op, node: Node | None) -> Op:
    if node is None:
        return op
    if not isinstance(node, Table):
        raise SpecError(
            node.where, "write aliases as in {names: [other_name], params: {dim: axis}}"
        )
    if not op.is_public:
        raise SpecError(node.where, "remove 'aliases': expressions call an op by its own names")
    given = {as_choice(key, "key of aliases", ALIAS_KEYS): value for key, value in node.pairs()}
    names = [Text(as_name(item, "an alias"), item.where) for item in as_list(given.get("names"))]
    spellings: dict[str, list[str]] = {p.name: [] for p in op.parameters}
    for key, value in as_table(given["params"], "params").pairs() if "params" in given else ():
        alias, name = as_name(key, "an alias"), as_text(value, "a parameter's name").value.strip()
        if alias in spellings or alias == "out":
            raise SpecError(
                key.where, f"'{alias}' is already a parameter; write 'alias: parameter'"
            )
        if name not in spellings:
            raise SpecError(value.where, f"there is no parameter '{name}'{one_of(name, spellings)}")
        if op.parameters[op.positions[name]].form is Form.VARIADIC:
            raise SpecError(value.where, f"'{name}' is variadic, so it is never given by name")
        spellings[name].append(alias)
    parameters = tuple(replace(p, aliases=tuple(spellings[p.name])) for p in op.parameters)
    return replace(op, parameters=parameters, aliases=tuple(names))
