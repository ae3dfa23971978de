"""reference.md: a section for each public op."""

import re
from collections.abc import Iterator

from opforge_codegen.outputs import descriptions
from opforge_codegen.outputs.package import members_of
from opforge_codegen.outputs.rendering import Output, render
from opforge_codegen.passes.planning.plan import PackPlan

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# Also an indent that would start a code block, what looks like a link's target, and controls.
_AS_ENTITY = re.compile(r"(?m)[&<>{}]|^(?= {4}| *\t).|(?<=\])\(|[\0-\x08\x0e-\x1f]")


def as_plain_markdown(text: str) -> str:
    """Text that every Markdown renderer shows as it is."""
    text = re.sub(r"([\\`*_\[\]|#~$])", r"\\\1", "\n".join(text.splitlines()))
    text = re.sub(r"(?m)^([ \t]*\d*)([-+=]|(?<=\d)[.)])(?=[\s=-]|$)", r"\1\\\2", text)
    return _AS_ENTITY.sub(lambda match: _ENTITIES.get(match[0], f"&#{ord(match[0])};"), text)


def emit(plan: PackPlan) -> Iterator[Output]:
    sections = [
        {
            "name": op.path,
            "signature": descriptions.signature(op),
            "doc": as_plain_markdown(op.doc),
            "kind": op.kind.value,
            "dtypes": descriptions.dtype_summary(op),
            "aliases": as_plain_markdown(", ".join(descriptions.alias_list(op))),
            "in_place": op.in_place and f"{op.path}_",
            "members": ", ".join(f"`{name}`" for name in members_of(op)),
            "derivatives": {
                name: formula.splitlines()
                for name, formula in descriptions.derivatives(op).items()
                if formula != "none"
            },
        }
        for op in (op_plan.op for op_plan in plan.ops)
        if op.is_public
    ]
    yield render("reference.md.j2", "reference.md", plan, sections=sections)
