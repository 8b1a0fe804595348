"""public_surface.txt lists today's names, flags and keys, so that none changes by accident.

One that a release's user docs show may change only where users gain, with an upgrade step in CHANGELOG.md.
Any other may change freely, along with its line.
"""

import inspect
import shutil
import typing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import truegauge as tg
import truegauge_flows
import truegauge_tasks
from support import foreign
from support.projects import arrivals, customers
from truegauge.config.project import Settings
from truegauge.config.section import SettingsSection
from truegauge.config.validation import TECHNIQUE_SETTINGS
from truegauge.metrics.registry import METRICS
from truegauge.selection.candidates import BUILT_IN
from truegauge_flows.cli import COMMANDS, build_app

PINNED = Path(__file__).with_name("public_surface.txt").read_text().splitlines()
# The keys of these objects are users' own names.
BY_NAME = {
    "metrics",
    "params",
    "units",
    "classes",
    "business",
    "split",
    "policies",
    "settings",
    "rows",
    "groups",
}


def assert_pinned(kind, found):
    pinned = {line.removeprefix(f"{kind} ") for line in PINNED if line.startswith(f"{kind} ")}
    gone = pinned - set(found)
    assert not gone, "these are gone: if user docs showed them, restore them or add an upgrade step"
    new = sorted(f"{kind} {line}" for line in set(found) - pinned)
    assert not new, "pin these, or make them private:\n" + "\n".join(new)


@pytest.mark.parametrize(
    ("kind", "package"), [("python", tg), ("task", truegauge_tasks), ("flow", truegauge_flows)]
)
def test_python_names_and_arguments(kind, package):
    found = [*package.__all__]
    for name in set(package.__all__) - {"InputError"}:
        function = getattr(package, name)
        for at, argument in enumerate(
            inspect.signature(getattr(function, "fn", function)).parameters.values()
        ):
            place = {argument.KEYWORD_ONLY: "", argument.VAR_KEYWORD: "**"}.get(argument.kind, f"{at}:")
            default = argument.default
            shown = "" if default is argument.empty else "=..." if callable(default) else f"={default!r}"
            found.append(f"{name}({place}{argument.name}{shown})")
    assert_pinned(kind, found)


def test_names_of_metrics_techniques_and_candidates():
    assert_pinned("metric", METRICS)
    assert_pinned("technique", TECHNIQUE_SETTINGS)
    assert_pinned("candidate", BUILT_IN)


def test_flags():
    app = build_app()
    arguments = {name: app[name].assemble_argument_collection() for name in COMMANDS}
    flags = [f"{command} {name}" for command, each in arguments.items() for one in each for name in one.names]
    assert_pinned("flag", [flag for flag in flags if not flag.endswith("*")])


def keys(section, prefix=""):
    def sections(annotation):
        if (
            inspect.isclass(annotation)
            and not typing.get_args(annotation)
            and issubclass(annotation, SettingsSection)
        ):
            yield annotation
        for inner in typing.get_args(annotation):
            yield from sections(inner)

    for name, field in section.model_fields.items():
        yield prefix + name
        for inner in sections(field.annotation):
            yield from keys(inner, f"{prefix}{name}.")


def test_project_file_keys():
    assert_pinned("key", list(keys(Settings)))


def paths(value, prefix, by_name=False):
    for item in value if isinstance(value, list) else [value]:
        for key, inner in item.items() if isinstance(item, dict) else ():
            path = f"{prefix}.{'*' if by_name else key}"
            yield from [] if by_name else [path]
            yield from paths(inner, path, not by_name and key in BY_NAME)


@pytest.mark.slow
def test_json_keys(trained, empty_mlflow):
    random = np.random.default_rng(0)
    trained.write("log.csv", pd.DataFrame({"arm": random.choice(["a", "b"], 200), "y": random.random(200)}))
    trained.write("incoming/rows.csv", arrivals(200))
    trained.write("small.csv", customers(300).assign(blank=None))
    trained.write("incoming/torn.csv", arrivals(100, seed=2).assign(a=None))
    trained.write("incoming/unlabelled.csv", arrivals(20, seed=3).assign(y=None))
    foreign.save(
        "sklearn",
        LogisticRegression().fit(customers(300)[["a"]], customers(300)["y"]),
        "theirs",
        **foreign.PICKLED,
    )
    trained.write("test.csv", customers(300, seed=4).assign(flat=0.5, half=["x", "y"] * 150))
    linear = "history.csv --target y --candidates logistic"
    lines = [
        "init small.csv --target y --config other.toml",
        "monitor",
        "evaluate --technique holdout",
        "predict history.csv --output scores.csv",
        "promote 2",
        "rollback",
        "status",
        "card",
        "exclude --windows 1",
        "reread incoming/rows.csv",
        "forget p1-7",
        "accept",
        "mute 1h",
        "sample --rows 5 --output sheet.csv",
        "export actions --output actions.csv",
        "gate test.csv --champion column:flat --challenger 1 --segments half",
        "adopt theirs",
        "overview .",
        f"move --mlflow sqlite:///{shutil.copy(empty_mlflow, 'other.db')}",
        "ab log.csv --arm arm --control a --metric y",
        "power --baseline 0.1 --effect 0.02",
        f"audit {linear} --repetitions 3 --epv 10 --no-track",
        f"replay {linear} --window 400 --start 2",
    ]
    assert_pinned(
        "json", [path for line in lines for path in paths(trained.run(*line.split()), line.split()[0])]
    )
