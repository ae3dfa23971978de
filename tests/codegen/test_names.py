"""Names that mean something in C, in Python or in the templates work in every place of a spec."""

import math
import subprocess
from pathlib import Path

import pytest

import opforge
from opforge_codegen.targets.c import toolchain

NAMES = """
    int double errno linux NAN INT64_MIN size_t of_f64 exp sin y0 float print np self
    n i slow_path operands OF_LOOP t value loops prim op on no X
""".split()

# Each gives x * x + cos(x), with the name in one place.
ENTRIES = {
    "op": "args: x, kernel: x * x + cos(x), backward: auto",
    "argument": "args: NAME, kernel: NAME * NAME + cos(NAME), backward: auto",
    "parameter": "args: x, params: {NAME: float = 1}, kernel: NAME * x * x + cos(x), "
    "backward: auto",
    "local": "args: x, kernel: NAME = x * x; _NAME = cos(x); NAME + _NAME, backward: auto",
    "result": "args: x, results: [NAME, z], kernel: 'x * x + cos(x), x', "
    "backward: {x: grad.NAME * (2 * x - sin(x)) + grad.z}",
    "helper": "args: x, kernel: NAME(x) + cos(x), backward: auto",
    "namespace": "args: x, namespace: NAME, kernel: x * x + cos(x), backward: auto",
}


@pytest.mark.parametrize("place", ENTRIES)
def test_an_awkward_name(build_pack, check_c, place):
    names = [name for name in NAMES if name.islower() or place != "namespace"]
    ops = {name if place == "op" else f"{place}_{name}": name for name in names}
    entry = f"{{doc: F, dtypes: float64, {ENTRIES[place]}}}"
    lines = ["format: 1", f"pack: awkward_{place}", "ops:"]
    lines += [f"  {op}: {entry.replace('NAME', name)}" for op, name in ops.items()]
    if place == "helper":
        lines += ["helpers:", *(f"  {name}({name}): {name} * {name}" for name in NAMES)]
    pack = build_pack("\n".join(lines), no_c=True)
    for op, name in ops.items():
        x = opforge.asarray(0.5, requires_grad=True)
        function = getattr(getattr(pack, name) if place == "namespace" else pack, op)
        y = function(**{name: x}) if place == "argument" else function(x)
        y = getattr(y, name) if place == "result" else y
        y.backward()
        assert (y.item(), x.grad.item()) == pytest.approx((0.25 + math.cos(0.5), 1 - math.sin(0.5)))
    if place in ("op", "argument", "parameter", "local"):
        check_c(pack, *ops)


@pytest.fixture(scope="module")
def check_c(tmp_path_factory):
    """GCC finds the precompiled header, and so parses it once and not for each file."""
    folder = tmp_path_factory.mktemp("precompiled")
    (folder / "opforge").mkdir()
    command = ["cc", "-DOF_TARGET=baseline", "-DOF_NO_ARRAY_PRIMITIVES="]
    command += [f"-I{folder}", f"-I{toolchain.INCLUDE_DIRECTORY}"]
    header = toolchain.INCLUDE_DIRECTORY / "opforge/loops.h"
    subprocess.run([*command, header, "-o", folder / "opforge/loops.h.gch"], check=True)

    def check(pack, *ops):
        sources = [Path(pack.__file__).parent / f"_c/{op}.c" for op in ops]
        subprocess.run([*command, "-fsyntax-only", *sources], check=True)

    return check


def test_names_that_meet_only_once_the_generator_adds_to_them(build_pack, check_c):
    pack = build_pack(
        """
        format: 1
        pack: meeting_names
        ops:
          formula:
            doc: Its gradients are named after x, x_real and x_f64.
            args: [x, x_real, x_f64]
            dtypes: float64
            kernel: x * x + 5 * x_real + 7 * x_f64
            backward: {x: auto, x_real: 5 * grad, x_f64: 7 * grad}
          loop_f: {doc: F, args: x, dtypes: int8, kernel: x * x + 1}
          block_f: {doc: F, args: x, dtypes: int8, kernel: x * x + 4}
          redo_f: {doc: F, args: x, dtypes: int8, kernel: x * x + 5}
          of_f: {doc: F, args: x, dtypes: int8, kernel: x * x + 2}
          op_of_f: {doc: F, args: x, dtypes: int8, kernel: x * x + 3}
          f:
            doc: F
            args: [x, self]
            dtypes: int8
            kernel: op_of_f_i8 = loop_f(redo_f(x)); of_f(op_of_f_i8) + op_of_f(self) // block_f(x)
        """,
        no_c=True,
    )
    for create_graph in (False, True):
        inputs = [opforge.asarray(1.0, requires_grad=True) for _ in range(3)]
        grads = opforge.autograd.grad(pack.formula(*inputs), inputs, create_graph=create_graph)
        assert [grad.item() for grad in grads] == [2, 5, 7]
    check_c(pack, "f")


def test_an_optional_argument_named_self(build_pack):
    entry = "{doc: F, kind: composite, args: [x, self: optional], dtypes: int8, kernel: x + self}"
    pack = build_pack(f"format: 1\npack: optional_self\nops: {{f: {entry}}}", no_c=True)
    assert pack.f(opforge.asarray(1, "int8"), self=2).item() == 3


def test_the_stub_of_a_method_with_an_argument_named_self(run, write):
    entry = "{doc: F, args: [x, self], dtypes: int8, kernel: x + self, method: yes}"
    write(f"format: 1\npack: p\nops: {{f: {entry}}}")
    run("generate", "p.yaml", "-o", "out")
    stubs = {}
    exec(Path("out/p/__init__.pyi").read_text(), stubs)
    assert stubs["_TensorMembers"].f.__code__.co_varnames[1] == "self"


def test_names_that_cannot_work_are_refused_by_name(run, write):
    entries = {
        "F": ("args: x", None),
        "f": ("args: x", "already defined, as 'F'"),
        "numpy": ("args: x", "every pack has a 'numpy'"),
        "__init__": ("args: x", "'__init__' can't be an op name"),
        "../up": ("args: x", "'../up' can't be an op name"),
        "a": ("args: [x, grad]", "'grad' is already"),
        "b": ("args: x, params: {out: int}", "'out' is already"),
        "c": ("args: [x, é]", "'é' can't be an argument name"),
        "d": ("args: x, results: [class, y]", "'class' is a Python keyword"),
        "e": ("args: x, namespace: tests", "every pack has a 'tests'"),
        "g": ("args: x, namespace: Linalg", "'Linalg' in lower case"),
        "h": ("args: x, namespace: ../up", "'../up' can't be a namespace"),
    }
    lines = (f"  {n}: {{doc: F, dtypes: int8, kernel: x, {k}}}\n" for n, (k, _) in entries.items())
    write(f"format: 1\npack: p\nops:\n{''.join(lines)}")
    reports = run("generate", "p.yaml", "-o", "out")[2].splitlines()[:-1:3]
    for report, (_, message) in zip(reports, list(entries.values())[1:], strict=True):
        assert message in report
    assert not Path("out").exists()
