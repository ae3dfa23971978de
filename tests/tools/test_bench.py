"""`opforge bench` times what agrees with an op, and says why it leaves out the rest."""

import re
from pathlib import Path

import numpy as np
import pytest
import yaml

from opforge_codegen.cli import main
from opforge_testing import frameworks
from opforge_testing.bench import formulas, table
from opforge_testing.bench.workloads import Request, workload
from opforge_testing.description import described

EXAMPLES = Path(__file__).parents[2] / "examples"
SHRINK, FUSED = EXAMPLES / "example-pack.yaml", EXAMPLES / "example-fused.yaml"
FORMULAS = Path(__file__).with_name("formulas.yaml")
TINY = ("--size=100", "--rounds=1", "--threads=1")
PEERS = ["eager PyTorch", "jax.jit"]


def entries(spec):
    return yaml.safe_load(spec.read_text(encoding="utf-8"))["ops"]


def tables(done):
    """For each op: how many times each contender has, and the remarks."""
    assert done.returncode == 0, done.stdout + done.stderr
    found = {}
    for text in done.stdout.split("\n\n")[1:]:
        rows = re.findall(r"^  (\S+(?: \S+)?)  +(.* [mu]s.*)", text, re.M)
        counts = {name: len(re.findall(r"\d [mu]s", cells)) for name, cells in rows}
        found[text.partition("(")[0]] = counts, re.findall(r"not timed: (.*)", text)
    return found


@pytest.mark.peers
@pytest.mark.parametrize("spec", [SHRINK, FUSED], ids=["shrink", "fused"])
def test_every_op_of_the_examples_is_timed_beside_its_formula(command, spec):
    pack = "shrink" if spec is SHRINK else "fused"
    names = ["opforge", f"{pack}.torch", f"{pack}.jax", *PEERS]
    assert tables(command("bench", spec, *TINY, "--skip=torch.compile")) == {
        op: (dict.fromkeys(names, 1 if entry["backward"] == "none" else 2), [])
        for op, entry in entries(spec).items()
    }


@pytest.mark.peers
@pytest.mark.parametrize(
    "arguments",
    [
        (FUSED, "--op=cross_entropy", "--dtype=bfloat16"),
        (SHRINK, "--op=log1p_ratio", "--dtype=complex128"),
    ],
    ids=["bfloat16", "complex128"],
)
def test_torch_compile_and_other_dtypes(command, arguments):
    ((counts, remarks),) = tables(command("bench", *arguments, *TINY)).values()
    assert (list(counts.values()), remarks) == ([2] * 6, [])


@pytest.mark.peers
def test_every_kind_and_form(command):
    found = tables(command("bench", FORMULAS, *TINY, "--skip=torch.compile"))
    counts, (remark,) = found.pop("outside")
    assert not counts.keys() & PEERS
    assert remark == "eager PyTorch, jax.jit: `outside` is external, so its entry has no formula"
    counts, (remark,) = found.pop("halved_gradient")
    assert [counts[name] for name in ("opforge", *PEERS)] == [2, 1, 1]
    assert re.match("backward of eager PyTorch, .*gradient of x differs .* 100.0%", remark)
    assert len(found) == len(entries(FORMULAS)) - 2
    for op, (counts, remarks) in found.items():
        assert (list(counts.values()), remarks) == ([2] * 5, []), op


@pytest.mark.harness
def test_without_frameworks_it_times_opforge_alone(command, without_frameworks):
    done = command("bench", SHRINK, *TINY, startup=without_frameworks)
    assert tables(done) == {op: ({"opforge": 2}, []) for op in entries(SHRINK)}
    assert "PyTorch is not installed" in done.stdout
    assert "JAX is not installed" in done.stdout


@pytest.fixture(scope="module")
def fused(build_pack):
    return build_pack(FUSED.read_text(encoding="utf-8"))


def call_of(name, size=4096, **request):
    return workload(described(f"fused.{name}"), Request(size, **request))[0]


@pytest.mark.peers
@pytest.mark.parametrize(
    ("op", "asked", "heading"),
    [
        ("rms_norm", {}, "x: float32[64, 64], weight: float32[64]"),
        (
            "rms_norm",
            {"settings": {"n": 8, "axis": 0}},
            "x: float32[8, 512], weight: float32[8], axis=0",
        ),
        ("swiglu", {"shapes": {"x": ()}}, "gate: float32[64, 64], x: float32[]"),
        ("rope", {"settings": {"h": 16}}, "x: float32[128, 32], angle: float32[16]"),
        ("rope", {"shapes": {"x": (2, 5, 6)}}, "x: float32[2, 5, 6], angle: float32[3]"),
        ("cross_entropy", {"shapes": {"logits": (3, 7)}}, "logits: float32[3, 7], label: int64[3]"),
        ("quaternion_product", {"dtype": "float64"}, "p: float64[1024, 4], q: float64[1024, 4]"),
        ("recurrence", {"settings": {"axis": 0}}, "a: float32[64, 64], b: float32[64, 64], axis=0"),
    ],
)
def test_shapes_follow_the_options_and_requires(fused, op, asked, heading):
    assert table.heading(call_of(op, **asked)) == f"{op}({heading})"


@pytest.mark.peers
def test_inputs_keep_to_the_entry(fused):
    eccentricity = call_of("eccentric_anomaly").arrays["eccentricity"]
    assert 0 <= eccentricity.min() < 0.1 < 0.8 < eccentricity.max() <= 0.9
    assert len(np.unique(call_of("cross_entropy").arrays["label"])) > 32
    with pytest.raises(frameworks.UnavailableError, match="requires"):
        call_of("rope", settings={"n": 7})
    with pytest.raises(frameworks.UnavailableError, match="float32, float64, and not float16"):
        call_of("lookup", dtype="float16")


@pytest.mark.harness
def test_a_composite_grows_only_as_far_as_its_temporaries_allow(build_pack):
    build_pack(FORMULAS.read_text(encoding="utf-8"), no_c=True)
    size = 2**16
    assert workload(described("formulas.flat"), Request(size))[0].size == size
    call, _ = workload(described("formulas.nearness"), Request(size))
    assert size < call.arrays["x"].size * call.arrays["y"].size <= 64 * size


@pytest.mark.peers
def test_a_peer_gets_its_own_functions_and_nothing_more(fused):
    import jax

    from opforge_testing.bench.natives.of_jax import NATIVES

    def primitives(name):
        call = call_of(name)
        function = formulas.formula(call, NATIVES, formulas.Style(), {}, False)
        return [
            str(step.primitive) for step in jax.make_jaxpr(function)(*call.arrays.values()).eqns
        ]

    assert [name for name in primitives("swiglu") if name != "mul"] in (["logistic"], ["jit"])
    assert {"reduce_sum", "rsqrt"} <= set(primitives("rms_norm"))
    assert "scan" in primitives("recurrence")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--op=soft_treshold", "no op named 'soft_treshold'.*soft_threshold"),
        ("--dtype=float33", "no dtype named 'float33'"),
        ("--dtype=float16", "no public op that takes float16"),
        ("--dim=n=3", "no op has a dimension 'n'"),
        ("--param=lam", "takes NAME=VALUE"),
        ("--shape=z=3,4", "write a shape as 64x128"),
        ("--threads=100000", "--threads is 100000, but"),
    ],
)
@pytest.mark.harness
def test_a_mistake_in_the_options_is_named(capsys, option, message):
    assert main(["bench", str(SHRINK), option]) == 1
    assert re.search(message, capsys.readouterr().err)
