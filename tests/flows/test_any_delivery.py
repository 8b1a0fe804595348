"""However the same rows are cut, ordered, repeated, grown or saved, the same rows and labels are stored."""

import shutil
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from support.projects import Project, arrivals, customers

pytestmark = [pytest.mark.slow, pytest.mark.direct]

ROWS = 120
LIMITS = settings(
    max_examples=15,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
SAVERS = {
    "plain": lambda rows, path: rows.to_csv(path, index=False),
    "padded": lambda rows, path: rows.to_csv(path, index=False, float_format="%.6f", lineterminator="\r\n"),
    "european": lambda rows, path: rows.to_csv(path, index=False, sep=";", decimal=",", float_format="%.4f"),
    "titled": lambda rows, path: path.write_text(
        "Export\n\n" + rows.rename(columns=str.upper).to_csv(index=False)
    ),
    "reversed": lambda rows, path: rows[rows.columns[::-1]].to_csv(path, index=False, sep="\t"),
    "parquet": lambda rows, path: rows.to_parquet(path, index=False),
    "excel": lambda rows, path: path.write_bytes(workbook(rows)),
}
STEPS = st.tuples(st.integers(1, ROWS), st.sampled_from(list(SAVERS)), st.integers(0, 2**16))


def workbook(rows):
    from io import BytesIO

    rows.to_excel(content := BytesIO(), index=False)
    return content.getvalue()


def shaped(rows):
    return rows.round(4).assign(plan=np.where(rows.c > 0, "Gold", "None"), id=[f"{n:05}" for n in rows.index])


def stored(project):
    project.run("export", "predictions", "--features", "--output", "stored.parquet")
    return pd.read_parquet("stored.parquet").rename(columns={"label": "y"})


@pytest.mark.parametrize("keyed", [True, False])
def test_the_same_rows_are_stored(project, tmp_path_factory, monkeypatch, keyed):
    """With ids, files may also overlap. Without, a row belongs to its file, which grows and is saved anew."""
    dropped = [] if keyed else ["id"]
    history = shaped(customers(300)).drop(columns=dropped)
    project.train(history, data={"id": "id" if keyed else None}, production={"source": "incoming"})
    rows = shaped(arrivals(ROWS)).drop(columns=dropped)
    monkeypatch.setattr("truegauge_tasks.publish.pages.publish", lambda *_: None)

    @seed(0)
    @LIMITS
    @given(
        cuts=st.lists(st.integers(1, ROWS - 1), max_size=2),
        steps=st.lists(STEPS, max_size=4),
        small=st.booleans(),
    )
    def deliver(cuts, steps, small):
        # Every limit by which a table counts as large is within reach.
        monkeypatch.setattr("truegauge_tasks.sources.grid._CELLS_KEPT_AS_TEXT", 100 if small else 10**6)
        monkeypatch.setattr("truegauge_tasks.ingest.scoring.BATCH_ROWS", 25 if small else 50_000)
        monkeypatch.setattr("truegauge.data.limits.PART_ROWS", 40 if small else 200_000)
        copy = Project(
            shutil.copytree(project.folder, tmp_path_factory.mktemp("copy") / "project"), project.cli
        )
        files, have, scored = np.split(np.arange(ROWS), sorted(set(cuts))), 0, 0
        with chdir(copy.folder):
            for upto, saver, shuffle in [*sorted(steps), (ROWS, "plain", 0)]:
                random, have = np.random.default_rng(shuffle), max(have, upto)
                for number, own in enumerate(files):
                    repeats = random.choice(have, 10 * keyed)
                    if len(lines := np.r_[own[own < have], repeats]):
                        SAVERS[saver](
                            rows.iloc[random.permutation(lines)], copy.folder / f"incoming/{number}.dat"
                        )
                outcome = copy.run("monitor")
                scored += outcome["scored"]
                assert (scored, outcome["problems"], outcome["quarantined"], outcome["corrected"]) == (
                    have,
                    [],
                    0,
                    0,
                )
            found = stored(copy)[rows.columns]
        pd.testing.assert_frame_equal(
            *(each.sort_values(["a", "b"], ignore_index=True) for each in (found, rows)), check_dtype=False
        )

    deliver()
