"""The JAX face where it takes a process of its own: devices, threads, exit, and saved programs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from opforge_codegen.build.compiler import build

pytestmark = pytest.mark.peers


def run(arguments, folders, **settings):
    paths = os.pathsep.join([*map(str, folders), os.environ.get("PYTHONPATH", "")])
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": paths} | settings,
        capture_output=True,
        text=True,
        timeout=900,  # only a deadlock gets there
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.split()


def folders_of(*packs):
    return [Path(pack.__file__).parents[1] for pack in packs]


def test_sharding_over_four_devices(fused, shrink, kinds):
    script = Path(__file__).with_name("sharded.py")
    run([script], folders_of(fused, shrink, kinds), JAX_NUM_CPU_DEVICES="4")


THREADS = """
import atexit, threading
atexit.register(lambda: print(int(ops.sum(step(x, w)) > 0)))  # it runs after all the others
import jax, numpy as np, fused.jax as fused, opforge_ops.jax as ops
from jax.sharding import Mesh, NamedSharding, PartitionSpec

sharding = NamedSharding(Mesh(jax.devices(), "a"), PartitionSpec("a"))
x, w = np.random.default_rng(0).uniform(1, 2, (512, 256)).astype("f"), np.ones(256, "f")
reads = [np.asarray, memoryview, jax.device_get, lambda y: np.from_dlpack(y.addressable_data(0))]
found = []

@jax.jit
def step(x, w):
    return ops.max(fused.swiglu(fused.rms_norm(x, w), w), axis=1, keepdims=True) + x

def work(start, read):
    y = start
    for _ in range(8):
        for _ in range(5):  # XLA itself can deadlock with more than 32 programs queued for a device
            y = step(y, w)
        read(y)
    found.append(np.asarray(y).tobytes())

threads = [threading.Thread(target=work, args=(x, read)) for read in reads]
threads += [threading.Thread(target=work, args=(jax.device_put(x, sharding), np.asarray))]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print(len(found), len(set(found)))
for _ in range(20):  # still running as Python exits
    x = step(x, w)
"""


def test_threads_and_programs_still_running_at_exit(fused):
    assert run(["-c", THREADS], folders_of(fused), JAX_NUM_CPU_DEVICES="2") == ["5", "1", "1"]


ABANDONED = """
import jax, numpy as np, opforge_ops.jax as ops
spin = jax.jit(lambda x: jax.lax.fori_loop(0, 3000, lambda _, x: ops.sort(x), x))
spin(np.ones((64, 1024), "f"))
"""


def test_exit_in_the_middle_of_a_program():
    run(["-c", ABANDONED], [])


SPEC = """
format: 1
pack: rebuilt
ops:
  f: {doc: Test., args: [x], dtypes: [float32], kernel: %s, backward: auto}
"""
SAVED = """
import dataclasses, pathlib, sys, jax, numpy as np, rebuilt.jax
events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name.rpartition("/")[2]))
both_ways, x = jax.jit(jax.value_and_grad(rebuilt.jax.f)), np.float32(0)
path = pathlib.Path(sys.argv[1])
allowed = [jax.export.DisabledSafetyCheck.custom_call("opforge")]
exported = jax.export.export(both_ways, disabled_checks=allowed)(x)
if path.exists():  # only the program is kept, since JAX needs another package to save the rest
    try:
        print(*dataclasses.replace(exported, mlir_module_serialized=path.read_bytes()).call(x))
    except jax.errors.JaxRuntimeError as error:
        print("stale" if "another build of the pack" in str(error) else error)
else:
    path.write_bytes(exported.mlir_module_serialized)
events.clear()
print(*both_ways(x), "cache_hits" in events)
"""


def test_the_cache_on_disk_and_an_export_serve_only_the_same_build(tmp_path):
    def in_new_process(kernel):
        (tmp_path / "ops.yaml").write_text(SPEC % kernel, encoding="utf-8")
        build(tmp_path / "ops.yaml", tmp_path / "packs", native=True)
        return run(
            ["-c", SAVED, tmp_path / "exported"],
            [tmp_path / "packs"],
            JAX_COMPILATION_CACHE_DIR=str(tmp_path / "cache"),
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
        )

    assert in_new_process("sin(x) + 2") == ["2.0", "1.0", "False"]
    assert in_new_process("sin(x) + 2") == ["2.0", "1.0", "2.0", "1.0", "True"]
    assert in_new_process("3 * x") == ["stale", "0.0", "3.0", "False"]
