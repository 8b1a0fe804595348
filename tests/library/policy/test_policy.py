import numpy as np
import pytest
from pydantic import TypeAdapter

from truegauge import InputError
from truegauge.config.project import Settings
from truegauge.lifecycle.policy.decide import decide
from truegauge.lifecycle.policy.evidence import (
    Accepted,
    AliasMoved,
    Compared,
    Diagnosed,
    Estimated,
    Evidence,
    Excluded,
    Health,
    InputRead,
    Offered,
    PromotedByHand,
    Refitted,
    Remeasured,
    RetrainFailed,
    RolledBackByHand,
    RunGoesOn,
    TrialEnded,
    WindowClosed,
)
from truegauge.lifecycle.policy.levels import levels
from truegauge.lifecycle.policy.state import Card, Gate, Notice, Offer, State
from truegauge.monitoring.records import Diagnosis, ExpectedScore, Point, Reading

EVIDENCE = TypeAdapter(Evidence)
BROKEN = InputRead(problems=(Notice(key="a.csv", reason="The column 'age' is missing"),))


def reading(value):
    return Reading(value=value, variance=1e-4)


def card(level=0.8, count=10, metric="roc_auc", **more):
    baseline = [Point(value=level + 0.005 * (-1) ** i, variance=1e-4) for i in range(count)]
    return Card(metric=metric, baseline=baseline, **more)


class Project:
    """Drives `decide` as the live flow does: all of it passes through JSON."""

    def __init__(self, first=1, baseline=10, metric="roc_auc", **settings):
        self.metric = metric
        self.settings, self.state, self.log, self.version = Settings.parse(**settings), State(), [], 1
        if first is not None:
            self.tell(
                Offered(
                    version=first, offer=Offer(card=card(count=baseline, metric=metric, external=first == 0))
                )
            )
        self.log.clear()

    def tell(self, evidence):
        stored = EVIDENCE.validate_json(EVIDENCE.dump_json(evidence))
        assert stored == evidence
        state, self.last = decide(self.state, stored, self.settings)
        self.state = State.model_validate_json(state.model_dump_json())
        assert self.state == state
        self.log += self.last
        return [action.kind for action in self.last]

    def windows(self, count, champion=0.8, others=0.8, scores=None, **more):
        kinds = []
        for _ in range(count):
            scoring = self.state.scoring
            values = scores or {version: champion if version == scoring[0] else others for version in scoring}
            readings = {version: reading(value) for version, value in values.items()}
            number = self.state.window + 1
            kinds += self.tell(WindowClosed(number=number, metric=self.metric, scores=readings, **more))
        return kinds

    def offered(self, score=0.8, champion=0.6, error=0.0, **more):
        """What a retrain that starts now would bring."""
        self.version += 1
        pending, serving = self.state.pending, self.state.champion.version
        refreshes = serving if pending and pending.cause == "refresh" else None
        offer = Offer(
            card=card(score or 0.8, metric=self.metric, through=self.state.window, refreshes=refreshes),
            cause=pending.cause if pending else "evaluate",
            retrain=pending and pending.number,
            gate=Gate(
                against=serving,
                champion=champion,
                challenger=score,
                standard_error=error,
                basis="it",
                rows=500,
            ),
            **more,
        )
        return Offered(version=self.version, offer=offer)

    def offer(self, *arguments, **more):
        return self.tell(self.offered(*arguments, **more))

    def drop(self):
        self.windows(5)
        return self.windows(3, 0.6, label="2024-03-01")

    @property
    def alerts(self):
        return [action.kind for action in self.log if action.alert]


def test_an_incident_has_one_alert_each_for_opening_outcome_and_end():
    project = Project()
    assert project.drop() == ["alarm", "retrain"]
    text = "AUC fell from 0.8 to 0.6 since window 6 (2024-03-01). A challenger is being trained."
    assert project.log[0].reason == text
    assert (project.state.pending.cause, project.state.pending.since) == ("alarm", 6)
    assert project.offer(0.8) == ["promote"]
    assert project.state.scoring == (2, 1) and project.state.has_open_alarm
    assert project.windows(2, 0.8, 0.6) == ["resolved"]
    assert project.last[0].reason == (
        "AUC has recovered: it is at 0.8000 over the last 2 windows, against 0.8000 before window 6."
    )
    assert project.windows(30, 0.8, 0.6) == [] and not project.state.has_open_alarm
    assert project.alerts == ["alarm", "promote", "resolved"]
    assert (project.state.retrains, project.state.scoring) == (1, (2,))


@pytest.mark.parametrize("end", ["recovery", "accept"])
def test_a_drop_that_a_new_champion_does_not_repair_stays_open_and_names_the_old_level(end):
    project = Project()
    project.drop()
    project.offer(0.64)
    assert project.windows(30, 0.64, 0.6) == ["warning"]
    [drop] = project.state.open_drops
    assert (
        drop.reason.startswith("AUC has not recovered: it is at 0.6400") and "against 0.8000" in drop.reason
    )
    assert project.offer(0.66) == ["promote"] and project.state.open_drops[0].level == pytest.approx(0.8)
    ended = project.windows(3, 0.8, 0.6) if end == "recovery" else project.tell(Accepted())
    assert ended == ["resolved" if end == "recovery" else "accept"] and not project.state.has_open_alarm


def test_a_small_drop_has_not_recovered_where_it_fell_to():
    project = Project()
    project.windows(10)
    assert "alarm" in project.windows(20, 0.772)
    project.offer(0.772)
    assert "resolved" not in project.windows(12, 0.772, 0.772)


def test_a_shortfall_outlasts_a_promotion_as_a_warning():
    project = Project()
    swinging(project, 24, 0.75)
    assert project.offer(0.75, 0.75) == ["promote"]
    assert [drop.kind for drop in project.state.open_drops] == [
        "shortfall"
    ] and not project.state.has_open_alarm
    assert project.windows(2, 0.82, 0.75) == ["resolved"]


def test_a_drop_whose_windows_are_excluded_ends_even_after_a_promotion():
    project = Project()
    project.drop()
    project.offer()
    assert project.tell(Excluded(windows=(6, 7, 8))) == ["resolved"]


def test_the_level_at_promotion_is_the_gates_figure():
    project = Project()
    offered = project.offered(0.85, 0.8)
    project.tell(offered.but(offer=offered.offer.but(card=card(0.98))))
    now = levels(project.state, project.settings)
    assert (now.at_promotion, now.at_gate, now.present) == (0.85, True, None)


def test_corrected_labels_move_the_level_and_raise_or_end_an_alarm():
    def corrected(value):
        windows = [
            WindowClosed(number=at, metric="roc_auc", scores={1: reading(value)}) for at in (5, 6, 7, 8)
        ]
        return project.tell(Remeasured(windows=windows))

    project = Project(retrain={"on_alarm": False})
    project.windows(8)
    assert corrected(0.5) == ["alarm"] and levels(project.state, project.settings).present == 0.5
    assert corrected(0.8) == ["resolved"] and levels(project.state, project.settings).present == 0.8


def test_windows_that_close_before_or_during_training_start_no_second_retrain():
    project = Project(retrain={"refresh": 6})
    project.windows(2)
    assert project.windows(10, 0.6) == ["alarm", "retrain"]
    offered = project.offered()
    assert project.windows(3, 0.6) == []
    assert project.tell(offered) == ["promote"]
    assert project.state.started == 1


def test_evidence_given_twice_changes_nothing():
    project = Project()
    project.drop()
    offered = project.offered()
    window = WindowClosed(number=8, metric="roc_auc", scores={1: reading(0.6)})
    project.tell(offered)
    before = project.state
    lost = TrialEnded(version=2, won=False, reason="")
    again = AliasMoved(version=2, card=card())
    for evidence in (offered, window, RetrainFailed(retrain=1, reason="late"), lost, again, Health()):
        assert project.tell(evidence) == []
        assert project.state == before


@pytest.mark.parametrize("outcome", ["reject", "failed"])
def test_the_alarm_stays_up_and_retraining_cools_down_after_a_miss(outcome):
    project = Project()
    project.drop()
    record = project.state.champion.record
    miss = project.offered(0.5) if outcome == "reject" else RetrainFailed(retrain=1, reason="No memory")
    assert project.tell(miss) == [outcome]
    assert "in 4 windows" in project.last[0].reason
    assert project.state.alarms and project.state.champion.record == record
    assert project.windows(3, 0.6) == []
    assert project.windows(1, 0.6) == ["retrain"]
    assert project.last[0].retrain == 2
    assert project.alerts == ["alarm", outcome]


@pytest.mark.parametrize(
    ("challenger", "champion", "error", "kind"),
    [
        (0.791, 0.8, 0, "promote"),
        (0.789, 0.8, 0, "reject"),
        (0.785, 0.8, 0.007, "promote"),
        (0.785, 0.8, 0.01, "wait"),
        (0.8, 0.8, 0.014, "promote"),
        (0.8, 0.8, 0.016, "wait"),
        (0.9, 0.8, 0.06, "promote"),
        (0.9, 0.8, None, "wait"),
        (0.775, 0.8, 0.01, "reject"),
        (float("nan"), 0.8, 0, "reject"),
        (0.6, float("nan"), 0, "wait"),
        (float("nan"), float("nan"), None, "wait"),
    ],
)
def test_the_gate_allows_the_tolerance_and_noise_but_must_rule_out_harm(challenger, champion, error, kind):
    assert Project().offer(challenger, champion, error) == [kind]


def met(score, champion=0.8, error=0.02):
    gate = Gate(against=1, champion=champion, challenger=score, standard_error=error, basis="more", rows=500)
    return Compared(version=2, gate=gate)


@pytest.mark.parametrize(
    ("score", "mode", "kind"),
    [
        (0.8, "automatic", "promote"),
        (0.8, "manual", "hold"),
        (0.8, "shadow", "trial"),
        (0.7, "automatic", "reject"),
    ],
)
def test_a_challenger_that_waits_is_judged_on_its_old_and_new_rows_together(score, mode, kind):
    project = Project(promotion={"mode": mode}, retrain={"refresh": 1})
    project.windows(1)
    assert project.offer(0.8, 0.8, 0.02) == ["wait"]
    assert project.windows(1) == []  # and no other is trained meanwhile
    assert project.tell(met(score))[0] == kind
    assert (
        "On 1,000 rows of it and more" in project.last[0].reason and "for version 1" in project.last[0].reason
    )
    assert project.state.challenger is None or project.state.challenger.stage != "gate"


@pytest.mark.parametrize(("champion", "kind"), [(0.8, "reject"), (None, "promote")])
def test_nothing_waits_at_the_gate_for_ever(champion, kind):
    project = Project()
    project.offer(0.8, champion, 0.1)
    verdicts = [project.windows(1) + project.tell(met(0.8, champion, 0.1)) for _ in range(4)]
    assert verdicts == [[], [], [], [kind]]


@pytest.mark.parametrize("last_rows", [True, False])
def test_a_challenger_that_could_not_be_compared_does_not_serve(last_rows):
    project = Project()
    assert project.tell(Offered(version=2, offer=Offer(card=card(0.99), last_rows=last_rows))) == ["wait"]
    assert ("truegauge promote 2" in project.last[0].reason) == last_rows
    assert project.tell(PromotedByHand(version=2, card=card())) == ["promote"]
    assert project.tell(met(0.1)) == []


@pytest.mark.parametrize("bad_windows", [0, 8])
def test_a_baseline_from_a_bad_stretch_rises_so_that_a_later_fall_is_noticed(bad_windows):
    def windows_to_alarm(project):
        return next(count for count in range(1, 30) if "alarm" in project.windows(1, 0.83, 0.6))

    retrained, always_good = Project(), Project(first=None)
    retrained.drop()
    retrained.offer(0.81)
    assert retrained.windows(bad_windows, 0.81, 0.6) + retrained.windows(8, 0.9, 0.6) == [
        "resolved",
        "baseline",
    ]
    assert "from 0.81 to 0.9" in retrained.log[-1].reason and retrained.state.warming_up == 0
    always_good.tell(Offered(version=1, offer=Offer(card=card(0.9))))
    always_good.windows(8, 0.9)
    assert windows_to_alarm(retrained) == windows_to_alarm(always_good)


def test_a_first_models_baseline_does_not_rise_in_a_good_season():
    project = Project()
    assert project.windows(12, 0.9) == []


def test_a_blocked_model_serves_only_by_hand():
    project = Project(first=None)
    assert project.tell(Offered(version=1, offer=Offer(card=card(), blocked="It is too weak"))) == ["reject"]
    assert "truegauge promote 1" in project.last[0].reason and project.state.champion is None
    assert project.tell(PromotedByHand(version=1, card=card())) == ["promote"]
    assert project.offer(0.99, blocked="A leak") == ["reject"]
    assert project.state.scoring == (1,)
    assert project.state.cooldown == 0  # or a daily `evaluate` could put off every retrain


def test_an_alarm_ends_when_the_metric_recovers():
    project = Project(retrain={"on_alarm": False})
    assert project.drop() == ["alarm"]
    assert "truegauge evaluate" in project.log[0].reason
    assert project.windows(20) == ["resolved"]
    assert project.alerts == ["alarm", "resolved"]


def test_only_the_floor_fires_while_warming_up_and_hovering_is_one_incident():
    project = Project(baseline=2, alarm={"floor": 0.55}, retrain={"on_alarm": False})
    assert project.windows(3, 0.6) == [] and project.state.warming_up == 5
    for value in (0.5, 0.6, 0.5, 0.6, 0.5, 0.6):
        project.windows(1, value)
    assert project.state.alarms
    project.windows(1, 0.6)
    assert project.alerts == ["alarm", "resolved"]
    assert "floor of 0.55" in project.log[0].reason


def test_a_floor_and_a_drop_are_one_incident_and_the_floor_outlasts_a_promotion():
    project = Project(alarm={"floor": 0.65})
    assert project.drop() == ["alarm", "retrain", "alarm"]
    project.offer(0.62)
    assert [alarm.kind for alarm in project.state.alarms] == ["floor"]
    assert project.windows(6, scores={1: 0.6}) == []  # late labels: nothing is known of version 2 yet
    assert project.windows(1, 0.62, 0.6) == ["retrain"]
    assert project.alerts == ["alarm", "promote"]


def test_a_business_column_alarms_only_when_asked_and_in_its_bad_direction():
    columns = [{"column": "revenue", "alarm": True}, {"column": "costs", "alarm": True, "better": "lower"}]
    project = Project(alarm={"business": [*columns, "clicks"]})
    names = ("revenue", "costs", "clicks")
    project.windows(12, business=dict.fromkeys(names, reading(20)))
    assert project.windows(4, business=dict.fromkeys(names, reading(10))) == ["alarm", "retrain"]
    assert project.log[0].reason.startswith("The mean of revenue fell from 20 to 10 since window 13.")
    assert project.offer() == ["promote"]
    assert project.windows(20, business=dict.fromkeys(names, reading(10))) == ["warning"]
    assert project.windows(2, business=dict.fromkeys(names, reading(20))) == ["resolved"]


def test_refreshes_are_quiet_and_do_not_hide_a_decline():
    project = Project(retrain={"refresh": 2})
    for _ in range(6):
        assert project.windows(2) == ["retrain"]
        assert project.offer(0.8, 0.8) == ["promote"]
    assert project.alerts == []
    project.windows(1)
    assert project.windows(1, 0.6, 0.6) == ["retrain"]
    project.offer(0.6, 0.6)
    assert project.windows(1, 0.6, 0.6) + project.windows(1, 0.6, 0.6) == ["alarm", "retrain"]
    assert project.state.pending.cause == "alarm"


def test_a_rejected_refresh_gets_one_more_try_before_it_cools_down():
    project = Project(retrain={"refresh": 3})
    for wait in (3, 1, 4, 1):
        assert project.windows(wait - 1) == [] and project.windows(1) == ["retrain"]
        assert project.offer(0.7, 0.8) == ["reject"]
    assert project.alerts == []


def test_late_windows_count_for_a_refit_of_the_same_recipe_only():
    refreshed, replaced = Project(retrain={"refresh": 8}), Project()
    refreshed.windows(8)
    replaced.windows(8)
    for project in (refreshed, replaced):
        assert project.offer() == ["promote"]
    assert refreshed.windows(5, scores={1: 0.6}) == ["alarm", "retrain"]
    assert replaced.windows(5, scores={1: 0.6}) == []


def test_a_better_shadow_returns_with_its_baseline_and_a_cooldown():
    project = Project(retrain={"refresh": 4})
    project.offer(0.7, 0.7)
    assert project.windows(3, 0.7) == []
    assert project.windows(1, 0.7) == ["rollback"]
    assert project.state.scoring == (1,)
    assert project.state.champion.record[:10] == card().baseline
    assert project.windows(3) == []
    assert project.windows(1) == ["retrain"]


@pytest.mark.parametrize(
    "champion",
    [[0.795] * 12, [0.7, 0.86] * 6, [0.8] * 12 + [0.76] * 12, [0.76, 0.76, 0.77, 0.78] + [0.8] * 8],
    ids=["within the tolerance", "within the noise", "after the last look", "in one spell"],
)
def test_a_shadow_needs_a_lead_that_is_large_sure_and_timely(champion):
    project = Project(retrain={"on_alarm": False})
    project.offer()
    for value in champion:
        assert "rollback" not in project.windows(1, scores={2: value, 1: 0.8})


def profit(y_true, y_pred):
    return float(np.sum(y_pred * (2 * y_true - 1)))


def test_the_tolerance_keeps_its_direction_for_a_metric_beyond_its_ideal():
    project = Project(metric=f"{__name__}:profit")
    assert project.offer(90, 100) == ["reject"]
    assert project.offer(98, 100) == ["promote"]
    assert project.windows(4, 98, 100) == []


def test_rollback_can_be_left_to_a_person():
    project = Project(retrain={"rollback": False})
    project.offer(0.7, 0.7)
    assert project.windows(20, 0.7) == []
    assert project.tell(RolledBackByHand()) == ["rollback"] and project.state.scoring == (1,)
    with pytest.raises(InputError, match="no earlier champion"):
        project.tell(RolledBackByHand())


@pytest.mark.slow
def test_an_equal_shadow_is_rarely_restored():
    rng, project = np.random.default_rng(0), Project(alarm={"tolerance": 0})
    project.offer()
    rollbacks, trials = 0, 300
    for _ in range(trials):
        state = project.state
        for number in range(1, 13):
            scores = {version: Reading(value=rng.normal(0.8, 0.02), variance=4e-4) for version in (1, 2)}
            window = WindowClosed(number=number, metric="roc_auc", scores=scores)
            state, actions = decide(state, window, project.settings)
            rollbacks += any(action.kind == "rollback" for action in actions)
    assert 0 < rollbacks / trials < 0.05 + 2 * np.sqrt(0.05 * 0.95 / trials)


def test_a_change_of_champion_voids_what_was_being_trained():
    project = Project()
    project.drop()
    retrained = project.offered()
    assert project.tell(AliasMoved(version=9, card=card())) == ["adopt"]
    assert project.state.pending is None
    assert project.tell(retrained) == ["reject"]
    evaluated = project.offered()
    project.tell(RolledBackByHand())
    assert project.tell(evaluated) == ["reject"] and "no longer serves" in project.last[0].reason


def test_manual_promotion_waits_until_the_challenger_is_stale():
    project = Project(promotion={"mode": "manual"})
    project.drop()
    assert project.offer() == ["hold"]
    assert project.windows(7, 0.6) == [] and project.state.scoring == (1,)
    assert project.windows(1, 0.6) == ["retrain"]
    project.offer()
    assert project.tell(PromotedByHand(version=3, card=card())) == ["promote"]
    assert project.state.challenger is None


@pytest.mark.parametrize("mode", ["shadow", "split"])
@pytest.mark.parametrize("won", [True, False])
def test_a_trial_holds_everything_until_it_ends(mode, won):
    project = Project(promotion={"mode": mode})
    project.drop()
    assert project.offer() == ["trial"]
    assert (project.state.challenger.stage, project.state.scoring) == (mode, (1, 2))
    assert project.windows(20, 0.6) == []
    assert project.offer() == ["reject"]
    project.tell(TrialEnded(version=2, won=won, reason="So it went"))
    assert project.state.scoring == ((2, 1) if won else (1,))
    assert bool(project.state.alarms) != won and project.state.challenger is None


def test_a_refit_takes_its_originals_place_and_repairs_nothing():
    project = Project(retrain={"on_alarm": False})
    project.offer()
    project.windows(5)
    project.windows(3, 0.6, 0.6)
    before = project.state
    for original, version in ((2, 3), (1, 4)):
        assert project.tell(Refitted(original=original, version=version, reason="It was")) == ["refit"]
    assert project.state.scoring == (3, 4) and project.state.champion.record == before.champion.record
    assert before.alarms and project.state.alarms == before.alarms


def test_a_trial_ends_when_the_champion_is_refitted():
    project = Project(promotion={"mode": "split"})
    project.offer()
    assert project.tell(Refitted(original=2, version=3, reason="It was")) == ["refit"]
    assert project.state.scoring == (1, 3)
    assert project.tell(Refitted(original=1, version=4, reason="It was")) == ["refit", "reject"]
    assert project.state.scoring == (4,)


def test_nothing_is_retrained_on_broken_input():
    project = Project(retrain={"refresh": 2})
    assert project.tell(BROKEN) == ["problem"]
    assert project.tell(BROKEN) == []
    assert project.drop() == ["alarm"] and "repaired" in project.log[-1].reason
    assert project.tell(InputRead()) + project.tell(RunGoesOn()) == ["resolved", "retrain"]


def test_silence_and_drift_alert_once_and_never_retrain():
    project = Project()
    drifts = tuple(Notice(key=f"x{i}", reason=f"x{i} moved") for i in range(100))
    for hours in (5, 6, 7):
        project.tell(Health(silences=(Notice(key="rows", reason=f"No rows for {hours} h"),), drifts=drifts))
    project.tell(Health(drifts=drifts))
    assert [action.kind for action in project.log] == project.alerts == ["silence", "drift", "resolved"]
    assert "95 more" in project.log[1].reason


@pytest.mark.parametrize("reference", [True, False])
def test_a_model_served_elsewhere_gets_an_event_and_no_retrain(reference):
    project = Project(first=0, baseline=10 * reference, retrain={"refresh": 2})
    project.windows(3 if reference else 10, scores={0: 0.8})
    if reference:
        assert project.tell(Offered(version=0, offer=Offer(card=card(origin="logged")))) == []
    assert project.windows(10, 0.6) == ["alarm", "event"]
    assert project.alerts == ["alarm"]


def test_undefined_windows_are_skipped_and_a_new_metric_starts_a_new_baseline():
    project = Project()
    assert project.windows(20, float("nan")) == [] and len(project.state.champion.record) == 10
    assert project.tell(WindowClosed(number=21, metric="brier", scores={1: reading(0.2)})) == ["baseline"]
    assert project.state.warming_up == 9


@pytest.mark.slow
@pytest.mark.parametrize("level", [0.8, 0.6])
def test_the_state_stops_growing_and_a_standing_drop_is_never_forgotten(level):
    project = Project(retrain={"on_alarm": False})
    state, sizes = project.state, []
    for number in range(1, 1301):
        scores = {1: reading(level if number > 50 else 0.8)}
        state, _ = decide(
            state, WindowClosed(number=number, metric="roc_auc", scores=scores), project.settings
        )
        sizes.append(len(state.champion.record))
    assert sizes[800] == sizes[-1]
    assert [alarm.since for alarm in state.alarms] == ([51] if level < 0.8 else [])


def test_a_reference_that_another_processor_rounds_differently_ends_no_alarm():
    project = Project(first=0)
    assert "alarm" in project.windows(6, champion=0.6)
    assert project.tell(Offered(version=0, offer=Offer(card=card(0.8 + 2e-16, origin="logged")))) == []
    assert "baseline" in project.tell(Offered(version=0, offer=Offer(card=card(0.81, origin="logged"))))


def swinging(project, count, level):
    """Windows so noisy that they hide a fall of 0.05 from the drop alarm."""
    kinds = []
    for at in range(count):
        scores = {1: Reading(value=level + (0.05, -0.07, 0.02)[at % 3], variance=0.07**2)}
        kinds += project.tell(WindowClosed(number=project.state.window + 1, metric="roc_auc", scores=scores))
    return kinds


def test_a_lasting_shortfall_warns_once_starts_nothing_and_ends():
    project = Project()
    assert swinging(project, 24, 0.75) == ["warning"]
    assert "against 0.8 at promotion" in project.log[0].reason
    now = levels(project.state, project.settings)
    assert (now.present, now.at_promotion) == pytest.approx((0.75, 0.8))
    assert swinging(project, 12, 0.81) == ["resolved"]
    assert (project.alerts, project.state.pending) == (["warning", "resolved"], None)


def test_swings_around_the_baseline_are_no_shortfall():
    assert swinging(Project(), 60, 0.8) == []


def test_an_accepted_shortfall_is_the_baseline_but_not_the_level_at_promotion():
    project = Project()
    swinging(project, 24, 0.75)
    assert project.tell(Accepted()) == ["accept"]
    assert swinging(project, 24, 0.75) == []
    now = levels(project.state, project.settings)
    assert (now.baseline, now.at_promotion) == pytest.approx((0.75, 0.8))


def test_an_estimate_warns_once_when_all_its_band_is_low_and_never_alarms():
    def estimated(value):
        band = {"value": value, "low": value - 0.05, "high": value + 0.05}
        return Estimated(
            window=1, estimate=ExpectedScore(metric="roc_auc", level=0.8, modelled=value, variance=0, **band)
        )

    project = Project(alarm={"floor": 0.7})
    told = [project.tell(estimated(value)) for value in (0.76, 0.6, 0.5, 0.76, 0.8)]
    assert told == [[], ["warning"], [], [], ["resolved"]]
    assert (project.state.alarms, project.state.pending) == ((), None)
    project.tell(estimated(0.6))
    project.tell(Accepted())
    assert project.tell(estimated(0.6)) == []


def test_a_named_cause_gives_way_to_another_but_not_to_unclear():
    project = Project()
    for kind, kept in [
        ("unclear", "unclear"),
        ("segment", "segment"),
        ("unclear", "segment"),
        ("population",) * 2,
    ]:
        project.tell(Diagnosed(cause=Diagnosis(kind=kind, finding="", next_step="")))
        assert project.state.cause.kind == kept
