import pytest
from pydantic_ai import Agent, RunContext, workspaces
from pydantic_ai.models.test import TestModel
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

from crux.blocks import Mount, Workspace
from crux.transports.frameworks.pydantic_ai import CruxWorkspace, CruxWorkspaceBackend

pytestmark = pytest.mark.anyio


class TestConformance(WorkspaceBackendSuite):
    @pytest.fixture
    def has_real_posix_shell(self):
        return False

    @pytest.fixture
    def made(self):
        return []

    @pytest.fixture
    def fresh_backend(self, store, made):
        def fresh():
            made.append(CruxWorkspaceBackend(Workspace(store, id=str(len(made)))))
            return made[-1]

        return fresh

    @pytest.fixture
    def backend(self, fresh_backend):
        return fresh_backend()

    @pytest.fixture
    def attach_backend(self, made):
        return lambda ref: CruxWorkspaceBackend(next(b.files for b in made if b.ref == ref), ref)

    @pytest.fixture
    def destroy_environment(self):
        return lambda backend: backend.files.aclear()


async def test_an_agents_files_are_the_blocks_and_stay_with_their_user(store):
    capability = CruxWorkspace(lambda ctx: Workspace(store.namespace(ctx.deps)))
    agent = Agent(TestModel(), capabilities=[capability])

    @agent.tool
    async def note(ctx: RunContext):
        await ctx.workspace.write_text("notes/a.md", f"{ctx.deps}: {ctx.workspace.authority}")

    first = await agent.run("Go", deps="kim")
    assert await Workspace(store.namespace("kim")).aread_text("notes/a.md") == "kim: none"
    ref = first.workspace.ref
    await agent.run("Again", deps="kim", workspace=ref)
    await agent.run("Go", deps="mei")
    with pytest.raises(workspaces.WorkspaceUnavailableError):
        await agent.run("Go", deps="mei", workspace=ref)


async def test_a_folder_outlasts_its_files_and_lists_past_a_page(local):
    files = Workspace(local)
    files.write_many({f"a/b/{n}": "x" for n in range(1001)})
    workspace = workspaces.Workspace(CruxWorkspaceBackend(files))
    assert len(await workspace.list_dir("a/b")) == 1001
    await workspace.remove("a/b")
    assert [(e.path, e.is_dir) for e in await workspace.list_dir(".")] == [("/workspace/a", True)]
    assert [entry.name for entry in await workspace.list_dir("/")] == ["outputs", "workspace"]


async def test_the_blocks_rules_hold_as_the_built_in_errors(writer_and_reader):
    writer, reader = writer_and_reader
    Workspace(writer).write("/outputs/a/report", "x")
    Workspace(writer).write("final", "x", final=True)
    files = Workspace(writer, mounts=["/workspace", Mount("/outputs", True)], max_bytes=10)
    workspace = workspaces.Workspace(CruxWorkspaceBackend(files))
    for path in "/outputs/new", "/elsewhere/a", "final":
        with pytest.raises(PermissionError):
            await workspace.write_text(path, "y")
    for change in workspace.remove("/outputs/a"), workspace.move("/outputs/a", "a"):
        with pytest.raises(workspaces.WorkspaceReadOnlyError):
            await change
    with pytest.raises(OSError, match="Errno 28"):
        await workspace.write_text("big", "y" * 11)
    with pytest.raises(FileNotFoundError):
        await workspace.read_text("/elsewhere/a")
    reading = workspaces.Workspace(CruxWorkspaceBackend(Workspace(reader)))
    assert await reading.read_text("/outputs/a/report") == "x"
    with pytest.raises(workspaces.WorkspaceReadOnlyError):
        await reading.make_dir("new")
