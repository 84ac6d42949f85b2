import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.cli.arguments import Arguments, UsageError
from bridge.cli.flags import parse
from bridge.config import configure


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        ([], Arguments()),
        (["--model", "a", "doctor", "--settings=f"], Arguments("doctor", settings="f", ordinary=["--model", "a"])),
        (["--model", "setup"], Arguments(ordinary=["--model", "setup"])),
        (
            ["-ne", "-t=a", "--skill", "b", "-a"],
            Arguments(ordinary="--no-extensions --tools a --skill b --approve".split()),
        ),
        (["--system-prompt="], Arguments(ordinary=["--system-prompt="])),
        (["--system-prompt=-x"], Arguments(ordinary=["--system-prompt=-x"])),
        (["--ask", "--help", "--trace"], Arguments("ask", ask="--help", trace=True)),
        (["--ask", "-t=a b"], Arguments("ask", ask="-t=a b")),
        (["--", "-x", "--", "setup", "--setup"], Arguments("setup", after_dashes=["-x", "--", "setup"])),
        (["--setup", "-V", "--model", "--nonsense"], Arguments("version")),
        (["install-zed", "--install-zed", "--command", "c"], Arguments("install-zed", executable="c")),
    ],
)
def test_what_is_understood(argv, expected):
    assert parse(argv) == expected


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("--byp", "unknown command (try --help): --byp"),
        ("-x", "unknown command (try --help): -x"),
        ("-at", "unknown command (try --help): -at"),
        ("ask", "unknown command (try --help): ask"),
        ("--bypass=no", "unknown command (try --help): --bypass"),
        ("--token=secret", "unknown command (try --help): --token"),
        ("-n name", "-n cannot be passed to rpi: the editor chooses the session"),
        ("--model --bypass", "--model needs a value"),
        ("--ask", "--ask needs a value"),
        ("--setup doctor", "--setup and --doctor cannot be combined"),
        ("--trace", "--trace goes with --ask"),
        ("--bypass --permission-gate", "--bypass and --permission-gate contradict each other"),
        ("--start-mode yolo", "--start-mode cannot be 'yolo': use one of ask, acceptEdits, auto, plan, bypass"),
        ("--start-mode bypass --permission-gate", "--start-mode bypass and --permission-gate contradict each other"),
        ("-- --start-mode plan", "--start-mode cannot be passed to rpi: it belongs to the bridge; put it before `--`"),
    ],
)
def test_what_is_refused(argv, message):
    with pytest.raises(UsageError) as refused:
        parse(argv.split())
    assert (str(refused.value), refused.value.status) == (message, 1)


WORDS = "--model -t --tools=a --system-prompt --system-prompt= --start-mode plan --bypass -ne -- -x - = -1 a".split()


@given(st.lists(st.sampled_from([*WORDS, "", "a b", "-a b", "--skill=--"]), max_size=5))
def test_the_words_kept_for_an_editor_mean_the_same_again(argv):
    try:
        arguments = parse(argv)
    except UsageError as error:
        assert error.status == 1
    else:
        assert parse(arguments.for_serving) == arguments


def test_the_start_mode_and_bypass():
    def modes(env=None, **given):
        config = configure(env=env or {}, **given)
        return config.start_mode, config.bypass

    assert modes() == ("ask", False)
    assert modes(start_mode="bypass") == ("bypass", False)
    assert modes(bypass=True) == modes({"RPI_ACP_NO_PERMISSION_GATE": "1"}) == ("bypass", True)
    with pytest.raises(ValueError, match="--start-mode plan contradicts"):
        modes({"RPI_ACP_NO_PERMISSION_GATE": "1"}, start_mode="plan")
