"""The workloads of calls.yaml: each call on tiny, large and thin inputs."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from . import data, operands
from .workload import PEERS, Workload

_CALLS = Path(__file__).with_name("calls.yaml")
_EACH_AXIS = re.compile(r"\bAXIS\b")


def _texts(call: str, details: Mapping[str, Any]) -> Iterator[dict[str, str]]:
    texts = {"opforge": call, **{peer: details.get(peer, call) for peer in PEERS}}
    for axis in "01" if _EACH_AXIS.search(call) else "0":
        yield {name: _EACH_AXIS.sub(axis, text) for name, text in texts.items() if text}


def _of_call(family: str, call: str, details: Mapping[str, Any]) -> Iterator[Workload]:
    op = details.get("op") or re.findall(r"(\w+)\(", call)[0]
    inputs = [(size, "usual") for size in details.get("sizes", operands.USUAL_SIZES)]
    if details.get("awkward"):
        inputs += [("medium", kind) for kind in ("usual", *data.KINDS)]
    for texts in _texts(call, details):
        for size, kind in inputs:
            is_tiny = size == "tiny"
            yield Workload(
                op,
                "8 elements" if is_tiny else family if kind == "usual" else "Awkward data",
                texts,
                partial(operands.operand, size, kind),
                size,
                kind,
                is_tiny=is_tiny,
                is_repeatable=details.get("repeatable", True),
            )


def _calls() -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    for family, section in yaml.safe_load(_CALLS.read_text(encoding="utf-8")).items():
        for call, details in section["calls"].items():
            yield family, call, section.get("each", {}) | (details or {})


def workloads() -> Iterator[Workload]:
    for family, call, details in _calls():
        yield from _of_call(family, call, details)


def scaled() -> Iterator[tuple[Workload, Workload]]:
    """Each call that is made at several sizes, on an input and on one ten times as large."""
    for family, call, details in _calls():
        sizes = details.get("sizes", operands.USUAL_SIZES)
        if sizes != ["large"]:
            pair = ["200 pieces", "2000 pieces"] if "200 pieces" in sizes else ["once", "tenfold"]
            small, large = (
                _of_call(family, call, {**details, "sizes": [size], "awkward": False})
                for size in pair
            )
            yield from zip(small, large, strict=True)
