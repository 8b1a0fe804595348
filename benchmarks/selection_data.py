"""The public tables that the selection benchmarks run on, each with only its data flags."""

import csv
from pathlib import Path
from typing import Any

from truegauge.config.data import DataSettings
from truegauge.data.build import build_dataset
from truegauge.data.dataset import Dataset
from truegauge_tasks.sources.read import read_table

TABLES: dict[str, dict[str, Any]] = {
    "telco_churn.csv": {"target": "Churn", "id": "customerID"},
    "winequality-red.csv": {"target": "quality", "task": "regression"},
    "credit-g.arff": {"target": "class", "positive": "bad"},
    "titanic.csv": {"target": "Survived"},
    "adult.csv.gz": {"target": "15", "header": False},
    "penguins.csv": {"target": "species"},
    "energy_efficiency.xlsx": {"target": "Carga de calor", "ignore": ["Carga de resfriamento"]},
}


def catalogue(folder: Path) -> dict[str, dict[str, Any]]:
    """Each table's short name, and its [data] settings."""
    found = {file.partition(".")[0]: {"source": f"tables/{file}", **flags} for file, flags in TABLES.items()}
    with (folder / "defects" / "index.csv").open() as index:
        for line in csv.DictReader(index):
            found[line["name"]] = {
                "source": f"defects/{line['file']}",
                "target": line["target"],
                "positive": line["positive_rule"].removeprefix("=="),
                "ignore": [name for name in line["ignore"].split("|") if name],
            }
    return found


def load(folder: Path, name: str) -> Dataset:
    flags = catalogue(folder)[name]
    settings = DataSettings.parse(**flags)
    return build_dataset(
        read_table(flags["source"], settings, folder=folder, expect=settings.named_columns), settings
    )
