"""The kinds of action on the record, in words."""

_TITLES = {
    "accept": "Accepted as normal",
    "adopt": "Promoted",
    "alias": "MLflow's alias",
    "baseline": "New baseline",
    "broken": "Broken column",
    "drift": "Drift warning",
    "event": "Event sent to Prefect",
    "exclude": "Excluded rows",
    "failed": "Retrain failed",
    "hold": "Waiting for a person",
    "mended": "Column mended",
    "promote": "Promoted",
    "promotion": "Promoted",
    "quarantine": "Rows set aside",
    "refit": "Model refitted",
    "reject": "Not promoted",
    "reread": "Rows read again",
    "retrain": "Retrain started",
    "rollback": "Rolled back",
    "silence": "Nothing has arrived",
    "trial": "Trial started",
    "wait": "Waiting at the gate",
}


def event_title(kind: str) -> str:
    return _TITLES.get(kind, kind.replace("_", " ").capitalize())
