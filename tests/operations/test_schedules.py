import asyncio
from datetime import UTC, datetime

import pytest

from support.projects import write_settings
from truegauge.config.project import Settings
from truegauge.errors import InputError
from truegauge_tasks.project import load_project


@pytest.mark.parametrize(
    ("schedule", "said"),
    [
        ({"monitor": "hourly"}, "neither an interval"),
        ({"monitor": "* * * *"}, "five"),
        ({"monitor": "0s"}, "too short"),
        ({"evaluate": "0 25 * * *"}, "bad hour"),
        ({"evaluate": "0 6 30 2 *"}, "day-of-month"),
        ({"timezone": "europe/paris"}, "Did you mean 'Europe/Paris'"),
    ],
)
def test_a_bad_schedule_is_refused_when_the_file_is_read(schedule, said):
    with pytest.raises(InputError, match=said):
        Settings.parse(schedule=schedule)


@pytest.mark.slow
@pytest.mark.parametrize(("when", "hours"), [("0 6 * * *", [5, 4]), ("1d", [23, 22])])
def test_ticks_follow_the_local_clock_into_summer_time(tmp_path, when, hours):
    from prefect.server.schemas.actions import DeploymentScheduleCreate

    from truegauge_flows.deploy import deployments

    write_settings(tmp_path, schedule={"monitor": when, "timezone": "Europe/Paris"})
    evaluate, monitor, retrain = deployments(load_project(tmp_path))
    assert not evaluate.schedules and not retrain.schedules
    assert monitor.parameters == {"config": str(tmp_path / "truegauge.toml")}
    served = DeploymentScheduleCreate(schedule=monitor.schedules[0].schedule.model_dump()).schedule
    ticks = asyncio.run(served.get_dates(2, start=datetime(2027, 3, 27, tzinfo=UTC)))
    assert [tick.astimezone(UTC).hour for tick in ticks] == hours
