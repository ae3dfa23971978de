"""Under torch.compile, export and autocast, a pack's ops give what they give eagerly."""

import os
import subprocess
import sys

import numpy as np
import pytest

from opforge_codegen.build.compiler import build

pytestmark = pytest.mark.peers

STEPPED = """
format: 1
pack: stepped
ops:
  decay:
    doc: T
    args: [x]
    params: {step: int, rate: float}
    requires: step >= 1 and 0 <= rate < 1
    dtypes: [float32, float64]
    kernel: x * rate + step
    backward: auto
"""


@pytest.fixture(scope="module")
def decay(build_pack):
    return build_pack(STEPPED, no_c=True).torch.decay


def counting(torch, function):
    from torch._dynamo.testing import CompileCounterWithBackend

    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    return torch.compile(function, fullgraph=True, backend=counter), counter


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_forward_mode_inside_a_graph(torch, builtins, backend):
    from torch.autograd import forward_ad

    def tangent(sin, x):
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(x, torch.ones_like(x))
            return forward_ad.unpack_dual(sin(dual) + dual).tangent

    x = torch.randn(3)
    for sin in builtins.sin, torch.ops.opforge_ops.sin:
        found = torch.compile(tangent, fullgraph=True, backend=backend)(sin, x)
        torch.testing.assert_close(found, 1 + x.cos())


def test_inductor_refuses_a_tangent_from_outside(torch, builtins):
    from torch.autograd import forward_ad

    compiled = torch.compile(lambda x: builtins.sin(x) + x, fullgraph=True)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="made outside"):
        compiled(forward_ad.make_dual(torch.ones(3), torch.ones(3)))


def test_the_disk_cache_tells_builds_apart(tmp_path):
    code = (
        "import torch, rebuilt.torch\n"
        "x = torch.full((2,), 3.0, requires_grad=True)\n"
        "torch.compile(lambda x: torch.ops.rebuilt.f(x) * 2)(x).sum().backward()\n"
        "y = torch.compile(lambda x: rebuilt.torch.g(x) * 2)(x.detach())\n"
        "print(x.grad[1].item(), y.dtype, y[1].item())"
    )
    builds = [
        ("x + 1", "same", "2.0 torch.float32 6.0"),
        ("x * x", "float64", "12.0 torch.float64 6.0"),
    ]
    for kernel, result, expected in builds:
        spec, folder = tmp_path / "pack.yaml", tmp_path / result
        common = "doc: T, args: x, dtypes: float32"
        spec.write_text(
            "format: 1\npack: rebuilt\nops:\n"
            f"  f: {{{common}, kernel: {kernel}, backward: auto}}\n"
            f"  g: {{{common}, kernel: abs(x), result: {result}, backward: none}}\n"
        )
        build(spec, folder, no_c=True)
        env = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-c", code]
        run = subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.PIPE)
        assert run.stdout.decode().strip() == expected


@pytest.mark.parametrize(
    ("dtype", "numbers"),
    [
        ("float32", [0.1 * i for i in range(2, 14)]),
        ("float32", range(2, 14)),
        ("int32", range(2, 14)),
        # Just past a tie, which rounding by way of float32 would make one.
        ("float16", [1 + (2 * i + 1) * 2**-11 + 2**-40 for i in range(12)]),
    ],
)
def test_numbers_share_a_graph(torch, builtins, dtype, numbers):
    x = torch.arange(1, 4).to(getattr(torch, dtype))
    compiled, counter = counting(torch, lambda x, s: builtins.multiply(x, s))
    for s in numbers:
        torch.testing.assert_close(compiled(x, s), builtins.multiply(x, s), rtol=0, atol=0)
    assert counter.frame_count <= 3  # PyTorch may start one again
    if dtype == "int32":
        with pytest.raises(Exception, match="out of bounds for int32"):
            compiled(x, 2**31)


def test_parameters_share_a_graph_and_are_checked(torch, decay):
    x = torch.randn(3)
    compiled, counter = counting(torch, lambda *args: decay(*args))
    for step in range(2, 14):
        torch.testing.assert_close(compiled(x, step, 1 / step), x / step + step)
    assert counter.frame_count <= 3
    with pytest.raises(Exception, match="requires"):
        compiled(x, 3, 1.5)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_export_with_a_length_as_an_operand(torch, builtins, dtype):
    class Scaled(torch.nn.Module):
        def forward(self, x):
            return builtins.multiply(x, x.shape[0])

    x = torch.arange(7).to(getattr(torch, dtype))
    shapes = [{0: torch.export.Dim("n")}]
    program = torch.export.export(Scaled(), (x[:3].clone(),), dynamic_shapes=shapes)
    torch.testing.assert_close(program.module()(x), x * 7)
    assert "dual" not in str(program.graph)


def test_a_numpy_scalar_is_a_number(torch, builtins, assorted):
    x, small = torch.randn(3), torch.arange(3, dtype=torch.int8)
    for function, tensor, number in [
        (builtins.multiply, x, np.float64(0.1)),
        (builtins.multiply, x, np.int64(3)),
        (builtins.less, small, np.int64(257)),
        (assorted.torch.leaky, x, np.float64(0.1)),
        (builtins.add, small, np.int64(3)),
    ]:
        compiled, _ = counting(torch, function)
        expected = function(tensor, number.item())
        for found in function(tensor, number), compiled(tensor, number):
            torch.testing.assert_close(found, expected, rtol=0, atol=0)
    with pytest.raises(RuntimeError, match="out of bounds for int8"):
        compiled(small, np.int64(300))


def test_a_numpy_integer_must_fit(torch, builtins):
    compiled, _ = counting(torch, builtins.add)
    small = torch.zeros(1, dtype=torch.int8)
    assert compiled(small, np.int64(127)).item() == 127
    with pytest.raises((RuntimeError, IndexError), match="out of"):
        compiled(small, np.int64(128))


def test_a_parameter_of_the_raw_operator_has_no_derivative(torch, assorted):
    from torch.autograd import forward_ad

    x, slope = -torch.ones(2), torch.tensor(0.5, requires_grad=True)
    raw = assorted.torch and torch.ops.assorted.leaky
    with pytest.raises(TypeError, match="a parameter has no derivative"):
        raw(x, slope)
    with forward_ad.dual_level(), pytest.raises(TypeError, match="a parameter has no derivative"):
        raw(x, forward_ad.make_dual(slope.detach(), torch.tensor(1.0)))
    with torch.no_grad():
        assert raw(x, slope).tolist() == [-0.5, -0.5]


def test_autocast_widens_only_what_an_op_lacks(torch, builtins, decay):
    x = torch.ones(2, dtype=torch.bfloat16, requires_grad=True)

    def raw(x, step, rate):
        return torch.ops.stepped.decay(x, torch.tensor(step), torch.tensor(rate))

    with torch.autocast("cpu"):
        assert builtins.exp(x).dtype == torch.bfloat16
        for function in decay, raw, counting(torch, decay)[0]:
            y = function(x, 1, 2**-10)
            torch.testing.assert_close(y, torch.full((2,), 1 + 2**-10), rtol=0, atol=0)
            assert torch.autograd.grad(y.sum(), x)[0].tolist() == [2**-10] * 2
    with pytest.raises(TypeError, match="bfloat16 is not supported"):
        decay(x, 1, 0.5)
