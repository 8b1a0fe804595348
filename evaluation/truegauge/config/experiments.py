"""The [experiments.NAME] and [trial] sections: A/B tests that the online flow keeps up to date."""

from truegauge.config.section import Section


class ExperimentSettings(Section):
    source: str
    query: str | None = None


class TrialSettings(Section):
    pass
