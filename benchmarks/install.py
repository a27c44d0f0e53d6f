"""Finds the peers that are not Python packages, and installs those that are missing."""

import functools
import os
import shutil
from pathlib import Path

from benchmarks.processes import Command, output
from benchmarks.run import Unavailable, progress

HERE = Path(__file__).parent
INSTALLED = HERE / ".peers"


def _find(name: str) -> Path | None:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [*os.get_exec_path(), *debian, *INSTALLED.glob("*/bin")]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    return Path(found) if found else None


@functools.cache
def executable(name: str, package: str) -> Path:
    """The program `name`, from the `package` of that name in Debian or conda-forge."""
    recipes: list[list[Command]] = []
    if os.geteuid() == 0 and shutil.which("apt-get"):
        recipes.append([["apt-get", "update"], ["apt-get", "install", "-y", package]])
    if shutil.which("micromamba"):
        prefix = INSTALLED / package
        recipes.append([["micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", package]])
    while not (found := _find(name)):
        if not recipes:
            raise Unavailable(f"install {package} and put `{name}` on PATH.")
        progress(f"  installing {package}")
        try:
            for command in recipes.pop(0):
                output(command, env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"})
        except ChildProcessError as error:
            progress(f"  {error}")
    return found


@functools.cache
def triplit() -> Path:
    """A folder that holds the Triplit scripts and the packages they import."""
    if not (shutil.which("node") and shutil.which("npm")):
        raise Unavailable("install Node.js 20 or later, with npm.")
    folder = INSTALLED / "triplit"
    shutil.copytree(HERE / "triplit", folder, dirs_exist_ok=True)
    # better-sqlite3 is built for one version of Node.js.
    wanted = output(["node", "--version"]) + (folder / "package.json").read_text()
    stamp = folder / "installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        progress("  installing Triplit, once; compiling better-sqlite3 may take a few minutes")
        # Only better-sqlite3 may run its install script: Sentry's would download a program.
        flags = ["--ignore-scripts", "--legacy-peer-deps", "--no-package-lock", "--no-audit"]
        try:
            output(["npm", "install", *flags], cwd=folder)
            output(["npm", "rebuild", "better-sqlite3"], cwd=folder)
        except ChildProcessError as error:
            progress(f"  {error}")
            raise Unavailable("npm could not install benchmarks/triplit/package.json.") from error
        stamp.write_text(wanted)
    return folder
