import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.prompt.templates import expand_template


@pytest.mark.parametrize(
    ("body", "arguments", "expanded"),
    [
        ("$2-$1-$3-", "a b", "b-a--"),
        ("only $2", "a b", "only b"),
        ("$1.py, $2, $1_test and $2.", "a b", "a.py, b, a_test and b."),
        ("$1$2$3$4$5$6$7$8$9 $10", "a b c d e f g h i j", "abcdefghi j"),
        ("${5} ${1}0", "a b c d e", "e a0"),
        ("$@ | $ARGUMENTS", "'a b' c", "a b c | a b c"),
        ("${@:2} | ${@:2:1}", "a b c", "b c | b"),
        ("$1 $2", "$2 \\1", "$2 \\1"),
        ("$@", "don't won't", "don't won't"),
        ("Fix: $ARGUMENTS", 'print("x")\n    y = 1', 'Fix: print("x")\n    y = 1'),
        ("No placeholder", "but these words", "No placeholder\n\nbut these words"),
        ("${1:-main} ${2:-the tip} ${3:-}.", "dev", "dev the tip ."),
        ("${1:-main}", '""', "main"),
        ("${@:-all} ${ARGUMENTS:-all}", "", "all all"),
        ("${@:-all}", "a b", "a b"),
        (r"\$1 \$@ \${1:-x} \$ARGUMENTS \$200 $1", "a", "$1 $@ ${1:-x} $ARGUMENTS $200 a"),
        (r"\$1", "a", "$1\n\na"),
        (r"C:\src\\$1 \$HOME", "a", r"C:\src\a \$HOME"),
        ("$1 for $5", "a b c d e", "a for $5"),
        ("awk '{print $1}' $1", "log", "awk '{print $1}' log"),
        ("awk -F ',' -v n=\"$1\" '$2 == n' $2", "a b", "awk -F ',' -v n=\"a\" '$2 == n' b"),
        ("awk '$1 == \"${1}\"'", "a", "awk '$1 == \"a\"'"),
        ("Use awk if you can't find $1, it's fine", "a", "Use awk if you can't find a, it's fine"),
    ],
)
def test_arguments_are_put_in(body, arguments, expanded):
    assert expand_template(body, arguments) == expanded


@pytest.mark.parametrize(
    "body",
    [
        "It costs $200, or $0.05 a call, $1.50 a day, $1,000 a year, $2M in all, $5/month and $1234567890123.",
        "echo $0 ${0} $HOME ${HOME:-/root} $$ $? $٣",
        "ps | awk '{print $1, $2}' | gawk -F: '\n{ n += $3 }\n' | awk -F'\\t' '{print $1}'",
        'ssh host awk "{print \\$1}"',
        "perl -pi.bak -e 's/(a)(b)/$2$1/'",
    ],
)
def test_what_cannot_be_an_argument_stays(body):
    assert expand_template(body, "") == body
    assert expand_template(body, "a b c d e") == f"{body}\n\na b c d e"


PIECES = st.sampled_from(["$1", "$2", "$@", "${1:-d}", "${@:2}", "$ARGUMENTS", "$200", " ", "\n", "word", "é", "'"])


@given(st.lists(PIECES).map("".join))
def test_a_backslash_before_each_dollar_gives_the_text_back(text):
    assert expand_template(text.replace("$", "\\$"), "") == text


@given(st.text("$\\{}@:-01 awk'\"\n"), st.text("$\\{}@:-01", min_size=1))
def test_an_argument_is_never_expanded_itself(body, argument):
    assert expand_template(f"${{1}} {body}", argument).startswith(f"{argument} ")
