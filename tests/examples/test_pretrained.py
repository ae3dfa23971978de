"""GPT-2 and ResNet, small and with random weights, load PyTorch's files and train as it does."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import opforge

pytestmark = pytest.mark.peers

steps = SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parents[2] / "examples/pretrained/steps.py"))
)
BATCHES = {"gpt2": steps.random_text(3, 11, 50), "resnet": steps.random_images(3, 45, 7)}


def small(name, framework):
    module = steps.architecture(name, framework)
    return module.GPT2(50, 16, 24, 3, 2) if name == "gpt2" else module.ResNet(4, 7)


def published(state):
    """As GPT-2's files have it."""
    maps = ("c_attn.weight", "c_proj.weight", "c_fc.weight")
    found = {key: x.T.contiguous() if key.endswith(maps) else x for key, x in state.items()}
    return found | {
        "transformer.h.0.attn.bias": state["transformer.ln_f.bias"].new_ones(1, 1, 16, 16)
    }


@pytest.fixture(scope="module", params=BATCHES)
def case(request, tmp_path_factory):
    """The model's name, and what makes a trainer for it in opforge and in PyTorch."""
    import torch
    from safetensors.torch import save_file

    name, path = request.param, tmp_path_factory.mktemp("weights") / "model.safetensors"
    torch.manual_seed(0)
    state = small(name, torch).state_dict()
    for tensor in state.values():
        if tensor.ndim == 1:  # or a norm's zeros and ones would hide a mistake
            tensor += torch.rand_like(tensor) / 2
    save_file(published(state) if name == "gpt2" else state, path)

    def ours(dtype):
        model, found = small(name, opforge), opforge.load(path)
        if name == "gpt2":
            found = steps.architecture(name, opforge).from_published(found)
        model.load_state_dict(found)
        return steps.Trainer(name, opforge, model, dtype)

    def theirs(dtype):
        model = small(name, torch)
        model.load_state_dict(state)
        return steps.Trainer(name, torch, model, dtype)

    return name, ours, theirs


def test_the_logits_and_a_step_differ_only_by_rounding(case):
    name, ours, theirs = case
    batch = BATCHES[name]
    found = steps.compare(lambda d: ours(d).record(batch), lambda d: theirs(d).record(batch))
    assert len(found) == (5 if name == "resnet" else 4)
    assert all(errors.are_rounding() for errors in found.values()), found


def test_later_steps_have_the_same_losses(case):
    name, *makers = case
    trainers = [make("float64") for make in makers]
    ours, theirs = ([each.step(BATCHES[name]) for _ in range(4)] for each in trainers)
    assert theirs[-1] < theirs[0]
    np.testing.assert_allclose(ours, theirs, rtol=1e-11)


def test_the_comparison_notices_a_wrong_epsilon(case):
    name, ours, theirs = case

    def wrong(dtype):
        trainer = ours(dtype)
        [each for each in trainer.model.modules() if hasattr(each, "eps")][-1].eps *= 2
        return trainer.record(BATCHES[name])

    found = steps.compare(wrong, lambda dtype: theirs(dtype).record(BATCHES[name]))
    assert not found["logits"].are_rounding() and not found["gradients"].are_rounding()
