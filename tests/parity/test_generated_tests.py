"""`opforge test` fails the ops that are wrong, says how, and passes those that are right."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from opforge_codegen import testing
from opforge_codegen.diagnostics import CommandError

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples" / "example-pack.yaml"

# The checks that each op of faulty.yaml fails, on both devices. It passes all its others.
FAILURES = {
    "wrong_constant": {"values-float64"},
    "beyond_its_bound": {"values-float64"},
    "scaled_backward": {
        *("gradient-float16", "second_order-float16"),
        *("gradient-float64", "second_order-float64"),
    },
    "missing_conj": {"gradient-complex64", "second_order-complex64"},
    "misplaced_conj": {"gradient-complex64", "second_order-complex64"},
    "removable": {"gradient-float64", "second_order-float64"},
    "second_argument": {"gradient-float64", "second_order-float64"},
    "lost_zero_sign": {"special-float64"},
    "nowhere_finite": {"values-float64"},
    "wrong_example": {"example1-float64"},
    "not_associative": {"values-float64", "layouts-float64"},
    "halved_fold_gradient": {"gradient-float64", "second_order-float64"},
    "uncapped_gradient": {"gradient-float32", "second_order-float32"},
    "wrong_above": {
        *("gradient-float32", "second_order-float32"),
        *("gradient-float64", "second_order-float64"),
    },
    "wrong_far_out": {"gradient-float32", "second_order-float32"},
    "partly_held": {"gradient-float64", "second_order-float64"},
    "overflowing_mean": {"values-int8", "layouts-int8"},
    "late_guard": {"second_order-float32"},
}


def opforge_test(spec, *options):
    command = [sys.executable, "-m", "opforge_codegen", "test", str(spec), *options]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_each_mistake_fails_the_checks_that_concern_it():
    done = opforge_test(HERE / "faulty.yaml")
    assert done.returncode == 1, done.stderr
    failed = set(re.findall(r"^FAILED \S+::test_(\w+)\[(\w+-\w+)-(cpu|numpy)\]", done.stdout, re.M))
    assert failed == {
        (op, check, device)
        for op, checks in FAILURES.items()
        for check in checks
        for device in ("cpu", "numpy")
    }
    report = (
        r"removable: wrong gradient of x on cpu\n"
        r"E +input: +removable\(x=0\.0\) with float64 input\n"
        r"E +expected: -?[01]\.\d+\n"
        r"E +actual: +0\.0\n"
    )
    assert re.search(report, done.stdout)
    assert "nowhere_finite: only 0 of the float64 points" in done.stdout


@pytest.mark.parametrize("spec", [HERE / "sound.yaml", EXAMPLE], ids=lambda spec: spec.stem)
def test_correct_ops_pass_untuned(spec):
    done = opforge_test(spec)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"^\d+ passed in ", done.stdout, re.M)


def test_one_op_without_c():
    done = opforge_test(HERE / "faulty.yaml", "--no-c", "--op", "wrong_example")
    assert done.returncode == 1
    assert re.search(r"^2 failed, \d+ passed in ", done.stdout, re.M)


def test_unknown_op_is_named():
    with pytest.raises(CommandError, match=r"no op named 'softmux'.*'softmax'"):
        testing.run_tests(HERE / "sound.yaml", ["softmux"], no_c=True)


def test_missing_dependency_is_named(monkeypatch):
    monkeypatch.setattr(testing, "find_spec", lambda name: None if name == "pytest" else name)
    with pytest.raises(CommandError, match="pip install pytest"):
        testing.run_tests(EXAMPLE, [], no_c=True)


def test_importing_opforge_leaves_the_harness_alone():
    code = "import opforge, sys; print({'opforge._parity', 'mpmath', 'pytest'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
