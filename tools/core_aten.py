"""Print the table of PyTorch's Core ATen operators, from core_aten.yaml. It needs no PyTorch."""

import builtins
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

import opforge

SOURCE = Path(__file__).with_suffix(".yaml")
_PAGE = """\
<!-- Generated from tools/core_aten.yaml by `make generate`; do not edit. -->
# Core ATen in opforge

PyTorch's compilers and exporters reduce a model to its *Core ATen* operators, those with
`torch.Tag.core`. PyTorch 2.13 has {total} names. opforge has an equivalent of {mapped}, and the
other {unmapped} have no meaning here.

An expression uses the argument names of the operator's schema, and the names in `opforge`. `F` is
`opforge.nn.functional`, and `vjp` is `opforge.autograd.functional.vjp`. The tests evaluate each
expression as it stands here, and compare its results and gradients with PyTorch's. Mixed dtypes and
default dtypes follow [opforge's rules](../docs/coming-from-pytorch.md). `layout`, `memory_format`,
`pin_memory` and `sparse` change no value, and have no counterpart.

| Operator | In opforge | Note |
|---|---|---|
{rows}
"""


@dataclass(frozen=True)
class Row:
    key: str  # an operator, or one overload of it
    expression: str | None
    note: str

    @property
    def name(self) -> str:
        return self.key.partition(".")[0]

    def evaluate(self, arguments: dict[str, Any]) -> Any:
        assert self.expression
        names = {name: getattr(opforge, name) for name in opforge.__all__}
        names |= {"F": opforge.nn.functional, "vjp": opforge.autograd.functional.vjp}
        return eval(self.expression, {"__builtins__": builtins, **names, **arguments})


def rows() -> list[Row]:
    entries = yaml.safe_load(SOURCE.read_text(encoding="utf-8"))
    return [
        Row(key, entry, "")
        if isinstance(entry, str)
        else Row(key, entry.get("is"), entry.get("note") or entry["no_meaning"])
        for key, entry in entries.items()
    ]


def page() -> str:
    found = rows()
    total = len({row.name for row in found})
    mapped = len({row.name for row in found if row.expression})
    lines = (
        f"| `{row.key}` | {f'`{row.expression}`' if row.expression else 'None'} | {row.note} |"
        for row in found
    )
    return _PAGE.format(total=total, mapped=mapped, unmapped=total - mapped, rows="\n".join(lines))


if __name__ == "__main__":
    sys.stdout.write(page())
