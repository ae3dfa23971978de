"""Writing into PyTorch's tensors, where results live, and what a plain call may skip."""

import contextlib
import gc
import io
import itertools
import os
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest

pytestmark = pytest.mark.peers

LARGE = 1 << 16  # elements: enough for a block that is reused


def allocated(torch, function):
    """The bytes that PyTorch hands out meanwhile. The profiler makes a call take the dispatcher."""
    with torch.profiler.profile(profile_memory=True) as profile:
        function()
    return sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())


@pytest.mark.parametrize("backend", [None, "inductor"])
def test_adamw_step_updates_in_place(torch, fused_face, backend):
    p = torch.nn.Parameter(torch.randn(10_000))
    g, m, v = torch.randn_like(p), torch.zeros_like(p), torch.zeros_like(p)
    reference = torch.nn.Parameter(p.detach().clone())
    reference.grad, optimizer = g, torch.optim.AdamW([reference])

    def update(step):
        return fused_face.adamw_step(p, g, m, v, step, out=(p, m, v))

    update = torch.compile(update, fullgraph=True) if backend else update
    with torch.no_grad():
        for step in range(1, 12):
            versions = [each._version for each in (p, m, v)]
            assert all(a is b for a, b in zip(update(step), (p, m, v), strict=True))
            assert all(t._version > old for t, old in zip((p, m, v), versions, strict=True))
            optimizer.step()
        torch.testing.assert_close(p, reference)
        assert allocated(torch, lambda: update(12)) < 1000
        assert allocated(torch, lambda: fused_face.adamw_step(p, g, m, v, 12)) >= 3 * p.nbytes
    with pytest.raises(RuntimeError, match="a leaf that requires grad"):
        fused_face.adamw_step(m, g, v, p, 1, out=(m, v, p))


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_in_place_forms_differentiate(torch, fused_face, backend):
    def in_place(x, scale):
        y = x * 1
        fused_face.fake_quantize_(y[1:], scale)
        return y

    def apart(x, scale):
        return torch.cat([x[:1], fused_face.fake_quantize(x[1:], scale)])

    args = torch.randn(5, requires_grad=True), torch.tensor(0.01, requires_grad=True)
    function = torch.compile(in_place, fullgraph=True, backend=backend) if backend else in_place
    ours, theirs = function(*args), apart(*args)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.square().sum(), args) for y in (ours, theirs))
    )
    x, scale = (each.detach() for each in args)
    for transform in torch.func.jacrev, torch.func.jacfwd:
        torch.testing.assert_close(*(transform(f, (0, 1))(x, scale) for f in (in_place, apart)))
    rows = torch.stack([x, -x])
    torch.testing.assert_close(*(torch.vmap(f, (0, None))(rows, scale) for f in (in_place, apart)))


@pytest.mark.parametrize("mode", ["plain", "dispatched", "compiled"])
def test_out_of_every_kind(torch, builtins, fused_face, mode):
    x = torch.rand(3, 3) + torch.eye(3)
    for function in [
        builtins.exp,
        builtins.sum,
        builtins.softmax,
        builtins.linalg.inv,
        lambda x, **out: builtins.cumulative_sum(x, axis=0, **out),
        lambda x, **out: fused_face.rms_norm(x, x[0], **out),
    ]:
        expected = function(x)
        torch.compiler.reset()
        if mode == "compiled":
            function = torch.compile(function, fullgraph=True, backend="aot_eager")
        outs = [torch.empty_like(expected), torch.empty_like(expected).double().t()]
        pairs = [(x, out) for out in outs] + [(own := x.clone(), own)] * (expected.ndim == 2)
        for given, out in pairs:
            version = out._version
            with torch.device("cpu") if mode == "dispatched" else torch.no_grad():
                assert function(given, out=out) is out
            assert out._version > version
            torch.testing.assert_close(out.float(), expected)


@pytest.mark.parametrize("needs_grad", [False, True])
def test_out_is_checked_before_anything_is_written(torch, builtins, needs_grad):
    x, out = torch.rand(4, requires_grad=needs_grad), torch.zeros(6)
    with torch.inference_mode():
        frozen = torch.zeros(4)
    for target, error, message in [
        ((out[:4], out[4:]), ValueError, "out has shape"),
        ((out[:4], out[:4].long()), TypeError, "same_kind"),
        ((out[:4], out[2:]), ValueError, r"out\[0\] and out\[1\] overlap"),
        ((out[:4], out[5:].expand(4)), ValueError, "overlaps itself"),
        ((out[:4], np.zeros(4)), TypeError, "must be a torch.Tensor"),
        ((out[:4], frozen), RuntimeError, "inference"),
        ((out[:4], torch.zeros(5, requires_grad=True)[1:]), RuntimeError, "a leaf"),
        (out[:4], TypeError, "a tuple of 2"),
    ]:
        with pytest.raises(error, match=message):
            builtins.modf(x, out=target)
        assert not out.any() and not out.requires_grad


def test_out_may_overlap_an_input_and_spoils_what_was_saved(torch, builtins):
    x = torch.arange(5.0)
    builtins.add(x[:-1], x[:-1], out=x[1:])
    assert x.tolist() == [0, 0, 2, 4, 6]
    loss = (torch.ones(5, requires_grad=True) * x).sum()
    builtins.exp(x, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    lazy = torch.zeros(2, dtype=torch.complex64).conj()
    assert builtins.add(torch.ones(2), 1j, out=lazy).tolist() == [1 + 1j] * 2


@pytest.mark.parametrize("size", [4, LARGE])
@pytest.mark.parametrize("needs_grad", [False, True])
def test_results_are_ordinary_tensors(torch, builtins, size, needs_grad):
    x = torch.ones(size, requires_grad=needs_grad)
    for function in builtins.abs, builtins.cumulative_prod, builtins.sort:
        y = function(x).detach()
        assert y.untyped_storage().nbytes() == y.nbytes and not function(x)._is_view()
        torch.save(y, file := io.BytesIO())
        assert torch.load(io.BytesIO(file.getvalue())).equal(pickle.loads(pickle.dumps(y)))
        assert y.resize_(2 * size)[:size].equal(x)
        assert function(x).detach().share_memory_().equal(x)
        y = function(x)
        assert y.equal(x) and not y.is_shared() and y.untyped_storage().resizable()


def test_a_large_block_is_reused_only_once_nothing_holds_it(torch, builtins):
    x = torch.ones(LARGE)
    builtins.add(x, 1)
    assert allocated(torch, lambda: builtins.add(x, 1)) < 1000
    for hold, read in [
        (lambda y: y[1:], lambda view: view[0]),
        (torch.Tensor.numpy, lambda array: array[0]),
        (np.from_dlpack, lambda array: array[0]),
        (torch.Tensor.untyped_storage, lambda storage: torch.empty(0).set_(storage)[0]),
        (torch.Tensor.__dlpack__, lambda capsule: torch.from_dlpack(capsule)[0]),
        (lambda y: y * x.clone().requires_grad_(), lambda z: z.grad_fn._saved_self[0]),
        (torch._lazy_clone, lambda clone: clone[0]),
    ]:
        held = hold(builtins.add(x, 1))
        assert all(builtins.add(x, 5)[0] == 6 for _ in range(3))
        assert read(held) == 2


def test_a_block_that_is_known_by_a_weak_reference_or_a_mark_is_let_go(torch, builtins):
    x = torch.ones(LARGE + 1)
    known = weakref.ref(builtins.add(x, 1).untyped_storage())
    y = builtins.add(x, 5)
    assert known() is None
    y.untyped_storage().mark = "seen"
    del y
    assert not hasattr(builtins.add(x, 5).untyped_storage(), "mark")


def test_blocks_of_several_sizes_are_reused(torch, builtins):
    def each_size():
        for x in sizes:
            builtins.add(x, 1)

    sizes = [torch.ones(LARGE + extra) for extra in (2, 3, 4)]
    each_size()
    assert allocated(torch, each_size) < 1000


@pytest.mark.parametrize("size", [0, 1, 3, LARGE])
@pytest.mark.parametrize("mode", ["plain", "recorded", "dispatched"])
def test_results_that_the_runtime_gives_as_views_get_memory_of_their_own(
    torch, builtins, size, mode
):
    x = torch.rand(2, size, 1, requires_grad=mode == "recorded")
    with torch.device("cpu") if mode == "dispatched" else contextlib.nullcontext():
        pairs = [
            *zip(builtins.unstack(x), x.unbind(), strict=True),
            *zip(builtins.broadcast_arrays(x, x[0]), (x, x[0].expand_as(x)), strict=True),
            (builtins.flip(x, axis=0), x.flip(0)),
            (builtins.softmax(x.mT.transpose(0, 2), axis=0), x.mT.transpose(0, 2).softmax(0)),
        ]
    for ours, theirs in pairs:
        torch.testing.assert_close(ours, theirs)
        assert ours.untyped_storage().nbytes() == ours.nbytes
    storages = [x.untyped_storage(), *[ours.untyped_storage() for ours, _ in pairs]]
    assert len(set(map(id, storages))) == len(storages)


@pytest.mark.parametrize("needs_grad", [False, True])
def test_a_repeated_call_reads_a_tensor_parameter_again(torch, builtins, needs_grad):
    x = torch.rand(2, 3, requires_grad=needs_grad)
    for n in 0, 1:
        given, counts = torch.tensor(n), torch.tensor([n, 2])
        torch.testing.assert_close(builtins.sum(x, axis=given), x.sum(n))
        torch.testing.assert_close(builtins.roll(x, given), x.roll(n))
        torch.testing.assert_close(builtins.expand_dims(x, axis=given), x.unsqueeze(n))
        assert builtins.repeat(x, counts, axis=0).equal(x.repeat_interleave(counts, 0))


def test_a_repeated_view_follows_the_shape_and_is_worked_out_once(torch, builtins, monkeypatch):
    from opforge_core._faces.torch import views

    for _ in range(2):
        for x in torch.rand(2, 3), torch.rand(4, 1, requires_grad=True):
            y = builtins.reshape(x, (2, -1))
            assert y._base is x and y.equal(x.view(2, -1)) and y.requires_grad == x.requires_grad
        monkeypatch.setattr(views, "view", None)


def test_a_plain_call_gives_way(torch, builtins):
    from torch.autograd import forward_ad
    from torch.utils._python_dispatch import TorchDispatchMode

    x, z, seen = torch.rand(3), torch.rand(3, dtype=torch.complex64), []

    class Functions(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    class Operators(TorchDispatchMode):
        __torch_dispatch__ = Functions.__torch_function__

    class Subclass(torch.Tensor):
        pass

    for mode in Functions, Operators:
        seen.clear()
        with mode():
            builtins.exp(x)
        assert torch.ops.opforge_ops.exp.default in seen
    assert type(builtins.exp(x.as_subclass(Subclass))) is Subclass
    with torch.profiler.profile() as profile:
        builtins.exp(x)
    assert "opforge_ops::exp" in [event.name for event in profile.events()]
    for lazy in z.conj(), z.conj().imag, torch._efficientzerotensor(3):
        torch.testing.assert_close(builtins.exp(lazy), lazy.exp())
    with forward_ad.dual_level(), torch.no_grad():
        tangent = forward_ad.unpack_dual(builtins.exp(forward_ad.make_dual(x, x))).tangent
    torch.testing.assert_close(tangent, x * x.exp())
    with torch.inference_mode():
        assert builtins.exp(x).is_inference()
    view = x[1:]
    x.untyped_storage().resize_(0)
    for freed in x, view:
        with pytest.raises(RuntimeError, match=r"freed|not allocated"):
            builtins.exp(freed)


def test_a_plain_call_keeps_no_reference(torch, builtins):
    x, z = torch.rand(3), torch.rand(3, dtype=torch.complex64).conj()
    before = sys.getrefcount(x), sys.getrefcount(z)
    builtins.add(x, x, out=x), builtins.add(x, z), builtins.concat([x, x]), builtins.modf(x)
    with pytest.raises(ValueError, match="axis"):
        builtins.sum(x, axis=1)
    gc.collect()
    assert (sys.getrefcount(x), sys.getrefcount(z)) == before


def test_a_plain_call_runs_no_python(torch, builtins, monkeypatch):
    from opforge_core._faces.torch import module

    monkeypatch.delattr(module, "call_eagerly")
    x = torch.rand(2, 3)
    torch.testing.assert_close(builtins.less(x.T, 0.5), x.T < 0.5)
    torch.testing.assert_close(builtins.sum(x, axis=0), x.sum(0))
    assert builtins.exp(x, out=x) is x


def test_a_repeated_call_with_a_signature_follows_its_shapes_and_numbers(torch, fused_face):
    for _ in range(2):
        for n, epsilon in itertools.product((2, 3), (0.5, 2.0)):
            x, weight = torch.rand(3, n), torch.rand(n)
            expected = torch.nn.functional.rms_norm(x, (n,), weight, epsilon)
            torch.testing.assert_close(fused_face.rms_norm(x, weight, epsilon), expected)
        assert fused_face.cross_entropy(x, torch.tensor([0, 1, 2])).shape == (3,)
        with pytest.raises(IndexError, match="cross_entropy: an index is out of range"):
            fused_face.cross_entropy(x, torch.tensor([0, 1, 3]))


def test_calls_follow_pytorchs_threads():
    code = (
        "import os, opforge, torch\n"
        "from opforge_ops.torch import exp\n"
        "x = torch.from_numpy(opforge.ones(1 << 20).numpy())\n"
        "def started(ours, theirs, call):\n"
        "    opforge.set_num_threads(ours), torch.set_num_threads(theirs)\n"
        "    before = len(os.listdir('/proc/self/task'))\n"
        "    call()\n"
        "    print(len(os.listdir('/proc/self/task')) - before, opforge.get_num_threads())\n"
        "started(4, 1, lambda: exp(x))\n"
        "started(4, 1, lambda: exp(x.detach().requires_grad_()).backward(x))\n"
        "started(1, 3, lambda: exp(x))\n"
        "started(4, 1, lambda: opforge.exp(x.numpy()))\n"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | {"OMP_NUM_THREADS": "1"}, text=True
    )
    assert output.splitlines() == ["0 4", "0 4", "2 1", "1 4"]


def test_without_pytorchs_private_names(request):
    """Some of these tests again, in a process where the face finds none."""
    code = (
        "import pkgutil, sys, pytest\n"
        "resolve = pkgutil.resolve_name\n"
        "def public(name):\n"
        "    if name.startswith('torch') and ('._' in name or ':_' in name):\n"
        "        raise AttributeError(name)\n"
        "    return resolve(name)\n"
        "pkgutil.resolve_name = public\n"
        "from opforge_core._faces.torch import internals\n"
        "assert internals.EXCHANGE is None and not internals.is_plain([])\n"
        "assert pytest.main(['-q', '-m', 'peers', '-p', 'no:cacheprovider', *sys.argv[1:]]) == 0\n"
        "import torch.compiler.config\n"
        "assert 'opforge_ops::sin/float32=' in torch.compiler.config.cache_key_tag"
    )
    chosen = {
        "test_torch.py": "gradcheck opcheck function_transforms what_torch_func_cannot_do_raises",
        "test_torch_compiled.py": "forward_mode_inside_a_graph a_numpy_integer_must_fit "
        "autocast_widens_only_what_an_op_lacks a_parameter_of_the_raw_operator_has_no_derivative",
        "test_torch_memory.py": "out_may_overlap_an_input_and_spoils_what_was_saved "
        "results_are_ordinary_tensors a_plain_call_gives_way",
    }
    tests = [f"{file}::test_{name}" for file, names in chosen.items() for name in names.split()]
    subprocess.run([sys.executable, "-c", code, *tests], cwd=request.path.parent, check=True)
