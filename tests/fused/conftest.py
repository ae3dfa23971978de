import os

import pytest

# Unoptimised, as the built-in loops are there: no access is optimised away, and they compile in a
# sixth of the time.
SANITIZED = "-fsanitize=address,undefined -fno-sanitize-recover=all -O0 -Dalways_inline=unused"
# These tests are of the generator, and this takes a third of the time. The built-in ops and the
# examples are tested as they are shipped.
QUICK = "" if os.environ.get("OPFORGE_TEST_ALL") else "-O1"


@pytest.fixture(scope="module")
def build_entries(build_pack):
    """Under `make sanitize` the pack's own loops are instrumented too."""

    def build(name, entries, **options):
        flags = SANITIZED if "libasan" in os.environ.get("LD_PRELOAD", "") else QUICK
        with pytest.MonkeyPatch.context() as patch:
            # The shell puts the flags last, where they override the build's own.
            patch.setenv("CC", f"sh -c 'exec \"$@\" {flags}' sh {os.environ.get('CC', 'cc')}")
            return build_pack(f"format: 1\npack: {name}\nops:\n{''.join(entries)}", **options)

    return build
