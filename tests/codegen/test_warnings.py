"""What has a meaning, but probably not the intended one, is a warning."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SPEC = """\
format: 1
pack: p
helpers:
  padded(v): v + eps
  twice_padded(v): padded(padded(v))
  passed(v, eps): v + eps
  machine_eps: eps
  gain: 2
  amplified(v): gain * v * e
ops:
  f: {{doc: Test., args: [x], backward: none, {}}}
"""
EPS = "dtypes: floats, params: {eps: float = 1e-5}"
ROUNDING = "complex: true, kernel: {default: x, real: prim.trunc(x)}"


@pytest.mark.parametrize(
    ("entry", "warning"),
    [
        (f"{EPS}, kernel: padded(x)", "4:18: warning: f: 'eps' here is the machine epsilon"),
        (f"{EPS}, kernel: twice_padded(x)", "pass that to the helper padded"),
        (f"{EPS}, kind: reduction, combine: left + right + eps", "combine can't see it"),
        ("dtypes: floats, params: {gain: float}, kernel: amplified(x)", "the helper of that name"),
        ("dtypes: floats, params: {e: int}, kernel: amplified(x)", "the built-in constant"),
        ("dtypes: ints, params: {n: int}, result: bool, kernel: x % n == 0", "rounds beyond 2**53"),
        (f"dtypes: [ints, floats], {ROUNDING}", "f: complex numbers get this 'default' kernel"),
        (
            "dtypes: [int8, float32], complex: true, kind: reduction, combine: left + right, "
            "element: {default: x, real: floor(x)}",
            "this 'default' element",
        ),
    ],
)
def test_a_misread_name_is_one_warning_in_every_run(run, write, entry, warning):
    write(SPEC.format(entry))
    for command in ("check",), ("generate", "-o", "out"), ("build", "-o", "out", "--no-c"):
        status, _, errors = run(*command, "p.yaml")
        assert status == 0 and warning in errors and errors.count(": warning: ") == 1


@pytest.mark.parametrize(
    "entry",
    [
        "dtypes: floats, kernel: padded(x)",
        f"{EPS}, kernel: 'passed(x, eps) + machine_eps'",
        f"dtypes: floats, {ROUNDING}",
        "dtypes: [ints, floats], complex: true, kernel: {default: x * x, int: x}",
    ],
)
def test_what_is_plainly_meant_is_no_warning(run, write, entry):
    write(SPEC.format(entry))
    assert run("check", "p.yaml") == (0, "p.yaml: 1 op, no mistakes\n", "")


@pytest.mark.parametrize("spec", [ROOT / "ops.yaml", *sorted(ROOT.glob("examples/*.yaml"))])
def test_the_projects_own_specs_have_none(run, spec):
    status, _, errors = run("check", str(spec))
    assert (status, errors) == (0, "")
