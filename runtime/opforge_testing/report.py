"""A pytest plug-in that ends a run of generated tests with a short report on each op."""

import gc
import os
import traceback
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pytest

from opforge_testing import findings
from opforge_testing.checks import devices, faces
from opforge_testing.checks.applicable import Check
from opforge_testing.description import Op
from opforge_testing.findings import Mismatch, Ranked
from opforge_testing.groups import FAILURES, Group

_PROPERTY = "opforge"
_MOST_CHECKS_NAMED = 4
_TYPICAL_PERCENT = 90
_ABOUT_WARNINGS = (
    "A warning is not a failure. It shows where a formula is weak, or where it went untested."
)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--strict-ops", action="store_true", help="fail an op on its warnings too")
    parser.addoption("--check", help="run only the check with this id, such as values-float32-cpu")
    parser.addoption("--rerun", help="a command that runs {check} of {op} again")
    parser.addoption("--faces", default="", help="check these faces too, as in numpy,torch,jax")
    parser.addoption("--device", help="check this plug-in's device too, against cpu")


def pytest_configure(config: pytest.Config) -> None:
    gc.set_threshold(50_000)  # the checks make millions of numbers, and hardly a cycle
    if not hasattr(config, "workerinput"):
        if device := config.getoption("device"):
            devices.require_usable(device)
        config.pluginmanager.register(_Reporter(config.getoption("rerun")))


def pytest_collection_finish() -> None:
    gc.freeze()  # or every full collection walks the items of every test


def pytest_pycollect_makeitem(collector: pytest.Module, obj: object) -> list[pytest.Item] | None:
    """An item for each face, and for a device. Plain pytest has none, so it loads neither."""
    if not isinstance(obj, Op) or obj.name.startswith("_"):
        return None
    named = filter(None, collector.config.getoption("faces").split(","))
    groups = {f"face-{face}": faces.checks_of(obj, face) for face in named}
    if device := collector.config.getoption("device"):
        groups[f"device-{device}"] = devices.checks_of(obj, device)
    return [
        pytest.Function.from_parent(collector, name=name, callobj=Group(checks))
        for name, checks in groups.items()
    ]


def _group_of(item: pytest.Item) -> Group | None:
    given = getattr(item, "obj", None)
    given = item.callspec.params.get("check") if hasattr(item, "callspec") else given
    return given if isinstance(given, Group) else None


def _chosen(group: Group, wanted: str | None) -> dict[str, Check]:
    """`wanted` is an id, or the kind that starts it."""
    checks = group.checks.items()
    return {name: check for name, check in checks if wanted in (None, name, name.split("-")[0])}


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if wanted := config.getoption("check"):
        items[:] = [item for item in items if _chosen(_group_of(item) or Group(), wanted)]
        if not items:
            raise pytest.UsageError(f"no check is called '{wanted}'")


def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    """Runs a group's checks in place of the test function, to keep a record of each."""
    if not (group := _group_of(pyfuncitem)):
        return None
    option, op = pyfuncitem.config.getoption, pyfuncitem.module.OP
    records = [
        {"op": op.name, "check": name} | _record(check, option("strict_ops"))
        for name, check in _chosen(group, option("check")).items()
    ]
    pyfuncitem.user_properties.append((_PROPERTY, records))
    if failures := [record["failure"][1] for record in records if "failure" in record]:
        pytest.fail(failures[0], pytrace=False)  # a traceback takes longer than the check did
    return True


def _record(check: Check, is_strict: bool) -> dict[str, Any]:
    record: dict[str, Any] = {}
    with findings.collected() as found:
        try:
            check()
            if found.warnings and is_strict:
                subject, (_, text) = next(iter(found.warnings.items()))
                raise Mismatch(subject, f"with --strict, a warning: {text}")
        except FAILURES as error:
            record["failure"] = findings.subject_of(error), _text(error)
    record["left_out"] = {subject: dict(counts) for subject, counts in found.left_out.items()}
    record["errors"] = {subject: dict(counts) for subject, counts in found.errors.items()}
    record["omission"] = found.omission
    return record | {"worst": found.worst, "warnings": found.warnings, "tried": dict(found.tried)}


def _text(error: BaseException) -> str:
    if isinstance(error, Mismatch):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    text = "".join(traceback.format_exception_only(error)).strip().replace("\n", "\n  ")
    return f"{text}\n  raised in {frame.name}, at {os.path.basename(frame.filename)}:{frame.lineno}"


@dataclass
class _OpReport:
    checks: int = 0
    tried: Counter[str] = field(default_factory=Counter)
    left_out: dict[str, Counter[str]] = field(default_factory=dict)
    errors: dict[str, Counter[int]] = field(default_factory=dict)
    worst: dict[str, Ranked] = field(default_factory=dict)
    warnings: dict[str, Ranked] = field(default_factory=dict)
    failures: dict[str, tuple[str, list[str]]] = field(default_factory=dict)  # text, and checks
    of_faces: faces.Summary = field(default_factory=faces.Summary)

    def add(self, record: dict[str, Any]) -> None:
        self.checks += not record["omission"]
        name, *details = record["check"].split("-")
        if name == "face":
            self.of_faces.add(details[1], record["tried"], record["omission"], "failure" in record)
        # The others try the same points again.
        if name == "laws" or ("cpu" in details and name != "layouts"):
            self.tried.update(record["tried"])
            for subject, counts in record["left_out"].items():
                self.left_out.setdefault(subject, Counter()).update(counts)
            for subject, counts in record["errors"].items():
                self.errors.setdefault(subject, Counter()).update(counts)
            _keep_worst(self.worst, record["worst"])
        _keep_worst(self.warnings, record["warnings"])
        if "failure" in record:
            subject, text = record["failure"]
            if subject == "second-order gradient" and "gradient" in self.failures:
                subject = "gradient"
            self.failures.setdefault(subject, (text, []))[1].append(record["check"])

    def lines(self, op: str, rerun: str | None) -> Iterator[str]:
        failed = sum(len(checks) for _, checks in self.failures.values())
        verdict = f"FAILED {failed} of" if failed else "passed"
        yield f"{op}: {verdict} {self.checks} checks"
        for subject, count in self.tried.items():
            line = f"  {subject}: {count:,} points"
            if errors := self.errors.get(subject):
                line += f", {_typical(errors)}"
            yield line
            if subject in self.worst:
                ulps, where = self.worst[subject]
                line = f"    worst {ulps:.3g} ulp"
                yield f"{line} {where}".replace("\n", "\n      ") if ulps else line
            for reason, number in self.left_out[subject].most_common():
                yield f"    left out {number:,}: {reason}"
        yield from self.of_faces.lines()
        for subject, (_, text) in self.warnings.items():
            if subject not in self.failures:
                yield f"  warning: {text}".replace("\n", "\n    ")
        for text, checks in self.failures.values():
            yield "  failure: " + text.removeprefix(f"{op}: ").replace("\n", "\n  ")
            names = ", ".join(checks[:_MOST_CHECKS_NAMED])
            if more := len(checks[_MOST_CHECKS_NAMED:]):
                names += f" and {more} more"
            yield f"    checks:   {names}"
            if rerun:
                yield f"    rerun:    {rerun.replace('{op}', op).replace('{check}', checks[0])}"


def _typical(errors: Counter[int]) -> str:
    """The least power of two that bounds most of the errors. Inputs are chosen to be hard, so the
    worst alone says little of ordinary use."""
    within = 0
    for exponent in sorted(errors):
        within += errors[exponent]
        if (percent := 100 * within // errors.total()) >= _TYPICAL_PERCENT:
            break
    return f"{percent}% of those checked within {2.0**exponent:.6g} ulp"


def _keep_worst(kept: dict[str, Ranked], found: dict[str, Ranked]) -> None:
    for subject, ranked in found.items():
        if subject not in kept or ranked[0] > kept[subject][0]:
            kept[subject] = ranked


class _Reporter:
    def __init__(self, rerun: str | None) -> None:
        self._rerun = rerun
        self._ops: dict[str, _OpReport] = {}
        self._broken: list[str] = []

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._broken.append(f"{report.nodeid}: {report.longreprtext.splitlines()[-1]}")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        records: Any = dict(report.user_properties).get(_PROPERTY)
        if records and report.when == "call":
            for record in records:
                self._ops.setdefault(record["op"], _OpReport()).add(record)
        elif report.failed:
            self._broken.append(f"{report.nodeid}: {report.longreprtext}")

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """Ops that failed come last, where they are seen."""
        for op, report in sorted(
            self._ops.items(), key=lambda pair: (bool(pair[1].failures), pair[0])
        ):
            terminalreporter.write_line("\n".join(["", *report.lines(op, self._rerun)]))
        reports = self._ops.values()
        if any(each.warnings for each in reports) and not any(each.failures for each in reports):
            terminalreporter.write_line(f"\n{_ABOUT_WARNINGS}")
        for line in dict.fromkeys(self._broken):
            terminalreporter.write_line(f"\n{line}")
