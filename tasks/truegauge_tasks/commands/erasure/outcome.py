"""What an erasure took, what follows from that, and what it cannot reach."""

from collections.abc import Sequence
from dataclasses import dataclass

from truegauge.wording import counted, enumerated, inflected, listed
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import batches
from truegauge_tasks.store.database import Transaction


@dataclass(frozen=True)
class Erasure:
    """It is stored until the erasure is complete, less the values."""

    columns: Sequence[str]  # that named the rows
    counts: dict[str, int]  # by what was erased
    learners: list[int]
    possible_learners: list[int]
    sources: list[str]
    unmatched: list[str]  # the values that named nothing
    unreached: Sequence[str] = ()

    @property
    def rows(self) -> int:
        return sum(self.counts.values()) - self.counts["waiting label"]

    @property
    def what(self) -> str:
        parts = [counted(count, noun) for noun, count in self.counts.items() if count]
        return enumerated(parts or ["no row"])

    @property
    def consequences(self) -> list[str]:
        lines = []
        for versions, verb in ((self.learners, "learned"), (self.possible_learners, "may have learned")):
            if versions:
                which = f"{inflected(len(versions), 'Version')} {enumerated(map(str, versions))}"
                lines.append(f"{which} {verb} from them.")
        if self.sources:
            lines.append(f"When last read, they were still in {listed(self.sources)}.")
        return lines


def unreached(work: Workspace, db: Transaction, done: Erasure, *, is_by_id: bool) -> list[str]:
    project, lines = work.project, []
    if done.learners or done.possible_learners or done.counts["reference row"]:
        lines.append(
            "What a version learned stays in its file, record and report, here and in MLflow: categories, "
            "cut points, and in some models whole rows."
        )
    if not is_by_id and (dropped := batches.first_kept(db)):
        lines.append(
            f"The first {counted(dropped, 'row')} keep only their id and label, so only an id finds them."
        )
    others = [file.name for file in project.state.glob("*.store.db*")]
    if project.settings.store.url:
        lines.append("PostgreSQL's write-ahead log, replicas and backups keep old rows until they expire.")
    else:
        others = [name for name in others if not name.startswith(project.store_file.name)]
    if others:
        lines.append(f"Other stores in this folder were not changed: {listed(others)}.")
    return [
        *lines,
        "Alerts that were sent, Prefect's logs and a shared MLflow may quote a cell. Exports and backups "
        "of your own are not changed.",
    ]
