"""The shared words for figures, and the two parts of an error."""

import math
from functools import partial

import pytest

import truegauge as tg
from truegauge.config.project import Settings
from truegauge.estimators.training import CodeFailed
from truegauge.validation.parallel import run_calls
from truegauge.wording import counted, enumerated, percent, with_span


def test_figures_counts_and_lists():
    assert [percent(0.12345), percent(0.126, 0), percent(12.5, 1, "+")] == ["12.3%", "13%", "+1,250.0%"]
    assert percent(math.nan) == "undefined"
    assert [counted(1, "day"), counted(1200, "day")] == ["1 day", "1,200 days"]
    assert [enumerated("a"), enumerated("abc", "or")] == ["a", "a, b or c"]
    assert with_span(0.5, 0.25, 0.75) == "0.5000 (0.2500 to 0.7500)"


def test_a_settings_error_keeps_its_remedy_apart():
    with pytest.raises(tg.InputError) as raised:
        Settings.parse(validation={"technique": "kfol"})
    assert raised.value.problem == "In validation.technique: Unknown technique 'kfol'."
    assert raised.value.remedy == "Did you mean 'kfold'?"


@pytest.mark.parametrize("kind", [tg.InputError, CodeFailed])
def test_an_error_comes_back_whole_from_another_process(kind):
    def fail(problem, remedy):
        raise kind(problem, remedy)

    with pytest.raises(kind) as raised:
        list(run_calls([partial(fail, "It broke.", "Mend it.")], n_jobs=2))
    error = raised.value
    assert (error.problem, error.remedy, str(error)) == ("It broke.", "Mend it.", "It broke. Mend it.")
