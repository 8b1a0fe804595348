"""Leaves a retrain to its own deployment, so that monitoring goes on while it trains."""

from datetime import UTC, datetime, timedelta

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.sorting import FlowRunSort
from prefect.exceptions import ObjectNotFound

from truegauge_flows.local.supervision import FLOW_PREFIX, finished
from truegauge_flows.running import this_run

_LONGEST_WAIT = timedelta(minutes=30)


def hand_over() -> bool:
    """Start the retrain deployment named like this run's own. False leaves the retrain to this run."""
    this = this_run()
    if this.deployment_id is None:
        return False
    with get_client(sync_client=True) as client:
        try:
            name = client.read_deployment(this.deployment_id).name
            deployment = client.read_deployment_by_name(f"{FLOW_PREFIX}retrain/{name}")
        except ObjectNotFound:
            return False
        latest = client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate({"deployment_id": {"any_": [deployment.id]}}),
            sort=FlowRunSort.EXPECTED_START_TIME_DESC,
            limit=1,
        )
        run = latest[0] if latest else None
        if run is not None and not finished(run):
            # One that nobody picks up must not put retraining off for ever. If it is only slow, it holds
            # the training lock, and a second does nothing.
            return run.created is not None and datetime.now(UTC) - run.created < _LONGEST_WAIT
        # A key is spent even if its run crashed, so each attempt's key names the attempt before it.
        key = f"after-{deployment.id if run is None else run.id}"
        started = client.create_flow_run_from_deployment(
            deployment.id, parameters=this.parameters, idempotency_key=key
        )
    return not finished(started)
