"""An op's checks as pytest items. An item costs more than most checks, so each runs several."""

from dataclasses import dataclass, field
from typing import Any

import pytest

from opforge_testing.checks.applicable import Check, checks_of
from opforge_testing.description import DEVICES, Op
from opforge_testing.findings import subject_of

FAILURES = (Exception, pytest.fail.Exception)


@dataclass
class Group:
    """One kind of check on one device, by id: in every dtype and form."""

    checks: dict[str, Check] = field(default_factory=dict)

    def __call__(self) -> None:
        """Runs them all, and raises each fault once."""
        faults: dict[str, BaseException] = {}
        for name, check in self.checks.items():
            try:
                check()
            except FAILURES as error:
                faults.setdefault(subject_of(error), error).add_note(f"failed: {name}")
        if len(faults) > 1:
            raise BaseExceptionGroup("checks failed in several ways", list(faults.values()))
        for fault in faults.values():
            raise fault


def checks_for(op: Op) -> list[Any]:
    """A pytest parameter for each group, with an id such as `values-cpu`; calling it runs it."""
    groups: dict[str, Group] = {}
    for name, check in checks_of(op).items():
        kind, *details = name.split("-")
        devices = [detail for detail in details if detail in DEVICES]
        group = "-".join([kind.rstrip("0123456789"), *devices[:1]])
        groups.setdefault(group, Group()).checks[name] = check
    return [pytest.param(group, id=name) for name, group in groups.items()]
