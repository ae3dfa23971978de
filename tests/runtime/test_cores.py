"""A container's quota, in a copy of the files that Linux shows it in."""

import os

import pytest

from opforge_codegen import cores
from opforge_codegen.build import compiler
from opforge_core import _cores
from opforge_core._devices import threads

V1 = {"cpu/cpu.cfs_period_us": "100000\n"}
CASES = {
    "no groups": (None, {}, 64),
    "quota": ("0::/", {"cpu.max": "200000 100000\n"}, 2),
    "no quota": ("0::/", {"cpu.max": "max 100000\n"}, 64),
    "a fraction": ("0::/", {"cpu.max": "150000 100000\n"}, 2),
    "less than one": ("0::/", {"cpu.max": "1000 100000\n"}, 1),
    "more than there are": ("0::/", {"cpu.max": "9900000 100000\n"}, 64),
    "own group": ("0::/a/b", {"a/b/cpu.max": "3 1", "a/c/cpu.max": "1 1"}, 3),
    "outer group": ("0::/a/b", {"a/b/cpu.max": "8 1", "a/cpu.max": "4 1"}, 4),
    "damaged": ("0::/\nnonsense", {"cpu.max": "5 0"}, 64),
    "v1": ("3:cpuset:/\n2:cpu,cpuacct:/docker/1", V1 | {"cpu/cpu.cfs_quota_us": "200000\n"}, 2),
    "v1, no quota": ("2:cpu:/\n0::/", V1 | {"cpu/cpu.cfs_quota_us": "-1\n"}, 64),
}


@pytest.mark.parametrize("module", [cores, _cores])
@pytest.mark.parametrize("case", CASES)
def test_a_quota_limits_the_cores(case, module, tmp_path, monkeypatch):
    groups, files, expected = CASES[case]
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (tree | {"proc/self/cgroup": groups} if groups else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64), raising=False)
    assert module.usable_cores(str(tmp_path)) == expected


def test_threads_and_compilers_follow_it(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64), raising=False)
    for module in (cores, _cores):
        monkeypatch.setattr(module, "_quotas", lambda root: [3])
    sizes, pool = [], compiler.ThreadPoolExecutor
    monkeypatch.setattr(compiler, "ThreadPoolExecutor", lambda n: sizes.append(n) or pool(n))
    compiler._run_all([])
    assert (threads._default(), sizes) == (3, [3])
