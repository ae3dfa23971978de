"""docs/nn.md names all that nn and optim have."""

import re
from pathlib import Path

from opforge import nn, optim


def test_the_page_names_everything():
    page = (Path(__file__).parents[2] / "docs/nn.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"`(?:nn\.)?(\w+)`", page))
    names = [
        name for each in (nn, nn.functional, nn.init, nn.utils, optim) for name in each.__all__
    ]
    assert not {re.sub("[123]d$", "Nd", name) for name in names} - listed
