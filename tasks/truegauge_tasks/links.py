"""Addresses at which a person finds the project in MLflow and Prefect. They hold no login."""

import os
import re
from urllib.parse import quote

from truegauge_tasks.addresses import announced
from truegauge_tasks.project import MONITOR_PAGE, Project

_VIEW = "?workflowType=machine_learning"  # without it, MLflow opens its empty view for generative AI


def mlflow_ui(project: Project) -> str | None:
    tracking = os.environ.get("MLFLOW_TRACKING_URI", "")
    served = tracking if tracking.startswith(("http:", "https:")) else None
    return without_login(os.environ.get("TRUEGAUGE_MLFLOW_UI") or served or announced(project, "mlflow"))


def prefect_ui(project: Project) -> str | None:
    """None for a command's temporary server, which is gone when the command ends."""
    api = without_login(os.environ.get("PREFECT_API_URL") or announced(project, "prefect")) or ""
    beside_api = api.removesuffix("/api") if api.endswith("/api") else None
    return without_login(os.environ.get("PREFECT_UI_URL")) or beside_api


def mlflow_runs(server: str, experiment: str, run_id: str | None = None) -> str:
    page = f"runs/{run_id}" if run_id else "runs"
    return f"{server}/#/experiments/{experiment}/{page}{_VIEW}"


def mlflow_registry(server: str, project: Project) -> str:
    return f"{server}/#/models/{quote(project.settings.name)}{_VIEW}"


def artifact(run_link: str, name: str) -> str:
    """From a run's link, that of one of its files."""
    return run_link.replace("?", f"/artifacts/{name}?", 1)


def page_path(project: Project) -> str:
    """The monitoring page's file, or nothing before there is one."""
    page = project.report(MONITOR_PAGE)
    return str(page) if page.is_file() else ""


def without_login(address: str | None) -> str | None:
    return re.sub(r"(?<=://)\S*@", "", address).rstrip("/") if address else None
