"""Throwaway servers on loopback, each with a secret made for it."""

import base64
import hmac
import json
import os
import re
import secrets
import shutil
import signal
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import install
from benchmarks.processes import LOOPBACK, ROOT, free_port, listen, output, program
from benchmarks.run import Run


@dataclass
class Server:
    port: int = field(default_factory=free_port)
    secret: str = field(default_factory=lambda: secrets.token_hex(16))
    pid: int = 0

    def url(self, scheme: str) -> str:
        return f"{scheme}://{LOOPBACK}:{self.port}"


def _version(executable: str | Path) -> str:
    found = re.search(r"\d+(\.\d+)+", output([executable, "--version"]))
    return found[0] if found else "?"


def crux(run: Run, path: Path | None = None) -> Server:
    server = Server()
    path = path or run.folder() / "store.db"
    command = [sys.executable, "-m", "crux", "serve", str(path), "--port", str(server.port)]
    environment = {**os.environ, "CRUX_ADMIN_KEY": server.secret}
    server.pid = listen(run, command, server.port, env=environment)
    return server


def broadcast(run: Run) -> Server:
    server = Server()
    server.pid = listen(run, program("broadcast", str(server.port)), server.port, cwd=ROOT)
    return server


def redis(run: Run) -> Server:
    executable = install.executable("redis-server", "redis-server")
    run.versions["Redis"] = _version(executable)
    server, folder = Server(), run.folder()
    settings = folder / "redis.conf"
    settings.write_text(
        f'bind {LOOPBACK}\nport {server.port}\nrequirepass {server.secret}\ndir "{folder}"\n'
        'appendonly yes\nappendfsync always\nsave ""\n'
    )
    server.pid = listen(run, [executable, settings], server.port)
    return server


def postgresql(run: Run) -> Server:
    """Default settings, so commits are synchronous, but with room for every subscriber."""
    programs = install.executable("initdb", "postgresql").resolve().parent
    run.versions["PostgreSQL"] = _version(programs / "postgres")
    server, folder = Server(), run.folder()
    (folder / "password").write_text(server.secret)
    options: dict[str, Any] = {"cwd": folder}
    if os.geteuid() == 0:
        options["user"] = "nobody"
        for path in (folder, folder / "password"):
            shutil.chown(path, "nobody")
    login = ["--username=bench", "--auth=password", "--pwfile=password"]
    output([programs / "initdb", "-D", "data", "-E", "UTF8", "--no-locale", *login], **options)
    address = ["-h", LOOPBACK, "-p", str(server.port)]

    def ready() -> bool:
        try:
            return bool(output([programs / "pg_isready", *address, "-U", "bench"]))
        except ChildProcessError:
            return False

    room = ["-N", str(2 * run.subscribers + 20)]
    command = [str(programs / "postgres"), "-D", "data", "-k", "", *address, *room]
    server.pid = listen(run, command, server.port, ready, signal.SIGINT, **options)
    return server


def triplit(run: Run) -> Server:
    """The returned secret is a service token."""
    folder = install.triplit()
    pinned = json.loads((folder / "package.json").read_text())["dependencies"]
    run.versions["Node.js"] = _version("node")
    run.versions |= {name: pinned[name] for name in ("@triplit/server", "@triplit/client")}
    server = Server()
    command = ["node", str(folder / "server.js"), str(run.folder() / "store.db"), str(server.port)]
    environment = {**os.environ, "JWT_SECRET": server.secret, "NODE_ENV": "production"}
    pid = listen(run, command, server.port, env=environment)
    return Server(server.port, _service_token(server.secret), pid)


def _service_token(secret: str) -> str:
    def encode(part: bytes) -> bytes:
        return base64.urlsafe_b64encode(part).rstrip(b"=")

    claims = b'{"x-triplit-token-type":"secret","x-triplit-project-id":"bench"}'
    signed = encode(b'{"alg":"HS256","typ":"JWT"}') + b"." + encode(claims)
    return (signed + b"." + encode(hmac.digest(secret.encode(), signed, "sha256"))).decode()
