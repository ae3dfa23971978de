"""Print what is needed to build opforge and use one of its extras, without building it."""

import sys
import tomllib
from pathlib import Path


def main(extra: str) -> None:
    with (Path(__file__).resolve().parents[1] / "pyproject.toml").open("rb") as stream:
        settings = tomllib.load(stream)
    project = settings["project"]
    building = [*settings["build-system"]["requires"], "ninja"]
    print(*building, *project["dependencies"], *project["optional-dependencies"][extra], sep="\n")


if __name__ == "__main__":
    main(sys.argv[1])
