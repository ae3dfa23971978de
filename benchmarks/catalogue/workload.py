"""One call on one kind of input."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

PEERS = ("NumPy", "PyTorch")


@dataclass(frozen=True)
class Workload:
    op: str
    family: str
    calls: Mapping[str, str]  # Python source, for opforge and each peer that may have the op
    operand: Callable[[str], Any]  # the array or number that a name stands for, or KeyError
    inputs: str  # their dtype, size or layout, in words
    data: str = "usual"
    constants: frozenset[str] = frozenset()  # the operands that have no gradient
    is_tiny: bool = False
    is_kernel: bool = False  # a generated loop, with no Python body
    is_repeatable: bool = True  # the libraries must give the same result

    def on_usual_data(self) -> "Workload":
        return replace(self, data="usual")

    def conditions(self, backward: bool) -> str:
        notes = [self.inputs]
        if self.data != "usual":
            notes.append(self.data)
        if backward:
            notes.append("backward")
        return ", ".join(notes)

    def label(self, backward: bool) -> str:
        return f"`{self.calls['opforge']}` {self.conditions(backward)}"
