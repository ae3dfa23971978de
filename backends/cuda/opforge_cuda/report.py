"""What ptxas says of each kernel: `python -m opforge_cuda.report [SPEC ...]`. It needs no GPU."""

import argparse
import json
import re
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from opforge_codegen.build.compiler import build
from opforge_codegen.cores import usable_cores
from opforge_codegen.diagnostics import CommandError, one_of
from opforge_cuda import ahead_of_time, compiler
from opforge_cuda.ahead_of_time import Job

_MOST_SECONDS = 2


class Cost(NamedTuple):
    name: str
    architecture: str
    registers: int
    stack_bytes: int
    spilled_bytes: int
    seconds: float  # of CPU, to compile it

    @property
    def is_lean(self) -> bool:
        return not self.stack_bytes and not self.spilled_bytes

    def __str__(self) -> str:
        return (
            f"{self.name} {self.architecture}: {self.registers} registers, "
            f"{self.stack_bytes} bytes of stack, {self.spilled_bytes} spilled, {self.seconds:.2f} s"
        )


def cost_of(job: Job) -> Cost:
    start = time.thread_time()
    report = compiler.compile_kernel(*job).report
    seconds = time.thread_time() - start
    figures = (
        max(map(int, re.findall(rf"(\d+) {words}", report)))
        for words in ("registers", "bytes stack frame", "bytes spill stores")
    )
    registers, stack, spilled = figures
    return Cost(job.name, job.architecture, registers, stack, spilled, seconds)


def _remembered_cost_of(job: Job) -> Cost:
    """A kernel's name stands for all of its code, so only those that changed are compiled again."""
    if not (folder := compiler.kernel_cache()):
        return cost_of(job)
    path = folder / f"{job.name}.{job.architecture}.json"
    with suppress(OSError, ValueError, TypeError):
        return Cost(*json.loads(path.read_bytes()))
    cost = cost_of(job)
    with suppress(OSError):
        compiler.write_whole(path, json.dumps(cost).encode())
    return cost


def _jobs(args: argparse.Namespace, folder: Path) -> Iterator[Job]:
    built = [build(spec, folder, no_c=True) for spec in args.specs]
    packages = [*([] if args.no_builtins else [None]), *built]
    ops = {package: ahead_of_time.ops_of(package) for package in packages}
    known = [op for each in ops.values() for op in each]
    for name in (name for name in args.ops if name not in known):
        raise CommandError(f"opforge: error: no op '{name}' has kernels{one_of(name, known)}")
    for package, names in ops.items():
        chosen = [name for name in names if name in args.ops or not args.ops]
        yield from ahead_of_time.jobs(package, chosen, args.architectures)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m opforge_cuda.report",
        description="Compile the built-in kernels and those of some packs, and list each that "
        f"spills, needs a stack or takes over {_MOST_SECONDS} s.",
    )
    parser.add_argument("specs", type=Path, nargs="*", metavar="SPEC")
    parser.add_argument("--ops", nargs="+", default=[], metavar="NAME", help="take only these")
    parser.add_argument("--architectures", nargs="+", default=["sm_80", "sm_90"], metavar="SM")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth kernel")
    parser.add_argument("--no-builtins", action="store_true")
    parser.add_argument("--all", action="store_true", help="list the others too")
    args, costs = parser.parse_args(arguments), []
    try:
        ahead_of_time.check_architectures(args.architectures)
        with tempfile.TemporaryDirectory() as folder:
            jobs = list(_jobs(args, Path(folder)))
        with ThreadPoolExecutor(usable_cores()) as pool:
            for cost in pool.map(_remembered_cost_of, jobs[:: max(args.every, 1)]):
                costs.append(cost)
                if args.all or not cost.is_lean or cost.seconds > _MOST_SECONDS:
                    print(cost, flush=True)
    except (CommandError, compiler.CompileError) as error:
        print(error, file=sys.stderr)
        return 1
    seconds = [cost.seconds for cost in costs]
    print(
        f"{len(costs)} of {len(jobs)} kernels compiled in {sum(seconds):.0f} s, the slowest in "
        f"{max(seconds, default=0):.1f} s; {sum(not cost.is_lean for cost in costs)} spill or need "
        f"a stack; the most registers are {max((cost.registers for cost in costs), default=0)}"
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
