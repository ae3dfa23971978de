"""What NVRTC makes of the kernels, and compiling them ahead of time."""

import re
from pathlib import Path

import pytest

from opforge_codegen.build.compiler import build
from opforge_codegen.cli import main
from opforge_cuda import ahead_of_time, compiler, report

EXAMPLES = Path(__file__).parents[3] / "examples"
SPEC = """
format: 1
pack: early
ops:
  squared: {doc: T, args: x, dtypes: [bfloat16], kernel: x * x, backward: auto}
  scaled: {doc: T, signature: '(n),(n)->(n)', args: [x, w], dtypes: [bfloat16],
    kernel: 'x * w / sum(x)', backward: auto}
"""


@pytest.fixture(scope="module")
def fused(tmp_path_factory):
    return build(EXAMPLES / "example-fused.yaml", tmp_path_factory.mktemp("fused"), no_c=True)


def test_a_sample_of_kernels_neither_spills_nor_needs_a_stack(fused):
    both = ["sm_80", "sm_90"]
    jobs = list(ahead_of_time.jobs(None, ["pow", "tan", "logsumexp", "cumulative_prod"], both))[
        ::13
    ]
    jobs += list(ahead_of_time.jobs(fused, ["rms_norm", "rope", "quaternion_product"], both))[::11]
    costs = list(map(report.cost_of, jobs))
    assert len(costs) > 20 and [str(cost) for cost in costs if not cost.is_lean] == []


def test_the_report_sees_a_stack():
    source = (
        'extern "C" __global__ void of_deep(int *x) { int a[99] = {}; a[*x] = 1; *x = a[x[1]]; }'
    )
    assert report.cost_of(ahead_of_time.Job("", source, "of_deep", "sm_90")).stack_bytes >= 396


def test_the_report_of_a_pack(tmp_path, capsys, monkeypatch):
    (tmp_path / "p.yaml").write_text(SPEC)
    assert report.main([str(tmp_path / "p.yaml"), "--no-builtins", "--every", "99", "--all"]) == 0
    assert re.match(
        r"of_scaled\w+ sm_80: \d+ registers.*\n1 of 28 kernels", capsys.readouterr().out
    )
    monkeypatch.delattr(compiler, "compile_kernel")  # it remembers
    assert report.main([str(tmp_path / "p.yaml"), "--ops", "scaled", "--every", "99"]) == 0
    assert capsys.readouterr().out.startswith("1 of 24 kernels")
    assert report.main(["--ops", "tanhh"]) == 1 and "'tanh'" in capsys.readouterr().err


@pytest.mark.parametrize("op", ["negative", "sum", "cumulative_sum"])
@pytest.mark.parametrize("stored", ["uint16_t at[8]", "float at[4]"])
def test_loads_are_16_bytes_wide(op, stored):
    jobs = ahead_of_time.jobs(None, [op], ["sm_90"])
    job = next(job for job in jobs if f"{op}_f32" in job.name and stored in job.source)
    ptx = compiler.compile_kernel(*job).ptx
    assert re.search(r"ld\.global(\.nc)?\.(v4\.[fub]32|v2\.[ub]64)", ptx)
    assert op == "sum" or re.search(r"st\.global\.(v4\.[fub]32|v2\.[ub]64)", ptx)


@pytest.mark.parametrize(
    ("op", "marks"),
    [
        ("rms_norm", ("of_rms_norm_f32", "has_team = 1", "group0, float")),
        ("rms_norm", ("of_rms_norm_grads_f32", "has_team = 1", "group0, uint16_t")),
        ("quaternion_product", ("of_quaternion_product_f32", "group0, float")),
    ],
)
def test_blocks_move_16_bytes_at_once(fused, op, marks):
    jobs = ahead_of_time.jobs(fused, [op], ["sm_90"])
    ptx = compiler.compile_kernel(*next(j for j in jobs if all(m in j.source for m in marks))).ptx
    for action in ("ld", "st"):
        assert re.search(rf"{action}\.global(\.nc)?\.(v4\.[fub]32|v2\.[ub]64)", ptx)


def test_no_arithmetic_is_fused_or_approximate():
    """The emulator can't see this, since it doesn't run what NVRTC makes."""
    source = (
        'extern "C" __global__ void of_sum(float *x) { *x = x[1] * x[2] + ::sqrtf(x[3] / x[4]); }'
    )
    ptx = compiler.compile_kernel("", source, "of_sum", "sm_90").ptx
    found = re.findall(r"^\s*(\w+(?:\.\w+)*)\.f32\s+%", ptx, re.MULTILINE)
    assert {name for name in found if name[:2] != "ld"} == {"mul.rn", "add.rn", "div.rn", "sqrt.rn"}


def test_cubins_that_are_built_ahead_are_used(tmp_path, on_emulator, capsys):
    (tmp_path / "p.yaml").write_text(SPEC)
    command = ["build", str(tmp_path / "p.yaml"), "-o", str(tmp_path), "--no-c", "--cuda"]
    assert main([*command, "sm_9"]) == 1 and "no architecture 'sm_9'" in capsys.readouterr().err
    (folder := tmp_path / "early/_devices").mkdir(parents=True)
    (folder / "of_stale.sm_80.cubin").touch()
    assert main([*command, "sm_80"]) == 0
    assert len(list(folder.glob("*.sm_80.cubin"))) == 14
    program = """
    import early
    from opforge_cuda import compiler
    cached = compiler.cached_cubin
    def builtin_only(header, source, name, architecture):
        assert not name.startswith(("of_squared", "of_scaled")), name
        return cached(header, source, name, architecture)
    compiler.cached_cubin = builtin_only
    for length in (4, 64):
        x, w = (of.asarray(np.ones(s), "bfloat16", device="cuda", requires_grad=True)
                for s in ((2, length), length))
        y = early.scaled(early.squared(x), w)
        y.backward(y.detach())
        assert w.grad.tolist() == [2 / length**2] * length
    """
    done = on_emulator(program, PYTHONPATH=str(tmp_path), EMULATED_CAPABILITY="86")
    assert done.returncode == 0, done.stderr
