import textwrap
from pathlib import Path

import pytest

from opforge_codegen.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder, and gives its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        status = main(arguments)
        return status, *capsys.readouterr()

    return run_command


@pytest.fixture
def write(tmp_path):
    def write_file(text, name="p.yaml"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")

    return write_file


@pytest.fixture
def snapshot():
    def contents(folder):
        files = (path for path in Path(folder).rglob("*") if path.is_file())
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}

    return contents


@pytest.fixture
def spec():
    """A valid spec, whose entry `f` starts on line 4."""
    return textwrap.dedent("""\
        format: 1
        pack: p
        ops:
          f:
            doc: Twice x.
            args: [x]
            dtypes: [float32, float64]
            complex: true
            kernel: 2 * x
            backward:
              x: 2 * grad
        """)
