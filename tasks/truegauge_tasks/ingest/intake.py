"""What rows and labels share: reading the sources that have changed, and counting what came of it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from truegauge.data.text import BadRows
from truegauge.errors import InputError
from truegauge.lifecycle.policy.state import Notice
from truegauge_tasks.ingest import keys
from truegauge_tasks.ingest.deliveries import Arrange, Delivery, deliveries
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import without_secrets
from truegauge_tasks.sources.feeds import Feed, Role, feeds
from truegauge_tasks.store import decisions, sources
from truegauge_tasks.store.sources import Mark

_FILES_TOGETHER = 500


@dataclass(frozen=True)
class Intake:
    """Each row that is new to its source is scored, repeated or quarantined."""

    scored: int = 0
    repeated: int = 0
    quarantined: int = 0
    labelled: int = 0
    corrected: int = 0
    unmatched: int = 0
    problems: tuple[Notice, ...] = ()
    notes: tuple[str, ...] = ()

    def __add__(self, other: "Intake") -> "Intake":
        return Intake(**{name: value + getattr(other, name) for name, value in vars(self).items()})


def read_changed(
    work: Workspace,
    role: Role,
    expect: Sequence[str],
    take: Callable[[Delivery], Intake],
    *,
    arrange: Arrange | None = None,
    take_together: Callable[[list[Delivery]], Intake | None] | None = None,
) -> Intake:
    """A bad table stops no other. `take_together` is offered small new files, and may decline them."""
    with work.store.transaction() as db:
        marks, before = sources.marks(db, role), decisions.state(db).problems
    try:
        found = feeds(work.project, role, expect, had_files=bool(marks))
    except InputError as error:
        # What was wrong with its files is not mended by their being out of sight.
        unseen = [problem for problem in before if problem.key.startswith(f"{role}/")]
        return Intake(problems=(Notice(key=role, reason=without_secrets(str(error))), *unseen))
    taken: list[Intake] = []
    small: list[Delivery] = []

    def take_small() -> None:
        if take_together is not None:
            taken.extend(_take_in_groups(small, take, take_together))
        small.clear()

    addressed: dict[str | None, str] = {mark.address: name for name, mark in marks.items() if mark.address}
    for feed in found:
        mark = _mark_of(work, role, feed, marks, addressed)
        if feed.fingerprint is not None and feed.fingerprint == mark.fingerprint:
            continue
        with _reported(mark, taken):
            for delivery in deliveries(work, feed, mark, arrange):
                if take_together and feed.is_file and feed.name not in marks and delivery.is_small:
                    small.append(delivery)
                    continue
                take_small()
                taken.append(take(delivery) + Intake(notes=delivery.notes))
        if len(small) == _FILES_TOGETHER:
            take_small()
    take_small()
    return sum(taken, Intake())


def _take_in_groups(
    group: list[Delivery],
    take: Callable[[Delivery], Intake],
    take_together: Callable[[list[Delivery]], Intake | None],
) -> list[Intake]:
    """A group that is declined is halved, until the file that needs care stands alone."""
    taken: list[Intake] = []
    if len(group) == 1:
        with _reported(group[0].mark, taken):
            taken.append(take(group[0]))
        return taken
    if not group:
        return taken
    together = take_together(group)
    if together is not None:
        return [together]
    middle = len(group) // 2
    for half in (group[:middle], group[middle:]):
        taken += _take_in_groups(half, take, take_together)
    return taken


@contextmanager
def _reported(mark: Mark, taken: list[Intake]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        reason = str(error) if mark.name in str(error) else f"{mark.name}: {error}"
        if isinstance(error, BadRows):
            reason += " Too many rows are bad to set them aside (production.bad_rows)."
        taken.append(
            Intake(problems=(Notice(key=f"{mark.role}/{mark.name}", reason=without_secrets(reason)),))
        )


def _mark_of(
    work: Workspace, role: Role, feed: Feed, marks: dict[str, Mark], addressed: dict[str | None, str]
) -> Mark:
    """A remote file's name hides the environment's values, and so changes with them. Its address does not."""
    name = addressed.get(feed.address, feed.former_name)
    if feed.name not in marks and name in marks:
        former = replace(marks.pop(name), address=feed.address)
        with work.store.transaction() as db:
            marks[feed.name] = sources.rename(db, former, feed.name, keys.prefix(former))
    return replace(marks.get(feed.name, Mark(role, feed.name)), address=feed.address)
