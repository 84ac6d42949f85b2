"""The table of a turn's states."""

from functools import reduce
from typing import get_args

from hypothesis import given
from hypothesis import strategies as st

from bridge.session.turn_state import TurnSignal, TurnState

SIGNALS = get_args(TurnSignal)
histories = st.lists(st.sampled_from(SIGNALS), max_size=12)
OVER = (TurnState.ENDED, TurnState.CANCELLED)


def after(signals, state=TurnState.WAITING):
    return reduce(TurnState.after, signals, state)


@given(histories, histories)
def test_a_turn_ends_once(before, later):
    ended = after([*before, "settle", "end"])
    assert ended in OVER
    assert after(later, ended) is ended


@given(histories, histories)
def test_after_a_cancel_the_only_end_is_cancelled(before, later):
    if after(before) not in OVER:
        assert after([*before, "cancel", *later, "end"]) is TurnState.CANCELLED


@given(histories, histories)
def test_a_cancelled_turn_takes_no_steering(before, later):
    assert not after([*before, "cancel", *later]).takes_steering
