"""The public streams that the benchmarks of the online loop run on."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any, NamedTuple

from data_folder import DATA
from truegauge.config.project import Settings
from truegauge_tasks.project import Project
from truegauge_tasks.sources.read import TrainingTable, history_of, training_cells

COMMITS = {"target": "bug", "time": "commitdate", "id": "transactionid"}
BIKE = {"target": "cnt", "time": ["dteday", "hr"], "id": "instant", "ignore": ["casual", "registered"]}
BEIJING = {"target": "pm2.5", "time": ["year", "month", "day", "hour"], "id": "No"}


class Stream(NamedTuple):
    file: str
    window: int
    metric: str
    columns: dict[str, Any]


STREAMS = {
    "elec2": Stream(
        "elec2.csv.gz", 336, "accuracy", {"target": "class", "positive": "UP", "ignore": ["date"]}
    ),
    "bike": Stream("bike_hour.csv", 168, "mae", BIKE),
    "beijing": Stream("beijing_pm25.csv", 504, "mae", BEIJING),
    "bank": Stream("bank_marketing_full.csv.gz", 600, "brier", {"target": "y", "ignore": ["duration"]}),
    "postgres": Stream("jit_postgres.csv", 300, "brier", COMMITS),
    "bugzilla": Stream("jit_bugzilla.csv", 100, "brier", COMMITS),
    "hotel": Stream(
        "hotel_cancellations.csv.gz", 500, "roc_auc", {"target": "is_canceled", "time": "arrival"}
    ),
    "jdt": Stream("jit_jdt.csv.gz", 500, "roc_auc", COMMITS),
    "metro": Stream("metro_traffic.csv.gz", 504, "mae", {"target": "traffic_volume", "time": "date_time"}),
    "census": Stream(
        "census_employment.csv.gz", 500, "roc_auc", {"target": "employed", "id": "id", "ignore": ["year"]}
    ),
    "outdoor": Stream("outdoor_objects.csv", 200, "accuracy", {"target": "target", "task": "multiclass"}),
}
# Settings are chosen on the first six. The others show whether they hold.
TUNED_ON, HELD_OUT = list(STREAMS)[:6], list(STREAMS)[6:]


def load(name: str, data: Path, candidate: str = "gradient_boosting") -> tuple[TrainingTable, Settings]:
    """`candidate` may be "linear", for the linear model that suits the task."""
    stream = STREAMS[name]
    if candidate == "linear":
        candidate = "ridge" if stream.metric == "mae" else "logistic"
    settings = Settings.parse(
        data={"source": stream.file, **stream.columns},
        selection={"metric": stream.metric, "candidates": [candidate]},
        validation={"n_jobs": 1},
        production={"window": stream.window},
    )
    return history_of(
        training_cells(Project(settings, data / "streams" / "truegauge.toml")), settings
    ), settings


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--streams", default=",".join(STREAMS))


def table(title: str, header: list[str], rows: list[list[Any]]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
