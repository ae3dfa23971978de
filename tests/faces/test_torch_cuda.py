"""Tracing with CUDA tensors, which needs no GPU. backends/cuda/tests runs them."""

import pytest

import opforge_ops

pytestmark = pytest.mark.peers


NARROW = """
format: 1
pack: narrow_cuda
ops:
  scaled: {doc: T, args: [x, y], dtypes: [float32], kernel: x * y, backward: auto}
"""


@pytest.fixture(scope="module")
def narrow(build_pack):
    return build_pack(NARROW, no_c=True).torch


@pytest.fixture
def torch():
    import torch

    opforge_ops.torch  # noqa: B018 (it registers the operators)
    with torch._subclasses.FakeTensorMode():
        yield torch


def test_results_are_on_the_gpu_whichever_operand_is(torch):
    ops, gpu = opforge_ops.torch, torch.device("cuda", 0)
    x, one = torch.empty(3, 4, device=gpu), torch.empty((), device=gpu)
    results = [ops.subtract(2, x), ops.subtract(2, one), ops.multiply(torch.ones(()), x)]
    results += [ops.sum(x), ops.var(x, correction=1), ops.softmax(x)]
    assert {each.device for each in results} == {gpu}
    with pytest.raises(RuntimeError, match="devices cuda:0 and cpu"):
        ops.add(x, torch.empty(3, 4))


def test_numbers_stay_on_the_host(torch):
    from torch.fx.experimental.proxy_tensor import make_fx

    traced = make_fx(lambda x: opforge_ops.torch.multiply(x, 2.5))(torch.empty(3, device="cuda"))
    (call,) = (node for node in traced.graph.nodes if "multiply" in str(node.target))
    assert [each.meta["val"].device.type for each in call.args] == ["cuda", "cpu"]


def test_autocast_widens_for_an_op_without_half_precision(torch, narrow):
    x = torch.empty(3, dtype=torch.float16, device="cuda")
    functions = narrow.scaled, torch.ops.narrow_cuda.scaled
    torch.set_autocast_enabled("cuda", True)  # torch.autocast would turn itself off, with no GPU
    try:
        assert [each(x, x).dtype for each in functions] == [torch.float32] * 2
    finally:
        torch.set_autocast_enabled("cuda", False)
    with torch.autocast("cpu"), pytest.raises(TypeError, match="float16"):
        functions[0](x, x)


@pytest.mark.parametrize("makes_graphs", [False, True])
def test_a_float_is_guarded_only_for_a_cuda_graph(monkeypatch, makes_graphs):
    import torch._inductor.config
    from torch._dynamo.source import ConstantSource
    from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)
    shapes, multiply = ShapeEnv(), opforge_ops.torch.multiply
    symbol = shapes.create_unspecified_symbol(2.5, ConstantSource("a"), DimDynamic.DYNAMIC)
    settings = torch._inductor.config.patch({"triton.cudagraphs": makes_graphs})
    with torch._subclasses.FakeTensorMode(shape_env=shapes), settings:
        multiply(torch.empty(3, device="cuda"), shapes.create_symfloatnode(symbol, hint=2.5))
    assert bool(shapes.guards) == makes_graphs
