"""Put a pack's RMSNorm, RoPE, SwiGLU and cross-entropy into a Llama-style PyTorch model.

    opforge build examples/example-fused.yaml -o build
    PYTHONPATH=build python examples/llama.py [--autocast] [--compile]

It trains the model twice, with the pack's ops and with plain PyTorch, and prints both losses.
To adopt an op, call `fused.torch.name` where the plain function was. The weights, the optimiser,
autocast, torch.compile and DistributedDataParallel all stay as they are.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import fused.torch
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

IGNORE = -100


class Ops(NamedTuple):
    """All that differs between the two models."""

    rms_norm: Callable[[Tensor, Tensor, float], Tensor]
    rope: Callable[[Tensor, Tensor], Tensor]
    swiglu: Callable[[Tensor, Tensor], Tensor]
    cross_entropy: Callable[[Tensor, Tensor], Tensor]  # a loss for each row


def plain_rope(x: Tensor, angle: Tensor) -> Tensor:
    (a, b), cos, sin = x.chunk(2, -1), angle.cos(), angle.sin()
    return torch.cat((a * cos - b * sin, b * cos + a * sin), -1)


PLAIN = Ops(
    rms_norm=lambda x, weight, epsilon: F.rms_norm(x, weight.shape, weight, epsilon),
    rope=plain_rope,
    swiglu=lambda gate, x: F.silu(gate) * x,
    cross_entropy=lambda logits, labels: F.cross_entropy(logits, labels, reduction="none"),
)
FUSED = Ops(fused.torch.rms_norm, fused.torch.rope, fused.torch.swiglu, fused.torch.cross_entropy)


@dataclass(frozen=True)
class Config:
    vocabulary: int = 64
    width: int = 64
    hidden: int = 176
    heads: int = 4
    layers: int = 2
    length: int = 32
    batch: int = 16
    epsilon: float = 1e-5


class Layer(nn.Module):
    def __init__(self, config: Config, ops: Ops) -> None:
        super().__init__()
        self.config, self.ops = config, ops
        width, hidden = config.width, config.hidden
        self.attention_norm = nn.Parameter(torch.ones(width))
        self.query, self.key, self.value, self.output = (
            nn.Linear(width, width, bias=False) for _ in range(4)
        )
        self.feed_forward_norm = nn.Parameter(torch.ones(width))
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Tensor, angle: Tensor) -> Tensor:
        x = x + self.attend(self.ops.rms_norm(x, self.attention_norm, self.config.epsilon), angle)
        h = self.ops.rms_norm(x, self.feed_forward_norm, self.config.epsilon)
        change: Tensor = self.down(self.ops.swiglu(self.gate(h), self.up(h)))
        return x + change

    def attend(self, x: Tensor, angle: Tensor) -> Tensor:
        q, k, v = (
            project(x).unflatten(-1, (self.config.heads, -1))
            for project in (self.query, self.key, self.value)
        )
        # An op sees the last axis. The others broadcast, so all heads share a position's angles.
        q, k = self.ops.rope(q, angle), self.ops.rope(k, angle)
        q, k, v = (each.transpose(1, 2) for each in (q, k, v))
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        result: Tensor = self.output(mixed.transpose(1, 2).flatten(2))
        return result


class Llama(nn.Module):
    angle: Tensor

    def __init__(self, config: Config, ops: Ops) -> None:
        super().__init__()
        self.config, self.ops = config, ops
        self.embedding = nn.Embedding(config.vocabulary, config.width)
        self.layers = nn.ModuleList(Layer(config, ops) for _ in range(config.layers))
        self.norm = nn.Parameter(torch.ones(config.width))
        self.head = nn.Linear(config.width, config.vocabulary, bias=False)
        half = config.width // config.heads // 2
        frequency = 10_000 ** -(torch.arange(half) / half)
        angle = torch.arange(config.length)[:, None, None] * frequency
        self.register_buffer("angle", angle, persistent=False)

    def forward(self, tokens: Tensor, labels: Tensor) -> Tensor:
        """The mean loss of the labels that aren't IGNORE."""
        x = self.embedding(tokens)
        for layer in self.layers:
            x = layer(x, self.angle)
        logits = self.head(self.ops.rms_norm(x, self.norm, self.config.epsilon))
        losses = self.ops.cross_entropy(logits.flatten(0, 1), labels.flatten())
        # Under autocast the pack reads bfloat16 logits as they are, and returns bfloat16 losses.
        return losses.float().sum() / (labels != IGNORE).sum()


def batch(config: Config, step: int) -> tuple[Tensor, Tensor]:
    """Tokens that count up in strides of 1 to 3, and the next token for each."""
    random = torch.Generator().manual_seed(step)
    start = torch.randint(config.vocabulary, (config.batch, 1), generator=random)
    stride = torch.randint(1, 4, (config.batch, 1), generator=random)
    tokens = (start + stride * torch.arange(config.length)) % config.vocabulary
    labels = (tokens + stride) % config.vocabulary
    labels[:, 0] = IGNORE  # one token doesn't tell the stride
    return tokens, labels


class Trainer:
    """If a process group has been started, each process takes its share of every batch."""

    def __init__(
        self, config: Config, ops: Ops, autocast: bool = False, compiled: bool = False
    ) -> None:
        torch.manual_seed(0)
        self.config, self.autocast = config, autocast
        self.model: nn.Module = Llama(config, ops)
        if compiled:
            self.model.compile(fullgraph=True)
        if dist.is_initialized():
            self.model = nn.parallel.DistributedDataParallel(self.model)
        self.optimiser = torch.optim.AdamW(self.model.parameters(), lr=3e-3, fused=True)

    def step(self, number: int) -> float:
        tokens, labels = batch(self.config, number)
        if dist.is_initialized():
            share = slice(dist.get_rank(), None, dist.get_world_size())
            tokens, labels = tokens[share], labels[share]
        with torch.autocast("cpu", torch.bfloat16, enabled=self.autocast):
            loss = self.model(tokens, labels)
        loss.backward()
        self.optimiser.step()
        self.optimiser.zero_grad()
        return float(loss.detach())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--autocast", action="store_true", help="in bfloat16")
    parser.add_argument("--compile", action="store_true")
    args = parser.parse_args()
    trainers = [Trainer(Config(), ops, args.autocast, args.compile) for ops in (PLAIN, FUSED)]
    print("step     plain     fused")
    for number in range(args.steps):
        plain, ours = (trainer.step(number) for trainer in trainers)
        if number % 10 == 0 or number == args.steps - 1:
            print(f"{number:4}  {plain:8.5f}  {ours:8.5f}")


if __name__ == "__main__":
    main()
