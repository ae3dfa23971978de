"""A training step in opforge or in PyTorch, and whether two of them agree."""

from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Batch = tuple[Array, Array]  # the inputs, and the class that each row of logits should pick
Record = dict[str, dict[str, Array]]  # by kind, such as "gradients", and then by name
Recorder = Callable[[str], Record]  # from the name of a dtype

OPTIMISERS: dict[str, tuple[str, dict[str, Any]]] = {
    "gpt2": ("AdamW", {"lr": 1e-4, "fused": True}),
    "resnet": ("SGD", {"lr": 1e-3, "momentum": 0.9, "weight_decay": 1e-4, "fused": True}),
}


def architecture(name: str, framework: ModuleType) -> ModuleType:
    """gpt2.py or resnet.py. With one word changed, they are PyTorch programs."""
    path, module = Path(__file__).with_name(f"{name}.py"), ModuleType(name)
    source = path.read_text(encoding="utf-8").replace("opforge", framework.__name__)
    exec(compile(source, path, "exec"), vars(module))
    return module


def random_text(rows: int, length: int, vocabulary: int = 50257) -> Batch:
    tokens = np.random.default_rng(0).integers(vocabulary, size=(rows, length + 1))
    return tokens[:, :-1].copy(), tokens[:, 1:].ravel()


def random_images(count: int, side: int, classes: int = 1000) -> Batch:
    rng = np.random.default_rng(0)
    images = rng.standard_normal((count, 3, side, side), np.float32)
    return images, rng.integers(classes, size=count)


class Trainer:
    """A model that gives logits, and its optimiser."""

    def __init__(self, name: str, framework: ModuleType, model: Any, dtype: str) -> None:
        kind, settings = OPTIMISERS[name]
        self.framework, self.dtype = framework, getattr(framework, dtype)
        self.model = model.to(self.dtype).train()
        self.optimiser = getattr(framework.optim, kind)(model.parameters(), **settings)

    def logits(self, inputs: Array) -> Any:
        dtype = self.dtype if inputs.dtype.kind == "f" else None
        return self.model(self.framework.asarray(inputs, dtype=dtype)).flatten(0, -2)

    def update(self, batch: Batch) -> Any:
        classes = self.framework.asarray(batch[1])
        loss = self.framework.nn.functional.cross_entropy(self.logits(batch[0]), classes)
        loss.backward()
        self.optimiser.step()
        return loss

    def step(self, batch: Batch) -> float:
        loss = self.update(batch)
        self.optimiser.zero_grad()
        return float(loss.item())

    def record(self, batch: Batch) -> Record:
        """The logits in evaluation, and then all that one training step computes."""
        self.model.eval()
        with self.framework.no_grad():
            logits = self.logits(batch[0])
        self.model.train()
        found = {
            "logits": {"": logits},
            "loss": {"": self.update(batch)},
            "gradients": {name: each.grad for name, each in self.model.named_parameters()},
            "new weights": dict(self.model.named_parameters()),
            "running statistics": dict(self.model.named_buffers()),
        }
        return {
            kind: {name: np.asarray(tensor.detach()) for name, tensor in tensors.items()}
            for kind, tensors in found.items()
            if tensors
        }


def errors(found: Record, truth: Record) -> dict[str, float]:
    """For each kind, the largest distance of a tensor from the truth, over the truth's norm."""
    if {k: set(v) for k, v in found.items()} != {k: set(v) for k, v in truth.items()}:
        raise ValueError("the two models have different tensors")
    norm = np.linalg.norm
    return {
        kind: float(np.max([norm(found[kind][name] - x) / norm(x) for name, x in tensors.items()]))
        for kind, tensors in truth.items()
    }


class Errors(NamedTuple):
    """From PyTorch's step in float64."""

    float64: float
    float32: float
    pytorch_float32: float

    def are_rounding(self, slack: float = 0) -> bool:
        """float64 shows any mistake. In float32, PyTorch shows what rounding can explain."""
        return self.float64 < 1e-9 and self.float32 < 4 * self.pytorch_float32 + 1e-6 + slack


def compare(ours: Recorder, theirs: Recorder) -> dict[str, Errors]:
    truth = theirs("float64")
    runs = (ours, "float64"), (ours, "float32"), (theirs, "float32")
    found = [errors(record(dtype), truth) for record, dtype in runs]
    return {kind: Errors(*(each[kind] for each in found)) for kind in truth}
