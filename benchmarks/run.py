"""`make bench`: opforge beside its peers, in one process on one core. Takes group names."""

import argparse
import importlib
import os
import platform
import sys
from importlib.metadata import version

GROUPS = {
    "calls": "builtin_ops",
    "autograd": "builtin_ops",
    "catalogue": "catalogue",
    "scaling": "catalogue.scaling",
    "special": "special_functions",
    "threads": "threads",
    "package": "package",
    "training": "training",
    "soft_threshold": "pack_op",
    "fused": "fused_ops",
    "llama": "llama_step",
    "convolution": "convolutions",
    "models": "models",
    "generation": "generation",
}
ON_REQUEST = {"cuda": "cuda_ops"}  # it needs a GPU


def main() -> None:
    known = GROUPS | ON_REQUEST
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*")
    parser.add_argument("--ops", nargs="*", default=[], help="only these ops of the catalogue")
    parser.add_argument("--cases", default="", help="only its cases that match this regex")
    options = parser.parse_args()
    wanted = options.groups
    if unknown := [name for name in wanted if name not in known]:
        sys.exit(f"unknown group {unknown[0]}; the groups are {', '.join(known)}")
    # Before any peer is imported, since each sizes its thread pool then.
    os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS"), "1")
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    import opforge

    peers = ", ".join(f"{name} {version(name)}" for name in ("numpy", "torch"))
    print(
        f"Python {platform.python_version()}, {peers}; {opforge.cpu_instruction_set()}, one thread"
    )
    if options.ops or options.cases:
        importlib.import_module("catalogue").catalogue(options.ops, options.cases)
        return
    for name in wanted or GROUPS:
        getattr(importlib.import_module(known[name]), name)()


if __name__ == "__main__":
    main()
