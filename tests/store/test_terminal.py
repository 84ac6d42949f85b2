"""The line of shell that continues a session in rpi's terminal."""

import shlex

from hypothesis import given
from hypothesis import strategies as st

from bridge.store.terminal import posix_line, powershell_line


@given(st.text(min_size=1), st.lists(st.text(), min_size=1))
def test_a_posix_line_keeps_its_words(cwd, words):
    assert shlex.split(posix_line(cwd, None, words)) == ["cd", cwd, "&&", *words]


def test_a_powershell_line_doubles_every_kind_of_quote():
    assert powershell_line("C:\\it's", None, ["rpi", "$a\u2019"]) == (
        "Set-Location -ErrorAction Stop -LiteralPath 'C:\\it''s'; & 'rpi' '$a\u2019\u2019'"
    )
