"""Write the runtime's generated constants. A current file is left alone, to spare a build."""

from pathlib import Path

from opforge_codegen.outputs import runtime_constants

CORE = Path(__file__).resolve().parents[1] / "runtime" / "opforge_core"

if __name__ == "__main__":
    for output in runtime_constants.emit():
        path, content = CORE / output.path, output.content.encode()
        if not path.exists() or path.read_bytes() != content:
            path.write_bytes(content)
