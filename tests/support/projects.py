"""A project folder, driven through the command line."""

import json

from support.streams import stream


def customers(rows, **options):
    """A simulated stream whose rows have an id."""
    frame = stream(rows, **options)
    return frame.assign(id=[f"c{number}" for number in range(rows)])


def arrivals(rows, *, change=None, seed=1, reversal=False):
    """Production rows: other customers than `customers` gives, whose rule changes at row `change`."""
    return stream(rows, change=change, seed=seed, reversal=reversal).assign(
        id=[f"p{seed}-{number}" for number in range(rows)]
    )


def write_settings(folder, name="shop", **sections):
    lines = [f"name = {json.dumps(name)}"]
    for section, values in sections.items():
        lines.append(f"[{section}]")
        lines += [f"{key} = {_toml(value)}" for key, value in values.items() if value is not None]
    (folder / "truegauge.toml").write_text("\n".join(lines) + "\n")


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return "[" + ", ".join(map(_toml, value)) + "]" if isinstance(value, list) else json.dumps(value)


def run_directly(monkeypatch):
    """Flows and tasks become the plain functions that they wrap. The store and MLflow stay real."""
    from prefect import Flow, Task

    from truegauge_flows import audit, evaluate, monitor, retrain
    from truegauge_flows.local import prefect_server
    from truegauge_tasks import training
    from truegauge_tasks.publish import events as prefect_events

    def call(self, *arguments, **options):
        return self.fn(*arguments, **options)

    def run_flow(flow, work):
        with work.handed_on():
            return flow.fn(work.project.file)

    monkeypatch.setattr(Task, "__call__", call)
    monkeypatch.setattr(Flow, "__call__", call)
    monkeypatch.setattr(prefect_server, "run_flow", run_flow)
    monkeypatch.setattr("truegauge_tasks.task.quote", lambda value: value)
    monkeypatch.setattr(monitor, "hand_over", lambda: False)
    for flow in (audit, evaluate, monitor, retrain):
        monkeypatch.setattr(flow, "summarise", lambda *_: None)
    monkeypatch.setattr(prefect_events, "post_event", lambda *_: True)
    monkeypatch.setattr(training, "write_report", lambda *_: "<html></html>")


class Project:
    """By default: a logistic model of `y`, and windows of 200 rows from incoming/."""

    def __init__(self, folder, cli):
        self.folder, self.cli, self._files = folder, cli, 0
        self.sections = {
            "data": {"source": "history.csv", "target": "y", "id": "id"},
            "selection": {"candidates": ["logistic"]},
            "validation": {"n_jobs": 1},
            "production": {"source": "incoming/*.csv", "window": 200},
        }

    def configure(self, **sections):
        for name, values in sections.items():
            self.sections[name] = self.sections.get(name, {}) | values
        write_settings(self.folder, **self.sections)
        for name in ("incoming", "labels"):
            (self.folder / name).mkdir(exist_ok=True)

    def write(self, name, frame):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        frame.to_csv(path, index=False)
        return path

    def train(self, history, **sections):
        self.configure(**sections)
        self.write("history.csv", history)
        return self.run("evaluate")

    def feed(self, rows, into="incoming"):
        """Deliver a new file, and run `monitor`."""
        self._files += 1
        self.write(f"{into}/{self._files:04}.csv", rows)
        return self.run("monitor")

    def run(self, *arguments):
        return self.cli(*arguments, "--json").json

    @property
    def mlflow_uri(self):
        return f"sqlite:///{self.folder}/.truegauge/mlflow.db"

    @property
    def mlflow(self):
        from mlflow import MlflowClient

        return MlflowClient(self.mlflow_uri, self.mlflow_uri)

    def runs(self, kind):
        experiment = self.mlflow.get_experiment_by_name("shop").experiment_id
        return self.mlflow.search_runs([experiment], f"tags.`truegauge.kind` = '{kind}'")

    def alias(self):
        return int(self.mlflow.get_model_version_by_alias("shop", "champion").version)


def kinds(outcome):
    """The kinds of a run's actions, less warnings of drift."""
    return [action["kind"] for action in outcome["actions"] if "drift" not in action["reason"].lower()]
