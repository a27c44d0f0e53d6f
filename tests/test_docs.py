"""Runs the manual's examples, and holds its tables to the code."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import typer

import crux
from crux import limits
from crux.transports import cli
from crux.transports.server.functions import BUILT_IN
from crux.transports.server.http import STATUS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {
    "assistant.py": "You told me: My dog is called Rex",
    "chat.py": "['planner: I have a plan.', 'planner: First, find sources.']",
    "counter.py": "{'count': 400}",
    "langgraph_memory.py": "Recalled: My cats sleep all day",
    "live_search.py": "lasagne",
    "openai_agent.py": "Lives in Oslo",
    "progress.py": "{'critic': 3, 'reader': 3, 'writer': 3}",
    "shared_memory.py": "The launch is on Friday (corrected by editor)",
    "pydantic_agent.py": "My dog is called Rex",
    "tool_loop.py": "['Lives in Oslo']",
}


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def blocks(path, language):
    return re.findall(rf"^```{language}\n(.*?)^```", path.read_text("utf-8"), re.S | re.M)


def having(language):
    return [pytest.param(path, id=path.name) for path in PAGES if blocks(path, language)]


def run(command, folder, **options):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wait_for(port, server):
    while server.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)
    pytest.fail("the server did not start")


@pytest.mark.parametrize("path", having("python"))
def test_the_python_of_a_page_runs(path, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(path, "python")), "utf-8")
    run([sys.executable, "page.py"], tmp_path)


@pytest.mark.parametrize("path", having("console"))
def test_the_commands_of_a_page_run_and_print_what_it_shows(path, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = "".join(blocks(path, "console")).replace("\\\n", "").replace("8765", str(port))
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with ExitStack() as stack:
        for step in re.split(r"^\$ ", script, flags=re.M)[1:]:
            command, _, shown = step.partition("\n")
            if command.startswith("export "):
                env.update([command.removeprefix("export ").split("=")])
            elif command.endswith(" &"):
                server = subprocess.Popen(f"exec {command[:-2]}", shell=True, cwd=tmp_path, env=env)
                stack.enter_context(server)
                stack.callback(server.terminate)
                wait_for(port, server)
            else:
                printed = run(command, tmp_path, shell=True, env=env)
                assert not shown or printed.strip() == shown.strip()


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs(path, tmp_path):
    assert EXAMPLES[path.name] in run([sys.executable, path], tmp_path).splitlines()[-1]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for name, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", path.read_text("utf-8")):
        target = path.parent / name if name else path
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [path.name for path in PAGES[1:] if f"(docs/{path.name})" not in readme] == []


def test_the_limits_are_those_in_the_code():
    units = {"": 1, " KiB": limits.KIB, " MiB": limits.MIB}
    rows = re.findall(r"^\| `(\w+)` \| ([\d,]+)( \wiB)? \|", page("limits.md"), re.M)
    stated = {name: int(number.replace(",", "")) * units[unit] for name, number, unit in rows}
    actual = {name: value for name, value in vars(limits).items() if name.isupper()}
    assert stated | {"KIB": 1024, "MIB": 1024**2} == actual


def test_every_error_is_listed_with_its_code_and_status():
    rows = re.findall(r"^\| `(\w+)` \|[^|]*\| `(\w+)` \| (\d+) ", page("errors.md"), re.M)
    kinds = [kind for kind in vars(crux).values() if crux.CruxError in getattr(kind, "__mro__", ())]
    actual = {(k.__name__, k.code, str(STATUS.get(k.code, 500))) for k in kinds}
    assert set(rows) | {("CruxError", "error", "500")} == actual


def test_every_function_is_listed_with_its_arguments():
    rows = page("http.md").splitlines()
    for name, request in BUILT_IN.items():
        [row] = [row for row in rows if row.startswith("|") and f"`{name}`" in row]
        assert [field for field in request.__struct_fields__ if f"`{field}`" not in row] == []


def test_every_command_and_option_is_listed():
    def walk(name, command):
        yield f"`{name}"
        yield from (f"`{p.opts[0]}`" for p in command.params if p.param_type_name == "option")
        for inner, each in getattr(command, "commands", {}).items():
            yield from walk(f"{name} {inner}", each)

    text = page("cli.md")
    assert [w for w in walk("crux", typer.main.get_command(cli.app)) if w not in text] == []
