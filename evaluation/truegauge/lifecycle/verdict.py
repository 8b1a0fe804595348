"""How the project is doing. Every page, command and alert shows this, and adds no rule of its own.

A rule is a function that yields reasons. To add one, write it below and list it in RULES.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from truegauge.config.project import Settings
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.figures import Figures
from truegauge.lifecycle.journal import problem_of
from truegauge.lifecycle.policy.state import State
from truegauge.lifecycle.policy.trouble import reread_command
from truegauge.lifecycle.steps.columns import sources_of_break
from truegauge.monitoring.columns.breaks import sentences
from truegauge.monitoring.windows.segments import EARLIER, RECENT, harm_in_segments
from truegauge.wording import listed

Condition = Literal["failing", "alarm", "input", "waiting", "warning", "new", "healthy"]  # gravest first

_NOTHING = "Nothing has to be done."
_WAIT = "Run `truegauge monitor` when the next window has its labels."
_ACCEPT = "If this level will do, run `truegauge accept`."


@dataclass(frozen=True)
class Reason:
    condition: Condition
    kind: str  # of the action that announces it
    text: str
    next_step: str  # each command in it stands in backticks, and works as it is written
    headline: str = ""  # where the text is too long for one
    lead: str = ""  # or else what comes before the text there


@dataclass(frozen=True)
class Verdict:
    condition: Condition
    sentence: str
    next_step: str
    reasons: tuple[Reason, ...] = ()  # gravest first
    detail: str = ""  # which version serves, and its latest figures
    measured: bool = False  # those figures are the champion's own

    @classmethod
    def of(cls, reasons: list[Reason], detail: str = "") -> "Verdict":
        reasons = sorted(reasons, key=lambda reason: gravity(reason.condition))
        first = reasons[0]
        # No model can answer an alarm while the input is at fault.
        faults = [each for each in reasons if each.kind in ("broken", "problem") and first.kind == "alarm"]
        next_step = [*faults, first][0].next_step
        return cls(
            first.condition, first.headline or first.lead + first.text, next_step, tuple(reasons), detail
        )

    @property
    def needs_attention(self) -> bool:
        return self.condition not in ("new", "healthy")

    @property
    def further_reasons(self) -> list[Reason]:
        """Those whose text the sentence does not give."""
        return [reason for at, reason in enumerate(self.reasons) if at or reason.headline]

    def texts(self, *kinds: str) -> list[str]:
        """Those of the reasons of these kinds."""
        return [reason.text for reason in self.reasons if reason.kind in kinds]

    @property
    def alarms(self) -> list[str]:
        return [reason.text for reason in self.reasons if reason.condition == "alarm"]

    def to_dict(self) -> dict[str, object]:
        reasons = [reason.text for reason in self.reasons]
        return {
            "condition": self.condition,
            "verdict": self.sentence,
            "next_step": self.next_step,
            "reasons": reasons,
        }


def gravity(condition: Condition) -> int:
    return get_args(Condition).index(condition)


@dataclass(frozen=True)
class Situation:
    """What the rules go by."""

    cycle: Cycle
    state: State
    figures: Figures | None  # None until a model serves

    @property
    def new_model(self) -> str:
        """The next step toward a better model."""
        if self.at_hand:
            return self.at_hand
        if self.state.serving is None:
            return "Retrain the model where it is served, and run `truegauge monitor` on its next rows."
        if self.cycle.settings.retrain.command and self.cycle.settings.data.source is None:
            return "Adopt a better model, or let the training command run when a retrain is next due."
        if self.cycle.settings.data.source is None:
            return "Adopt a better model, or set `source` in [data] so that one can be trained."
        return "Run `truegauge evaluate` to train a challenger now."

    @property
    def at_hand(self) -> str:
        """The next step where a better model was displaced or is on its way, or else nothing."""
        version = self.state.displaced
        if version and self.figures and self.figures.did_better(version):
            return f"Run `truegauge promote {version}` to bring back version {version}, which did better."
        return self.under_way

    @property
    def under_way(self) -> str:
        """The next step while a challenger is on its way, or else nothing."""
        if self.state.retrain_due:
            return "Wait: a challenger is being trained. If that was cut short, run `truegauge monitor`."
        return challenger_step(self.state)


def challenger_step(state: State) -> str:
    if state.challenger is None:
        return ""
    version, stage = state.challenger.version, state.challenger.stage
    if stage == "approval":
        return f"Run `truegauge promote {version}` to serve version {version}, which has passed the gate."
    if stage == "gate":
        return f"Version {version} waits for more labels. `truegauge promote {version}` serves it now."
    return f"Wait for the trial of version {version}. `truegauge status` shows how it stands."


def verdict(cycle: Cycle, failing: Mapping[str, str] | None = None) -> Verdict:
    """`failing` has a sentence for each job whose last run failed."""
    with cycle.transaction():
        state = cycle.state()
        situation = Situation(cycle, state, Figures.of(cycle, state))
        reasons = [*failing_runs(failing or {}), *(reason for rule in RULES for reason in rule(situation))]
        figures = situation.figures
        if reasons:
            return Verdict.of(reasons, figures.sentences if figures else "")
        if figures is None:
            return no_model_yet(cycle.settings, cycle.versions.servable())
        step = situation.under_way or (_NOTHING if figures.are_the_champions else _WAIT)
        return Verdict("healthy", figures.headline, step, (), figures.sentences, figures.are_the_champions)


def no_model_yet(settings: Settings, held_back: Sequence[int] = ()) -> Verdict:
    step = "Bring a model of your own, as `truegauge adopt --help` explains."
    if held_back:
        step = (
            f"Read why version {held_back[-1]} was held back. `truegauge promote {held_back[-1]}` serves it "
            "anyway."
        )
    elif settings.production.prediction is not None:
        step = "Run `truegauge monitor` when production rows have come."
    elif settings.data.source is not None:
        step = "Run `truegauge evaluate` to train one."
    return Verdict("new", "No model serves yet.", step)


def failing_runs(failing: Mapping[str, str]) -> list[Reason]:
    commands = {"monitor": "monitor", "retrain": "monitor", "evaluate": "evaluate"}
    return [
        Reason(
            "failing",
            "failing",
            text,
            f"Fix the cause, and run `truegauge {commands.get(job, 'up')}`. A run that works clears this.",
            "Runs are failing, so the figures may be out of date.",
        )
        for job, text in failing.items()
    ]


def alarms(situation: Situation) -> Iterator[Reason]:
    state, step = situation.state, situation.new_model
    if state.failure and not state.pending:
        step = f"Fix what stopped the retrain. {step}"
    if any(alarm.kind == "floor" for alarm in state.alarms):
        step += " If this level will do, change `floor` in [alarm]."
    else:
        step += f" {_ACCEPT}"
    for alarm in state.alarms:
        yield Reason("alarm", "alarm", alarm.reason, step)
    for drop in state.open_drops:
        kind: Condition = "alarm" if drop.is_alarm else "warning"
        then = step if drop.told else f"{situation.at_hand or _WAIT} {_ACCEPT}"
        yield Reason(kind, kind, drop.reason, then)
    for silence in state.silences:
        step = "Check the job that delivers the rows and labels, and run `truegauge monitor`."
        yield Reason("alarm", "silence", silence.reason, step)


def broken_columns(situation: Situation) -> Iterator[Reason]:
    log, faults = situation.cycle.log, [each.fault for each in situation.state.breaks if each.holds]
    otherwise = "If the change is intended, run `truegauge accept`."
    if features := {each.column: each for each in faults if not each.of_labels}:
        sources = sources_of_break(log, min(each.start for each in features.values()), log.count())
        step = f"Correct the rows at their source, and run `{reread_command(sources)}`. {otherwise}"
        which = (
            f"Column {listed([*features])} is" if len(features) == 1 else f"Columns {listed([*features])} are"
        )
        for text in sentences([*features.values()]):
            yield Reason("input", "broken", text, step, f"{which} broken.")
    for fault in faults:
        if fault.of_labels:
            step = f"Correct the labels at their source, and run `truegauge monitor`. {otherwise}"
            yield Reason("input", "broken", fault.sentence, step, "The labels look broken.")


def problems(situation: Situation) -> Iterator[Reason]:
    cycle, step = situation.cycle, "Repair the cause, and run `truegauge monitor`."
    for problem in situation.state.problems:
        yield Reason("input", "problem", problem.reason, f"{step} Nothing is retrained until then.")
    for name in cycle.settings.experiments:
        if problem_text := cycle.journal.recall(problem_of(name)):
            yield Reason("input", "problem", problem_text, step)


def approval(situation: Situation) -> Iterator[Reason]:
    challenger = situation.state.challenger
    if challenger is None:
        return
    version = challenger.version
    if challenger.stage == "approval":
        yield Reason(
            "waiting", "hold", f"Version {version} waits for a person.", challenger_step(situation.state)
        )
    elif challenger.stage == "gate" and situation.cycle.settings.production.source is None:
        text = f"Version {version} waits for a person, as no more rows will come to judge it on."
        yield Reason("waiting", "wait", text, f"To serve it anyway, run `truegauge promote {version}`.")


def loosened_safeguards(situation: Situation) -> Iterator[Reason]:
    if refusal := situation.cycle.safeguards().refusal:
        step = (
            "Bring the project file up to date. If the change is intended, run `truegauge accept --settings`."
        )
        yield Reason("warning", "safeguard", refusal, step)


def low_levels(situation: Situation) -> Iterator[Reason]:
    state, figures = situation.state, situation.figures
    if state.shortfall:
        yield Reason("warning", "warning", state.shortfall.reason, f"{situation.new_model} {_ACCEPT}")
    if state.outlook:
        yield Reason("warning", "warning", state.outlook.reason, situation.under_way or _WAIT)
    if figures and not (state.metric_is_down or state.shortfall) and (low := figures.too_low()):
        then = f"{_WAIT} An alarm is raised if the drop is lasting and clear."
        if figures.levels.baseline is None:  # the low windows are about to join it
            then = situation.new_model
        step = situation.at_hand or then
        yield Reason("warning", "low", low, step, lead="There is no alarm yet, but ")


def failed_retrain(situation: Situation) -> Iterator[Reason]:
    if situation.state.failure:
        step = f"Fix the cause. {situation.new_model}"
        yield Reason("warning", "failed", situation.state.failure, step, "The latest retrain failed.")


def harmed_segments(situation: Situation) -> Iterator[Reason]:
    """An alarm's cause already says where the trouble is."""
    cycle, state, figures = situation.cycle, situation.state, situation.figures
    if not (figures and figures.latest and figures.latest.segments) or state.metric_is_down:
        return
    own = {point.window for point in state.counted(figures.champion.record)}  # none from before an `accept`
    windows = [w.record for w in cycle.latest_windows(state, RECENT + EARLIER) if w.record.number in own]
    if text := harm_in_segments(figures.metric, windows, but=cycle.settings.production.version):
        step = f"Find out what changed in those rows. {situation.new_model}"
        yield Reason("warning", "segment", text, step, lead="There is no alarm, but ")


def blind_spots(situation: Situation) -> Iterator[Reason]:
    """The alarm could not tell a drop now."""
    figures = situation.figures
    if figures and figures.undefined is not None:
        text = f"{figures.metric.label} is undefined in the latest window."
        step = "Check that labels are arriving, and run `truegauge monitor`."
        yield Reason(
            "warning",
            "blind",
            f"{text} {figures.undefined[:1].upper()}{figures.undefined[1:]}",
            step,
            f"There is no alarm, but {text}",
        )
    elif figures and not situation.state.metric_is_down and (vague := figures.too_vague()):
        step = "Label more rows: raise the lowest label chances, or draw a larger sample."
        headline = "There is no alarm, but the labels are too few to show a drop."
        yield Reason("warning", "blind", vague, step, headline)


def warnings(situation: Situation) -> Iterator[Reason]:
    headline = "There is no alarm, but a warning is active."
    for notice in situation.state.warnings:
        yield Reason("warning", "warning", notice.reason, notice.next_step or situation.new_model, headline)
    for notice in situation.state.drifts:
        step = "Check the input. If the change is expected, run `truegauge accept`."
        yield Reason("warning", "drift", notice.reason, step, headline)


def warm_up(situation: Situation) -> Iterator[Reason]:
    figures = situation.figures
    if figures and figures.latest and figures.levels.baseline is None:
        text = "Warming up: the first windows are forming the baseline, so a drop cannot be told yet."
        yield Reason("warning", "blind", text, situation.under_way or _WAIT)


# Among reasons of one condition, that of an earlier rule comes first.
RULES: tuple[Callable[[Situation], Iterator[Reason]], ...] = (
    alarms,
    broken_columns,
    problems,
    approval,
    harmed_segments,
    low_levels,
    loosened_safeguards,
    failed_retrain,
    blind_spots,
    warnings,
    warm_up,
)
