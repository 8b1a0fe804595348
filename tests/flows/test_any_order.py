"""Whatever happens to a project, in whatever order: one champion, every label, and versions that stay put."""

import shutil
import sys
from contextlib import chdir, contextmanager, suppress

import numpy as np
import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from support.projects import Project, arrivals, customers
from support.recovery import ask
from truegauge.data.table import Table
from truegauge_tasks.project import load_project
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.versions import stored

pytestmark = [pytest.mark.slow, pytest.mark.direct]

PROBE = Table(arrivals(50, seed=999))
MODULE = """\
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

def derive(X):
    return X.assign(a={})

def make():
    return make_pipeline(FunctionTransformer(derive), LogisticRegression())
"""
CRASHES = st.one_of(st.none(), st.none(), st.integers(1, 12))


class Crash(BaseException):
    """Like a kill, nothing catches it."""


@contextmanager
def crash_before_commit(number):
    """Counts the commits that write, to the store or to MLflow. After the crash, none succeeds."""
    commits = []

    def note_write(connection, cursor, statement, *_):
        connection.info["wrote"] = connection.info.get("wrote") or not statement.startswith(
            ("SELECT", "PRAGMA", "BEGIN")
        )

    def commit(connection):
        if connection.info.pop("wrote", False):
            commits.append(connection)
            if number is not None and len(commits) >= number:
                connection.connection.rollback()
                raise Crash

    listeners = {"before_cursor_execute": note_write, "commit": commit}
    for event, listener in listeners.items():
        sa.event.listen(sa.Engine, event, listener)
    try:
        with suppress(Crash):
            yield
    finally:
        for event, listener in listeners.items():
            sa.event.remove(sa.Engine, event, listener)


class Life(RuleBasedStateMachine):
    def __init__(self, project, happened):
        super().__init__()
        self.project, self.happened = project, happened
        self.drifted, self.deliveries, self.cut_short = False, 0, False
        self.withheld, self.sent, self.stored = [], {}, {}
        self.answers = {}

    def command(self, *arguments, crash=None):
        self.cut_short = True
        with chdir(self.project.folder), crash_before_commit(crash):
            outcome = self.project.cli(*arguments, "--config", self.project.folder, "--json")
            self.cut_short = outcome.status != 0
            assert outcome.status == 0 or "no earlier champion" in outcome.err, outcome.err
            self.happened.update(
                action["kind"] for action in ([] if outcome.status else outcome.json["actions"])
            )
            return True
        self.happened.add("crash")
        return False

    def send_labels(self, rows, crash):
        self.deliveries += 1
        self.project.write(f"labels/{self.deliveries}.csv", rows[["id", "y"]])
        self.sent |= dict(zip(rows.id, rows.y.astype(str), strict=True))
        if self.command("monitor", crash=crash):
            assert self.labels() == self.sent

    def labels(self):
        query = (
            "SELECT key, label FROM rows WHERE label NOT NULL UNION ALL SELECT key, label FROM early_labels"
        )
        return dict(ask(self.project.folder, "shop.store.db", query))

    @rule(
        count=st.sampled_from([130, 400, 900]),
        drift=st.booleans(),
        labelled=st.sampled_from(["all", "all", "positives", "half", "none"]),
        crash=CRASHES,
    )
    def rows_arrive(self, count, drift, labelled, crash):
        self.deliveries += 1
        self.drifted |= drift
        rows = arrivals(count, change=0 if self.drifted else None, seed=self.deliveries)
        self.project.write(f"incoming/{self.deliveries}.csv", rows.drop(columns="y"))
        now = {"all": rows.y >= 0, "positives": rows.y == 1, "half": rows.c > 0, "none": rows.y < 0}[labelled]
        if not now.all():
            self.withheld.append(rows[~now])
        self.send_labels(rows[now], crash)

    @precondition(lambda self: self.withheld)
    @rule(crash=CRASHES)
    def late_labels_arrive(self, crash):
        self.send_labels(self.withheld.pop(0), crash)

    @rule(flags=st.sampled_from(["", "--ignore a", "--ignore c", "--candidates naive_bayes"]), crash=CRASHES)
    def evaluate(self, flags, crash):
        self.command("evaluate", *flags.split(), crash=crash)

    @rule(feature=st.sampled_from(["X.a", "X.a / 12", "X.c"]), crash=CRASHES)
    def evaluate_edited_code(self, feature, crash):
        (self.project.folder / "team_model.py").write_text(MODULE.format(feature))
        self.command("evaluate", "--candidates", "team_model:make", crash=crash)

    @rule(choice=st.integers(0, 20), crash=CRASHES)
    def promote(self, choice, crash):
        self.command("promote", sorted(self.answers)[choice % len(self.answers)], crash=crash)

    @rule(crash=CRASHES)
    def roll_back(self, crash):
        self.command("rollback", crash=crash)

    @invariant()
    def there_is_one_champion(self):
        [(alias,)] = ask(self.project.folder, "mlflow.db", "SELECT version FROM registered_model_aliases")
        query = "SELECT json_extract(value, '$.champion.version') FROM facts WHERE name = 'policy'"
        [(champion,)] = ask(self.project.folder, "shop.store.db", query)
        # After a crash the alias may lag, until any command has run.
        assert champion is not None and (self.cut_short or alias == champion)

    @invariant()
    def no_label_is_lost(self):
        stored = self.labels()
        assert self.stored.items() <= stored.items() <= self.sent.items()
        self.stored = stored

    @invariant()
    def every_version_answers_as_it_did(self):
        for name in [name for name in sys.modules if name.startswith("frozen_")]:
            del sys.modules[name]  # as in a new process
        work = Workspace(load_project(self.project.folder))
        for (version,) in ask(
            self.project.folder, "shop.store.db", "SELECT version FROM models WHERE version"
        ):
            said = stored.predictor(work, version).score(PROBE).probabilities
            np.testing.assert_array_equal(said, self.answers.setdefault(version, said))


def test_any_order_of_events(project, tmp_path_factory, monkeypatch):
    monkeypatch.setattr("truegauge_tasks.versions.trained.fresh_process_error", lambda *_: None)  # slow
    monkeypatch.setattr("truegauge_tasks.publish.pages.draw_page", lambda *_: None)
    project.train(
        customers(1000),
        validation={"technique": "kfold(3)"},
        production={"labels": "labels/*.csv"},
        retrain={"refresh": 5, "cooldown": 1},
    )
    happened = set()

    @seed(0)
    def life():
        folder = shutil.copytree(project.folder, tmp_path_factory.mktemp("life") / "project")
        return Life(Project(folder, project.cli), happened)

    limits = settings(
        max_examples=6,
        stateful_step_count=16,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(life, settings=limits)
    assert happened >= {"alarm", "retrain", "promote", "reject", "rollback", "crash"}
