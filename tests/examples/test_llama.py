"""The Llama example trains as the plain PyTorch model does."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.peers

EXAMPLES = Path(__file__).parents[2] / "examples"
TINY = {"vocabulary": 16, "width": 16, "hidden": 24, "heads": 2, "layers": 1, "length": 6}
STEPS = 30
# Of a loss near 2. bfloat16 rounds each row's loss by up to 2**-8 of it.
TOLERANCE = {False: 1e-5, True: 1e-2}
each_precision = pytest.mark.parametrize("autocast", [False, True], ids=["float32", "bfloat16"])

ONE_OF_TWO = """
import datetime, json, sys
import torch.distributed as dist
import llama

rank, store, config, steps = json.loads(sys.argv[1])
patience = datetime.timedelta(minutes=10)
dist.init_process_group("gloo", init_method=store, rank=rank, world_size=2, timeout=patience)
runs = []
for autocast in (False, True):
    trainer = llama.Trainer(llama.Config(**config), llama.FUSED, autocast)
    losses = [trainer.step(number) for number in range(steps)]
    runs.append([losses, [p.tolist() for p in trainer.model.parameters()]])
del trainer
dist.barrier()
dist.destroy_process_group()
print(json.dumps(runs))
"""


@pytest.fixture(scope="module")
def fused(build_pack):
    return build_pack((EXAMPLES / "example-fused.yaml").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def llama(fused):
    return runpy.run_path(str(EXAMPLES / "llama.py"))


def losses(llama, ops, autocast, compiled=False):
    trainer = llama["Trainer"](llama["Config"](**TINY), llama[ops], autocast, compiled)
    return np.array([trainer.step(number) for number in range(STEPS)])


def assert_trains_as_plain(found, llama, autocast):
    plain = losses(llama, "PLAIN", autocast)
    assert plain[-1] < plain[0] - 0.3
    np.testing.assert_allclose(found, plain, rtol=0, atol=TOLERANCE[autocast])


@each_precision
@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
def test_the_losses_are_the_plain_models(llama, autocast, compiled):
    import torch

    torch.compiler.reset()
    assert_trains_as_plain(losses(llama, "FUSED", autocast, compiled), llama, autocast)


def test_each_gradient_is_the_plain_models(llama):
    """Adam would hide a wrong scale."""
    import torch

    config, found = llama["Config"](**TINY), []
    for ops in ("FUSED", "PLAIN"):
        model = llama["Trainer"](config, llama[ops]).model
        model(*llama["batch"](config, 0)).backward()
        found.append({name: p.grad for name, p in model.named_parameters()})
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-7)


def test_two_processes_train_as_one_does(llama, fused, tmp_path):
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, [EXAMPLES, Path(fused.__file__).parents[1]])),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "OMP_NUM_THREADS": "1",
    }
    store = (tmp_path / "store").as_uri()
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", ONE_OF_TWO, json.dumps([rank, store, TINY, STEPS])],
            env=environment,
            stdout=subprocess.PIPE,
        )
        for rank in range(2)
    ]
    try:
        outputs = [json.loads(rank.communicate()[0]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    for autocast, first, second in zip((False, True), *outputs, strict=True):
        assert first[0] != second[0]  # their losses, each on half of the batch
        assert first[1] == second[1]  # their weights
        assert_trains_as_plain(np.mean([first[0], second[0]], axis=0), llama, autocast)


def test_the_command_prints_both_losses(llama, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["llama.py", "--steps", "2"])
    llama["main"]()
    rows = np.loadtxt(capsys.readouterr().out.splitlines()[1:])
    assert rows[:, 0].tolist() == [0, 1]
    np.testing.assert_allclose(rows[:, 1], rows[:, 2], atol=2e-5)
