"""Run with a release's Python, it fills the folder that it is given. See README.md."""

import json
import pickle
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import public_interface
import user_program

import opforge
from opforge_codegen.cli import main

PROTOCOLS = (0, 2, 4, 5)
SPECS = ("every-key", "example-pack", "optics", "starter")


def write_table(path, table):
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in table.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def write_interface(folder):
    objects = public_interface.objects()
    names = {name: public_interface.parameters(value) for name, value in objects.items()}
    write_table(folder / "names.json", names)
    write_table(folder / "commands.json", public_interface.commands())
    del objects["opforge.backends.testing.checks"]  # it makes pytest's tests, which nobody stores
    by_name = {}
    for name, value in objects.items():
        with suppress(pickle.PicklingError, TypeError, AttributeError):
            if callable(value) and pickle.loads(stored := pickle.dumps(value, 0)) is value:
                by_name[name] = stored.decode("ascii")
    write_table(folder / "pickles/by-name.json", by_name)


def write_stored_objects(folder):
    for group, (make, use) in user_program.GROUPS.items():
        for protocol in PROTOCOLS:
            stored = pickle.dumps(make(), protocol)
            (folder / "pickles" / f"{group}-{protocol}.pickle").write_bytes(stored)
        seen = {name: use(each) for name, each in pickle.loads(stored).items()}
        write_table(folder / "pickles" / f"{group}.json", seen)
    opforge.save(user_program.checkpoint(), folder / "checkpoint.safetensors")
    state = opforge.load(folder / "checkpoint.safetensors")
    write_table(folder / "checkpoint.json", user_program.plain(state))


def write_packs(folder, scratch):
    assert main(["init", str(scratch / "new" / "starter")]) == 0
    shutil.copy(scratch / "new/starter/ops.yaml", folder / "specs/starter.yaml")
    for name in SPECS:
        assert main(["build", str(folder / f"specs/{name}.yaml"), "-o", str(scratch)]) == 0
    values = subprocess.check_output([sys.executable, user_program.__file__, scratch])
    write_table(folder / "specs/values.json", json.loads(values))
    shutil.copy(scratch / "every_key/manifest.json", folder / "manifest.json")
    starter = str(folder / "specs/starter.yaml")
    assert main(["build", starter, "-o", str(folder / "pack"), "--no-c"]) == 0


if __name__ == "__main__":
    release = Path(sys.argv[1])
    (release / "pickles").mkdir(parents=True, exist_ok=True)
    write_interface(release)
    if sys.argv[2:] != ["--names-only"]:
        write_stored_objects(release)
        with tempfile.TemporaryDirectory() as temporary:
            write_packs(release, Path(temporary))
