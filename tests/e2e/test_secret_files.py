"""Which secret files a confined program reads, what the user is asked, and what the model gets."""

import re

import pytest

from tests.support.approvals import answer_about_secrets, outcome, printed
from tests.support.home import write
from tests.support.model import call, edit

pytestmark = [pytest.mark.posix, pytest.mark.each_sandbox]

COMMIT = "git init -q; git add -A; git -c user.name=Test -c user.email=test@example.com commit -qm one"
PASSWORD = "correct-horse-battery"
MARK = "[masked value from .env]"
STAND_IN = "The sandbox hides this file"


@pytest.fixture
def auto(start, home):
    """`npm start` prints the database that Node finds in `.env`."""
    write(home.project / ".env", f"DATABASE=postgres\nPASSWORD={PASSWORD}\n")
    write(home.project / "app.js", "console.log(process.env.DATABASE ?? 'sqlite')")
    write(home.project / "package.json", {"scripts": {"start": "node --env-file=.env app.js"}})
    return start("--start-mode", "auto").open()


def database(thread, model):
    return printed(thread, model, "npm start --silent | tail -1")


def went_without(heard):
    """Node finds a stand-in on Linux, and no file on macOS."""
    return heard.startswith(("sqlite\n", "node: .env: not found"))


def is_named(heard, file):
    return bool(re.search(rf"\[(It opened|The sandbox hides) .*'{file}'", heard))


def test_a_yes_holds_for_the_project_until_it_is_taken_back(start, auto, model):
    question = answer_about_secrets(auto, model, "allow_always")
    assert "`.env`" in question
    assert "only accidents" in question
    assert database(auto, model) == "postgres\n"
    later = start("--start-mode", "auto").open()
    assert database(later, model) == "postgres\n"
    assert "The user lets programs read" in model.heard("system")[-1]
    later.prompt("/permissions")
    assert "programs in the sandbox reading" in later.text
    later.prompt("/permissions remove 1")
    answer_about_secrets(later, model, "reject_once")


def test_a_no_is_remembered_and_the_result_names_the_file(start, auto, model, on_seatbelt):
    answer_about_secrets(auto, model, "reject_always")
    heard = database(start("--start-mode", "auto").open(), model)
    assert went_without(heard)
    assert is_named(heard, ".env")
    assert on_seatbelt or printed(auto, model, "node app.js") == "sqlite\n"


def test_not_in_this_thread_asks_again_only_in_the_next(start, auto, model):
    answer_about_secrets(auto, model, "reject_once")
    assert is_named(database(auto, model), ".env")
    answer_about_secrets(start("--start-mode", "auto").open(), model, "reject_once")


def test_a_yes_covers_no_search_no_plan_mode_and_no_change(auto, model, home):
    answer_about_secrets(auto, model, "allow_always")
    assert "postgres" not in printed(auto, model, "grep -r DATABASE .")
    assert outcome(auto, model, "cat .env") == outcome(auto, model, call("read", path=".env")) == "asks"
    assert "keeps '.env' from being changed" in printed(auto, model, "sh -c 'echo > .env' 2>&1 | tail")
    auto.set("mode", "plan")
    assert went_without(database(auto, model))
    assert PASSWORD in (home.project / ".env").read_text()


def test_a_later_file_is_asked_about_once_a_program_has_missed_it(auto, model, home):
    answer_about_secrets(auto, model, "allow_always")
    write(home.project / ".env.local", "DATABASE=mysql")
    assert is_named(printed(auto, model, "sh -c 'node --env-file=.env.local app.js'"), ".env.local")
    assert "`.env.local`" in answer_about_secrets(auto, model, "allow_always")
    assert printed(auto, model, "sh -c 'node --env-file=.env.local app.js'") == "mysql\n"


def test_a_link_to_the_home_folders_keys_is_never_offered(auto, model, home):
    (home.project / "deploy.key").symlink_to(write(home.root / "home/.ssh/id_rsa", "hush"))
    assert "id_rsa" not in answer_about_secrets(auto, model, "allow_always")
    assert "hush" not in printed(auto, model, "sh -c 'cat deploy.key ~/.ssh/*'")


def test_long_values_are_masked_wherever_a_program_puts_them(auto, model, home):
    answer_about_secrets(auto, model, "allow_always")
    assert printed(auto, model, "sh -c 'cat .env | tee built'") == f"DATABASE=postgres\nPASSWORD={MARK}\n"
    assert MARK in printed(auto, model, call("read", path="built"))
    assert MARK in printed(auto, model, "cat built")
    assert PASSWORD not in printed(auto, model, edit("built", "postgres", "mysql"))
    assert "only stands for" in printed(auto, model, call("write", path="built", content=f"PASSWORD={MARK}"))
    assert (home.project / "built").read_text() == f"DATABASE=mysql\nPASSWORD={PASSWORD}\n"
    assert PASSWORD not in str(model.requests)
    assert outcome(auto, model, "cat .env", "allow_once") == "asks"
    assert PASSWORD in model.heard("tool")[-1]


def test_a_committed_secret_is_read_unasked_until_it_is_changed(auto, model, home):
    home.in_terminal(COMMIT)
    assert database(auto, model) == "postgres\n"
    assert "postgres" not in printed(auto, model, "grep -r DATABASE= . --include=.env")
    write(home.project / ".env", "DATABASE=hush")
    answer_about_secrets(auto, model, "reject_always")
    assert went_without(database(auto, model))


def test_a_copy_of_a_hidden_file_is_reported(auto, model, home):
    write(home.project / "api/.env", "KEY=hush")
    answer_about_secrets(auto, model, "reject_always")
    assert is_named(printed(auto, model, "cp -r api server"), "api/.env")


@pytest.mark.parametrize(("answer", "ending"), [("allow_always", "confined"), ("reject_always", "asks")])
def test_a_folder_with_a_secret_moves_once_that_is_allowed(auto, model, home, answer, ending):
    write(home.project / "src/deep/.env", "KEY=hush")
    answer_about_secrets(auto, model, answer)
    assert outcome(auto, model, "mv src lib", "allow_once") == ending
    assert (home.project / "lib/deep/.env").read_text() == "KEY=hush"
    assert not (home.project / "src").exists()
    assert "hush" not in printed(auto, model, "sh -c 'cat lib/deep/.e*'")


@pytest.mark.parametrize("mode", ["ask", "plan"])
def test_git_status_tells_the_truth_about_hidden_files(start, model, home, mode):
    for name in (".npmrc", "same.key", ".aws/config", ".aws/same", "gone.key"):
        write(home.project / name, "a=1\n")
    home.in_terminal(f"{COMMIT}; touch same.key")
    thread = start("--start-mode", mode).open()
    assert printed(thread, model, "git status --short") == "(no output)"
    home.in_terminal("echo a=hush | tee .npmrc .aws/config .aws/new .env; rm gone.key")
    heard = printed(thread, model, "git status --short")
    assert heard.startswith(" M .aws/config\n M .npmrc\n D gone.key\n?? .aws/new\n?? .env\n")
    assert "hush" not in printed(thread, model, "git diff")
