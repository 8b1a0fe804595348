"""Prints the lower bound of each dependency as a constraint for pip."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = [project["optional-dependencies"][name] for name in ("dask", "delta", "optuna", "postgres", "s3")]
for requirements in (project["dependencies"], *extras):
    for requirement in requirements:
        if bound := re.match(r"([\w-]+)(?:\[\w+])?>=([\d.]+)", requirement):
            print(f"{bound[1]}=={bound[2]}")
