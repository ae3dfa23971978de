"""Loads a published model, and compares its logits and one training step with transformers'.

    python examples/pretrained/compare.py gpt2
    python examples/pretrained/compare.py resnet path/to/model.safetensors

It needs PyTorch and transformers. Without a path, it downloads the weights.
"""

import argparse
import re
import sys
from typing import Any

import gpt2
import resnet
import safetensors.torch
import steps
import torch
import transformers  # type: ignore[import-not-found, unused-ignore]
from huggingface_hub import hf_hub_download  # type: ignore[import-not-found, unused-ignore]

import opforge

REPOSITORIES = {"gpt2": "distilbert/distilgpt2", "resnet": "timm/resnet18.a1_in1k"}

# Of a ResNet's millions of ReLU inputs, float32 puts one or two on the wrong side of 0, by chance
# and in PyTorch too. Each moves the gradients by some thousandths.
_SLACK = {("resnet", "gradients"): 2e-2, ("resnet", "new weights"): 2e-5}

# From transformers' names for a ResNet's tensors to timm's.
_RENAMINGS: list[tuple[str, Any]] = [
    (r"resnet\.embedder\.embedder\.", "layer.0."),
    (r"resnet\.encoder\.stages\.(\d)\.layers", lambda found: f"layer{int(found[1]) + 1}"),
    (r"layer\.(\d)\.convolution", lambda found: f"conv{int(found[1]) + 1}"),
    (r"layer\.(\d)\.normalization", lambda found: f"bn{int(found[1]) + 1}"),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
    (r"classifier\.1", "fc"),
]


def load(name: str, path: str) -> opforge.nn.Module:
    model, state = gpt2.GPT2() if name == "gpt2" else resnet.ResNet(), opforge.load(path)
    model.load_state_dict(gpt2.from_published(state) if name == "gpt2" else state)
    return model


def published_name(key: str) -> str:
    for pattern, replacement in _RENAMINGS:
        key = re.sub(pattern, replacement, key)
    return key


def load_peer(name: str, path: str) -> Any:
    state = safetensors.torch.load_file(path)
    if name == "gpt2":
        config = transformers.GPT2Config(n_layer=6, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0)
        model = transformers.GPT2LMHeadModel(config)
        state["lm_head.weight"] = state["transformer.wte.weight"]
    else:
        config = transformers.ResNetConfig(
            layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000
        )
        model = transformers.ResNetForImageClassification(config)
    model.load_state_dict({key: state[published_name(key)] for key in model.state_dict()})
    model.register_forward_hook(lambda module, inputs, output: output.logits)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", choices=REPOSITORIES)
    parser.add_argument("path", nargs="?", help="a safetensors file")
    arguments = parser.parse_args()
    name = arguments.model
    path = arguments.path or hf_hub_download(REPOSITORIES[name], "model.safetensors")
    batch = steps.random_text(2, 64) if name == "gpt2" else steps.random_images(4, 224)

    def ours(dtype: str) -> steps.Record:
        return steps.Trainer(name, opforge, load(name, path), dtype).record(batch)

    def theirs(dtype: str) -> steps.Record:
        record = steps.Trainer(name, torch, load_peer(name, path), dtype).record(batch)
        for kind, tensors in record.items():
            renamed = {published_name(key): array for key, array in tensors.items()}
            record[kind] = gpt2.from_published(renamed) if name == "gpt2" else renamed
        return record

    found = steps.compare(ours, theirs)
    print("The worst tensor's relative error, from PyTorch in float64:\n")
    print("| | float64 | float32 | PyTorch in float32 |\n|---|---:|---:|---:|")
    for kind, errors in found.items():
        print(f"| {kind} | {' | '.join(f'{error:.1e}' for error in errors)} |")
    for kind, errors in found.items():
        if not errors.are_rounding(_SLACK.get((name, kind), 0)):
            sys.exit(f"rounding doesn't explain the error in the {kind}")


if __name__ == "__main__":
    main()
