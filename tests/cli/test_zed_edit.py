import json
from pathlib import Path

import json5
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from bridge.cli.zed import edit
from bridge.cli.zed.jsonc import BrokenSettings, parse
from bridge.cli.zed.settings_file import settings_path
from bridge.config import configure

COMMAND = 'C:\\Zoë "x"\\bridge 😀'
GAPS = st.lists(
    st.sampled_from([" ", "\t", "\n", "\r\n", "\n    ", '// "rpi": {,\n', "// a\r\n", "/* }, */", "/* a\n// b */"]),
    max_size=2,
).map("".join)
SCALARS = st.sampled_from(["1", "-2.5e3", "true", "null", '"// no"', '"/* \\" */"', '"日本\u2028"', '"\\ud83d\\ude00"'])


@st.composite
def containers(draw, brackets, items):
    members = [draw(GAPS) + item + draw(GAPS) for item in draw(items)]
    trailing = draw(st.sampled_from(["", ","])) if members else ""
    return brackets[0] + ",".join(members) + trailing + draw(GAPS) + brackets[1]


def objects(**values):
    members = [
        st.tuples(st.just(f'"{key}"'), GAPS, st.just(":"), GAPS, value).map("".join) for key, value in values.items()
    ]
    return containers("{}", st.lists(st.one_of(members), max_size=3, unique_by=lambda member: member.split('"')[1]))


VALUES = st.recursive(
    SCALARS, lambda inner: containers("[]", st.lists(inner, max_size=2)) | objects(rpi=inner), max_leaves=3
)
ENTRIES = objects(command=SCALARS, env=VALUES, type=SCALARS, args=st.just('["--x"]'))
ROOTS = objects(theme=VALUES, agent_servers=objects(rpi=ENTRIES, other=VALUES, more=VALUES))
FILES = st.tuples(st.sampled_from(["", "\ufeff"]), GAPS, ROOTS | ROOTS | st.just(""), GAPS).map("".join)


def meaning(text):
    settings = json5.loads(text.lstrip("\ufeff").replace("\u2028", "")) if parse(text) else {}
    return settings, settings.setdefault("agent_servers", {}).pop("rpi", None)


def holds_in_order(text, letters):
    rest = iter(text)
    return all(letter in rest for letter in letters)


@given(FILES)
def test_installing_changes_only_our_entry_and_a_repeat_changes_nothing(text):
    edited = edit.with_entry(text, COMMAND, [])
    (others, old), (others_after, new) = meaning(text), meaning(edited)
    assert others_after == others
    assert new == {"args": []} | (old or {}) | {"type": "custom", "command": COMMAND}
    assert edit.with_entry(edited, COMMAND, []) == edited
    assert old is not None or holds_in_order(edited, text)


@given(FILES)
def test_uninstalling_only_takes_away(text):
    edited = edit.without_entry(text)
    assert meaning(edited) == (meaning(text)[0], None)
    assert holds_in_order(text, edited)


@given(FILES)
def test_uninstalling_after_an_install_gives_the_file_back(text):
    assume(edit.entry_in(text) is None)
    assert edit.without_entry(edit.with_entry(text, COMMAND, []), text) == text


@pytest.mark.parametrize("backup", [None, '{"older": 1}', "{broken"])
def test_later_changes_stay_and_no_empty_object_is_left(backup):
    text = '{\n  "theme": "new",\n}\n'
    assert edit.without_entry(edit.with_entry(text, COMMAND, []), backup) == text


def test_a_comment_keeps_its_agent_servers():
    text = '{\n  "agent_servers": {\n    // "other": {}\n  }\n}'
    assert edit.without_entry(edit.with_entry(text, COMMAND, [])) == text


@given(FILES, st.integers(0, 200), st.sampled_from(["", '"', "{", "}", ",", "/", "\\", "'"]))
def test_a_damaged_file_is_refused_or_still_edited_right(text, place, damage):
    text = text[:place] + damage + text[place + 1 :]
    try:
        edited = edit.with_entry(text, COMMAND, [])
    except BrokenSettings as error:
        assert "line" in str(error)
    else:
        assert meaning(edited)[0] == meaning(text)[0]


@pytest.mark.parametrize(
    ("right", "wrong"), [('"dark"', '"light"'), ('"vim"', '// "vim"'), ("/b", "/c"), ("true", "true}")]
)
def test_an_edit_that_has_gone_wrong_is_refused(monkeypatch, right, wrong):
    insert = edit._insert
    monkeypatch.setattr(edit, "_insert", lambda *args: insert(*args).replace(right, wrong))
    with pytest.raises(BrokenSettings, match=r"would have changed more|could not be checked"):
        edit.with_entry('{\n  "theme": "dark", // a "b\n  "vim": true,\n}', "/b", [])


def test_the_files_own_indentation_and_line_ends_are_used():
    text = '{ // top\r\n    "agent_servers": {\r\n        "a": {} // last\r\n    }\r\n}'
    entry = json.dumps({"rpi": edit.new_entry("/b", [])}, indent=4).replace("\n", "\r\n    ")[1:-7]
    assert edit.with_entry(text, "/b", []) == text.replace('"agent_servers": {', f'"agent_servers": {{{entry},')


@pytest.mark.parametrize(
    ("platform", "env", "folder"),
    [
        ("linux", {}, "{home}/.config/zed"),
        ("linux", {"XDG_CONFIG_HOME": "/xdg"}, "/xdg/zed"),
        ("linux", {"XDG_CONFIG_HOME": "/xdg", "FLATPAK_XDG_CONFIG_HOME": "/flat"}, "/flat/zed"),
        ("darwin", {"XDG_CONFIG_HOME": "/xdg"}, "{home}/.config/zed"),
        ("win32", {"APPDATA": "/roaming"}, "/roaming/Zed"),
        ("linux", {"ZED_SETTINGS": "/own/settings.json"}, "/own"),
    ],
)
def test_where_the_settings_are(tmp_path, platform, env, folder):
    config = configure(env={"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)} | env)
    assert (
        settings_path(None, config, platform).absolute()
        == Path(folder.format(home=tmp_path), "settings.json").absolute()
    )


@pytest.mark.linux
def test_a_flatpak_zed_is_found_from_outside(tmp_path):
    folder = tmp_path / ".var/app/dev.zed.Zed/config/zed"
    folder.mkdir(parents=True)
    assert settings_path(None, configure(env={"HOME": str(tmp_path)}), "linux").parent == folder
