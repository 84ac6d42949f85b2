"""Properties of diffs, merges and replacements."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from bridge.tools.text import forms, loose
from bridge.tools.text.differences import hunks
from bridge.tools.text.loose import Folded
from bridge.tools.text.merge import merge
from bridge.tools.text.replace import DoesNotApply, apply_edits

items = st.lists(st.sampled_from("abcdefgh"), max_size=30)
awkward = st.text("ab \t\r\n’²½，ﬁé\udce9\u3000", max_size=20)
marks = st.sampled_from(["", forms.BOM])


@given(items, items)
def test_hunks_turn_the_old_into_the_new(old, new):
    result = list(old)
    for hunk in reversed(hunks(old, new)):
        result[hunk.old_start : hunk.old_end] = new[hunk.new_start : hunk.new_end]
    assert result == new


def test_a_diff_with_nothing_to_anchor_it_is_one_hunk():
    assert len(hunks(list("ab" * 100_000), list("bba" * 100_000))) == 1


@given(st.lists(st.tuples(*[st.sampled_from(["keep"] * 4 + ["drop", "change", "add"])] * 2), max_size=12))
def test_a_merge_has_the_changes_of_both_sides(steps):
    def side(index):
        for number, step in enumerate(steps):
            if step[index] in ("keep", "add"):
                yield f"{number}\n"
            if step[index] in ("change", "add"):
                yield f"{number} of side {index}\n"

    base, one, other = [f"{number}\n" for number in range(len(steps))], list(side(0)), list(side(1))
    merged = merge(*map("".join, (base, one, other)))
    assume(merged is not None)
    expected = ({*one} & {*other}) | ({*one, *other} - {*base})
    assert sorted(merged.splitlines(keepends=True)) == sorted(expected)


@given(marks, awkward, awkward)
def test_a_text_keeps_its_meaning_in_any_form(mark, stored, text):
    stored, text = mark + stored, forms.with_lf(text)
    assert forms.plain(forms.stored_like(stored, text)) == text
    assert forms.stored_like(stored, forms.plain(stored)) == stored


@given(marks, awkward, awkward)
def test_an_exact_edit_keeps_every_other_byte(mark, before, after):
    edited = apply_edits(f"{mark}{before}OLD{after}", [("OLD", "NEW")], "f")
    assert edited == f"{mark}{before}NEW{after}"


@given(marks, st.text("ab\r\n", max_size=20), st.text("ab\r\n", max_size=20))
def test_an_exact_edit_gives_the_new_text_in_any_form(mark, old, new):
    old, new = f"<{old}>", f"[{new}]"
    assert forms.plain(apply_edits(mark + old, [(old, new)], "f")) == forms.with_lf(new)


@given(st.sampled_from([0, 230, 245, 500]), awkward, awkward, awkward, awkward)
def test_a_loose_edit_keeps_every_byte_that_the_model_did_not_change(column, before, left, right, after):
    stored = f"{'½' * column}{before}<{left}.OLD.{right}>{after}"
    old = Folded(forms.with_lf(f"<{left}.OLD.{right}>")).text
    assume(old not in forms.plain(stored))
    assert apply_edits(stored, [(old, old.replace("OLD", "NEW"))], "f") == stored.replace("OLD", "NEW")


@given(awkward, st.data())
def test_any_edit_applies_or_says_why(stored, data):
    folded = Folded(forms.plain(stored)).text
    start = data.draw(st.integers(0, len(folded)))
    old, new = folded[start : start + data.draw(st.integers(0, 6))], data.draw(st.text("ab \n", max_size=4))
    try:
        edited = apply_edits(stored, [(old, new)], "f")
    except DoesNotApply as reason:
        assert forms.is_utf8(str(reason))
    else:
        assert edited != stored


@pytest.mark.parametrize(("stored", "old"), [("ﬁx", "ix"), ("’café", "'cafe")])
def test_part_of_a_character_is_no_match(stored, old):
    with pytest.raises(DoesNotApply, match="Could not find"):
        apply_edits(stored, [(old, "x")], "f")


def test_many_loose_edits_of_one_long_line_normalise_each_character_a_few_times(monkeypatch):
    lengths, normalize = [], loose.unicodedata.normalize
    monkeypatch.setattr(
        loose.unicodedata, "normalize", lambda *given: lengths.append(len(given[1])) or normalize(*given)
    )
    stored = "".join(f"<{number}> it’s {'é' * 5000}" for number in range(100)) + "\u0301\u0323" * 1000
    edited = apply_edits(stored, [(f"<{number}> it's", f"<{number}> he's") for number in range(100)], "f")
    assert edited == stored.replace("it’s", "he’s")
    assert max(lengths) <= 256
    assert sum(lengths) < 2 * len(stored)


def test_too_many_edits_for_the_size_of_a_file_are_refused_with_the_number_that_fits():
    with pytest.raises(DoesNotApply, match="at most 8192 replacements"):
        apply_edits("a" * 2**20, [("b", "c")] * 8193, "f")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
@pytest.mark.parametrize("old", ["x", "x = 1"])
def test_an_edit_of_wide_characters_names_the_cause(encoding, old):
    with pytest.raises(DoesNotApply, match="UTF-16"):
        apply_edits(forms.decode("x = 1\n".encode(encoding)), [(old, "count")], "f")
