"""A program on the public interface alone, which runs under a release and under today's code.

It makes the objects that users store, and says as plain data what each of them is and does.
"""

import importlib
import json
import sys

import numpy as np

import opforge as of
import opforge_ops.numpy
from opforge import nn, optim

DTYPES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 "
    "float16 float32 float64 complex64 complex128"
).split()


def grid(dtype="float64", **options):
    values = np.array([[0.5, -1.25, 2.0], [0.0, 3.5, -0.75]])
    kind = np.dtype(dtype).kind
    values = values + 1j * values[::-1] if kind == "c" else values if kind == "f" else abs(values)
    return of.asarray(values.astype(dtype), **options)


def plain(value):
    if isinstance(value, of.Tensor):
        values = None if value.device == "meta" else value.tolist()
        traits = value.dtype.name, value.shape, value.device, value.requires_grad
        return plain([type(value).__name__, *traits, values, value.grad])
    if isinstance(value, np.ndarray):
        return plain(["ndarray", value.dtype.name, value.tolist()])
    if isinstance(value, dict):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return plain(value._asdict())
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, complex):
        return {"real": value.real, "imag": value.imag}
    return value.name if isinstance(value, np.dtype) else value


def with_grad(tensor):
    of.sum(of.abs(tensor * tensor)).backward()
    return tensor


def tensors():
    labelled, shared = nn.Parameter(grid()), grid()
    labelled.label = "no decay"
    return {dtype: grid(dtype) for dtype in DTYPES} | {
        "scalar": of.asarray(2.5),
        "empty": of.zeros((0, 3)),
        "not finite": of.asarray([of.inf, -of.inf, of.nan]),
        "transposed": grid().T,
        "strided": grid()[::-1, ::2],
        "broadcast": of.broadcast_to(grid()[0], (2, 3)),
        "real part": grid("complex128").real,
        "requires grad": grid(requires_grad=True),
        "with grad": with_grad(grid("complex128", requires_grad=True)),
        "on numpy": with_grad(grid(device="numpy", requires_grad=True)),
        "on meta": of.zeros((2, 3), of.float32, "meta").requires_grad_(),
        "parameter": with_grad(nn.Parameter(grid("float32"))),
        "frozen parameter": nn.Parameter(grid(), requires_grad=False),
        "labelled parameter": labelled,
        "twice": [shared, shared],
    }


def use_tensor(tensor):
    if isinstance(tensor, list):
        return [tensor[0] is tensor[1], use_tensor(tensor[0])]
    seen = plain([tensor, tensor + tensor, getattr(tensor, "label", None)])
    if tensor.requires_grad:
        return [seen, plain(with_grad(tensor))]
    tensor[...] = True
    return [seen, plain(tensor)]


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([nn.Linear(3, 3), nn.Linear(3, 3, bias=False)])
        self.blocks[1].weight = self.blocks[0].weight
        self.register_buffer("offset", grid()[0])
        self.register_buffer("scale", of.asarray(2.0), persistent=False)
        self.register_buffer("absent", None)
        self.squash = of.tanh

    def forward(self, x):
        for block in self.blocks:
            x = self.squash(block(x))
        return self.scale * x + self.offset


def shift_input(module, args):
    return args[0] + 1


def scale_output(module, args, kwargs, output):
    return 3 * output


def double_gradients(module, gradients, *others):
    return tuple(2 * each for each in gradients)


def hooked():
    layer = nn.Linear(3, 2)
    layer.register_forward_pre_hook(shift_input)
    layer.register_full_backward_pre_hook(double_gradients)
    layer.register_full_backward_hook(double_gradients)
    layer.handle = layer.register_forward_hook(scale_output, with_kwargs=True, always_call=True)
    return layer


def modules():
    of.manual_seed(0)
    return {
        "Linear": nn.Linear(3, 2),
        "complex Linear": nn.Linear(3, 2, bias=False, dtype=of.complex128),
        "Embedding": nn.Embedding(4, 2, padding_idx=0),
        "LayerNorm": nn.LayerNorm(3, eps=0.01),
        "bare LayerNorm": nn.LayerNorm((2, 3), elementwise_affine=False),
        "ReLU": nn.ReLU(),
        "GELU": nn.GELU("tanh"),
        "Sequential": nn.Sequential({"first": nn.Linear(3, 2), "then": nn.GELU()}).eval(),
        "tied": Tied(),
        "hooked": hooked(),
    }


def use_module(module):
    is_lookup = isinstance(module, nn.Embedding)
    x = of.asarray([0, 3, 3, 1]) if is_lookup else grid(requires_grad=True)
    seen = plain([module.state_dict(), dict(module.named_buffers())])
    modes = [[name, type(each).__name__, each.training] for name, each in module.named_modules()]
    result = module(x)
    with_grad(result * of.arange(result.shape[-1]))
    seen += plain([modes, result.data, x.grad, dict(module.named_parameters())])
    module.load_state_dict(module.state_dict())
    if hasattr(module, "handle"):
        module.handle.remove()
    return [*seen, plain(module(x).data)]


OPTIMISERS = {
    "SGD": lambda given: optim.SGD(given, 0.01),
    "Nesterov": lambda given: optim.SGD(given, 0.01, 0.9, weight_decay=0.1, nesterov=True),
    "Adam": lambda given: optim.Adam(given, 0.1),
    "AMSGrad": lambda given: optim.Adam(
        [{"params": given[:1]}, {"params": given[1:], "lr": 0.2, "maximize": True}],
        weight_decay=0.1,
        amsgrad=True,
    ),
}


def untrained(name):
    layers = nn.Sequential(nn.Linear(3, 2), nn.Linear(2, 1, False, dtype=of.complex128))
    return layers, OPTIMISERS[name](list(layers.parameters()))


def train(run):
    model, optimiser = run
    for _ in range(2):
        optimiser.zero_grad()
        with_grad(model(grid()))
        optimiser.step()
    return run


def optimisers():
    of.manual_seed(0)
    return {name: train(untrained(name)) for name in OPTIMISERS}


def use_optimiser(run):
    model, optimiser = train(run)
    return plain([model.state_dict(), optimiser.state_dict()["state"]])


class Cube(of.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x**3


def functions():
    return {
        "op": of.exp,
        "op of a namespace": of.linalg.vector_norm,
        "op of another namespace": of.fft.rfft,
        "op on a list": of.stack,
        "ufunc": opforge_ops.numpy.tanh,
        "functional": nn.functional.relu,
        "asarray": of.asarray,
        "Parameter": nn.Parameter,
        "Function": Cube.apply,
        "method of Tensor": of.Tensor.detach,
        "method of a module": nn.GELU().forward,
    }


def use_function(function):
    argument = grid().numpy() if isinstance(function, np.ufunc) else grid()
    return plain(function(list(argument) if function is of.stack else argument))


def records():
    square = of.asarray([[2.0, 1.0], [1.0, 3.0]])
    return {
        "svd": of.linalg.svd(square),
        "eigh": of.linalg.eigh(square),
        "qr": of.linalg.qr(square),
        "slogdet": of.linalg.slogdet(square),
        "unique_all": of.unique_all(square),
        "unique_counts": of.unique_counts(square),
        "unique_inverse": of.unique_inverse(square),
        "modf": of.modf(square / 4),
        "eig": of.linalg.eig(square),
        "state dict": modules()["tied"].state_dict(),
        "incompatible keys": nn.ReLU().load_state_dict({"extra": square}, strict=False),
        "dtypes": [getattr(of, name) for name in DTYPES],
        "devices": [grid(device=name).device for name in ("cpu", "numpy")],
        "finfo": of.finfo(of.float32),
        "iinfo": of.iinfo(of.int8),
        "namespace info": of.__array_namespace_info__(),
        "error": of.backends.UnsupportedError("no such op"),
    }


def use_record(record):
    if isinstance(record, Exception):
        return [isinstance(record, of.backends.UnsupportedError), str(record)]
    if hasattr(record, "default_dtypes"):
        return plain(record.default_dtypes())
    return plain([record.bits, record.max, record.dtype] if hasattr(record, "bits") else record)


GROUPS = {
    "tensors": (tensors, use_tensor),
    "modules": (modules, use_module),
    "optimisers": (optimisers, use_optimiser),
    "functions": (functions, use_function),
    "records": (records, use_record),
}


def checkpoint():
    runs = {name: [each.state_dict() for each in run] for name, run in optimisers().items()}
    notes = {1: (None, True, "é", 1 + 2j, of.inf), "array": np.arange(3, dtype=np.int16)}
    return {"runs": runs, "tensors": {dtype: grid(dtype) for dtype in DTYPES}, "notes": notes}


def resume(state):
    resumed = {}
    for name, saved in state["runs"].items():
        run = untrained(name)
        for each, its_state in zip(run, saved, strict=True):
            each.load_state_dict(its_state)
        resumed[name] = use_optimiser(run)
    return resumed


def calls_of_packs():
    every, shrink, optics, starter = map(
        importlib.import_module, ["every_key", "shrink", "optics", "starter"]
    )
    return {
        "soft_threshold": lambda x, z: shrink.soft_threshold(z, of.abs(x)),
        "log1p_ratio": lambda x, z: shrink.log1p_ratio(x, z),
        "amplitude_error": lambda x, z: optics.amplitude_error(z, x, smoothing=0.5),
        "softsign": lambda x, z: (starter.softsign(x), starter.softsign(z)),
        "blend": lambda x, z: (every.blend(x, z.imag), x.blended(1, 0.5, times=3, flipped=True)),
        "power_and_turn": lambda x, z: (*every.power_and_turn(z, 2), *every.power_and_turn(x, 2)),
        "is_small": lambda x, z: x.is_small,
        "careful_expm1": lambda x, z: every.careful_expm1(x),
        "masked_rms": lambda x, z: every.masked_rms(x, x > 0, axis=1),
        "running_mean": lambda x, z: every.running_mean(x, axis=1),
        "reordered": lambda x, z: every.reordered(x, (1, 0)),
        "centred": lambda x, z: (every.centred(x), every.stats.centred(x, z.imag, 0, "max")),
        "scaled_each": lambda x, z: every.scaled_each(x, z.imag),
        "mirrored": lambda x, z: every.mirrored(x),
    }


def use_op(call, device):
    x, z = (grid(dtype, device=device, requires_grad=True) for dtype in ("float64", "complex128"))
    results = call(x, z)
    results = results if isinstance(results, tuple) else (results,)
    if losses := [of.sum(of.abs(each + 4) ** 2) for each in results if each.requires_grad]:
        sum(losses).backward()
    return plain([[each.data for each in results], x.grad, z.grad])


if __name__ == "__main__":  # with the folder of the built specs
    sys.path.insert(0, sys.argv[1])
    calls = calls_of_packs().items()
    print(json.dumps({name: [use_op(call, d) for d in ("cpu", "numpy")] for name, call in calls}))
