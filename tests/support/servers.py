"""Real servers on loopback, and waiting for them."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import psutil
import pytest

PROGRAMS = Path(sys.executable).parent
PATIENCE = 900  # seconds; only a test that fails waits this long
_CERTIFICATES = httpx.create_ssl_context()  # or each client would load them again


def require(program, found):
    if found:
        return found
    missing = pytest.fail if os.environ.get("TRUEGAUGE_REQUIRE_PROGRAMS") else pytest.skip
    return missing(f"{program} is not installed")


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


def free_pair_of_ports():
    """The first of two neighbours, from below the range that outgoing connections take theirs from."""
    for port in range(20_000, 30_000, 2):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            socket.create_server(("127.0.0.1", port + 1)).close()
            return port
    return pytest.fail("No two neighbouring ports are free.")


def wait_for(condition, *processes):
    """The condition's first true value. Gives up at once if one of the processes ends."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        for process in processes:
            assert process.running, process.output
        assert time.monotonic() < deadline, "\n".join(process.output for process in processes)
        time.sleep(0.5)
    return value


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def command_line(process):
    """Empty once it has ended."""
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []


class Process:
    """A program in the background, which leaves no descendant behind."""

    def __init__(self, command, cwd, env=None, user=None):
        self._command, self._cwd, self._user = [str(part) for part in command], cwd, user
        self._env = os.environ | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"} | (env or {})
        self._logs = tempfile.TemporaryDirectory()
        self._out, self._err = Path(self._logs.name, "out"), Path(self._logs.name, "err")
        self.start()

    def start(self):
        with self._out.open("a") as out, self._err.open("a") as err:
            self.popen = subprocess.Popen(
                self._command,
                cwd=self._cwd,
                env=self._env,
                user=self._user,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )

    @property
    def running(self):
        return self.popen.poll() is None

    @property
    def out(self):
        return self._out.read_text()

    @property
    def output(self):
        return self.out + self._err.read_text()

    @property
    def descendants(self):
        return psutil.Process(self.popen.pid).children(recursive=True) if self.running else []

    def finish(self):
        assert self.popen.wait(PATIENCE) == 0, self.output

    def kill(self):
        """As a power cut would."""
        family = self.descendants
        self.popen.kill()
        self.popen.wait()
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        wait_for(lambda: not alive(family))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._logs.cleanup()


class PostgreSQL:
    """A server with the user and database `truegauge`, and a password that URLs have to escape."""

    password = "pg-s3cret@word"

    def __init__(self):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self.programs = require("PostgreSQL", found)[-1].parent
        [self.port] = free_ports(1)
        self.user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="truegauge-postgresql-"))
        (self._folder / "password").write_text(self.password)
        if self.user:
            shutil.chown(self._folder, self.user)
        create = ["-D", "data", "-U", "truegauge", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"]
        with Process([self.programs / "initdb", *create, "-E", "UTF8"], self._folder, user=self.user) as init:
            init.finish()
        serve = ["-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", "", "-F"]
        self._server = Process([self.programs / "postgres", *serve], self._folder, user=self.user)
        self._wait()
        self.execute("CREATE DATABASE truegauge", "postgres")
        return self

    def _wait(self):
        ready = [self.programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        wait_for(lambda: subprocess.run(ready).returncode == 0, self._server)

    def url(self, database="truegauge", driver="postgresql"):
        return f"{driver}://truegauge:{self.password.replace('@', '%40')}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement, database="truegauge"):
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True) as connection:
            done = connection.execute(statement)
            return done.fetchall() if done.description else None

    def stop(self):
        self._server.popen.send_signal(signal.SIGINT)
        self._server.popen.wait(PATIENCE)

    def start(self):
        self._server.start()
        self._wait()

    def __exit__(self, *_):
        self.stop()
        self._server.__exit__()
        shutil.rmtree(self._folder)


@contextmanager
def mariadb(*options):
    """Gives the URL of an empty database."""
    program = require("MariaDB", shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin"))
    [port] = free_ports(1)
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        Path(folder, "start.sql").write_text(
            "CREATE DATABASE shop;\nCREATE USER gauge@'127.0.0.1' IDENTIFIED BY 's3cret';\n"
            "GRANT ALL ON shop.* TO gauge@'127.0.0.1';\n"
        )
        own = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M"]
        with Process(["mariadb-install-db", *own, "--skip-name-resolve"], folder, user=user) as install:
            install.finish()
        serve = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"]
        start = ["--skip-name-resolve", f"--init-file={folder}/start.sql"]
        with Process([program, *own, *serve, *start, *options], folder, user=user) as server:
            wait_for(lambda: "ready for connections" in server.output, server)
            yield f"mysql+pymysql://gauge:s3cret@127.0.0.1:{port}/shop"


@contextmanager
def pgbouncer(postgresql, mode):
    """Gives the URL of the database behind it."""
    program = require("PgBouncer", shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin"))
    [port] = free_ports(1)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        Path(folder, "users").write_text(f'"truegauge" "{postgresql.password}"\n')
        Path(folder, "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgresql.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = users\npool_mode = {mode}\n"
        )
        with Process([program, "pgbouncer.ini"], folder, user=postgresql.user) as process:
            wait_for(lambda: listens(port), process)
            yield postgresql.url().replace(f":{postgresql.port}/", f":{port}/")


@contextmanager
def object_store():
    """An S3 API. Gives the environment that leads to it, and nowhere else."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        address = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        yield {
            "AWS_ENDPOINT_URL": address,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "s3-s3cret-key",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
    finally:
        server.stop()


@contextmanager
def mlflow_with_login(folder, password, artifacts, environment):
    """Serves the mlflow.db in `folder`, and gives its URL. The user is `admin`."""
    [port] = free_ports(1)
    (folder / "auth.ini").write_text(
        "[mlflow]\ndefault_permission = READ\ndatabase_uri = sqlite:///auth.db\n"
        f"admin_username = admin\nadmin_password = {password}\n"
        "authorization_function = mlflow.server.auth:authenticate_request_basic_auth\n"
        "auth_cache_ttl_seconds = 3600\n"  # or it would hash the password for every request
    )
    options = ["--host", "127.0.0.1", "--port", port, "--workers", 1, "--app-name", "basic-auth"]
    stores = ["--backend-store-uri", "sqlite:///mlflow.db", "--artifacts-destination", artifacts]
    settings = {
        "MLFLOW_AUTH_CONFIG_PATH": str(folder / "auth.ini"),
        "MLFLOW_FLASK_SERVER_SECRET_KEY": "for-the-tests-only",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with Process(["mlflow", "server", *options, *stores], folder, environment | settings) as process:
        wait_for(lambda: listens(port), process)
        httpx.get(f"http://127.0.0.1:{port}/health", timeout=PATIENCE, trust_env=False)
        yield f"http://127.0.0.1:{port}"


class Prefect:
    """A Prefect server's API, as plain JSON."""

    def __init__(self, url, auth=None):
        self._url, self._auth = url, auth

    def call(self, method, path, **body):
        options = {"auth": self._auth, "timeout": PATIENCE, "trust_env": False, "verify": _CERTIFICATES}
        with httpx.Client(base_url=self._url, **options) as client:
            # It answers 503 while its SQLite file is busy, and its own client tries again too.
            while (response := client.request(method, path, json=body or None)).status_code == 503:
                time.sleep(0.2)
        return response.raise_for_status().json() if response.content else None

    def find(self, what, **filters):
        found = []
        while page := self.call("POST", f"{what}/filter", offset=len(found), **filters):
            found += page
        return found

    def runs(self, name, job=None):
        """The runs that commands made of the project of this name."""
        flows = {"name": {"any_": [f"truegauge-{job}"]}} if job else None
        return self.find("flow_runs", flow_runs={"name": {"like_": f"{name}-"}}, flows=flows)

    def deployment(self, job, name):
        return self.call("GET", f"deployments/name/truegauge-{job}/{name}")

    def deployed_runs(self, job, name, *states):
        filters = {"deployment_id": {"any_": [self.deployment(job, name)["id"]]}}
        return self.find("flow_runs", flow_runs=filters | {"state": {"type": {"any_": states or None}}})

    def start(self, job, name):
        path = f"deployments/{self.deployment(job, name)['id']}/create_flow_run"
        return self.call("POST", path, state={"type": "SCHEDULED"})["id"]

    def state(self, run):
        return self.call("GET", f"flow_runs/{run}")["state"]

    def outcome(self, run, *processes):
        """The state that a run ends in."""
        ends = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
        return wait_for(lambda: (state := self.state(run))["type"] in ends and state, *processes)

    def of_run(self, what, run):
        if what == "logs":
            return self.find(what, logs={"flow_run_id": {"any_": [run]}})
        return self.find(what, flow_runs={"id": {"any_": [run]}})


class TokenProxy:
    """Stands before a server, as a company's gateway would, and lets only a bearer token through."""

    def __init__(self, upstream, token):
        class Handler(BaseHTTPRequestHandler):
            def forward(self):
                body = self.rfile.read(int(self.headers["Content-Length"] or 0))
                answer = httpx.Response(401)
                if self.headers["Authorization"] == f"Bearer {token}":
                    kind = {"Content-Type": self.headers["Content-Type"] or "application/octet-stream"}
                    options = {"timeout": PATIENCE, "trust_env": False, "verify": _CERTIFICATES}
                    with httpx.Client(base_url=upstream, **options) as client:
                        answer = client.request(self.command, self.path, content=body, headers=kind)
                self.send_response(answer.status_code)
                self.end_headers()
                self.wfile.write(answer.content)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
