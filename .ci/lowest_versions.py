"""Prints a pin for the oldest release of each package that vecrl's requirements allow, but torch and Warp."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirement in project["dependencies"]:
    name, version = re.findall(r"([\w-]+)>=([\d.]+)", requirement)[0]
    if name not in ("torch", "warp-lang"):  # torch is too large to install twice, and Warp has its own step
        print(f"{name}=={version}")
