import os

import pytest

# Unoptimised, as the built-in loops are there: no access is optimised away, and they compile in a
# sixth of the time. The shell puts these flags last, where they override the build's own.
FLAGS = "-fsanitize=address,undefined -fno-sanitize-recover=all -O0 -Dalways_inline=unused"
WITH_SANITIZERS = f"sh -c 'exec \"$@\" {FLAGS}' sh"


@pytest.fixture(scope="module")
def build_entries(build_pack):
    """Under `make sanitize` the pack's own loops are instrumented too."""

    def build(name, entries, **options):
        with pytest.MonkeyPatch.context() as patch:
            if "libasan" in os.environ.get("LD_PRELOAD", ""):
                patch.setenv("CC", f"{WITH_SANITIZERS} {os.environ.get('CC', 'cc')}")
            return build_pack(f"format: 1\npack: {name}\nops:\n{''.join(entries)}", **options)

    return build
