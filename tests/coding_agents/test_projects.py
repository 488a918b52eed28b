"""A message's project, in imports and over MCP."""

import subprocess
from pathlib import Path

import pytest

from memr3 import MemR3
from memr3.core.errors import InputError
from memr3.core.projects import branch_of, project_of
from memr3.importers import ImportLog, ImportOptions, read_messages
from memr3.integrations.coding.project_operations import ProjectOperations


def test_worktrees_subfolders_and_links_have_their_repositorys_project(desk):
    def git(*words):
        named = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
        subprocess.run(["git", *named, *words], cwd=desk.shop, check=True, capture_output=True)

    git("init")
    git("commit", "--allow-empty", "-m", "Start")
    git("worktree", "add", "-b", "fix/cart", "../tree")
    (inner := desk.home / "tree/src").mkdir()
    (link := desk.home / "link").symlink_to(desk.shop)
    folders = desk.shop, desk.shop / "since/deleted", inner, link
    assert {project_of(str(folder)) for folder in folders} == {str(desk.shop)}
    assert (branch_of(str(desk.shop)), branch_of(str(inner))) == ("main", "fix/cart")
    for plain in str(desk.home / "notes"), r"C:\Users\ana\shop":
        assert project_of(plain) == plain


def test_a_forked_codex_session_adds_only_its_own_turns(desk):
    with desk.open() as memory:
        memory.import_file(Path(__file__).parents[1] / "fixtures/codex-fork")
    assert len(desk.said()) == len(set(desk.said())) == 4


def test_importing_again_completes_what_an_earlier_release_stored(desk):
    session, key = desk.session(), "ghp_" + "a1B2" * 9
    session.write("user", f"Build it with {key}")
    session.tool("Bash", command="make")
    session.write("assistant", "Built.")
    read = read_messages(session.log, ImportOptions(), ImportLog())
    old = [one._asdict() for one in read if one.speaker != "tool"]
    old[0]["text"] = f"Build it with {key}"
    with desk.open() as memory:
        memory.add({k: one[k] for k in ("id", "text", "speaker", "time", "session")} for one in old)
        report = memory.import_file(session.log)
        assert (report.added, report.placed, report.secrets, report.conflicts) == (1, 2, 1, [])
    assert len(desk.stored(where={"project": str(desk.shop)})) == 3
    assert key not in str(desk.said())


def test_mcp_reaches_its_project_and_the_pins(desk):
    with desk.open() as memory:
        shop, blog = (
            ProjectOperations(memory, None, lambda: MemR3(memory), str(folder / "src"))
            for folder in (desk.shop, desk.blog)
        )
        ours = shop.remember("Always use pnpm as the package manager.").id
        theirs = blog.remember(
            "Always use npm as the package manager.", metadata={"project": "x"}
        ).id
        pin = blog.remember("My name for commits is Ana Silva.").id
        memory.pin(pin)
        assert blog.get(theirs).metadata == {"project": str(desk.blog), "branch": "draft"}
        assert [hit.id for hit in shop.recall("package manager").messages] == [ours]
        assert [hit.id for hit in shop.recall("name for commits").messages] == [pin]
        assert {one.snippet_id for one in shop.ask("Which package manager?").evidence} == {ours}
        assert {one.id for one in shop.standing().messages} == {ours, pin}
        assert [one.id for one in shop.page().messages] == [ours]
        assert shop.forget(ids=[theirs, pin]).forgotten == 0
        for refused in (
            lambda: shop.get(theirs),
            lambda: shop.correct(theirs, "No."),
            lambda: shop.correct(pin, "No."),
            lambda: shop.recall("npm", where={"project": str(desk.blog)}),
        ):
            with pytest.raises(InputError):
                refused()
