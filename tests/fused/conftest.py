import os

import pytest


@pytest.fixture(scope="module")
def build_entries(build_pack):
    """Under `make sanitize` the pack's own loops are instrumented too."""

    def build(name, entries, **options):
        with pytest.MonkeyPatch.context() as patch:
            if "libasan" in os.environ.get("LD_PRELOAD", ""):
                flags = "-fsanitize=address,undefined -fno-sanitize-recover=all"
                patch.setenv("CC", f"{os.environ.get('CC', 'cc')} {flags}")
            return build_pack(f"format: 1\npack: {name}\nops:\n{''.join(entries)}", **options)

    return build
