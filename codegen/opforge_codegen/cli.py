"""The `opforge` command."""

import argparse
import atexit
import gc
import sys
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from opforge_codegen.build.generation import Generation
from opforge_codegen.diagnostics import CommandError, counted, show_warnings
from opforge_codegen.spec.loader import load_builtins, load_packs, open_spec


def _check(args: argparse.Namespace) -> int:
    from opforge_codegen.passes.planning import plan_pack
    from opforge_codegen.passes.planning.backend import plan_backend

    spec = open_spec(args.spec)
    if spec.is_backend:
        count = len(plan_backend(spec, load_builtins()).ops)
    else:
        count = len(plan_pack(*load_packs(spec), spec.diagnostics).pack.ops)
    show_warnings(warnings := spec.diagnostics.warnings)
    remark = f", {counted(len(warnings), 'warning')}" if warnings else ""
    print(f"{args.spec}: {counted(count, 'op')}, no mistakes{remark}")
    return 0


def _generate(args: argparse.Namespace) -> int:
    generation = Generation(open_spec(args.spec), args.output)
    package = generation.package
    if args.check:
        changes = generation.changes()
        problems = [f"{package / name}: out of date" for name in changes.stale]
        problems += [f"{package / name}: no longer generated" for name in changes.orphans]
        if problems:
            raise CommandError("\n".join([*problems, "stale: run without --check to update"]))
        print(f"{package} is up to date")
        return 0
    with generation.updated(force=args.force) as changes:
        made = generation.record
    print(
        f"{package}: {made.summary}, {counted(len(made.digests), 'file')} "
        f"({len(changes.stale)} written, {len(changes.orphans)} removed)"
    )
    return 0


def _cubin_builder(architectures: list[str]) -> Callable[[Path], int]:
    if find_spec("opforge_cuda") is None:
        raise CommandError(
            "opforge: error: --cuda needs the CUDA plug-in; `pip install ./backends/cuda` in "
            "opforge's sources"
        )
    ahead_of_time = import_module("opforge_cuda.ahead_of_time")
    ahead_of_time.check_architectures(architectures)
    return partial(ahead_of_time.build, architectures=architectures)


def _build(args: argparse.Namespace) -> int:
    from opforge_codegen.build import compiler
    from opforge_codegen.releases import faces, manifests

    build_cubins = _cubin_builder(args.cuda) if args.cuda else None
    package = compiler.build(
        args.spec, args.output, no_c=args.no_c, force=args.force, native=args.native
    )
    if build_cubins:
        print(f"compiled {counted(build_cubins(package), 'cubin')} for {', '.join(args.cuda)}")
    print(f"built {package}; with {args.output} on sys.path, `import {package.name}` works")
    for line in faces.summary(manifests.read(package / "manifest.json")):
        print(line)
    return 0


def _test(args: argparse.Namespace) -> int:
    from opforge_codegen.build.testing import run_tests

    return run_tests(
        args.spec, args.op, args.no_c, args.strict, args.check, args.faces, args.device
    )


def _bench(args: argparse.Namespace) -> int:
    from opforge_codegen.build.benchmarking import Options, run_bench

    given = {field.name: getattr(args, field.name) for field in fields(Options)}
    return run_bench(args.spec, Options(**given))


def _explain(args: argparse.Namespace) -> int:
    from opforge_codegen.outputs.explain import explain

    print(explain(args.op, args.spec or args.spec_option, args.ir), end="")
    return 0


def _schema(args: argparse.Namespace) -> int:
    from opforge_codegen.spec.schema import schema_text

    print(schema_text(), end="")
    return 0


def _support(args: argparse.Namespace) -> int:
    from opforge_codegen.releases import support, support_formats

    table = support.support_table(args.spec or args.manifest, args.device, args.backend)
    formatted = support_formats.as_json if args.format == "json" else support_formats.as_markdown
    print(formatted(table), end="")
    return 0


def _diff(args: argparse.Namespace) -> int:
    from opforge_codegen.releases import manifests
    from opforge_codegen.releases.differences import differences

    changes = sorted(
        differences(manifests.read(args.old), manifests.read(args.new)), key=lambda c: c.breaks
    )
    for change in changes:
        print(f"{'BREAKS' if change.breaks else 'adds'}: {change.text}")
    breaks = sum(change.breaks for change in changes)
    print(f"{counted(len(changes) - breaks, 'addition')}, {counted(breaks, 'break')}")
    return int(breaks > 0)


def _init(args: argparse.Namespace) -> int:
    from opforge_codegen.build.starter import create_project

    create_project(args.name)
    print(f"created {args.name}; in it, try `opforge test ops.yaml` and `pip install .`")
    return 0


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _add_bench_options(bench: argparse.ArgumentParser) -> None:
    for flag, name, form, summary in (
        ("--op", "ops", "NAME", "time only this op"),
        ("--dim", "dimensions", "NAME=N", "the length of a dimension of a signature"),
        ("--shape", "shapes", "NAME=64x128", "the shape of an argument"),
        ("--param", "parameters", "NAME=VALUE", "the value of a parameter"),
    ):
        summary += "; repeatable"
        bench.add_argument(flag, dest=name, metavar=form, action="append", default=[], help=summary)
    for flag, default, summary in (
        ("--size", 2**20, "about how many elements the largest argument has; default: %(default)s"),
        ("--threads", None, "for every contender; default: one for each core"),
        ("--rounds", 15, "how many times each is timed; default: %(default)s"),
    ):
        bench.add_argument(flag, type=_count, default=default, metavar="N", help=summary)
    bench.add_argument("--device", default="cpu", metavar="D", help="a plug-in's device, as cuda")
    bench.add_argument("--dtype", help="default: float32, for an op that has it")
    bench.add_argument(
        "--skip",
        dest="skipped",
        choices=("torch", "torch.compile", "jax"),
        action="append",
        default=[],
        help="leave out this peer; repeatable",
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="opforge", description="Turn a YAML spec into fast, differentiable, tested tensor ops."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: object, summary: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(run=run)
        return subparser

    check = command("check", _check, "Report every mistake in a spec.")
    generate = command("generate", _generate, "Write a pack's sources to DIR/<pack>.")
    build = command("build", _build, "Generate and compile a pack in DIR/<pack>.")
    test = command("test", _test, "Build a pack and run its generated tests.")
    bench = command("bench", _bench, "Time a pack's ops beside their formulas in PyTorch and JAX.")
    explain = command("explain", _explain, "Show what the generator makes of an op.")
    init = command("init", _init, "Create a starter project that pip can build.")
    support = command("support", _support, "Print which ops and APIs each device supports.")
    diff = command("diff", _diff, "Compare two manifests; exit 1 if a caller would break.")
    command("schema", _schema, "Print the spec format's JSON Schema, for editors.")

    for each in (check, generate, build, test, bench):
        each.add_argument("spec", type=Path, metavar="SPEC")
    for each in (generate, build):
        each.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
        each.add_argument(
            "--force", action="store_true", help="overwrite files that opforge didn't write"
        )
    for each in (build, test):
        each.add_argument("--no-c", action="store_true", help="use the Python kernels only")
    build.add_argument("--native", action="store_true", help="compile for this CPU only: quicker")
    build.add_argument(
        "--cuda",
        action="append",
        metavar="SM",
        help="compile for this GPU too, as sm_90; repeatable",
    )
    test.add_argument("--device", metavar="D", help="check this plug-in's device too, as cuda")
    generate.add_argument("--check", action="store_true", help="write nothing; exit 1 if stale")
    test.add_argument("--op", action="append", default=[], help="test only this op; repeatable")
    test.add_argument(
        "--check",
        metavar="ID",
        help="run only this check, as a report names it, or this kind of check",
    )
    test.add_argument("--strict", action="store_true", help="fail on warnings too")
    test.add_argument(
        "--faces",
        metavar="LIST",
        help="the faces to check, or none; default: numpy,torch,jax, and cupy if it is installed",
    )
    _add_bench_options(bench)
    explain.add_argument(
        "--ir", action="store_true", help="list its kernels, and their typed forms"
    )
    explain.add_argument("op", metavar="OP")
    explain.add_argument(
        "spec", type=Path, nargs="?", metavar="SPEC", help="default: ./ops.yaml, then the built-ins"
    )
    explain.add_argument("--spec", type=Path, dest="spec_option", metavar="SPEC")
    init.add_argument("name", type=Path, metavar="NAME", help="the new folder, and the pack's name")
    source = support.add_mutually_exclusive_group()
    source.add_argument("spec", type=Path, nargs="?", metavar="SPEC", help="default: the built-ins")
    source.add_argument("--manifest", type=Path, metavar="FILE", help="a release's, instead")
    support.add_argument("--device", metavar="D", help="only this one")
    support.add_argument("--format", choices=("md", "json"), default="md")
    support.add_argument(
        "--backend",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a plug-in's manifest, in place of the installed plug-ins; repeatable",
    )
    for name in ("old", "new"):
        diff.add_argument(
            name, type=Path, metavar=name.upper(), help="a manifest, or a pack's spec"
        )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(arguments)
    if arguments is None:
        # The process is ours. Nearly all that it makes lives to the end, so searching for garbage,
        # now or at exit, would only add half to the time.
        gc.disable()
        atexit.register(gc.freeze)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # a spec's text, under any locale
    try:
        return int(args.run(args))
    except CommandError as error:
        print(error, file=sys.stderr)
    except OSError as error:
        print(f"{error.filename or 'opforge'}: error: {error.strerror}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1
