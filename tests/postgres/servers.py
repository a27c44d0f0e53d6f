"""Throwaway PostgreSQL and S3 servers on loopback, and the fixtures that start them."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[2] / ".tools" / "servers" / "bin"
INSTALL = "micromamba create -y -p .tools/servers -c conda-forge postgresql pgvector seaweedfs"
LOOPBACK = "127.0.0.1"

_numbers = count()


def missing(what):
    """Skip, unless the run has promised that the servers are there."""
    stop = pytest.fail if os.environ.get("CRUX_TEST_ALL") == "1" else pytest.skip
    stop(f"{what} is not installed; run: {INSTALL}")


def program(name):
    found = shutil.which(name, path=f"{TOOLS}{os.pathsep}{os.environ.get('PATH', '')}")
    return Path(found or missing(name)).resolve()


def free_ports(how_many):
    with ExitStack() as stack:
        bound = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(how_many)]
        return [each.getsockname()[1] for each in bound]


def wait_until(ready, process, log):
    deadline = time.monotonic() + 120
    while not ready():
        assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
        time.sleep(0.05)


class Postgres:
    """The role `crux` owns the database `crux`, and is no superuser."""

    def __init__(self, *settings):
        import psycopg

        self._psycopg, self._settings = psycopg, settings
        self.programs = program("initdb").parent
        self.folder = Path(tempfile.mkdtemp(prefix="crux-postgres-"))
        [self.port], self.password = free_ports(1), secrets.token_hex(8)
        self._process = None
        try:
            self._create()
        except BaseException:
            self.close()
            raise

    def url(self, schema=None, *, port=None, database="crux", user="crux"):
        """A new schema's, unless one is named."""
        login = f"{user}:{self.password}@{LOOPBACK}:{port or self.port}"
        return f"postgresql://{login}/{database}?schema={schema or f'test_{next(_numbers)}'}"

    def connect(self, user="crux", database="crux"):
        url = self.url(user=user, database=database).partition("?")[0]
        return self._psycopg.connect(url, autocommit=True)

    def sql(self, statement, values=None, **login):
        with self.connect(**login) as connection:
            cursor = connection.execute(statement, values)
            return cursor.fetchall() if cursor.description else None

    def reload(self, setting, value):
        for statement in f"ALTER SYSTEM SET {setting} = {value}", "SELECT pg_reload_conf()":
            self.sql(statement, user="admin")
        log = self.folder / "log"
        wait_until(lambda: self.sql(f"SHOW {setting}") == [(value,)], self._process, log)

    def start(self):
        options = [f"--{setting}" for setting in self._settings]
        address = ["-h", LOOPBACK, "-p", str(self.port), "-k", ""]
        self._process = self._spawn("postgres", "-D", "data", *address, *options)
        wait_until(self._answers, self._process, self.folder / "log")

    def crash(self):
        """Stop it without a checkpoint, so that it recovers from its log at the next start."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()

    def close(self):
        self.crash()
        shutil.rmtree(self.folder)

    def _create(self):
        (self.folder / "password").write_text(self.password)
        self._as = {}
        if os.name == "posix" and os.geteuid() == 0:  # PostgreSQL refuses to run as root
            self._as = {"user": "nobody", "extra_groups": []}
            for path in self.folder, self.folder / "password":
                shutil.chown(path, "nobody")
            self._reach_programs()
        login = "--username=admin", "--auth=password", "--pwfile=password"
        initdb = self._spawn("initdb", "-D", "data", "-E", "UTF8", "--no-locale", "-N", *login)
        assert initdb.wait() == 0, (self.folder / "log").read_text()
        self.start()
        with self.connect("admin", "postgres") as admin:
            admin.execute(f"CREATE ROLE crux LOGIN PASSWORD '{self.password}'")
            admin.execute("CREATE DATABASE crux OWNER crux")

    def _reach_programs(self):
        """A checkout under root's home is closed to other users, so they get a copy."""
        if not all(each.stat().st_mode & 0o001 for each in self.programs.parents):
            shutil.copytree(self.programs.parent, self.folder / "programs", symlinks=True)
            self.programs = self.folder / "programs" / "bin"

    def _spawn(self, name, *arguments):
        env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        with open(self.folder / "log", "a") as log:
            command = [self.programs / name, *arguments]
            return subprocess.Popen(
                command, cwd=self.folder, stdout=log, stderr=log, env=env, **self._as
            )

    def _answers(self):
        with suppress(self._psycopg.OperationalError), self.connect("admin", "postgres"):
            return True
        return False


class S3:
    """SeaweedFS with one bucket, `blobs`. `env` has the variables by which a client finds it."""

    def __init__(self, folder):
        parts = [f"{p}.port{g}" for p in ("s3", "master", "volume", "filer") for g in ("", ".grpc")]
        ports, secret = dict(zip(parts, free_ports(len(parts)), strict=True)), secrets.token_hex(16)
        self.env = {
            "AWS_ENDPOINT": f"http://{LOOPBACK}:{ports['s3.port']}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "crux",
            "AWS_SECRET_ACCESS_KEY": secret,
        }
        login = {"accessKey": "crux", "secretKey": secret}
        user = {"name": "crux", "credentials": [login], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        options = {**ports, "ip": LOOPBACK, "ip.bind": LOOPBACK, "dir": ".", "s3.config": "s3.json"}
        options |= {"master.telemetry": "false", "master.peers": "none", "s3.port.iceberg": 0}
        options |= {"filer.localSocket": "filer.sock", "s3.localSocket": "s3.sock"}
        options |= {
            "master.volumeSizeLimitMB": 64,
            "volume.max": 32,
            "volume.minFreeSpace": "10MiB",
        }
        command = [program("weed"), "server", "-s3", *(f"-{k}={v}" for k, v in options.items())]
        with open(folder / "log", "w") as log:
            self._process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        try:
            wait_until(lambda: self._make_bucket(ports), self._process, folder / "log")
        except BaseException:
            self.close()
            raise

    def close(self):
        self._process.kill()
        self._process.wait()

    def _make_bucket(self, ports):
        """A bucket is a folder of the filer's, and the gateway comes up last."""
        import httpx

        with suppress(httpx.HTTPError), httpx.Client(trust_env=False) as client:
            client.get(self.env["AWS_ENDPOINT"])
            url = f"http://{LOOPBACK}:{ports['filer.port']}/buckets/blobs/ready"
            return client.put(url, content=b"ready" * 1000).is_success
        return False


def start_postgres(*settings):
    try:
        return closing(Postgres(*settings))
    except ModuleNotFoundError:
        return missing("psycopg, which Crux's `postgres` extra has,")


@pytest.fixture(scope="session")
def postgres():
    """One for all tests. It skips the disk's syncs, which only a loss of power would show."""
    with start_postgres("fsync=off", "max_connections=200") as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """An empty store's."""
    return postgres.url()


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with closing(S3(tmp_path_factory.mktemp("s3"))) as server:
        yield server


@pytest.fixture
def s3_url(s3_server, monkeypatch):
    """A prefix of its own, on a server that the environment now names, in place of any other."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {**s3_server.env, "NO_PROXY": LOOPBACK, "no_proxy": LOOPBACK}.items():
        monkeypatch.setenv(name, value)
    return f"s3://blobs/test-{next(_numbers)}"
