"""What Seatbelt must do in another way, since it cannot mount. On Linux these run on the model of it."""

import os
import shlex
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.sandbox import seatbelt_profile, self_test, xcode
from bridge.sandbox.backend import NoSandbox
from bridge.sandbox.view import View
from bridge.workspace import survey
from bridge.workspace.access import READ_ONLY
from bridge.workspace.paths import is_below, outermost
from tests.support.home import write
from tests.support.seatbelt.rules import Profile
from tests.support.shell import run, text

pytestmark = pytest.mark.anyio
only_seatbelt = pytest.mark.parametrize("on_seatbelt", [True], ids=["seatbelt"], indirect=True)
PYTHON = Path(sys.executable).resolve()


def python(script):
    return f"{PYTHON} -c {shlex.quote(script)}"


@pytest.fixture
def place(place):
    place.env["PATH"] += f":{PYTHON.parent}"
    return place


async def read(place, command):
    """As a command that only reads is run."""
    return text(await run(place.shell, command, access=READ_ONLY))


@only_seatbelt
async def test_a_program_finds_no_file_where_one_is_hidden_and_the_result_says_so(box):
    write(box.project / ".env", "KEY=SECRET")
    write(box.home / ".toolrc", "SECRET")
    loads = (
        "import os\nfor name in ('.env', '../.toolrc'): print(open(name).read() if os.path.isfile(name) else 'none')"
    )
    printed = await box.output(python(loads))
    assert (printed.startswith("none\nnone\n"), "The sandbox hides '.env'" in printed) == (True, True), printed


@only_seatbelt
async def test_a_folder_above_the_project_is_there_but_cannot_be_listed(box):
    script = (
        "import os\ntry: os.listdir('..')\nexcept PermissionError: print(os.path.isdir('..'), os.path.realpath('.'))"
    )
    assert await box.output(python(script)) == f"True {box.project}\n"


@pytest.mark.each_sandbox
async def test_git_tells_the_truth_about_secret_files(place):
    for name in (".npmrc", "same.key", "code"):
        write(place.project / name, "old SECRET\n" if "." in name else "old\n")
    place.commit_all()
    for name in (".npmrc", ".env", ".secrets/key"):
        write(place.project / name, "newer SECRET\n")
    write(place.project / "code", "new\n")
    async with place.opened():
        assert (await read(place, "git status -s")).startswith(" M .npmrc\n M code\n?? .env\n?? .secrets/\n")
        assert (await read(place, "test -f .env && echo there")) == "there\n"
        difference = await read(place, "git diff -- code same.key; git diff --stat")
    assert ("+new\n" in difference, "fatal" in difference, "same.key |" in difference) == (True, False, False)
    assert "'.npmrc'" in difference.rpartition("\n[")[2], difference


@pytest.mark.each_sandbox
async def test_git_has_its_settings_without_their_tokens(place):
    token = '[url "https://me:SECRET-SECRET@example.com/"]\ninsteadOf = x\n'
    write(place.home / ".gitconfig", f"[t]\na = top\nb = top\nc = top\n{token}[include]\npath = .more\npath = .most\n")
    write(place.home / ".more", f"[t]\nb = included\n{token}")
    write(place.home / ".most", "[t]\nd = plain\n")
    place.commit_all()
    with (place.project / ".git" / "config").open("a") as own:
        own.write(f"[t]\nc = own\n{token}")
    async with place.opened():
        asked = "for key in a b c d; do git config t.$key; done; cd $TMPDIR; git init -q new; git -C new config t.c"
        assert await place.output(asked) == "top\nincluded\nown\nplain\ntop\n"
        assert "SECRET" not in await place.output("git config --list")


@pytest.mark.each_sandbox
async def test_git_sees_the_part_of_a_repository_that_is_too_large_to_show(place, monkeypatch):
    for name in ("app/code", *(f"other/{number}/file" for number in range(40))):
        write(place.project / name, "old\n")
    place.commit_all()
    write(place.project / "app" / "code", "new\n")
    write(place.project / "app" / "added", "new\n")
    place.env["PATH"] = "/usr/bin:/bin"  # The folders on it count too.
    monkeypatch.setattr(survey, "MAX_FOLDERS", 30)
    async with place.opened(place.project / "app"):
        assert await read(place, "git status -s") == " M code\n?? added\n"
        assert "+new" in await read(place, "git diff")
        assert "old" not in await read(place, "cat ../other/1/file")


@only_seatbelt
async def test_settings_with_a_token_that_no_variable_can_replace_are_refused_aloud(place):
    write(place.home / ".cargo" / "config.toml", '[registries.ours]\ntoken = "SECRET-SECRET-SECRET"\n')
    async with place.opened():
        printed = text(await place.run("test -f ~/.cargo/config.toml && cat ~/.cargo/config.toml"))
    assert ("not permitted" in printed, "which holds a token" in printed, "SECRET" in printed) == (True, True, False)


@only_seatbelt
async def test_the_systems_bash_can_keep_a_here_document(box):
    """These are the steps that it takes."""
    name = f"/var/tmp/sh-thd-{os.urandom(4).hex()}"
    steps = (
        f"import os; assert os.path.isdir('/var/tmp') and os.access('/var/tmp', os.W_OK); name = {name!r}\n"
        "print('kept', file=open(name, 'x')); file = open(name); os.unlink(name); print(file.read(), end='')"
    )
    assert await box.output(python(steps), "read-only") == "kept\n"
    assert (await box.run(f"touch {name.replace('sh-thd', 'other')} || ls /var/tmp")).failed


@only_seatbelt
async def test_each_command_has_its_own_copy_of_what_xcrun_remembers(place):
    place.env["xcrun_db"] = str(users := write(place.root / "temporary" / "xcrun_db", "the user's\n"))
    async with place.opened():
        for _ in range(2):
            changes = 'cat "$xcrun_db"; echo more > "$xcrun_db-new"; mv "$xcrun_db-new" "$xcrun_db"'
            assert await place.output(changes, "read-only") == users.read_text() == "the user's\n"


def test_a_renamed_xcode_is_shown_whole(tmp_path):
    application = tmp_path.resolve() / "Xcode 26 beta.app"
    (application / "Contents" / "Developer").mkdir(parents=True)
    (tmp_path / "selected").symlink_to(application / "Contents" / "Developer")
    assert str(application) in xcode.developer_folders({"DEVELOPER_DIR": str(tmp_path / "selected")})


@only_seatbelt
@pytest.mark.parametrize(
    ("rule", "wrong", "fault"),
    [
        ("(deny process-info*)", "", "read a secret"),
        ("(deny default)", "(allow default)", "wrote outside its workspace"),
        ("(allow pseudo-tty)", "(allow signal)", "could signal other processes"),
    ],
)
def test_a_wrong_profile_leaves_no_sandbox(place, monkeypatch, rule, wrong, fault):
    monkeypatch.setattr(self_test, "_results", {})
    monkeypatch.setattr(seatbelt_profile, "_BASE", seatbelt_profile._BASE.replace(rule, wrong))
    with pytest.raises(NoSandbox, match=fault):
        self_test.proven_programs(place.env)


PATHS = st.lists(st.sampled_from(["a", "b", 'c") (']), min_size=1, max_size=3).map(
    lambda names: "/x/" + "/".join(names)
)


@given(shown=st.lists(PATHS, max_size=3), hidden=st.lists(PATHS, max_size=3), guarded=PATHS, path=PATHS, data=st.data())
def test_the_profile_shows_what_the_view_does(shown, hidden, guarded, path, data):
    shown = outermost(shown)
    writable = [each for each in shown if data.draw(st.booleans())]
    view = View(
        home="/x",
        scratch="/scratch",
        has_private_tmp=False,
        readable=[each for each in shown if each not in writable],
        writable=writable,
        guarded=[guarded] if is_below(guarded, writable) else [],
        secret_folders=[each for each in outermost(hidden) if is_below(each, shown)],
    )
    source, paths = seatbelt_profile.profile_for(view, [], [])
    profile = Profile(source, {f"P{number}": each for number, each in enumerate(paths)})
    assert (profile.refusal("file-read-data", path) == 0) == view.shows(path)
    may_write = view.shows(path) and is_below(path, writable) and not is_below(path, view.guarded)
    assert (profile.refusal("file-write-data", path) == 0) == may_write


@pytest.mark.parametrize("has_hosts", [False, True])
def test_certificates_are_checked_only_for_a_command_that_was_allowed_hosts(has_hosts):
    view = View("/x", "/scratch", False, [], proxy_port=8080, has_hosts=has_hosts)
    assert ("trustd" in seatbelt_profile.profile_for(view, [], [])[0]) == has_hosts
