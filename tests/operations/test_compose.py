"""The compose file: checked by docker-compose, and its services' commands run as plain processes."""

import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.projects import Project, customers
from support.servers import PostgreSQL, Prefect, Process, free_ports, require, wait_for

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
UNDER_WAY = {"state": {"type": {"any_": ["PENDING", "RUNNING"]}}}
SECRETS = {
    "POSTGRES_PASSWORD": PostgreSQL.password,
    "PREFECT_PASSWORD": "prefect-s3cret",
    "ALERT_URL": "unused",
}


def compose(**variables):
    program = require("docker-compose", shutil.which("docker-compose"))
    command = [program, "--file", ROOT / "docker" / "compose.yaml", "config", "--format", "json"]
    return subprocess.run(
        command, env={"PATH": os.environ["PATH"]} | variables, capture_output=True, text=True
    )


def test_services_have_health_checks_volumes_and_ports_on_loopback_only():
    services = json.loads(compose(**SECRETS).stdout)["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {
        "127.0.0.1"
    }
    for name in ("postgres", "prefect", "mlflow", "worker"):
        assert services[name]["healthcheck"]["test"]
        assert "volume" in [volume["type"] for volume in services[name]["volumes"]]
    assert not [name for name, service in services.items() if "s3cret" in str(service.get("command"))]


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(missing):
    refused = compose(**{name: value for name, value in SECRETS.items() if name != missing})
    assert refused.returncode != 0 and missing in refused.stderr


def test_packages_reach_the_image_and_variables_the_worker(tmp_path):
    (tmp_path / "secrets.env").write_text("AWS_REGION=eu-west-1")
    given = {"EXTRA_PACKAGES": "xgboost s3fs", "DATA_URL": "s3://rows", "PROJECT_FOLDER": str(tmp_path)}
    worker = json.loads(compose(**SECRETS | given).stdout)["services"]["worker"]
    assert worker["build"]["args"] == {"EXTRA_PACKAGES": "xgboost s3fs"}
    assert [worker["environment"][name] for name in ("DATA_URL", "AWS_REGION")] == ["s3://rows", "eu-west-1"]


def test_secrets_reach_the_worker_as_they_are_written(tmp_path):
    secrets = {"DATA_URL": "postgresql://me@warehouse/rows", "PGPASSWORD": "theirs", "TOKEN": "ab$cd12 #3"}
    (tmp_path / "secrets.env").write_text("".join(f"{name}={value}\n" for name, value in secrets.items()))
    worker = json.loads(compose(**SECRETS, PROJECT_FOLDER=str(tmp_path)).stdout)["services"]["worker"]
    # The command prints a compose file, in which a dollar is doubled.
    assert {name: worker["environment"][name].replace("$$", "$") for name in secrets} == secrets


def test_the_image_copies_what_the_wheel_needs_and_does_not_run_as_root():
    dockerfile = (ROOT / "docker" / "Dockerfile").read_text()
    copied = {
        name for line in re.findall(r"^COPY (?!--)(.*) \S+$", dockerfile, re.M) for name in line.split()
    }
    packages = re.search(r"^packages = (.*)", (ROOT / "pyproject.toml").read_text(), re.M)[1]
    folders = {name.split("/")[0] for name in json.loads(packages)}
    assert copied == {"pyproject.toml", "constraints.txt", "README.md", *folders}
    assert "--constraint constraints.txt" in dockerfile
    assert copied == set(
        re.findall(r"^!(.*)", (ROOT / "docker" / "Dockerfile.dockerignore").read_text(), re.M)
    )
    assert re.findall(r"^USER (.*)", dockerfile, re.M) == ["1000"]


class Services:
    """Each service as it is written, but with this machine's addresses and folders for the containers'."""

    def __init__(self, stack, folder, postgresql, alert_url):
        self._stack, self._folder = stack, folder
        whole = json.loads(compose(**SECRETS | {"ALERT_URL": "ALERTS"}).stdout)
        self._services, self._configs = whole["services"], whole["configs"]
        self._alert_url = alert_url
        self.ports = dict(zip(("4200", "5000", "8080"), free_ports(3), strict=True)) | {
            "5432": postgresql.port
        }

    def _here(self, text, service):
        text = re.sub(r"0\.0\.0\.0|\b(postgres|prefect|mlflow)(?=:\d)", "127.0.0.1", text)
        text = re.sub(r"\b(4200|5000|8080|5432)\b", lambda port: str(self.ports[port[0]]), text)
        text = re.sub(r"^/data", str(self._folder / service), text)
        return re.sub(r"^/project", str(self._folder / "project"), text).replace("ALERTS", self._alert_url)

    def start(self, name, **extra):
        service, home = self._services[name], self._folder / name
        home.mkdir(exist_ok=True)
        for config in service.get("configs", []):
            Path(self._here(config["target"], name)).write_text(self._configs[config["source"]]["content"])
        settings = {key: self._here(value, name) for key, value in service["environment"].items()}
        command = [self._here(part, name) for part in service["command"]]
        return self._stack.enter_context(
            Process(command, home, {"PREFECT_HOME": str(home)} | settings | extra)
        )

    def healthy(self, name):
        check = [self._here(part, name) for part in self._services[name]["healthcheck"]["test"][1:]]
        with Process(check, self._folder) as process:
            return process.popen.wait() == 0


def test_the_services_run_the_example_from_training_to_a_retrain(tmp_path, receiver):
    from mlflow import MlflowClient

    project = Project(shutil.copytree(ROOT / "deployments" / "example", tmp_path / "project"), None)
    names = {"id": "customer", "y": "churned"}
    project.write("history.csv", customers(2000).rename(columns=names))
    (tmp_path / "deploy").mkdir()
    shutil.copy(ROOT / "deployments" / "prefect.yaml", tmp_path / "deploy")

    with PostgreSQL() as postgresql, ExitStack() as stack:
        for statement in (ROOT / "docker" / "databases.sql").read_text().splitlines():
            postgresql.execute(statement)
        services = Services(stack, tmp_path, postgresql, receiver.url)
        running = [services.start("prefect"), services.start("mlflow")]
        wait_for(lambda: services.healthy("prefect") and services.healthy("mlflow"), *running)
        running.append(services.start("worker", PREFECT_WORKER_QUERY_SECONDS="2", PGPASSWORD="theirs"))
        wait_for(lambda: services.healthy("worker"), *running)
        services.start("deploy").finish()

        api = f"http://127.0.0.1:{services.ports['4200']}/api"
        prefect = Prefect(api, ("admin", SECRETS["PREFECT_PASSWORD"]))
        for job in ("evaluate", "monitor"):  # the test decides when they run
            deployment = prefect.deployment(job, "churn")
            [schedule] = deployment["schedules"]
            assert deployment["concurrency_options"]["collision_strategy"] == "CANCEL_NEW"
            prefect.call("DELETE", f"deployments/{deployment['id']}/schedules/{schedule['id']}")
        wait_for(lambda: not prefect.find("flow_runs", flow_runs=UNDER_WAY), *running)

        def run(job):
            state = prefect.outcome(prefect.start(job, "churn"), *running)
            assert state["type"] == "COMPLETED", running[-1].output

        run("evaluate")
        project.write("incoming/1.csv", customers(5000, change=2000)[2000:].rename(columns=names))
        run("monitor")
        [retrain] = prefect.deployed_runs("retrain", "churn")
        assert prefect.outcome(retrain["id"], *running)["type"] == "COMPLETED", running[-1].output

        mlflow = f"http://127.0.0.1:{services.ports['5000']}"
        assert MlflowClient(mlflow, mlflow).get_model_version_by_alias("churn", "champion").version == "2"
        assert {"alarm", "promoted"} <= set(receiver.titles)
        stored = [
            prefect.find(what) for what in ("deployments", "flow_runs", "task_runs", "logs", "artifacts")
        ]
        assert "s3cret" not in json.dumps(stored) + "".join(process.output for process in running)

        wrong = {"PREFECT_API_URL": api, "PREFECT_API_AUTH_STRING": "admin:wrong-s3cret"}
        command = ["truegauge", "evaluate", project.folder / "history.csv", "--target", "churned"]
        with Process(command, tmp_path, wrong) as refused:
            assert refused.popen.wait() == 1
            assert "PREFECT_API_AUTH_STRING" in refused.output and "s3cret" not in refused.output
