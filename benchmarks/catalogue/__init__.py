"""Every public op, forward and backward, on inputs of every kind, beside the faster peer."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from . import elementwise, listed, report
from .measuring import Result, measure
from .workload import Workload

_SAVED = Path(__file__).resolve().parents[2] / "build/catalogue.json"


def workloads() -> Iterator[Workload]:
    yield from elementwise.workloads()
    yield from listed.workloads()


def _results(chosen: Sequence[Workload], pattern: str) -> Iterator[Result]:
    with np.errstate(all="ignore"):
        for workload in chosen:
            for backward in (False, True):
                is_wanted = re.search(pattern, workload.label(backward))
                if is_wanted and (result := measure(workload, backward)):
                    yield result


def catalogue(ops: Sequence[str] = (), pattern: str = "") -> None:
    """Given ops, or a pattern for the labels, it prints a line for each case and no report."""
    every = list(workloads())
    if unknown := set(ops) - {workload.op for workload in every}:
        sys.exit(f"the catalogue has no op named {', '.join(sorted(unknown))}")
    chosen = [workload for workload in every if not ops or workload.op in ops]
    if ops or pattern:
        for result in _results(chosen, pattern):
            print(report.line(result), flush=True)
        return
    results = list(_results(chosen, pattern))
    _SAVED.write_text(json.dumps(list(map(asdict, results))), encoding="utf-8")
    report.summarise(results)
