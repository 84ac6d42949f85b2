"""Windows' paths, and its refusal to replace a file that is open."""

import os
import time
from contextlib import closing, contextmanager

import pytest

from bridge.host import files
from bridge.workspace.paths import Workspace, locate
from tests.checkpoints.support import Thread as Checkpointed
from tests.permissions.project import Project as Judged
from tests.support.editor import ASK, choose
from tests.support.file_tools import Project, Rejected
from tests.support.home import write
from tests.support.model import call
from tests.support.wine import link_folder

pytestmark = pytest.mark.windows

SHARE = r"\\server.invalid\share"


@pytest.fixture
def links(monkeypatch):
    """Links that exist only in this table. Any look at a server, or through a link, fails the test instead."""
    table = {}

    def guard(module, name, follows_last=True):
        real = getattr(module, name)

        def guarded(path, *args, **options):
            text = os.path.normpath(path) if isinstance(path, str | os.PathLike) else ""
            through = any(text.startswith(link + os.sep) or (follows_last and text == link) for link in table)
            if through or (text.startswith("\\\\") and "server.invalid" in text):
                pytest.fail(f"{name} would have reached the server by {path}")
            return table[text] if name == "readlink" and text in table else real(path, *args, **options)

        monkeypatch.setattr(module, name, guarded)

    for name in ("stat", "open", "scandir", "listdir"):
        guard(os, name)
    for name in ("lstat", "readlink"):
        guard(os, name, follows_last=False)
    for name in ("realpath", "isdir"):
        guard(os.path, name)
    return table


@pytest.mark.parametrize("tool", ["read", "write", "edit"])
@pytest.mark.parametrize(
    "path", [rf"{SHARE}\a", "//server.invalid/share/a", r"\\?\UNC\server.invalid\share\a", r"docs\a", r"near\a"]
)
def test_no_server_is_reached_before_the_user_agrees(tmp_path, links, tool, path):
    project = Project(tmp_path / "project")
    links[str(project.root / "docs")] = r"\\?\UNC\server.invalid\share"
    links[str(project.root / "near")] = r".\docs"

    def refuse():
        raise Rejected

    project.while_asked.append(refuse)
    arguments = {"read": {}, "write": {"content": "x"}, "edit": {"oldText": "a", "newText": "b"}}[tool]
    with pytest.raises(Rejected):
        project.call(tool, path=path, **arguments)
    assert project.asked[0].real.endswith(r"\server.invalid\share\a")


@pytest.mark.parametrize("command", ["cat docs/a", "ls docs/*", "cd docs && ls", "cat //server.invalid/share/a"])
def test_judging_a_command_reaches_no_server(tmp_path, links, command):
    project = Judged(tmp_path)
    on_a_local_folder = command.replace("docs", "src").replace("//server.invalid/share", "src")
    assert project.run(on_a_local_folder).verdict == "allow"
    links[str(project.root / "docs")] = SHARE
    assert project.run(command).verdict == "ask"


def test_a_project_on_a_server_has_only_its_own_paths_followed(monkeypatch):
    def no_link(path):
        raise ValueError("not a symbolic link")

    monkeypatch.setattr(os, "readlink", no_link)
    monkeypatch.setattr(os.path, "realpath", str.upper)  # So capitals show that a path was followed.
    workspace = Workspace(rf"{SHARE}\p", rf"{SHARE}\p", r"C:\home")
    assert locate("a", workspace).real == rf"{SHARE}\p\a".upper()
    assert locate(r"..\a", workspace).real == rf"{SHARE}\a"


def test_going_up_from_a_project_that_was_opened_through_a_link_asks(start, model, home):
    link = home.root / "elsewhere" / "link"
    (link.parent / "project").mkdir(parents=True)
    link_folder(link, home.project)
    thread = start("--start-mode", "acceptEdits").open(cwd=str(link))
    thread.editor.handlers[ASK] = choose("reject_once")
    model.script(call("write", path=r"..\project\x.txt", content="x"), call("write", path=r"..\y", content="y"), "done")
    assert thread.prompt("go") == "end_turn"
    assert [file.parent for file in home.root.glob("**/x.txt") if link not in file.parents] == [home.project]
    assert (len(thread.asked), list(home.root.glob("**/y"))) == (1, [])


@contextmanager
def held_open_for_a_moment(file, monkeypatch):
    """Until the first refusal, as a virus scanner would."""
    with file.open("rb") as scanner:
        sleep = time.sleep
        monkeypatch.setattr(time, "sleep", lambda seconds: scanner.close() or sleep(0))
        yield
        assert scanner.closed


def test_our_own_files_are_saved_past_a_scanner(tmp_path, monkeypatch):
    with held_open_for_a_moment(file := write(tmp_path / "record.json", "old"), monkeypatch):
        files.write_atomically(file, b"new")
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (b"new", [file])


def test_an_edit_is_saved_past_a_scanner(tmp_path, monkeypatch):
    with held_open_for_a_moment(file := write(tmp_path / "a.txt", "old\r\n"), monkeypatch):
        Project(tmp_path).edit("a.txt", "old", "new")
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (b"new\r\n", [file])


def test_a_file_that_stays_open_is_left_whole(tmp_path):
    with (file := write(tmp_path / "a.txt", "old")).open("rb"):
        assert "a.txt" in Project(tmp_path).failure("edit", path="a.txt", oldText="old", newText="new")
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (b"old", [file])


def test_a_write_and_an_edit_are_undone(start, model, home):
    home.project = home.root / "my 项目"
    old = write(home.project / "src" / "old.txt", b"one\r\ntwo\xe9\r\n")
    model.script(
        call("write", path="new\\é.txt", content="x\n"),
        call("edit", path="SRC/old.txt", oldText="one", newText="1"),
        "done",
    )
    thread = start("--start-mode", "acceptEdits").open()
    assert (thread.prompt("go"), thread.asked, old.read_bytes()) == ("end_turn", [], b"1\r\ntwo\xe9\r\n")
    assert thread.prompt("/undo") == "end_turn"
    assert (old.read_bytes(), os.listdir(home.project)) == (b"one\r\ntwo\xe9\r\n", ["src"]), thread.text


def test_a_rename_that_changes_only_the_case_is_undone_and_redone(tmp_path):
    agent = Checkpointed(tmp_path)
    with closing(agent):
        agent.shell("mkdir src; echo one > readme; echo two > src/a")
        with agent.turn(), agent.during("command", "mv readme README; mv src SRC"):
            for name in ("readme", "src"):  # In two steps, because Wine takes the one for no change.
                (agent.project / name).rename(agent.project / "step").rename(agent.project / name.upper())
        for step, names in ((agent.undo, ["readme", "src"]), (agent.redo, ["README", "SRC"])):
            step()
            assert sorted(os.listdir(agent.project)) == names
            assert [(agent.project / name).read_text() for name in ("readme", "src/a")] == ["one\n", "two\n"]


def test_sessions_are_listed_whatever_the_case_of_the_drive(thread, home):
    thread.prompt("hello")
    for cwd in (str(home.project).lower(), str(home.project).upper()):
        assert [each["sessionId"] for each in thread.editor.call("session/list", cwd=cwd)["sessions"]] == [thread.id]


def test_a_project_whose_transcript_has_a_long_path(start, home):
    """Wine takes a long path without the prefix too. So there, this shows that rpi and we can work with the prefix."""
    home.project /= "p" * (190 - len(str(home.project)))
    home.project.mkdir()
    editor = start()
    thread = editor.open()
    thread.prompt("hello")
    thread.call("session/close")
    assert [each["title"] for each in editor.call("session/list", cwd=str(home.project))["sessions"]] == ["hello"]
    loaded, fork = editor.load(thread), editor.open("session/fork", sessionId=thread.id)
    assert (loaded.user_text, loaded.prompt("more"), fork.prompt("more")) == ("hello", "end_turn", "end_turn")
    for each in (loaded, fork):
        each.call("session/delete")
    assert [name for name in os.listdir(home.sessions) if name not in (".gate", ".hidden")] == []


def test_only_a_long_path_gets_the_prefix():
    name = "n" * 250
    assert files.long_path(rf"C:\{name}") == rf"C:\{name}"
    assert files.long_path(rf"C:/{name}", room=10) == rf"\\?\C:\{name}"
    assert files.long_path(files.long_path(rf"{SHARE}\{name}")) == rf"\\?\UNC\server.invalid\share\{name}"


def test_rpi_and_we_read_the_same_key_for_a_trusted_project(start, model, home, install_extension):
    install_extension("rpi-todo", home.project / ".rpi" / "extensions")
    for answer in (False, True):
        write(home.agent / "trust.json", home.trust(answer))
        thread = start().open()
        assert (thread.prompt("hi"), thread.asked, "todo" in model.tools) == ("end_turn", [], answer)


@pytest.mark.parametrize("mode", ["ask", "acceptEdits", "auto"])
def test_rpis_powershell_tool_asks_even_for_what_bash_would_run_unasked(start, model, mode):
    thread = start("--start-mode", mode, "--", "--tools=powershell").open()
    thread.editor.handlers[ASK] = choose("reject_once")
    model.script(call("powershell", command="pwd"), "done")
    assert (thread.prompt("go"), len(thread.asked), thread.tool_calls[0]["status"]) == ("end_turn", 1, "failed")
