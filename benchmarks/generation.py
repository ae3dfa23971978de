"""The generator beside PyTorch's torchgen, on about as many ops; and how it scales."""

import math
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from opforge_codegen.spec.keys import EXPRESSION_KEYS
from opforge_codegen.spec.loader import load_builtins

_OPS = 2600
_ROUNDS = 3
_DEFINED = r"(?m)^  (\w+)(?:\(.*\))?:"
_KEY_AND_VALUE = r"(?m)^    (\w+):.*\n(?:(?:     .*)?\n)*"
_ONCE_PER_PACK = ("operator", "method", "property")

# A child's peak memory starts from its parent's, so a small process stands in between.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _sections() -> tuple[str, str, str]:
    pack = load_builtins()
    text = "".join(line + "\n" for source in pack.sources for line in source.lines)
    helpers, ops = (
        "".join(re.findall(rf"(?m)^{section}:\n((?:(?: .*)?\n)*)", text))
        for section in ("helpers", "ops")
    )
    return f"format: 1\npack: {pack.name}\n", helpers, ops


def _copy(helpers: str, ops: str, suffix: str) -> tuple[str, str]:
    """The same under new names. The copy calls its own ops and helpers, so it shares no work."""
    called = "|".join(re.findall(_DEFINED, helpers + ops))
    constants = "|".join(re.findall(r"(?m)^  (\w+):", helpers))
    names = re.compile(rf"(?<![\w.])(?:(?:{called})(?=\()|(?:{constants})\b)")

    def renamed(text: str) -> str:
        return names.sub(rf"\g<0>{suffix}", text)

    def entry_key(match: re.Match[str]) -> str:
        if match[1] in _ONCE_PER_PACK:
            return ""
        return renamed(match[0]) if match[1] in (*EXPRESSION_KEYS, "backward") else match[0]

    ops = re.sub(_KEY_AND_VALUE, entry_key, ops)
    return renamed(helpers), re.sub(r"(?m)^  \w+(?=:)", rf"\g<0>{suffix}", ops)


def repeated_catalogue(times: int) -> str:
    heading, helpers, ops = _sections()
    copies = [(helpers, ops), *(_copy(helpers, ops, f"_v{n}") for n in range(1, times))]
    helpers, ops = map("".join, zip(*copies, strict=True))
    return f"{heading}helpers:\n{helpers}ops:\n{ops}"


@dataclass(frozen=True)
class _Cost:
    seconds: float
    mebibytes: float


def _cost(arguments: Sequence[str | Path], folder: Path) -> _Cost:
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, "-m", *map(str, arguments)]
    start = time.perf_counter()
    peak = int(subprocess.check_output(command, cwd=folder))
    return _Cost(time.perf_counter() - start, peak / 2 ** (20 if sys.platform == "darwin" else 10))


def _measure(commands: Mapping[str, Sequence[str | Path]], folder: Path) -> dict[str, _Cost]:
    """The best of interleaved rounds. Each command ends with the flag for its output folder."""
    costs: dict[str, list[_Cost]] = {name: [] for name in commands}
    for _ in range(_ROUNDS):
        with tempfile.TemporaryDirectory(dir=folder) as outputs:
            distinct = list(dict.fromkeys(map(tuple, commands.values())))
            for name, command in commands.items():
                # A repeated command finds its earlier output, and the others an empty folder.
                output = Path(outputs, str(distinct.index(tuple(command))))
                costs[name].append(_cost([*command, output], folder))
    return {name: min(found, key=lambda cost: cost.seconds) for name, found in costs.items()}


def generation() -> None:
    torchgen = find_spec("torchgen")
    assert torchgen and torchgen.origin, "torchgen comes with torch"
    aten = Path(torchgen.origin).parent / "packaged" / "ATen"
    functions = (aten / "native" / "native_functions.yaml").read_text("utf-8").count("\n- func:")
    count = len(re.findall(_DEFINED, _sections()[2]))
    with tempfile.TemporaryDirectory(prefix="opforge-bench-") as name:
        folder = Path(name)

        def generate(times: int) -> list[str | Path]:
            spec = folder / f"ops-{times}.yaml"
            spec.write_text(repeated_catalogue(times), encoding="utf-8")
            return ["opforge_codegen", "generate", spec, "-o"]

        times = math.ceil(_OPS / count)
        commands: dict[str, Sequence[str | Path]] = {
            f"torchgen, {functions:,} ops": [
                "torchgen.gen",
                "-s",
                aten,
                "--per-operator-headers",
                "-d",
            ],
            f"opforge, {count * times:,} ops": generate(times),
            f"ten times ops.yaml, {count * 10:,} ops": generate(10),
            f"ops.yaml, {count} ops": generate(1),
            "ops.yaml again, with no change": generate(1),
        }
        costs = _measure(commands, folder)
    print("\n### Generating, in a new process\n\n| | Seconds | Peak MiB |\n|---|---:|---:|")
    for label, cost in costs.items():
        print(f"| {label} | {cost.seconds:.2f} | {cost.mebibytes:,.0f} |")
    peer, ours, tenfold, once, _ = costs.values()
    print(
        f"\nopforge takes {ours.seconds / peer.seconds:.2f} of torchgen's time. Ten times the ops "
        f"take {tenfold.seconds / once.seconds:.1f} times as long, and "
        f"{tenfold.mebibytes / once.mebibytes:.1f} times the memory.",
        flush=True,
    )
