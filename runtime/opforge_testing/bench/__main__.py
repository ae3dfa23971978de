"""The process that `opforge bench` starts, with a pack on its path and the options as JSON."""

import json
import os
import sys
import warnings
from contextlib import ExitStack
from importlib.metadata import version
from typing import Any

import numpy as np

import opforge
from opforge_testing import frameworks
from opforge_testing.bench import table
from opforge_testing.bench.workloads import Request, workload
from opforge_testing.description import Op, described


def _limit_threads(threads: int, peers: list[str]) -> None:
    """XLA has no setting for it, but starts a thread for each core that the process may use."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
    elif "jax" in peers:
        print("On this system JAX uses every core, whatever --threads says.")
    opforge.set_num_threads(threads)


def _absence(peer: str, device: str) -> str | None:
    if (reason := frameworks.absence(peer)) or device == "cpu":
        return reason
    if (peer, device) == ("torch", "cuda") and sys.modules["torch"].cuda.is_available():
        return None
    return f"{frameworks.TITLES[peer]} isn't timed on {device}" + (
        ", since this build of it finds no GPU" * ((peer, device) == ("torch", "cuda"))
    )


def _bench(op: Op, request: Request, peers: list[str], options: dict[str, Any]) -> str:
    skipped, rounds, device = options["skipped"], options["rounds"], options["device"]
    call, results = workload(op, request)
    dtypes = [call.compute, *(a.dtype for a in results if a.dtype != np.int64)]
    with ExitStack() as stack:
        for name in peers:
            stack.enter_context(frameworks.load(name).holding(dtypes))
        if "torch" in peers and "torch.compile" not in skipped:
            stack.callback(sys.modules["torch"].compiler.reset)  # or it soon stops compiling
        return "\n".join(table.measure(call, results, skipped, rounds, device).lines())


def main(options: dict[str, Any]) -> int:
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    threads, skipped, device = options["threads"], options["skipped"], options["device"]
    try:
        opforge.empty(0, bool, device)
    except (ValueError, opforge.backends.DeviceError) as error:
        print(f"opforge: error: {error}", file=sys.stderr)
        return 1
    wanted = [name for name in ("torch", "jax") if name not in skipped]
    _limit_threads(threads, wanted)
    peers = [name for name in wanted if not _absence(name, device)]
    versions = "".join(f", {frameworks.TITLES[name]} {version(name)}" for name in peers)
    cpu = f"{threads} thread{'s' * (threads > 1)}, {opforge.cpu_instruction_set()}"
    print(f"{cpu if device == 'cpu' else device}{versions}")
    for name in (name for name in wanted if name not in peers):
        print(f"Not timed: {_absence(name, device)}.")
        skipped.append(name)
    print("The best time of one call, and its ratio to opforge's: 2.00x takes twice as long.")
    shapes = {name: tuple(shape) for name, shape in options["shapes"].items()}
    settings = {n: tuple(x) if isinstance(x, list) else x for n, x in options["settings"].items()}
    request, timed = Request(options["size"], options["dtype"], settings, shapes), 0
    for name in options["ops"]:
        try:
            op = described(f"{options['pack']}.{name}")
            text = _bench(op, request, peers, options)
            timed += 1
        except Exception as error:
            text = f"{name}\n  not timed: {frameworks.one_line(error)}"
        print(f"\n{text}", flush=True)
    return int(timed < len(options["ops"]))


if __name__ == "__main__":
    try:
        sys.exit(main(json.loads(sys.argv[1])))
    except KeyboardInterrupt:
        sys.exit(130)
