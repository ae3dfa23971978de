"""`opforge test` and `opforge bench` keep their object files in OPFORGE_TEST_CACHE."""

import subprocess
import sys

from opforge_codegen.build import scratch


def test_only_what_changed_is_compiled_again(write, spec, tmp_path, monkeypatch, capsys):
    def built(text):
        write(text.replace("complex: true", "out: false"))
        with scratch.built(tmp_path / "p.yaml") as (_, environment):
            command = [sys.executable, "-c", "import p; print(p.f(1.0).item())"]
            value = float(subprocess.check_output(command, env=environment))
        return value, "compiled" in capsys.readouterr().err

    monkeypatch.setenv("OPFORGE_TEST_CACHE", str(tmp_path / "cache"))
    assert built(spec) == (2, True)
    assert built(spec.replace("2 * x", "3 * x")) == (3, True)
    assert built(spec) == (2, False)
    monkeypatch.delenv("OPFORGE_TEST_CACHE")
    assert built(spec) == (2, True)
