"""`opforge test` fails the ops that are wrong, says how, and passes those that are right."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from opforge_codegen.build import scratch, testing
from opforge_codegen.diagnostics import CommandError

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples" / "example-pack.yaml"

# What the report names as wrong with each op of faulty.yaml, which has no other failure.
FAULTS = {
    **dict.fromkeys(
        """beyond_its_envelope beyond_its_bound overflowing_mean overflowing_tanh
        overflowing_softplus
        vanishing_far_out cancelling_expm1 open_step one_pass_variance wrong_length short_sighted
        max_without_nan tangled_flags ignored_axis filled_pole closed_band
        overflowing_midpoint coarse_variant""".split(),
        ("values",),
    ),
    **dict.fromkeys(
        """scaled_backward missing_conj misplaced_conj removable second_argument
        halved_fold_gradient uncapped_gradient wrong_above wrong_far_out partly_held unshared_ties
        product_by_quotient own_count unsigned_rate rough_gradient gradient_nan_far_out
        flat_small_branch narrow_window scaled_threshold uncapped_external
        constant_at_kink bfloat16_backward""".split(),
        ("gradient",),
    ),
    "unshifted_softmax": ("values", "gradient"),
    "wrong_constant": ("values", "gradient"),
    "lost_zero_sign": ("special",),
    "nowhere_finite": ("values",),
    "wrong_example": ("example1",),
    "not_associative": ("values", "laws"),
    "max_from_zero": ("laws",),
    "saturating_sum": ("values", "laws"),
    "first_element": ("laws",),
    "finite_start": ("laws",),
    "wrong_mixed_variant": ("variants",),
    "held": (),
}
BLOCK_FAULTS = {
    **dict.fromkeys(
        """unshifted_softmax one_pass_variance late_slice wrong_when_long wrong_when_single
        clamped_label empty_mask index_past_the_end wrong_without_weight""".split(),
        "values",
    ),
    **dict.fromkeys(
        """forgotten_term missing_conj unscaled_weight_gradient transposed_gradient late_guard
        gradient_when_ignored ignores_its_constant wrong_beside_its_constant
        wrong_with_a_rate""".split(),
        "gradient",
    ),
    "held_in_backward": "second_order",
}


def opforge(*arguments):
    command = [sys.executable, "-m", "opforge_codegen", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def reports(done):
    """The text on each op."""
    found = re.findall(r"^(\w+): ((?:passed|FAILED) .*\n(?: .*\n)*)", done.stdout, re.M)
    return dict(found)


@pytest.fixture(scope="module")
def faulty():
    return opforge("test", HERE / "faulty.yaml")


@pytest.mark.harness
def test_each_mistake_is_reported_once_by_the_check_that_concerns_it(faulty):
    assert faulty.returncode == 1, faulty.stderr
    first_checks = {
        op: tuple(re.findall(r"^    checks: +(\w+)-", text, re.M))
        for op, text in reports(faulty).items()
    }
    assert first_checks == FAULTS
    assert "Traceback" not in faulty.stdout


@pytest.mark.harness
@pytest.mark.parametrize(
    ("op", "pattern"),
    [
        (
            "removable",
            r"failure: wrong gradient of x on cpu\n +input: +removable\(x=np.float64\(0.0\)\)\n"
            r" +expected: -?[01]\.\d+\n +actual: +0\.0\n",
        ),
        ("nowhere_finite", "only 0 of the float64 points"),
        ("max_from_zero", "`start` is not an identity"),
        ("saturating_sum", "`combine` is not associative"),
        ("first_element", "`combine` is not commutative"),
        ("narrow_window", r"input: +narrow_window\(x=np.float64\(3(6\.999|7\.0)"),
        ("unsigned_rate", r"input: .* a=-"),
        ("max_without_nan", r"input: .*np\.nan"),
    ],
)
def test_a_failure_says_what_and_where(faulty, op, pattern):
    assert re.search(pattern, reports(faulty)[op]), reports(faulty)[op]


@pytest.mark.harness
def test_each_mistake_in_an_op_with_a_signature_is_found():
    found = reports(opforge("test", HERE / "faulty_blocks.yaml", "--no-c"))
    first_checks = {op: re.findall(r"checks: +(\w+)-", text)[:1] for op, text in found.items()}
    assert first_checks == {op: [check] for op, check in BLOCK_FAULTS.items()}
    assert re.search(r"input: .*label=np.int64\(.*-100", found["gradient_when_ignored"])
    assert re.search(r"expected: a result\n +actual: +IndexError", found["index_past_the_end"])


@pytest.mark.harness
@pytest.mark.parametrize(
    "spec",
    [
        *(HERE / name for name in ("sound.yaml", "ordinary.yaml", "blocks.yaml")),
        EXAMPLE.with_name("example-fused.yaml"),
    ],
    ids=lambda spec: spec.stem,
)
def test_correct_ops_pass_untuned(spec):
    done = opforge("test", spec)
    assert done.returncode == 0, done.stdout + done.stderr
    assert reports(done).keys() == yaml.safe_load(spec.read_text(encoding="utf-8"))["ops"].keys()


@pytest.mark.harness
def test_the_example_pack_passes_with_a_report():
    done = opforge("test", EXAMPLE, "--op", "soft_threshold")
    assert done.returncode == 0, done.stdout + done.stderr
    report = reports(done)["soft_threshold"]
    assert re.search(r"result: [\d,]+ points, \d+% of those checked within \d+ ulp", report)
    assert re.search(r"worst [\d.e+]+ ulp .*at soft_threshold\(z=.*\n +expected: the last", report)
    assert re.search(r"left out \d+: no derivative", report)


@pytest.mark.harness
def test_the_rerun_line_repeats_the_failure_alone():
    first = opforge("test", HERE / "faulty.yaml", "--no-c", "--op", "rough_gradient")
    (line,) = re.findall(r"rerun: +opforge (.*)", first.stdout)
    again = opforge(*shlex.split(line))
    assert (first.returncode, again.returncode) == (1, 1)
    assert "rough_gradient: FAILED 1 of 1 checks" in again.stdout
    assert " failed in " not in again.stdout  # pytest's own count would be a second, different one
    failures = [re.search(r"failure: (.*\n){5}", done.stdout)[0] for done in (first, again)]
    assert failures[0] == failures[1]


WARNED = """
format: 1
pack: warned
ops:
  cancelling: {doc: d, args: [x], dtypes: [float32], kernel: sqrt(1 + abs(x)) - 1, backward: none}
  far_out: {doc: d, args: [x], dtypes: [float32], kernel: x * 4 / 8, backward: none}
  unreached:
    doc: d
    args: [x]
    dtypes: [float32]
    kernel: (0 if x < -5 else 1) if x > 3 else x
    backward: none
  clean: {doc: d, args: [x], dtypes: [float32], kernel: 1 if x > 3 else x, backward: auto}
"""


@pytest.mark.harness
@pytest.mark.parametrize("strict", [False, True])
def test_warnings_fail_only_with_strict(tmp_path, strict):
    (tmp_path / "ops.yaml").write_text(WARNED, encoding="utf-8")
    done = opforge("test", tmp_path / "ops.yaml", "--no-c", *["--strict"] * strict)
    found = reports(done)
    assert done.returncode == strict
    assert "digits are lost: result is 0.0, not" in found["cancelling"]
    assert re.search(r"result is -?np.inf, not .*\n +an extreme input", found["far_out"])
    assert "100% of those checked within 1 ulp" in found["clean"]
    assert ("A warning is not a failure" in done.stdout) != strict
    assert "bringing up nodes" not in done.stdout
    assert "no input reached the branch of kernel where `x < -5` is True" in found["unreached"]
    assert "warning" not in found["clean"]
    failed = {op for op, text in found.items() if text.startswith("FAILED")}
    assert failed == (found.keys() - {"clean"} if strict else set())


def test_a_missing_reference_is_one_line(tmp_path):
    spec = tmp_path / "ops.yaml"
    spec.write_text(WARNED.replace("backward: auto", "backward: auto, reference: gone.f"), "utf-8")
    done = opforge("test", spec, "--no-c", "--op", "clean")
    assert done.returncode == 1
    assert done.stdout.count("No module named 'gone'") == 1
    assert "Traceback" not in done.stdout


def test_unknown_op_is_named():
    with pytest.raises(CommandError, match=r"no op named 'softmux'.*'softmax'"):
        testing.run_tests(HERE / "sound.yaml", ["softmux"], no_c=True)


def test_missing_dependency_is_named(monkeypatch):
    monkeypatch.setattr(scratch, "find_spec", lambda name: None if name == "pytest" else name)
    with pytest.raises(CommandError, match="pip install pytest"):
        testing.run_tests(EXAMPLE, [], no_c=True)


def test_importing_opforge_leaves_the_harness_alone():
    code = "import opforge, sys; print({'opforge_testing', 'mpmath', 'pytest'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
